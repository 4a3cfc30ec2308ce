import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import tabgym as tg
from tabgym.planners.projected import projected_fixed_point
from tests.random_models import dense, random_mdp, true_v


def ring(n):
    """Each step moves on by one state and pays 1, so every value is 2."""
    rows = np.c_[np.arange(n), np.zeros(n), (np.arange(n) + 1) % n, np.ones((n, 2))]
    return tg.MDP.from_outcomes(rows, 0.5).replace(start=np.eye(1, n)[0])


def tile_coding(n_states, tilings, width):
    """Offset tilings of a line. Each sums to 1, so they are dependent, and the last tiles are empty."""
    states, tiling = np.indices((n_states, tilings)).reshape(2, -1)
    tiles = (states + tiling * width // tilings) // width
    shape = n_states, tilings * (n_states // width + 2)
    return sp.csr_array((np.ones(len(states)), (states, tiles * tilings + tiling)), shape)


def mixing_mdp(seed, ending):
    """Every state leads to every other, and terminates with the given chance."""
    rng = np.random.default_rng(seed)
    rows = [
        (s, 0, to, p * (1 - ending), rng.normal())
        for s in range(6)
        for to, p in enumerate(rng.dirichlet(np.ones(6)))
    ]
    return tg.MDP.from_outcomes(rows + [(s, 0, 0, ending, 1, True) for s in range(6)], gamma=0.9)


@given(seed=st.integers(0, 1000), lam=st.sampled_from([0, 0.6, 1]), ending=st.sampled_from([0, 0.2]))
def test_it_is_fixed_by_projection_after_the_lambda_operator(seed, lam, ending):
    mdp, phi = mixing_mdp(seed, ending), np.random.default_rng(seed).normal(size=(6, 3))
    P, r = (table[:, 0] for table in dense(mdp))
    d = np.linalg.matrix_power(P + ending * mdp.start, 4096)[0]
    v = phi @ projected_fixed_point(mdp, None, phi, lam)
    backed_up = v + np.linalg.solve(np.eye(6) - 0.9 * lam * P, r + 0.9 * P @ v - v)
    assert phi @ np.linalg.solve(phi.T * d @ phi, phi.T * d @ backed_up) == pytest.approx(v, abs=1e-8)


@given(seed=st.integers(0, 1000), lam=st.sampled_from([0, 0.6, 1]))
def test_one_hot_features_give_the_true_values(seed, lam):
    mdp = random_mdp(seed)
    policy = mdp.available / mdp.available.sum(axis=1, keepdims=True)
    reached = tg.planners.reachable_states(mdp)
    weights = projected_fixed_point(mdp, policy, np.eye(5), lam, time_limit=20)
    assert weights == pytest.approx(true_v(mdp, policy) * reached, abs=1e-7)


def test_a_long_time_limit_is_like_none_and_one_step_sees_only_the_start():
    mdp, phi = mixing_mdp(0, 0.2), np.random.default_rng(0).normal(size=(6, 2))
    assert projected_fixed_point(mdp, None, phi, 0.5, 10**9) == pytest.approx(
        projected_fixed_point(mdp, None, phi, 0.5)
    )
    assert projected_fixed_point(mdp, None, np.ones(6), 0.5, 1) == pytest.approx(
        mdp.expected_reward[0] / (1 - 0.9 * 0.8)
    )


def test_without_a_single_limit_it_says_so():
    fork = tg.MDP.from_outcomes([(0, 0, 1, 0.5, 0), (0, 0, 2, 0.5, 0), (1, 0, 1, 1, 1), (2, 0, 2, 1, 2)], 0.9)
    with pytest.raises(tg.ConvergenceError, match="closed set"):
        projected_fixed_point(fork, None, np.ones(3))
    with pytest.raises(tg.ConvergenceError, match="must end"):
        projected_fixed_point(fork.replace(gamma=1), None, np.ones(3))


def test_nearly_parallel_features_give_the_values_of_their_span():
    mdp, s = tg.problems.random_walk(19).replace(gamma=0.9), np.arange(21.0)
    plain, parallel = np.vander(s / 10 - 1, 4), np.vander(s + 1000, 4)
    expected = plain @ projected_fixed_point(mdp, None, plain, 0.5)
    assert parallel @ projected_fixed_point(mdp, None, parallel, 0.5) == pytest.approx(expected, abs=1e-6)
    for learner in (tg.agents.LSTD, tg.agents.LinearTD):
        agent = learner(tg.envs.EpisodicEnv(mdp), features=parallel, lam=0.5, seed=0).learn(1_000_000)
        assert agent.v[1:-1] == pytest.approx(expected[1:-1], abs=0.04)


@pytest.mark.parametrize("tilings", [1, 3])
@pytest.mark.parametrize("lam", [0, 0.6, 1])
@pytest.mark.parametrize("time_limit", [None, 1, 11])
def test_tile_coding_gets_the_weights_of_least_norm(tilings, lam, time_limit):
    mdp = tg.problems.garnet(120, 2, 4, gamma=0.9).replace(start=np.repeat([1 / 30, 0], [30, 90]))
    features = tile_coding(120, tilings, 6)
    phi, (P, r) = features.toarray(), dense(mdp)
    P, r, moves = P[:, 0], r[:, 0], P.mean(axis=1)
    if time_limit is None:
        visits = mdp.start @ np.linalg.matrix_power(moves, 4096)
        traces = np.linalg.solve(np.eye(120) - 0.9 * lam * P.T, visits[:, None] * phi)
    else:
        visits = traces = 0
        trace = np.zeros(phi.shape)
        for step in range(time_limit):
            now = mdp.start @ np.linalg.matrix_power(moves, step)
            trace = now[:, None] * phi + 0.9 * lam * P.T @ trace
            visits, traces = visits + now, traces + trace
    seen = np.linalg.pinv(phi[visits > 0], 1e-10) @ phi[visits > 0]
    expected = np.linalg.pinv(traces.T @ (phi - 0.9 * P @ phi) @ seen, 1e-10) @ (r @ traces)
    weights = projected_fixed_point(mdp, [0] * 120, features, lam, time_limit, "uniform")
    assert weights == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("tilings", "lam"), [(1, 0), (4, 0), (4, 0.5)])
def test_sparse_features_need_no_dense_table(tilings, lam):
    features = tile_coding(100_000, tilings, 8)
    v = features @ projected_fixed_point(ring(100_000), None, features, lam)
    np.testing.assert_allclose(v, 2, atol=1e-8)


def test_sparse_features_give_true_values_even_in_states_that_are_hardly_ever_visited():
    mdp = tg.problems.river_swim(100, gamma=0.95)
    features = sp.hstack([sp.eye_array(100), np.ones((100, 1))])
    v = features @ projected_fixed_point(mdp, None, features)
    assert v == pytest.approx(true_v(mdp, np.full((100, 2), 0.5)), abs=1e-9)
