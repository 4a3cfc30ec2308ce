"""Bounds between checkpoints, for many learners at once."""

import numpy as np
import pytest

import tabgym as tg

PROBLEMS = {
    "discounted": lambda: tg.MDP.from_gym("FrozenLake-v1", 0.9),
    "bounded returns": lambda: tg.MDP.from_gym("FrozenLake-v1", 1),
    "unbounded costs": tg.problems.cliff,
}


@pytest.mark.parametrize("length", [{"steps": 30_000}, {"episodes": 400}], ids=["steps", "episodes"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_seed_has_the_same_curves_alone_and_in_a_group(name, length):
    def curves(seeds):
        env = tg.envs.EpisodicEnv(PROBLEMS[name](), 100)
        return tg.run(tg.agents.QLearning, env, seeds=seeds, points=12, **length).curves

    together = curves(9)
    assert np.isfinite(together["bound/policy_loss"]).any()
    assert (together["bound/policy_loss"] >= together["policy/loss"]).all()
    assert (together["bound/certificate"] >= together["error/max"]).all()
    for seed in (0, 3, 8):
        np.testing.assert_array_equal(together[together["seed"] == seed], curves([seed]))


class Doomed(tg.agents.QLearning):
    def check_divergence(self):
        if self.seed == 0 and self.steps > 5000:
            raise tg.DivergenceError("as planned")


def test_a_seed_that_drops_out_leaves_the_others_bounds_as_they_were():
    def curves(seeds):
        return tg.run(Doomed, "FrozenLake-v1", 30_000, seeds, points=12).curves.query("seed == 1")

    with pytest.warns(UserWarning, match="1 of 8 runs diverged"):
        together = curves(8)
    alone = curves([1])
    np.testing.assert_array_equal(together[alone.columns], alone)


@pytest.mark.parametrize("seed", range(3))
def test_a_bound_that_starts_infinite_keeps_up_with_fresh_ones(seed):
    rows = [(s, 0, to, p, -1, to == 30) for s in range(30) for to, p in [(s + 1, 0.7), (max(s - 1, 0), 0.3)]]
    agent = tg.agents.QLearning(tg.envs.EpisodicEnv(tg.MDP.from_outcomes(rows, gamma=1)), seed=seed)
    tracker, fresh, logged = tg.bounds.BoundTracker(agent.certifier()), [], []
    for steps in np.geomspace(100, 10**5, 45).astype(int):
        agent.learn(int(steps) - agent.steps)
        logged.append(tracker.measure(agent)["bound/certificate"])
        fresh.append(agent.certificate().error_bound)
    assert fresh[0] == np.inf > fresh[-1]
    assert (np.array(logged) <= 2 * np.array(fresh)).all()


def test_the_bound_for_every_policy_serves_only_while_it_is_nearly_as_good():
    lake = tg.MDP.from_gym("FrozenLake8x8-v1", 0.99)
    agent = tg.agents.QLearning(tg.envs.EpisodicEnv(lake, 200), seed=0)
    tracker = tg.bounds.BoundTracker(agent.certifier())
    early = tracker.measure(agent.learn(20_000))["bound/policy_loss"]
    fresh = agent.certificate()
    # No return on the lake is below 0.
    assert early == pytest.approx(fresh.start_interval[1], rel=0.02)
    assert fresh.start_loss_bound <= early <= 1.2 * fresh.start_loss_bound
    late = tracker.measure(agent.learn(10**6))["bound/policy_loss"]
    assert late < 0.6 * agent.certificate().start_interval[1]


@pytest.mark.parametrize("mean_length", [10, 1000, 100_000])
def test_long_episodes_get_a_tight_bound_without_a_range_of_returns(mean_length):
    tally, n = tg.mdp.Tally(1, 1), 10**6 * mean_length
    tally.add([0, 0], [0, 0], [-1, -1], [False, True], [n - 10**6, 10**6])
    found = tg.bounds.certify(tally.counts(), np.ones((1, 1), bool), 1.0, (-1, -1), return_range=(-np.inf, 0))
    assert -1.05 * mean_length < found.start_interval[0] < -mean_length


def test_a_loop_that_was_never_left_has_no_lower_bound():
    tally = tg.mdp.Tally(2, 1)
    tally.add([0, 1], [1, 0], [-1, -3], False, 10**6)
    found = tg.bounds.certify(tally.counts(), np.ones((2, 1), bool), 1.0, (-3, -1), return_range=(-np.inf, 0))
    assert found.start_interval[0] == -np.inf


def test_a_tracker_refuses_another_number_of_agents():
    agents = [tg.agents.QLearning(tg.envs.EpisodicEnv(PROBLEMS["discounted"]()), seed=i) for i in range(2)]
    tracker = tg.bounds.BoundTracker(agents[0].certifier())
    tracker.measure(agents[0])
    with pytest.raises(ValueError, match="follows 1 agents, but was given 2"):
        tracker.measure_all(agents, None, None)
