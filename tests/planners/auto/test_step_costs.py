"""Grids at gamma = 1 on which every step costs, whose error bound comes from the length of an episode."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tabgym as tg
from tabgym import planners
from tests.planners.auto.test_structure import from_moves, grid_moves
from tests.planners.exact import distance

WAVE = "ordered Gauss-Seidel"


def corridor(n, forward, cost=1.0, prize=0.0, extra=()):
    """A walk that ends on stepping past its last state. It may also wait, or drift the other way."""
    rows = list(extra)
    for s in range(n):
        ends = s == n - 1
        for action, p in enumerate((forward, 1 - forward)):
            rows.append((s, action, min(s + 1, n - 1), p, prize * ends - cost, ends))
            rows.append((s, action, max(s - 1, 0), 1 - p, -cost, False))
        rows.append((s, 2, s, 1, -cost, False))
    return tg.MDP.from_outcomes(rows, 1)


def corridor_values(n, forward, cost=1.0, prize=0.0):
    """The time to move on from state s is t(s) = (1 + (1 - p) t(s - 1)) / p, where t(-1) = 0."""
    p, times = Fraction(forward), [Fraction(0)]
    for _ in range(n):
        times.append((1 + (1 - p) * times[-1]) / p)
    return Fraction(prize) - Fraction(cost) * np.cumsum(times[:0:-1])[::-1]


@pytest.mark.parametrize(("cost", "prize"), [(1, 0), (2**-5, 50), (2**-30, 0), (4, -3)])
@pytest.mark.parametrize("share", [1e-1, 1e-4, 1e-7])
def test_the_bound_holds_in_exact_arithmetic(cost, prize, share):
    mdp = corridor(100, 7 / 8, cost, prize)
    tol = share * max(cost, prize)
    solution = planners.solve(mdp, tol)
    assert solution.method == WAVE
    assert distance(solution.v, corridor_values(100, 7 / 8, cost, prize)) <= solution.error_bound <= tol
    assert not solution.policy.any()


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([1e-2, 1e-6]), st.sampled_from([0, 30]))
def test_grids_with_holes_agree_with_policy_iteration(seed, tol, prize):
    rng, to = np.random.default_rng(seed), grid_moves(15)
    goal, holes = rng.integers(225), rng.permutation(225) < 3
    reward = prize * (to == goal) - 9 * holes[to] - rng.uniform(0.5, 1, to.shape)
    mdp = from_moves(to, reward, 1, [0.8, 0.1, 0.1], (to == goal) | holes[to])
    solution = planners.solve(mdp, tol)
    assert solution.method == WAVE
    for other in planners.policy_iteration(mdp), planners.evaluate(mdp, solution.policy, 1e-9):
        np.testing.assert_allclose(solution.v, other.v, rtol=0, atol=solution.error_bound + other.error_bound)


def test_value_iteration_comes_within_its_tolerance_of_the_wave():
    to = grid_moves(10)
    mdp = from_moves(to, -1.0, 1, [0.8, 0.1, 0.1], to == 7)
    assert planners.solve(mdp, 0.1).method == WAVE
    swept = planners.value_iteration(mdp, 0.1)
    assert np.abs(swept.v - planners.policy_iteration(mdp).v).max() <= swept.error_bound <= 0.1


@pytest.mark.parametrize(("forward", "tol"), [(0.5, 1e-6), (0.625, 1e-6), (1.0, 1e-12)])
def test_a_slow_walk_or_a_tight_tolerance_is_left_to_policy_iteration(forward, tol):
    solution = planners.solve(corridor(200, forward), tol)
    assert solution.method != WAVE
    assert distance(solution.v, corridor_values(200, forward)) <= solution.error_bound <= tol


@pytest.mark.parametrize(("reward", "value"), [(-1, -np.inf), (0, 0)])
def test_a_state_that_cannot_leave_is_not_given_the_floor_as_its_value(reward, value):
    trap = [(200, 0, 201, 1, reward, False), (201, 0, 200, 1, reward, False)]
    solution = planners.solve(corridor(200, 1.0, extra=trap))
    np.testing.assert_allclose(solution.v, [*range(-200, 0), value, value], rtol=0, atol=1e-6)
