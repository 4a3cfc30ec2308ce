"""Models in which only the last step pays, whose extreme values come from the graph."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tabgym as tg
from tabgym import planners
from tabgym.planners.core.graphs import looks_cyclic
from tabgym.planners.core.solution import actions_of
from tabgym.planners.core.table import table_of
from tabgym.planners.undiscounted.reachability import payoffs_of, solve_reachability
from tests.planners.exact import distance, rational_model, rational_optimum, rational_v

ALMOST_ONE = 1 - Fraction(1, 10**40)
PAYOFFS = [(0, 1), (0, -1), (-1,), (0, 0.3, 2), (-1, 0, 1), (-2, -0.7, 0), (0,)]


def random_reachability(seed, payoffs, n_states):
    """Local moves in quarters, with some actions unavailable and some states that have none."""
    rng, rows = np.random.default_rng(seed), []
    for s, a in np.ndindex(n_states, 2):
        if s + a == 0 or rng.random() < 0.8:
            for p in [(1,), (0.5, 0.5), (0.25, 0.75)][rng.integers(3)]:
                ends = rng.random() < 0.2
                to = (s + rng.integers(-2, 3)) % n_states
                rows.append((s, a, to, p, rng.choice(payoffs) * ends, ends))
    return tg.MDP.from_outcomes(rows, 1, start=0)


def from_graph(mdp):
    answer = solve_reachability(table_of(mdp), payoffs_of(mdp), 1e-6)
    return answer.v, answer.error.max(), actions_of(mdp, answer.policy)


@pytest.mark.parametrize("payoffs", PAYOFFS)
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_the_values_are_optimal_and_attained(payoffs, seed):
    mdp = random_reachability(seed, payoffs, 5)
    v, bound, policy = from_graph(mdp)
    assert mdp.available[np.arange(mdp.n_states), policy][mdp.has_actions].all()
    for exact in rational_optimum(mdp, ALMOST_ONE), rational_v(*rational_model(mdp), ALMOST_ONE, policy):
        assert distance(v, exact) - Fraction(1, 10**30) <= bound <= 1e-9


@pytest.mark.parametrize("payoffs", PAYOFFS)
@settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_larger_models_agree_with_policy_iteration(payoffs, seed):
    mdp = random_reachability(seed, payoffs, 60)
    v, bound, policy = from_graph(mdp)
    for other in planners.policy_iteration(mdp), planners.evaluate(mdp, policy):
        np.testing.assert_allclose(v, other.v, rtol=0, atol=bound + other.error_bound)


@pytest.mark.parametrize("prize", [1.0, -1.0])
def test_a_walk_that_is_sure_to_end_is_solved_exactly_however_long_it_takes(prize):
    n = 300  # the walk drifts away from its end, and takes some 3^300 steps
    rows = [(s, 0, max(s - 1, 0), 0.75, 0, False) for s in range(n)]
    rows += [(s, 0, min(s + 1, n - 1), 0.25, prize * (s == n - 1), s == n - 1) for s in range(n)]
    solution = planners.solve(tg.MDP.from_outcomes(rows, 1))
    assert (solution.v == prize).all()
    assert solution.error_bound == 0


def test_a_row_of_loops_that_takes_one_search_each():
    n = 100
    rows = [(s, 0, s ^ 1, 1, 0, False) for s in range(2 * n)]
    rows += [(s, 1, s, 0.5, 1, True) for s in range(0, 2 * n, 2)]
    rows += [(s, 1, max(s - 2, 0), 0.5, 0, s == 0) for s in range(0, 2 * n, 2)]
    solution = planners.solve(tg.MDP.from_outcomes(rows, 1))
    exact = 1 - 0.5 ** (np.arange(2 * n) // 2 + 1)
    np.testing.assert_allclose(solution.v, exact, rtol=0, atol=solution.error_bound + 1e-16)


def test_a_step_that_pays_and_goes_on_is_no_payoff():
    assert payoffs_of(tg.MDP.from_outcomes([(0, 0, 1, 1, 1, False), (1, 0, 0, 1, 1, True)], 1)) is None


def test_walks_find_cycles_only_where_there_are_some():
    river = tg.problems.river_swim(200)
    assert looks_cyclic(table_of(river))
    assert not looks_cyclic(table_of(river.with_horizon(5)))
