import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tabgym as tg
from tabgym import planners, problems
from tests.planners.exact import all_policies, loopy_mdp
from tests.random_models import dense, mdps, true_q

loopy_mdps = st.builds(loopy_mdp, st.integers(0, 10**6), st.just((0, 1)), ending=st.sampled_from([0, 0.2]))


def restarting(mdp):
    P = dense(mdp)[0]
    return P + np.maximum(1 - P.sum(2, keepdims=True), 0).round(12) * mdp.start


def reached(P, start, steps):
    return start @ np.linalg.matrix_power(np.eye(len(P)) + P, steps) > 0


def limit(P):
    """The Cesaro limit of a chain is the plain limit of its lazy version."""
    power = (np.eye(len(P)) + P) / 2
    for _ in range(30):
        power = power @ power
        power /= power.sum(1, keepdims=True)
    return power


@given(mdps, st.integers(1, 7))
def test_reachable_states_are_those_that_powers_of_the_matrix_reach(mdp, horizon):
    P, policy = dense(mdp)[0], mdp.available.argmax(1)
    assert (planners.reachable_states(mdp) == reached(P.sum(1), mdp.start, 6)).all()
    expected = reached(P[np.arange(mdp.n_states), policy], mdp.start, horizon - 1)
    assert (planners.reachable_states(mdp, policy, horizon) == expected).all()


def test_taxi_acts_from_400_states():
    assert planners.reachable_states(tg.MDP.from_gym("Taxi-v4", gamma=0.99)).sum() == 400


@given(loopy_mdps)
@example(loopy_mdp(255, (0, 1), ending=0))  # it has an absorbing state
def test_the_long_run_of_a_policy_agrees_with_powers_of_its_matrix(mdp):
    P, policy = restarting(mdp.as_given)[:, 0], np.zeros(4, int)
    shares = mdp.start @ limit(P)
    np.testing.assert_allclose(planners.stationary_distribution(mdp, policy), shares, atol=1e-9)
    powers = (np.linalg.matrix_power(P, t)[reached(P, mdp.start, 4)] for t in range(200))
    mixed = (t for t, power in enumerate(powers) if np.abs(power - shares).sum(1).max() / 2 <= 0.011)
    assert planners.mixing_time(mdp, policy, epsilon=0.011) == next(mixed, math.inf)


def test_a_slow_switch_mixes_when_the_formula_says():
    rows = [(s, 0, to, 1e-6 if to != s else 1 - 1e-6, 0) for s in (0, 1) for to in (0, 1)]
    expected = math.ceil(math.log(0.5) / math.log(1 - 2e-6))
    assert planners.mixing_time(tg.MDP.from_outcomes(rows, gamma=0.9)) == expected


def test_a_walk_against_a_strong_current_has_a_geometric_distribution():
    rows = [(s, 0, min(max(s + d, 0), 999), p, 0) for s in range(1000) for d, p in ((1, 0.9), (-1, 0.1))]
    shares = planners.stationary_distribution(tg.MDP.from_outcomes(rows, gamma=0.9))
    np.testing.assert_allclose(shares[::-1][:10], 8 / 9 / 9.0 ** np.arange(10), atol=1e-14)


@given(loopy_mdps)
def test_the_diameter_agrees_with_trying_every_policy(mdp):
    P = restarting(mdp)
    states = np.flatnonzero(reached(P.sum(1), mdp.start, 4))
    trips = []
    for target in states:
        moving = np.arange(4) != target
        chains = [P[np.arange(4), policy] * moving[:, None] for policy in all_policies(mdp)]
        times = [np.linalg.solve(np.eye(4) - (1 - 1e-11) * chain, moving) for chain in chains]
        trips.append(np.min(times, axis=0)[states].max())
    assert planners.diameter(mdp) == (math.inf if max(trips) > 1e8 else pytest.approx(max(trips), rel=1e-6))


def test_the_diameter_of_a_long_river_is_the_time_to_swim_up():
    mdp = problems.river_swim(100)
    upstream = dense(mdp)[0][:-1, 1, :-1]
    assert planners.diameter(mdp) == pytest.approx(np.linalg.solve(np.eye(99) - upstream, np.ones(99))[0])


@given(mdps)
def test_action_gaps(mdp):
    q = true_q(mdp)
    gaps = planners.action_gaps(mdp)
    np.testing.assert_allclose(gaps, q.max(1, keepdims=True) - q, rtol=0, atol=1e-6)
    assert not gaps.min(1).any()


def test_the_bias_span_leaves_out_what_cannot_be_reached():
    rows = [(0, 0, 1, 1, 1.0), (1, 0, 0, 1, 0.0, True), (2, 0, 0, 1, 100.0)]
    assert planners.bias_span(tg.MDP.from_outcomes(rows, gamma=0.9)) == pytest.approx(0.5)


def test_the_diameter_of_a_dense_model_is_the_wait_for_its_rarest_state():
    rows = np.random.default_rng(0).dirichlet(np.full(70, 5.0), 2)
    mdp = tg.MDP.from_arrays(np.tile(rows, (70, 1, 1)), np.zeros((70, 2)), 0.9)
    assert planners.diameter(mdp) == pytest.approx(1 / rows.max(0).min(), rel=1e-6)
