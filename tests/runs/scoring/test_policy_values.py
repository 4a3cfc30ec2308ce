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


def test_a_policy_that_reaches_few_states_of_a_large_model_needs_no_planner(monkeypatch):
    side, gamma = 300, 0.999
    rows = ["S" + "." * (side - 2) + "G", *["." * side] * (side - 1)]
    mdp = tg.problems.gridworld(rows, step_reward=-1, gamma=gamma)
    values, right = StartValues(mdp, 1e-9), mdp.action_names.index("right")
    monkeypatch.setattr(tg.planners, "evaluate", None)
    policies = np.array([np.full(mdp.n_states, action) for action in (right, mdp.action_names.index("up"))])
    to_the_goal = -(1 - gamma ** (side - 2)) / (1 - gamma) + gamma ** (side - 2)
    np.testing.assert_allclose(values(policies), [to_the_goal, -1 / (1 - gamma)], rtol=1e-10)


def test_a_chain_with_more_rows_than_there_is_room_for_is_evaluated_all_the_same():
    mdp = tg.problems.garnet(300, 2, 250, gamma=0.9)
    policies = np.random.default_rng(0).integers(2, size=(2, 300))
    expected = [mdp.start @ true_v(mdp, np.eye(2)[policy]) for policy in policies]
    np.testing.assert_allclose(StartValues(mdp, 1e-10)(policies), expected, rtol=1e-9)


@pytest.mark.parametrize("side", [20, 60])
def test_a_policy_that_takes_ages_to_reach_the_goal_is_still_worth_its_reward(side):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    mdp = tg.problems.gridworld(rows, slip=0.1, gamma=1)
    away = np.array([mdp.action_names.index("left" if sum(cell) % 2 else "up") for cell in mdp.state_names])
    with pytest.raises(tg.ConvergenceError, match="episodes last"):
        tg.planners.evaluate(mdp, away)
    assert StartValues(mdp, 1e-7)(away[None]) == pytest.approx([1.0], rel=1e-9)
