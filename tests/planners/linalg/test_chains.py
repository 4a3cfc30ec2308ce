"""The solvers of wide chains, against dense linear algebra and closed forms."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import tabgym as tg
from tabgym import planners, problems
from tabgym.errors import ConvergenceError
from tabgym.planners.core.graphs import order_components, order_room
from tabgym.planners.core.table import make_table
from tabgym.planners.linalg import chains, krylov, multifrontal
from tabgym.planners.linalg.chains import ChainSolver
from tabgym.planners.linalg.linear import System
from tabgym.planners.linalg.multifrontal import Multifrontal

SHAPES = ["random", "grid", "hub", "tree", "layers", "dense"]


def as_chain(sources, to, weight, reward, gamma):
    """Repeated moves stay separate rows, as under a stochastic policy."""
    n, order = len(reward), np.argsort(sources, kind="stable")
    offsets = np.searchsorted(sources[order], np.arange(n + 1))
    return make_table(
        np.arange(n + 1), offsets, to[order].astype(np.int32), weight[order], reward, gamma, True
    )


def random_chain(seed, n, shape, gamma):
    """A chain with loops, repeated moves, moves of weight 0 and states without moves, and its values."""
    rng = np.random.default_rng(seed)
    sources = np.repeat(np.arange(n), n if shape == "dense" else 4)
    size, side = len(sources), int(n**0.5)
    nearby = np.clip(sources + rng.choice([-side, -1, 0, 1, side], size), 0, n - 1)
    to = {
        "random": rng.integers(n, size=size),
        "dense": rng.integers(n, size=size),
        "grid": nearby,
        "hub": np.where(np.arange(size) % 4, nearby, n // 2),
        "tree": np.where(
            np.arange(size) % 2, sources // 2, np.minimum(2 * sources + rng.integers(2, size=size), n - 1)
        ),
        "layers": np.minimum(sources // 30 * 30 + rng.integers(35, size=size), n - 1),
    }[shape]
    kept = rng.random(n)[sources] > 0.03
    sources, to = sources[kept], to[kept]
    weight = rng.random(len(to)) * (rng.random(len(to)) > 0.05)
    weight /= np.bincount(sources, weight, n)[sources] + 0.01
    name, reward = rng.permutation(n), rng.normal(size=n) * (rng.random(n) < rng.choice([0.02, 1]))
    P = sp.coo_array((weight, (name[sources], name[to])), (n, n)).toarray()
    return as_chain(name[sources], name[to], weight, reward, gamma), np.linalg.solve(
        np.eye(n) - gamma * P, reward
    )


def factored(chain):
    components = order_room(chain.n_states)
    order_components(chain, chain.n_states, components)
    return Multifrontal(chain, components)


def grid(side, gamma, **settings):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return problems.gridworld(rows, slip=0.1, gamma=gamma, **settings)


CHAINS = st.integers(0, 10**6), st.integers(1, 200), st.sampled_from(SHAPES), st.sampled_from([0.0, 0.9, 1.0])


@given(*CHAINS)
def test_multifrontal_factors_solve_any_chain(seed, n, shape, gamma):
    chain, exact = random_chain(seed, n, shape, gamma)
    factors, v = factored(chain), np.full(n, np.nan)
    for scale in 1, -3:
        factors.solve(chain.with_rewards(scale * chain.reward), v)
        np.testing.assert_allclose(v, scale * exact, rtol=0, atol=1e-10)


@given(*CHAINS, st.sampled_from([1e-200, 1.0, 1e200]))
def test_bicgstab_solves_any_chain_at_any_scale(seed, n, shape, gamma, scale):
    chain, exact = random_chain(seed, n, shape, gamma)
    v = np.full(n, np.nan)
    assert krylov.iterate(chain.with_rewards(scale * chain.reward), v, 0.0, 1e9)[0]
    np.testing.assert_allclose(v / scale, exact, rtol=0, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_returning_to_python_does_not_change_the_values(shape, monkeypatch):
    chain, exact = random_chain(0, 200, shape, 1.0)
    whole, in_pieces, iterated = np.zeros((3, 200))
    factored(chain).solve(chain, whole)
    monkeypatch.setattr(multifrontal, "ENTRIES_PER_CALL", 1)
    monkeypatch.setattr(krylov, "ENTRIES_PER_CALL", 1)
    factored(chain).solve(chain, in_pieces)
    np.testing.assert_array_equal(in_pieces, whole)
    assert krylov.iterate(chain, iterated, 0.0, 1e9)[0]
    np.testing.assert_allclose(iterated, exact, rtol=0, atol=1e-9)


def test_bicgstab_admits_that_its_budget_was_too_small():
    chain, _ = random_chain(0, 200, "grid", 1.0)
    assert not krylov.iterate(chain.with_rewards(np.ones(200)), np.zeros(200), 1e-9, 1.0)[0]


@pytest.mark.parametrize("n", [1, 2, 5])
def test_the_iterate_of_a_singular_system_is_finite(n):
    states, room, x = np.arange(n), krylov.krylov_room(n, n), np.zeros(n)
    ring = as_chain(states, (states + 1) % n, np.ones(n), np.ones(n), 1.0)
    krylov.prepare(room, ring.offsets, ring.to, ring.weight, 1.0, np.ones(n))
    krylov.bicgstab(room, x, 50, 1e-9)
    assert np.isfinite(x).all()


def test_factors_are_accurate_when_episodes_last_1e28_steps():
    """On a cylinder that drifts away from its exit, the height is a birth-death chain."""
    side, states = 60, np.arange(3600)
    height, around = np.divmod(states, side)
    moves = [
        (np.minimum(height + 1, side - 1) * side + around, 3 / 8),
        (np.maximum(height - 1, 0) * side + around, (height > 0) / 8),
        (height * side + (around + 1) % side, 1 / 4),
        (height * side + (around - 1) % side, 1 / 4),
    ]
    to, weight = (np.concatenate([np.broadcast_to(move[i], 3600) for move in moves]) for i in (0, 1))
    v, solver = np.zeros(3600), ChainSolver()
    solver.solve(as_chain(np.tile(states, 4), to, weight, np.ones(3600), 1.0), v, 0.0)
    descents = 4 * (3.0 ** np.arange(side, 0, -1) - 1)
    assert solver.method == "sparse LU"
    np.testing.assert_allclose(v, np.cumsum(descents)[height], rtol=1e-12)


def test_a_chain_that_never_ends_is_refused():
    states = np.arange(40)
    ring = as_chain(states, (states + 1) % 40, np.ones(40), np.ones(40), 1.0)
    with pytest.raises(ConvergenceError, match="singular"):
        factored(ring).solve(ring, np.zeros(40))


def test_an_undiscounted_evaluation_factors_once(monkeypatch):
    made = []
    monkeypatch.setattr(chains, "Multifrontal", lambda *given: made.append(0) or Multifrontal(*given))
    solution = planners.evaluate(grid(60, 1), None, 1e-14)
    assert len(made) == 1
    np.testing.assert_allclose(solution.v[:-1], 1, rtol=0, atol=solution.error_bound)


def test_factors_are_not_reused_for_another_chain():
    solver, v = ChainSolver(), np.zeros(500)
    for seed in range(2):
        chain, exact = random_chain(seed, 500, "random", 1.0)
        solver.krylov = False
        solver.solve(chain, v, 0.0)
        assert solver.method == "sparse LU"
        np.testing.assert_allclose(v, exact, rtol=0, atol=1e-10)


def test_a_narrow_chain_with_wide_separators_is_not_factored():
    """A line that falls back to random earlier states looks like a band to a search that only goes forwards."""
    n, rng = 20_000, np.random.default_rng(0)
    states = np.arange(n)
    to = np.concatenate([np.minimum(states + 1, n - 1), rng.integers(states + 1)])
    v, solver = np.zeros(n), ChainSolver()
    solver.solve(as_chain(np.tile(states, 2), to, np.full(2 * n, 0.495), np.ones(n), 1.0), v, 1e-10)
    assert solver.method == "BiCGSTAB"
    np.testing.assert_allclose(v, 100, rtol=0, atol=1e-7)


@pytest.mark.parametrize("gamma", [0.9, 0.99, 0.9999])
@pytest.mark.parametrize("step_reward", [0, -1])
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_the_bound_holds_for_a_noisy_policy_on_a_large_grid(gamma, step_reward, tol):
    mdp = grid(60, gamma, step_reward=step_reward)
    policy = np.random.default_rng(0).integers(4, size=mdp.n_states)
    offsets, to, probability, _, ended = mdp.outcomes
    pairs = 4 * np.arange(mdp.n_states) + policy
    P = sp.csr_array((probability * ~ended, to, offsets), (4 * mdp.n_states, mdp.n_states))[pairs]
    exact = sp.linalg.spsolve(
        sp.eye_array(mdp.n_states, format="csr") - gamma * P, mdp.expected_reward.take(pairs)
    )
    solution = planners.evaluate(mdp, policy, tol)
    assert solution.error_bound <= tol
    peer_error = 1e-15 * np.abs(exact).max() / (1 - gamma)
    np.testing.assert_allclose(solution.v, exact, rtol=0, atol=solution.error_bound + peer_error)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_system_too_wide_to_factor(transposed):
    rng, n = np.random.default_rng(0), 600
    moves = sp.csr_array(
        (np.full(3 * n, 0.33), (np.repeat(np.arange(n), 3), rng.integers(n, size=3 * n))), (n, n)
    )
    matrix, b = sp.eye_array(n) - moves, rng.normal(size=n)
    exact = np.linalg.solve(matrix.toarray().T if transposed else matrix.toarray(), b)
    np.testing.assert_allclose(System(matrix, n).solve(b, transposed), exact, rtol=0, atol=1e-10)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0.5, 0.999]))
def test_a_dense_model_under_any_policy(seed, stochastic, gamma):
    rng, n = np.random.default_rng(seed), 90
    P, R = rng.dirichlet(np.ones(n), (n, 3)), rng.normal(size=(n, 3))
    P[:5, 1] = 0
    shares = rng.random((n, 3)) * P.any(2)
    policy = shares / shares.sum(1, keepdims=True) if stochastic else shares.argmax(1)
    shares = policy if stochastic else np.eye(3)[policy]
    exact = np.linalg.solve(np.eye(n) - gamma * np.einsum("sa,sat->st", shares, P), (shares * R).sum(1))
    solution = planners.evaluate(tg.MDP.from_arrays(P, R, gamma), policy, 1e-9)
    np.testing.assert_allclose(solution.v, exact, rtol=0, atol=solution.error_bound + 1e-10)


def test_integer_policies_are_checked_where_states_are_terminal():
    rows = [(0, 0, 1, 1, 1), (0, 1, 2, 1, 5), (1, 0, 2, 1, 2)]
    mdp = tg.MDP.from_outcomes(rows, 0.5)
    solution = planners.evaluate(mdp, np.array([0, 0, -7]))
    assert solution.v.tolist() == [2, 2, 0]
    assert solution.policy.tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="unavailable"):
        planners.evaluate(mdp, np.array([0, 1, 0]))
    for action in -1, 2:
        with pytest.raises(ValueError, match="policy"):
            planners.evaluate(mdp, np.array([action, 0, 0]))
