import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import tabgym as tg
from tabgym.envs.rollouts import rollout
from tabgym.inference.regression.union_model import UnionModel
from tabgym.mdp.estimation.linear_dynamics import LinearDynamics
from tests.random_models import random_mdp


def test_rows_follow_each_other_except_at_a_reset_and_a_seed_fixes_them():
    log, again = (rollout(gym.make("CartPole-v1", max_episode_steps=15), 300, seed=0) for _ in range(2))
    assert log.terminated.any()
    assert log.truncated.any()
    follows = (log.state[1:] == log.next_state[:-1]).all(axis=1)
    assert np.array_equal(follows, ~(log.terminated | log.truncated)[:-1])
    assert all(map(np.array_equal, log, again))


def test_the_default_policy_keeps_to_available_actions():
    mdp = random_mdp(3, 8)
    log = rollout(tg.envs.EpisodicEnv(mdp), 500, seed=0)
    assert not mdp.available[log.state].all()
    assert mdp.available[log.state, log.action].all()


def test_tables_and_agents_as_policies():
    env = tg.envs.EpisodicEnv(tg.problems.river_swim())
    assert rollout(env, 4000, np.tile([0.2, 0.8], (6, 1)), seed=0).action.mean() == pytest.approx(
        0.8, abs=0.02
    )
    agent = tg.agents.QLearning(env, initial_value=np.eye(2)[[1, 1, 0, 0, 0, 0]])
    log = rollout(env, 100, agent, seed=0)
    assert np.array_equal(log.action, log.state < 2)


def test_tuple_observations_keep_their_numbers():
    log = rollout(gym.make("Blackjack-v1"), 200, seed=0)
    assert log.state.shape == (200, 3)
    assert all(state in gym.make("Blackjack-v1").observation_space for state in log.to_frame().state[:20])


def test_cart_poles_dynamics_and_its_two_ways_to_fall_are_learned_from_a_log():
    env = gym.make("CartPole-v1")
    log, unseen = rollout(env, 5000, seed=0), rollout(env, 2000, seed=1)
    predicted = LinearDynamics.fit(log.state, log.action, log.next_state).predict(unseen.state, unseen.action)
    assert np.abs(predicted - unseen.next_state).max() < 0.02
    ending = UnionModel.fit(log.next_state, log.terminated, sensors=[[2], [2]])
    thresholds = sorted(-sensor.intercept / sensor.weights[2] for sensor in ending.sensors)
    assert thresholds == pytest.approx(np.radians([-12, 12]), abs=0.002)
    assert np.mean((ending.probability(predicted) > 0.5) == unseen.terminated) > 0.997


class Masked(gym.Env):
    """Only action 1 is allowed, and the env says so in one of three places."""

    observation_space = gym.spaces.Dict({"action_mask": gym.spaces.MultiBinary(3)})
    action_space = gym.spaces.Discrete(3)

    def __init__(self, place):
        mask = [False, True, False]
        self.observation = {"action_mask": np.int8(mask)} if place == "observation" else {"nothing": 0}
        self.info = {"action_mask": mask} if place == "info" else {}
        if place == "method":
            self.action_masks = lambda: np.array(mask)

    def reset(self, *, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        return self.observation, 0.0, False, False, self.info


class Maskable:
    def predict(self, observation, deterministic=False, action_masks=None):
        return np.argmax(action_masks), None


@pytest.mark.parametrize("place", ["info", "observation", "method"])
@pytest.mark.parametrize("policy", [None, Maskable()])
def test_another_packages_mask_reaches_the_policy(place, policy):
    assert set(rollout(gym.wrappers.TimeLimit(Masked(place), 5), 30, policy, seed=0).action) == {1}


def test_a_recurrent_agent_keeps_its_memory_within_an_episode():
    class Counting:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            count = 0 if episode_start[0] else state + 1
            return count % 2, count

    env = tg.envs.EpisodicEnv(tg.problems.river_swim(), max_episode_steps=3)
    assert rollout(env, 6, Counting(), seed=0).action.tolist() == [0, 1, 0] * 2


def test_a_function_of_indices_works_on_a_model_with_names():
    env = tg.envs.EpisodicEnv(tg.problems.cliff())
    log = rollout(env, 50, lambda state: state % 4, seed=0)
    assert np.array_equal(log.action, log.state % 4)


def lake_by_position():
    lake, space = gym.make("FrozenLake-v1", is_slippery=False), gym.spaces.Box(0, 3, (2,), np.int64)
    return gym.wrappers.TransformObservation(lake, lambda state: np.array(divmod(state, 4)), space)


@pytest.mark.slow
@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("source", ["Enumerate", "env", "model", "solution", "frame"])
def test_a_policy_plays_an_env_however_either_numbers_the_observations(source, numbered):
    mdp = tg.MDP.from_env(lake_by_position(), 0.9)
    homes = {
        "Enumerate": tg.envs.Enumerate(lake_by_position()),
        "env": lake_by_position(),
        "model": tg.envs.EpisodicEnv(mdp, 100),
    }
    if source in homes:
        policy = tg.agents.QLearning(homes[source], gamma=0.9, initial_value=1, seed=0).learn(5000)
    else:
        policy = tg.planners.solve(mdp) if source == "solution" else tg.planners.solve(mdp).to_frame()
    env = tg.envs.Enumerate(lake_by_position()) if numbered else lake_by_position()
    assert rollout(env, 12, policy, seed=0).reward.tolist() == [0, 0, 0, 0, 0, 1] * 2


def test_an_agent_that_learned_on_the_model_of_blackjack_plays_the_env():
    mdp = tg.MDP.from_gym("Blackjack-v1", 1)
    agent = tg.agents.QLearning(tg.envs.EpisodicEnv(mdp), seed=0).learn(5000)
    steps = rollout(gym.make("Blackjack-v1"), 50, agent, seed=0).to_frame()
    assert steps.action.tolist() == [agent.policy[mdp.state_index(hand)] for hand in steps.state]


def test_the_frame_of_a_model_of_costs_shows_costs():
    columns = {"state": ["a"], "action": ["go"], "next_state": ["a"], "probability": [1], "cost": [3]}
    steps = rollout(tg.envs.EpisodicEnv(tg.MDP.from_outcomes(pd.DataFrame(columns), 0.9)), 2)
    assert steps.to_frame().cost.tolist() == [3, 3]
    assert tg.MDP.from_transitions(steps.to_frame(), 0.9).expected_reward.tolist() == [[-3]]


def test_a_policy_for_another_number_of_states_is_refused():
    river = tg.problems.river_swim()
    agent = tg.agents.QLearning(tg.envs.EpisodicEnv(river), seed=0)
    lake = gym.make("FrozenLake-v1")
    for env, policy in [
        (lake, agent),
        (lake, tg.planners.solve(river)),
        (gym.make("tabgym/Forest-v0"), agent),
    ]:
        with pytest.raises(ValueError, match="observations, but the model 6 states"):
            tg.envs.rollout(env, 10, policy)
