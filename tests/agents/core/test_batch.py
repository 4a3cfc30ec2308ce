"""A seed's result is the same alone, in a batch, and stepped in turn with others."""

import copy
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tabgym as tg
from tabgym.agents.core.batch import AgentBatch
from tabgym.agents.core.driving import drivers
from tabgym.agents.core.policies import stacked_policies
from tests.random_models import random_mdp

MDP = random_mdp(3, n_states=16).replace(start=np.full(16, 1 / 16))


def env():
    return tg.envs.EpisodicEnv(MDP, 7)


def learn_to(batch, total):
    while not batch.advance(total):
        pass


def assert_same(one, other):
    np.testing.assert_equal(one.export_state() | {"budget": 0}, other.export_state() | {"budget": 0})
    assert (one.env.unwrapped.state, one.env.unwrapped.samples) == (other.env.unwrapped.state, other.steps)


@pytest.mark.slow
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", [tg.agents.QLearning, tg.agents.DynaQ, tg.agents.RMax])
def test_a_batch_learns_what_each_would_alone(kind, large, monkeypatch):
    alone = [kind(env(), seed=seed).learn(1500) for seed in range(11)]
    monkeypatch.setattr(drivers, "LARGE_MODEL", 0 if large else 10**9)
    together = [kind(env(), seed=seed).learn(100 * seed) for seed in range(11)]
    batch = AgentBatch(together)
    for total in (1, 1200, 1500):
        learn_to(batch, total)
    for one, other in zip(together, alone, strict=True):
        assert_same(one, other)


@pytest.mark.slow
def test_agents_of_different_kinds_share_a_batch():
    def members():
        watched = gym.wrappers.RecordEpisodeStatistics(env())
        return [
            tg.agents.QLearning(env(), seed=0),
            tg.agents.TD(env(), seed=0),
            tg.agents.SARSA(watched, seed=0),
        ]

    batch = AgentBatch(members())
    learn_to(batch, 500)
    for one, other in zip(batch.agents, members(), strict=True):
        assert_same(one, other.learn(500))


def test_agents_share_a_call_only_if_their_settings_and_envs_agree():
    other = random_mdp(4, n_states=16).replace(start=MDP.start)

    def members():
        envs = [env(), env(), env(), env(), tg.envs.EpisodicEnv(MDP, 3), tg.envs.EpisodicEnv(other, 7)]
        options = [{}, {"alpha": 0.2}, {"alpha": "1/t"}, {"gamma": 0.5}, {}, {}]
        return [tg.agents.QLearning(e, seed=0, **own) for e, own in zip(envs, options, strict=True)]

    batch, alone = AgentBatch(members()), members()
    learn_to(batch, 300)
    batch.agents[0].epsilon = 0.9
    learn_to(batch, 600)
    alone[0].learn(300).epsilon = 0.9
    for one, twin in zip(batch.agents, alone, strict=True):
        assert_same(one, twin.learn(600 - twin.steps))


@pytest.mark.slow
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("mdp", [MDP, tg.problems.gambler(10)], ids=["discounted", "with free loops"])
def test_a_batch_records_the_episodes_that_each_would_alone(mdp, large, monkeypatch):
    def members():
        envs = [tg.envs.EpisodicEnv(mdp, 7) for _ in range(6)]
        envs[2] = gym.wrappers.RecordEpisodeStatistics(envs[2])
        return [tg.agents.QLearning(e, seed=seed) for seed, e in enumerate(envs)]

    alone = [agent.learn(episodes=2500) for agent in members()]
    monkeypatch.setattr(drivers, "LARGE_MODEL", 0 if large else 10**9)
    batch = AgentBatch(members())
    for total in (1, 1024, 1025, 2500):
        while not batch.advance_episodes(total):
            pass
    for one, other in zip(batch.agents, alone, strict=True):
        assert_same(one, other)
        assert one.episode_log["length"].sum() == one.steps
        assert len(one.learn(100).episode_log) == 2500


class Countdown(NamedTuple):
    q: np.ndarray
    left: np.ndarray
    name: str


@tg.agents.inline
def act_until_zero(t, state, rng):
    return 0 if t.left[0] and t.name == "valid" else 99


@tg.agents.inline
def count_down(t, s, a, r, s2, terminated, truncated, rng):
    t.left[:] = t.left - np.ones(1, np.int64)


class Faulty(tg.agents.OnlineAgent):
    rule = tg.agents.Rule(act_until_zero, count_down)

    def __init__(self, env, left, **options):
        super().__init__(env, **options)
        self.tables = Countdown(self.new_table(0.0, self.task.available.shape), np.array([left]), "valid")


@pytest.mark.slow
@pytest.mark.parametrize("large", [False, True])
def test_one_agents_bad_action_loses_no_step_of_the_others(large, monkeypatch):
    monkeypatch.setattr(drivers, "LARGE_MODEL", 0 if large else 10**9)
    river = tg.problems.river_swim()
    batch = AgentBatch([Faulty(tg.envs.EpisodicEnv(river), left) for left in (100, 7, 100)])
    with pytest.raises(ValueError, match="chose action 99"):
        learn_to(batch, 50)
    assert [agent.steps for agent in batch.agents] == [50, 7, 50]
    assert [agent.counts().times.sum() for agent in batch.agents] == [50, 7, 50]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0, 5, 50, 2000]), st.sampled_from([0.9, 1]))
def test_policies_read_together_are_each_agents_own(seed, steps, gamma):
    lake = tg.envs.EpisodicEnv(tg.MDP.from_gym("FrozenLake-v1", gamma), 30)
    # The scales differ, so that what counts as a tie for one agent would be wrong for another.
    agents = [
        tg.agents.QLearning(copy.deepcopy(lake), seed=seed + i, initial_value=value).learn(steps)
        for i, value in enumerate((0, 1e-9, 1, -1e6, 1e15))
    ]
    np.testing.assert_array_equal(
        stacked_policies(agents, lambda: np.stack([agent.estimate for agent in agents])),
        [agent.policy for agent in agents],
    )
