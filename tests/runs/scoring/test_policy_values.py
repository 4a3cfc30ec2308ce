import numpy as np
import pytest

import tabgym as tg
from tabgym.runs.scoring.policy_values import StartValues
from tests.random_models import true_v


@pytest.mark.parametrize("side", [4, 36])
def test_start_values_on_a_grid_match_a_dense_solve(side):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    mdp = tg.problems.gridworld(rows, slip=0.2, step_reward=-0.01, gamma=0.99)
    policies = np.random.default_rng(0).integers(4, size=(3, mdp.n_states))
    expected = [mdp.start @ true_v(mdp, np.eye(4)[policy]) for policy in policies]
    np.testing.assert_allclose(StartValues(mdp, 1e-9)(policies), expected, rtol=1e-9)
