"""The bounds on the start value and on a learned policy's loss, measured on whole runs."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tabgym as tg
from tabgym.agents import QLearning
from tabgym.bounds import BoundTracker, Certifier, confidence
from tests.random_models import mdps, random_mdp, true_q, true_v

DELTA, RUNS = 0.5, 60
MANY = 30


def model(rows, gamma, **options):
    return tg.MDP.from_outcomes(rows, gamma=gamma, **options)


PROBLEMS = {
    # The action that looks best hides a catastrophe, which short runs never see.
    "catastrophe": model(
        [(0, 0, 0, 0.995, 1, 0), (0, 0, 1, 0.005, 1, 0), (0, 1, 0, 1, 0.8, 0), (1, 0, 1, 1, -9, 0)], 0.9
    ),
    "costly outcome": model(
        [(0, 0, 0, 0.99, 1, 1), (0, 0, 0, 0.01, -50, 1), (0, 1, 0, 0.5, 0.5, 1), (0, 1, 0, 0.5, 1, 1)], 1
    ),
    # Many arms that are nearly alike, so that the learned one is the luckiest.
    "arms": model(
        [(0, a, 0, p, r, 1) for a in range(8) for p, r in ((0.5 + 0.01 * a, 1), (0.5 - 0.01 * a, 0))], 1
    ),
    # The policy in the next states is fitted to the same samples that weigh them.
    "fan": model(
        [(0, 0, s, 1 / MANY, 0, 0) for s in range(1, MANY + 1)]
        + [(s, a, s, 1, a * (s % 2), 1) for s in range(1, MANY + 1) for a in (0, 1)],
        1,
    ),
    "horizon": random_mdp(4, 3, 2, gamma=1).with_horizon(3),
    "random": random_mdp(7, 4, 2, gamma=0.8),
}


def episodes(name):
    return tg.envs.EpisodicEnv(
        tg.problems.blackjack() if name == "blackjack" else tg.MDP.from_gym(name, 0.99), 200
    )


def loss_of(mdp, policy):
    return tg.planners.solve(mdp).start_value - tg.planners.evaluate(mdp, policy).start_value


def failures(mdp, runs=RUNS):
    """The share of runs in which the start interval, or the bound on the loss, fails at some time."""
    best, losses, failed = tg.planners.solve(mdp).start_value, {}, np.zeros((runs, 2), bool)
    for seed in range(runs):
        agent = tg.agents.SynchronousQ(tg.envs.GenerativeEnv(mdp), alpha="1/t^0.8", seed=seed)
        for phases in (5, 15, 40, 140, 800):
            certificate, policy = agent.learn(phases=phases).certificate(DELTA), agent.policy
            if policy.tobytes() not in losses:
                losses[policy.tobytes()] = loss_of(mdp, policy)
            low, high = certificate.start_interval
            failed[seed] |= (
                not low - 1e-6 <= best <= high + 1e-6,
                losses[policy.tobytes()] > certificate.start_loss_bound + 1e-6,
            )
    return failed.mean(0)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_bounds_fail_in_at_most_a_share_delta_of_runs(name):
    assert failures(PROBLEMS[name]).max() <= DELTA


@pytest.mark.slow
@pytest.mark.parametrize("name", ["catastrophe", "costly outcome", "arms"])
def test_a_shrunken_radius_is_caught(name, monkeypatch):
    def shrunken(*arguments):
        evidence = confidence.evidence_from(*arguments)
        for rows in evidence[1:3]:
            rows.radius[:] /= 1000
            rows.shrink[:] = np.exp(-rows.radius)
        evidence.learned.reward[:] = evidence.lower.reward
        return evidence

    monkeypatch.setattr("tabgym.bounds.intervals.evidence_from", shrunken)
    assert failures(PROBLEMS[name]).min() > DELTA


def test_the_radius_of_a_whole_distribution_holds_at_all_times():
    rng, truth, failed = np.random.default_rng(0), np.array([0.6, 0.25, 0.1, 0.04, 0.01]), 0
    ratios = []
    for _ in range(100):
        times, worst = np.zeros(5, int), 0.0
        for more in (3, 10, 30, 100, 1000):
            times += rng.multinomial(more, truth)
            seen = np.flatnonzero(times)
            counts = tg.mdp.Counts(
                np.array([0, len(seen)]), seen, 0.0 * seen, 0.0 * seen + 1e-9, seen < 0, times[seen]
            )
            p = times[seen] / times.sum()
            worst = max(
                worst,
                p @ np.log(p / truth[seen]) / confidence.evidence_from(counts, 5, 1.0, 0.0).learned.radius[0],
            )
        failed += worst > 1
        ratios.append(worst)
    assert failed <= 100 * confidence.NEXT_STATE_SHARE
    assert max(ratios) > 0.3


@given(mdps.filter(lambda mdp: mdp.n_actions**mdp.n_states <= 27), st.sampled_from([10, 1000, 100_000]))
def test_one_certificate_covers_every_policy(mdp, steps):
    agent, best = QLearning(tg.envs.EpisodicEnv(mdp, 20), seed=0).learn(steps), true_q(mdp).max(1)
    certifier, counts = agent.certifier(1e-4), agent.counts()
    for policy in [None, *itertools.product(*map(np.flatnonzero, mdp.available))]:
        weights = (
            mdp.available / mdp.available.sum(1)[:, None]
            if policy is None
            else np.eye(mdp.n_actions)[list(policy)]
        )
        certificate, losses = (
            certifier.certificate(counts, learned_policy=weights),
            best - true_v(mdp, weights),
        )
        assert mdp.start @ losses <= certificate.start_loss_bound + 1e-9
        assert losses.max() <= certificate.policy_loss_bound + 1e-9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("FrozenLake-v1", (0.05, 0.03, 0.04)),
        ("FrozenLake8x8-v1", (0.3, 0.05, 0.07)),
        ("Taxi-v4", (12, 0.6, 18)),
        ("CliffWalking-v1", (2, 0.08, 8)),
        ("blackjack", (2, 0.05, 0.08)),
    ],
)
def test_ordinary_episodes_give_narrow_bounds(name, limits):
    mdp = episodes(name).mdp
    found = [
        QLearning(tg.envs.EpisodicEnv(mdp, 200), seed=seed).learn(10**7).certificate() for seed in range(3)
    ]
    sizes = [(c.error_bound, np.ptp(c.start_interval), c.start_loss_bound) for c in found]
    assert (np.median(sizes, 0) <= limits).all()
    assert all(
        c.start_interval[0] <= tg.planners.solve(mdp).start_value <= c.start_interval[1] for c in found
    )


def test_intervals_lie_within_the_range_and_an_estimate_outside_keeps_its_error():
    agent = QLearning(episodes("FrozenLake-v1"), initial_value=50, seed=0).learn(100)
    certificate = agent.certificate()
    assert (certificate.lower.min(), certificate.upper.max()) == (0, 1)
    assert certificate.error_bound >= 49


def test_a_policy_that_loops_for_nothing_loses_everything():
    mdp = model([(0, 0, 0, 1, 0, 0), (0, 1, 0, 1, 1, 1)], 1)
    agent = tg.agents.PhasedQ(tg.envs.GenerativeEnv(mdp), n=10**6).learn(phases=3)
    tracker = BoundTracker(agent.certifier())
    assert tracker.measure(agent)["bound/policy_loss"] < 1e-4
    assert tracker.measure_all([agent], None, np.array([[0]]))["bound/policy_loss"] == 1
    assert not agent.certifier().certificate(agent.counts(), learned_policy=[0]).policy_is_optimal


@pytest.mark.parametrize("sign", [1, -1])
def test_a_state_that_is_never_tried_leaves_only_the_side_with_a_finite_range(sign):
    mdp = model([(0, 0, 0, 0.5, sign, 0), (0, 0, 0, 0.5, 0, 1), (1, 0, 0, 1, 0, 0)], 1)
    agent = tg.agents.TD(tg.envs.EpisodicEnv(mdp), seed=0).learn(100_000)
    near, far = agent.certificate().start_interval[::sign]
    assert (0.9 < sign * near < 1, far) == (True, sign * np.inf)
    assert not agent.certifiable
    with pytest.raises(ValueError, match="one side only"):
        agent.learn_until(0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_samples_that_prove_that_episodes_end_bound_the_side_without_a_range(sign):
    mdp = model([(0, 0, 0, 0.5, sign, 0), (0, 0, 0, 0.5, 0, 1)], 1)
    low, high = tg.agents.TD(tg.envs.EpisodicEnv(mdp), seed=0).learn_until(0.1).start_interval
    assert low < sign < high < low + 0.2


def shortest_path(trap):
    """Waiting costs for ever, and so does state 2 if it is a trap."""
    rows = [(0, 0, 0, 1, -1, 0), (0, 1, 1, 1, -1, 0), (2, 0, 2, 1, -1, not trap)]
    return model([*rows, (1, 0, 0, 0.495, -1, 0), (1, 0, 0, 0.5, -1, 1), (1, 0, 2, 0.005, -1, 0)], 1)


def test_a_shortest_path_problem_has_a_bound_on_the_loss():
    mdp = shortest_path(trap=False)
    agent = QLearning(tg.envs.EpisodicEnv(mdp, 50), seed=0)
    low, high = agent.learn_until(0.1, on="policy").start_interval
    assert -10 < low < -2.005 / 0.505 < high
    waiting = agent.certifier().certificate(agent.counts(), learned_policy=[0, 0, 0])
    assert waiting.start_loss_bound == np.inf
    final = tg.run(QLearning, mdp, 10**5, seeds=1, points=3).final.iloc[0]
    assert final["error/max"] < final["bound/certificate"] < 2


def test_a_rare_trap_is_never_taken_for_a_finite_value():
    env = tg.envs.GenerativeEnv(shortest_path(trap=True))
    for n in (10, 100, 10**6):
        certificate = tg.agents.PhasedQ(env, n=n, seed=0).learn(phases=3).certificate(DELTA)
        assert (certificate.lower == -np.inf).all()


def test_learn_until_gives_up_on_a_bound_that_a_free_loop_keeps_wide():
    rows = [(0, 0, 0, 1, 0, 0), (0, 1, 0, 0.5, 1, 1), (0, 1, 0, 0.5, 0, 1)]
    agent = QLearning(tg.envs.EpisodicEnv(model(rows, 1), 20), seed=0)
    with pytest.warns(UserWarning, match="loop for ever"):
        agent.learn_until(0.1, on="policy", max_steps=10**7)
    assert agent.steps < 10**7


def test_returns_without_limits_give_no_certificate():
    mdp = model([(0, 0, 0, 0.4, 1, 0), (0, 0, 0, 0.4, -1, 0), (0, 0, 0, 0.2, 0, 1)], 1)
    with pytest.raises(ValueError, match="bounded on at least one side"):
        QLearning(tg.envs.EpisodicEnv(mdp)).certificate()
    assert QLearning(tg.envs.EpisodicEnv(mdp.with_horizon(5))).certifiable


def test_a_foreign_env_s_start_is_bounded_from_its_episodes():
    mdp = model([(0, 0, 0, 1, 0, 1), (1, 0, 1, 1, 1, 1)], 1, start=[0.7, 0.3])
    env = gym.wrappers.TransformReward(tg.envs.EpisodicEnv(mdp), lambda reward: 2 * reward)
    agent = QLearning(env, gamma=1, return_range=(0, 2), seed=0)
    assert agent.certificate().start_interval == (0, 2)
    low, high = agent.learn(5000).certificate().start_interval
    assert 0.5 < low < 0.6 < high < 0.7


@pytest.mark.parametrize(
    ("env", "message"),
    [(episodes("FrozenLake-v1"), "run from 0 to 1"), (gym.make("FrozenLake-v1"), "final reward 0")],
)
def test_a_false_return_range_is_refused(env, message):
    with pytest.raises(ValueError, match=message):
        QLearning(env, reward_range=(0, 1), return_range=(0.5, 1), seed=0).learn(100).certificate()


def test_the_action_values_of_a_fixed_policy():
    mdp = random_mdp(3)
    agent = tg.agents.PhasedQ(tg.envs.GenerativeEnv(mdp), n=10**6, seed=0).learn(phases=1)
    policy = mdp.available.argmax(1)
    truth = tg.planners.evaluate(mdp, policy).q
    found = Certifier(mdp.available, 0.9, (-1, 1), policy=policy).certificate(agent.counts(), truth)
    assert (found.lower <= truth).all()
    assert (truth <= found.upper).all()
    assert found.error_bound < 0.1
    assert not hasattr(found, "start_loss_bound")


def test_learn_until_stops_on_the_policy():
    agent = QLearning(episodes("FrozenLake-v1"), seed=0)
    assert 0.15 < agent.learn_until(0.2, on="policy").start_loss_bound <= 0.2
    with pytest.raises(ValueError, match="learns no policy"):
        tg.agents.TD(agent.env).learn_until(0.2, on="policy")


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "blackjack"])
def test_tracked_bounds_are_valid_and_close_to_fresh_ones(name):
    agent = QLearning(episodes(name), seed=0)
    mdp, tracker, ratios = agent.env.unwrapped.mdp, BoundTracker(agent.certifier()), []
    for checkpoint in range(1, 21):
        tracked, fresh = tracker.measure(agent.learn(10_000), final=checkpoint == 20), agent.certificate()
        assert tracked["bound/policy_loss"] >= loss_of(mdp, agent.policy) - 1e-6
        ratios.append(np.divide(list(tracked.values()), (fresh.error_bound, fresh.start_loss_bound)))
    assert (np.median(ratios, 0) <= 1.5).all()
    assert ratios[-1].tolist() == [1, 1]
