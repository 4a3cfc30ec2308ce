"""At gamma = 1 the default step size depends on whether steps cost something."""

import gymnasium as gym
import pytest

import tabgym as tg
from tabgym.agents import Decay, DynaQ, QLearning

SMALL, LARGE = Decay(0.1, 0.6, delay=50), Decay(1.0, 0.6, delay=10)


def room(side, step_reward):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return tg.problems.gridworld(rows, slip=0.1, step_reward=step_reward, gamma=1)


@pytest.mark.parametrize(("reward", "cost", "alpha"), [(-1, 1, LARGE), (-0.001, 0.001, SMALL), (0, 0, SMALL)])
def test_large_steps_need_a_cost_that_is_noticeable_beside_the_goal(reward, cost, alpha):
    mdp = room(3, reward)
    assert mdp.step_cost == cost
    assert QLearning(tg.envs.EpisodicEnv(mdp)).alpha == alpha


def test_another_package_s_env_declares_its_costs_by_its_reward_range():
    env = gym.make("CliffWalking-v1")
    assert QLearning(env, gamma=1).alpha == SMALL
    assert QLearning(env, gamma=1, reward_range=(-100, -1)).alpha == LARGE


@pytest.mark.parametrize("agent", [QLearning, DynaQ])
def test_the_defaults_learn_a_shortest_path(agent):
    result = tg.run(agent, room(20, -1), 300_000, seeds=3, points=1, metrics=["policy/loss_share"])
    assert result.final["policy/loss_share"].max() < 0.05
