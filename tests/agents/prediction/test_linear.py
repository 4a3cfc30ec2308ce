import gymnasium as gym
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import tabgym as tg
from tabgym.agents.prediction import features, linear
from tabgym.agents.prediction.linear_td import LinearTD
from tabgym.agents.prediction.lstd import LSTD
from tabgym.inference import projection
from tabgym.planners.projected import projected_fixed_point
from tests.planners.test_projected import ring, tile_coding
from tests.random_models import random_mdp


class Recorder(gym.Wrapper):
    def __init__(self, mdp):
        super().__init__(tg.envs.EpisodicEnv(mdp, max_episode_steps=7))
        self.log = []

    def reset(self, **options):
        self.state, info = self.env.reset(**options)
        return self.state, info

    def step(self, action):
        result = self.env.step(action)
        self.log.append((self.state, *result[:4]))
        self.state = result[0]
        return result


def mixing_mdp():
    rng = np.random.default_rng(0)
    return tg.MDP.from_arrays(rng.dirichlet(np.ones(5), (5, 1)), rng.random((5, 1)), gamma=0.9)


def test_both_are_the_textbooks_rules_on_their_own_transitions():
    phi, mdp = np.random.default_rng(0).normal(size=(5, 3)), mixing_mdp()
    env, settings = Recorder(mdp), {"features": phi, "lam": 0.5, "seed": 0}
    lstd = LSTD(env, **settings).learn(300)
    td = LinearTD(Recorder(mdp), alpha=0.05, normalise=False, **settings).learn(300)
    A, b, z, w = np.zeros((3, 3)), np.zeros(3), np.zeros(3), np.zeros(3)
    for s, s2, r, terminated, truncated in env.log:
        z, difference = 0.9 * 0.5 * z + phi[s], phi[s] - 0.9 * phi[s2] * (not terminated)
        A, b, w = A + np.outer(z, difference), b + r * z, w + 0.05 * (r - difference @ w) * z
        z *= not (terminated or truncated)
    assert lstd.weights == pytest.approx(np.linalg.solve(A, b))
    assert td.weights == pytest.approx(w)


@given(seed=st.integers(0, 1000), steps=st.sampled_from([1, 5, 500]))
def test_lstd_on_one_hot_features_gives_the_empirical_models_values(seed, steps):
    env = Recorder(tg.problems.random_walk(5).replace(gamma=0.9))
    agent = LSTD(env, seed=seed).learn(steps)
    n = len(agent.v)
    moves, rewards, visits = np.zeros((n, n)), np.zeros(n), np.full(n, 1e-300)
    for s, s2, r, terminated, _ in env.log:
        moves[s, s2], rewards[s], visits[s] = moves[s, s2] + (not terminated), rewards[s] + r, visits[s] + 1
    assert agent.v == pytest.approx(
        np.linalg.solve(np.eye(n) - 0.9 * moves / visits[:, None], rewards / visits), abs=1e-9
    )


@given(seed=st.integers(0, 1000), lam=st.sampled_from([0, 0.8, 1]), alpha=st.sampled_from([0.1, "1/t^0.7"]))
def test_linear_td_on_one_hot_features_is_the_tabular_one(seed, lam, alpha):
    linear, tabular = (
        kind(
            tg.envs.EpisodicEnv(random_mdp(seed), max_episode_steps=9), lam=lam, alpha=alpha, seed=seed
        ).learn(3000)
        for kind in (LinearTD, tg.agents.TDLambda)
    )
    assert linear.v == pytest.approx(tabular.v, abs=1e-8)


@pytest.mark.parametrize(("kind", "tolerance"), [(LSTD, 0.01), (LinearTD, 0.03)])
@pytest.mark.parametrize(("lam", "limit"), [(0, None), (0.8, None), (0.8, 30)])
def test_defaults_reach_the_projected_fixed_point_on_awkward_features(kind, tolerance, lam, limit):
    mdp = tg.problems.random_walk(19).replace(gamma=0.9)
    x = np.arange(mdp.n_states) + 100.0
    phi = np.c_[x**0, x, x**2, 2 * x, 0 * x]  # badly scaled, nearly and exactly dependent, and empty
    agent = kind(tg.envs.EpisodicEnv(mdp, limit), features=phi, lam=lam, seed=0).learn(2_000_000)
    expected = phi @ projected_fixed_point(mdp, None, phi, lam, limit) * ~mdp.terminal
    assert np.abs(expected - tg.planners.evaluate(mdp, None).v).max() > 0.15
    assert agent.v == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("kind", [LSTD, LinearTD])
def test_saving_changes_nothing(kind, tmp_path):
    def new():
        return kind(tg.envs.EpisodicEnv(mixing_mdp()), features=np.vander(np.arange(5), 2), lam=0.5, seed=1)

    new().learn(100).save(tmp_path / "agent.npz")
    resumed = kind.load(tmp_path / "agent.npz", tg.envs.EpisodicEnv(mixing_mdp())).learn(100)
    assert np.array_equal(resumed.weights, new().learn(200).weights)


def test_divergence_and_bad_features_are_reported():
    env = tg.envs.EpisodicEnv(mixing_mdp())
    with pytest.raises(tg.DivergenceError):
        LinearTD(env, features=100 * np.eye(5), alpha=1, normalise=False, seed=0).learn(10_000)
    with pytest.raises(ValueError, match="4 rows, but there are 5 states"):
        LSTD(env, features=np.eye(4))
    with pytest.raises(ValueError, match="nan"):
        LSTD(env, features=np.full(5, np.nan))
    assert not LSTD(env, features=np.zeros(5)).learn(10).v.any()


def tiles(kind, n_states=60):
    """Sparse features of uneven sizes: one per state, one per pair of states, or both. Some are never used."""
    sizes = np.random.default_rng(0).uniform(-2, 2, (2, n_states, 1))
    fine, coarse = sizes * [np.eye(n_states), np.eye(n_states)[np.arange(n_states) // 2]]
    fine[3] = 0
    return {"one-hot": fine, "aggregated": coarse, "overlapping": np.c_[fine, coarse]}[kind]


@pytest.mark.parametrize("table", ["one-hot", "aggregated", "overlapping"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (LinearTD, {"initial_weights": 1}),
        (LinearTD, {"normalise": False, "alpha": 0.01}),
        (tg.agents.TDC, {"initial_weights": 1}),
        (tg.agents.TDC, {"normalise": False, "alpha": 0.01, "average": True}),
        (LSTD, {}),
        (LSTD, {"lam": 0.5}),
    ],
)
def test_sparse_features_learn_what_dense_ones_do(kind, settings, table, monkeypatch, tmp_path):
    env = tg.envs.EpisodicEnv(tg.problems.garnet(60, 2, 3, gamma=0.9), 150)
    settings = settings | {"policy": np.tile([0.6, 0.4], (60, 1)), "behaviour": "uniform", "seed": 0}
    whole = kind(env, features=sp.coo_array(tiles(table)), **settings).learn(2000)
    kind(env, features=tiles(table), **settings).learn(1000).save(tmp_path / "sparse.npz")
    resumed = kind.load(tmp_path / "sparse.npz", env).learn(1000)
    assert sp.issparse(resumed.features)
    np.testing.assert_array_equal(resumed.weights, whole.weights)

    if table == "overlapping" and kind is not LSTD and settings.get("normalise", True):
        # Dense features would get another basis, so only the rule's table is made dense.
        monkeypatch.setattr(linear, "by_state", lambda phi: features.by_state(phi.toarray()))
    else:
        monkeypatch.setattr(projection, "SPARSE_BELOW", 0)
    dense = kind(env, features=tiles(table), **settings).learn(1000)
    dense.save(tmp_path / "dense.npz")
    assert whole.weights == pytest.approx(dense.learn(1000).weights, abs=1e-9)
    monkeypatch.undo()
    assert kind.load(tmp_path / "dense.npz", env).learn(1000).weights == pytest.approx(
        whole.weights, abs=1e-9
    )


@pytest.mark.parametrize(("gamma", "steps"), [(0.99, 1000), (0.99, 20_000), (1, 20_000)])
def test_lstd_on_many_states_solves_its_equations_as_a_dense_solver_does(gamma, steps):
    env = Recorder(tg.problems.garnet(500, 2, 3).replace(gamma=gamma, start=np.full(500, 1 / 500)))
    agent = LSTD(env, seed=0).learn(steps)
    A, b = np.zeros((500, 500)), np.zeros(500)
    for s, s2, r, *_ in env.log:
        A[s, s] += 1
        A[s, s2] -= gamma
        b[s] += r
    visits = agent.visit_counts().sum(1)
    scale = 1 / np.sqrt(np.where(visits > 0, visits, np.inf))
    assert agent.v == pytest.approx(
        scale * np.linalg.lstsq(scale[:, None] * A * scale, scale * b)[0], abs=1e-8
    )


@pytest.mark.parametrize("kind", [LSTD, LinearTD, tg.agents.TDC])
def test_one_hot_features_need_no_square_table(kind):
    v = kind(tg.envs.EpisodicEnv(ring(200_000)), seed=0).learn(1000).v
    assert (v[:1000] > 0).all()
    assert not v[1001:].any()


def test_a_file_with_tdc_s_mean_weights_opens():
    def new():
        return tg.agents.TDC(tg.envs.EpisodicEnv(mixing_mdp()), normalise=False, seed=0)

    agent, restored = new().learn(100), new()
    stored = agent.export_state() | {"tables.memory.mean_w": agent.weights}
    del stored["tables.memory.lag"], stored["tables.least_trace"]
    restored.restore_state(stored)
    assert restored.learn(100).weights == pytest.approx(agent.learn(100).weights)


def test_lstd_has_no_weights_to_find_where_no_feature_was_active():
    assert not LSTD(tg.envs.EpisodicEnv(mixing_mdp()), features=sp.csr_array((5, 40))).learn(10).weights.any()


@pytest.mark.parametrize("kind", [LSTD, LinearTD, tg.agents.TDC])
def test_tile_coding_needs_no_dense_table(kind):
    phi = tile_coding(200_000, 4, 8)
    v = kind(tg.envs.EpisodicEnv(ring(200_000)), features=phi, seed=0).learn(1000).v
    assert (v[:1000] > 0).all()
    assert not v[1008:].any()


def test_normalising_tile_coding_divides_the_step_size_by_the_number_of_tilings():
    env, phi = Recorder(tg.problems.garnet(160, 2, 3, gamma=0.9)), tile_coding(160, 4, 8)
    agent = LinearTD(env, features=phi, alpha=0.2, lam=0, initial_weights=1, seed=0).learn(300)
    phi = phi.toarray()
    w = 1.0 * phi.any(axis=0)
    for s, s2, r, *_ in env.log:
        w += 0.2 / 4 * (r + (0.9 * phi[s2] - phi[s]) @ w) * phi[s]
    assert agent.weights == pytest.approx(w)


@pytest.mark.parametrize("size", [1 / 128, 1, 128])
@pytest.mark.parametrize(("kind", "settings"), [(LinearTD, {}), (LinearTD, {"lam": 1}), (tg.agents.TDC, {})])
def test_default_step_sizes_suit_raw_features_of_any_size(kind, settings, size, tmp_path):
    env, phi = tg.envs.EpisodicEnv(ring(320)), size * tile_coding(320, 16, 16).toarray()
    kind(env, features=phi, normalise=False, seed=0, **settings).learn(100).save(tmp_path / "agent.npz")
    agent = kind.load(tmp_path / "agent.npz", env).learn(300_000)
    assert agent.alpha.start == (1 if kind is LinearTD else 0.2) / (16 * size**2)
    assert agent.v == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("normalise", [True, False])
def test_traces_on_tile_coding_add_up_to_one_full_step(normalise):
    rows = [(s, 0, s + 1, 1, float(s == 4), s == 4) for s in range(5)] + [(159, 0, 159, 1, 0, True)]
    mdp = tg.MDP.from_outcomes(rows + [(s, 0, s, 1, 0, True) for s in range(5, 159)], 1, start=0)
    phi = sp.hstack([tile_coding(160, 1, 8)] * 4)  # the episode's five states share all their tiles
    agent = LinearTD(tg.envs.EpisodicEnv(mdp), features=phi, lam=1, normalise=normalise, seed=0)
    assert agent.learn(5).v[0] == pytest.approx(1)


@pytest.mark.parametrize("kind", [LinearTD, tg.agents.TDC])
def test_a_file_with_tile_coding_in_an_orthogonal_basis_goes_on_in_it(kind, monkeypatch, tmp_path):
    def new():
        env = tg.envs.EpisodicEnv(tg.problems.garnet(160, 2, 3, gamma=0.9))
        return kind(env, features=tile_coding(160, 4, 8).toarray(), seed=0)

    restored = new()
    with monkeypatch.context() as patch:
        patch.setattr(projection, "SPARSE_BELOW", 0)
        older, expected = new().learn(100).export_state(), new().learn(200).weights
    del older["sparse_steps"]
    restored.restore_state(restored.export_state() | older)  # as version 1 is filled in
    restored.save(tmp_path / "agent.npz")
    assert kind.load(tmp_path / "agent.npz", restored.env).learn(100).weights == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mdp", "steps"),
    [
        (tg.problems.garnet(160, 2, 3, gamma=0.9), 50),  # some states are only seen as successors
        (tg.problems.garnet(160, 2, 3).replace(gamma=1), 3000),  # no solution
        (tg.problems.random_walk(158).replace(gamma=1), 2000),  # many solutions
    ],
)
def test_lstd_on_tile_coding_takes_the_least_squares_weights(mdp, steps):
    env = Recorder(mdp.replace(start=~mdp.terminal / (~mdp.terminal).sum()))
    agent = LSTD(env, features=tile_coding(160, 4, 8), seed=0).learn(steps)
    phi = agent.features.toarray()
    s, s2, r, terminated, _ = map(np.array, zip(*env.log, strict=True))
    differences = phi[s] - mdp.gamma * ~terminated[:, None] * phi[s2]
    left, values, right = np.linalg.svd(phi[s], full_matrices=False)
    left, basis = left[:, values > 1e-9], right[values > 1e-9].T / values[values > 1e-9]
    expected = basis @ np.linalg.lstsq(left.T @ differences @ basis, r @ left)[0]
    assert agent.weights == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("learner", [tg.agents.LinearTD, tg.agents.LSTD, tg.agents.TDC])
def test_a_saved_agent_holds_its_scipy_features(learner, tmp_path):
    mdp = tg.problems.random_walk(199)
    states = np.arange(mdp.n_states)
    tilings = [sp.coo_matrix((np.ones(len(states)), (states, (states + shift) // 4))) for shift in (0, 2)]
    agent = learner(tg.envs.EpisodicEnv(mdp), features=sp.hstack(tilings), seed=0).learn(20_000)
    agent.save(tmp_path / "agent.npz")
    loaded = learner.load(tmp_path / "agent.npz", tg.envs.EpisodicEnv(mdp))
    assert agent.v.any()
    np.testing.assert_array_equal(loaded.learn(1000).v, agent.learn(1000).v)
