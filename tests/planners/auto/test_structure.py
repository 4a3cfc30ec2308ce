"""`solve` and `evaluate` on models large enough for each of their methods, checked with SciPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import tabgym as tg
from tabgym import planners, problems
from tabgym.planners.auto.sources import find_sources
from tabgym.planners.auto.wavefront import Wavefront
from tabgym.planners.core import threads
from tabgym.planners.core.bellman import backed_up
from tabgym.planners.core.table import table_of
from tests.random_models import random_mdp, true_q


def from_moves(to, reward, gamma, probability=None, terminated=False):
    """`to` is (S, A, outcomes), and the states are then renumbered at random."""
    rng = np.random.default_rng(0)
    n_states, n_actions, n_outcomes = to.shape
    probability = (
        rng.dirichlet(np.ones(n_outcomes), (n_states, n_actions)) if probability is None else probability
    )
    state, action, _ = np.indices(to.shape)
    name = rng.permutation(n_states)
    columns = np.broadcast_arrays(name[state], action, name[to], probability, reward, terminated)
    return tg.MDP.from_outcomes(zip(*(column.ravel().tolist() for column in columns), strict=True), gamma)


def noise(*shape):
    return np.random.default_rng(1).random((*shape, 1))


def grid_moves(side):
    y, x = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    to = np.stack([np.clip(y + dy, 0, side - 1) * side + np.clip(x + dx, 0, side - 1) for dy, dx in steps], 1)
    return to[:, (np.arange(4)[:, None] + [0, 1, 3]) % 4]


def goal_grid(side=40, gamma=0.999, step=0.0):
    to = grid_moves(side)
    return from_moves(to, step + (to == 7), gamma, [0.8, 0.1, 0.1], to == 7)


def random_graph(n=3000, gamma=0.999, ending=0.0, branching=4):
    to = np.random.default_rng(2).integers(n, size=(n, 3, branching))
    return from_moves(to, noise(n, 3), gamma, terminated=to < ending * n)


def band(n=1500, width=1, gamma=0.999):
    to = np.clip(np.arange(n)[:, None, None] + np.tile([-width, -1, 0, 1, width], (1, 2, 1)), 0, n - 1)
    return from_moves(to, np.linspace(0, 1, n)[:, None, None] + noise(n, 2) / 100, gamma)


def dense(n=90, repeated=False):
    to = np.tile(np.arange(n), (n, 3, 1))
    to[5, 1, 40] -= repeated
    return from_moves(to, noise(n, 3) + np.arange(n) / n, 0.99)


CASES = {
    "random graph": (random_graph, "modified policy iteration"),
    "random graph that ends": (lambda: random_graph(ending=0.002), "policy iteration"),
    "random cycles": (lambda: random_graph(branching=1), "policy iteration"),
    "dense": (dense, "modified policy iteration"),
    "dense but for one repeated state": (lambda: dense(repeated=True), "modified policy iteration"),
    "maze": (
        lambda: from_moves(grid_moves(40)[..., :1], 1.0 * (grid_moves(40)[..., :1] == 7), 0.5),
        "Bellman-Ford",
    ),
    "maze with a paying cycle": (
        lambda: from_moves(grid_moves(30)[..., :1], 1.0 * (grid_moves(30)[..., :1] == 77), 0.999),
        None,
    ),
    "horizon": (lambda: random_graph(100).with_horizon(60), "backward induction"),
    "goal": (goal_grid, "ordered Gauss-Seidel"),
    "goal with a cost per step": (lambda: goal_grid(step=-1.0), "ordered Gauss-Seidel"),
    "grid of prizes": (lambda: from_moves(grid_moves(50), noise(2500, 4), 0.9999), None),
    "narrow band": (band, "policy iteration"),
    "wider band": (lambda: band(width=12), "policy iteration"),
    "long river": (
        lambda: problems.river_swim(2000, gamma=0.9999),
        "ordered Gauss-Seidel, then policy iteration",
    ),
}


def backups(mdp, v):
    offsets, to, probability, _, ended = mdp.outcomes
    P = sp.csr_array((probability * ~ended, to, offsets), (len(offsets) - 1, mdp.n_states))
    return mdp.expected_reward + mdp.gamma * (P @ v).reshape(mdp.available.shape)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_structure_gets_its_method_and_a_true_bound(name):
    build, method = CASES[name]
    mdp = build()
    solution = planners.solve(mdp, 1e-5)
    q = backups(mdp, solution.v)
    assert np.abs(q.max(1) - solution.v).max() / (1 - mdp.gamma) <= solution.error_bound <= 1e-5
    np.testing.assert_allclose(solution.q, q, rtol=0, atol=1e-9)
    assert method in (None, solution.method)
    np.testing.assert_allclose(planners.evaluate(mdp, solution.policy).v, solution.v, rtol=0, atol=2e-5)
    uniform = planners.evaluate(mdp, None, 1e-5)
    assert np.abs(backups(mdp, uniform.v).mean(1) - uniform.v).max() / (1 - mdp.gamma) <= uniform.error_bound


@given(st.integers(0, 10**6), st.integers(65, 120), st.sampled_from([0, 0.5, 0.95, 0.9999]), st.booleans())
def test_awkward_models_past_the_size_of_plain_policy_iteration(seed, n_states, gamma, terminating):
    mdp = random_mdp(seed, n_states, 1 + seed % 3, gamma, terminating)
    solution = planners.solve(mdp)
    np.testing.assert_allclose(solution.v, true_q(mdp).max(1), rtol=0, atol=solution.error_bound + 1e-7)


@pytest.mark.parametrize("build", [random_graph, goal_grid, band])
def test_scaling_the_rewards_past_the_reach_of_a_residual_scales_the_values(build):
    mdp = build()
    large = mdp.outcomes._replace(reward=mdp.outcomes.reward * 2**20)
    solution = planners.solve(tg.MDP(mdp.n_states, mdp.n_actions, large, gamma=mdp.gamma))
    assert solution.error_bound <= 1e-6
    np.testing.assert_allclose(solution.v / 2**20, planners.policy_iteration(mdp, 1e-8).v, rtol=0, atol=2e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "method"),
    [
        (lambda: problems.garnet(100_000, gamma=0.99), "successive approximation"),
        (lambda: random_graph(ending=0.002), "BiCGSTAB"),
        (lambda: goal_grid(120, 0.99999), "sparse LU"),
        (band, "elimination"),
    ],
)
def test_evaluation_factors_only_where_that_is_cheap(build, method):
    assert planners.evaluate(build(), None).method == method


@pytest.mark.parametrize("n_missing", range(4))
def test_a_dense_model_with_unavailable_actions_and_a_state_without_any(n_missing):
    rng = np.random.default_rng(n_missing)
    P = rng.dirichlet(np.ones(80), (80, 3))
    P[:n_missing, 1] = P[-1] = 0
    mdp = tg.MDP.from_arrays(P, rng.random((80, 3)), 0.9)
    assert table_of(mdp).dense
    np.testing.assert_allclose(planners.solve(mdp).q, true_q(mdp), rtol=0, atol=1e-6)


@pytest.mark.parametrize("step", [0.0, -1.0])
@pytest.mark.parametrize("detour", ["none", "forced", "shorter"])
def test_a_corridor_numbered_towards_its_goal(detour, step):
    """One pass from the last state solves it, unless the best way from some state leads to a lower number."""
    n, gamma = 100, 0.95
    to = np.arange(1, n + 1)
    jump = to.copy()
    jump[50] = 49
    steps = n - np.arange(n)
    if detour != "none":
        jump[[10, 30]] = 90, 10
        steps[:11], steps[11:31] = 21 - np.arange(11), 42 - np.arange(11, 31)
    if detour == "forced":
        to[30] = 10
    rows = [
        (s, a, t, 1, step + (t == n), t == n) for a, ts in enumerate((to, jump)) for s, t in enumerate(ts)
    ]
    solution = planners.solve(tg.MDP.from_outcomes(rows, gamma))
    assert solution.method == ("backward induction" if detour == "none" else "Bellman-Ford")
    exact = gamma ** (steps - 1) + step * (1 - gamma**steps) / (1 - gamma)
    np.testing.assert_allclose(solution.v[:n], exact, rtol=0, atol=1e-12)


@pytest.mark.parametrize("forward", [1.0, 0.75])
def test_one_pass_solves_a_corridor_to_an_absorbing_goal_that_keeps_paying(forward):
    """A move either goes on or ends the episode, and the other action goes back."""
    n, gamma = 100, 0.95
    rows = [
        (s, 0, s + 1, p, 0, ends) for s in range(n) for p, ends in ((forward, False), (1 - forward, True))
    ]
    rows += [(s, 1, max(s - 1, 0), 1, 0, False) for s in range(n)]
    rows += [(n, action, n, 1, 1 + action, False) for action in range(2)]
    solution = planners.solve(tg.MDP.from_outcomes(rows, gamma))
    assert solution.method == "backward induction"
    np.testing.assert_allclose(
        solution.v, (gamma * forward) ** np.arange(n, -1, -1) * 2 / (1 - gamma), rtol=1e-12
    )


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.95, 0.999]), st.sampled_from([0.0, -1.0]))
def test_the_wave_stops_only_when_every_state_has_settled(seed, gamma, step):
    rng, to = np.random.default_rng(seed), grid_moves(12)
    goal, holes = rng.integers(144), rng.random(144) < 0.05
    table = table_of(from_moves(to, step + (to == goal), gamma, terminated=(to == goal) | holes[to]))
    sources = find_sources(table, table.reward.reshape(-1, 4).max(1))
    wave = Wavefront(table, sources.floor, sources.highest)
    wave.advance(1e-9, 1e-15, 10**9)
    v = wave.values()
    assert np.abs(backed_up(table, v).reshape(-1, 4).max(1) - v).max() <= 1.001e-9


def test_threads_get_identical_answers():
    mdp = random_graph(ending=0.002)
    with ThreadPoolExecutor(3) as pool:
        assert {s.v.tobytes() for s in pool.map(planners.solve, [mdp] * 3)} == {
            planners.solve(mdp).v.tobytes()
        }


@pytest.mark.parametrize("build", [random_graph, dense, goal_grid])
def test_the_answer_does_not_depend_on_the_number_of_cores(build, monkeypatch):
    mdp = build()
    alone = planners.solve(mdp)
    monkeypatch.setattr(threads, "ROWS_PER_THREAD", 50)
    monkeypatch.setattr(threads, "usable_cores", lambda: 3)
    shared = planners.solve(mdp)
    for field in "v", "q", "policy", "error_bound":
        np.testing.assert_array_equal(getattr(shared, field), getattr(alone, field))
