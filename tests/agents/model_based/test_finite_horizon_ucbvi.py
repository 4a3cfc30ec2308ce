import numpy as np
import pytest
from hypothesis import given

import tabgym as tg
from tests.agents.replay import play_by_hand, seeds
from tests.random_models import random_mdp

H, SCALE = 4, 0.2


@given(seeds)
def test_each_episode_is_greedy_for_optimistic_backward_induction(seed):
    base = random_mdp(seed, gamma=1, low=0)
    agent = tg.agents.FiniteHorizonUCBVI(
        tg.envs.EpisodicEnv(base.with_horizon(H)), bonus_scale=SCALE, seed=seed
    )
    visits, moves, rewards = np.zeros((3, 5, 3))
    arrivals, q = np.zeros((5, 3, 5)), np.zeros((H, 5, 3))
    for k, episode in enumerate([*play_by_hand(agent, 25), []]):
        v = np.zeros(5)
        for h in reversed(range(H)):
            n = visits if h == H - 1 else moves
            bonus = SCALE * (H - h) * np.sqrt(np.log(1 + k) / n.clip(1))
            value = np.minimum(rewards / visits.clip(1) + arrivals @ v / n.clip(1) + bonus, H - h)
            q[h] = np.where(base.available, np.where(n > 0, value, H - h), -np.inf)
            v = q[h].max(1)
        for h, (s, a, r, s2, ended) in enumerate(episode):
            assert q[h, s % 5, a] == pytest.approx(q[h, s % 5].max())
            visits[s % 5, a] += 1
            rewards[s % 5, a] += r
            moves[s % 5, a] += h < H - 1
            arrivals[s % 5, a, s2 % 5] += not ended
    np.testing.assert_allclose(agent.optimistic_q, q.reshape(-1, 3))


def test_a_plan_of_a_large_model_lasts_several_episodes():
    # 600 pairs and at most 36 outcomes come to two whole multiples of 64 H.
    env = tg.envs.EpisodicEnv(tg.problems.garnet(200, 3, 2).replace(gamma=1).with_horizon(H))
    agent = tg.agents.FiniteHorizonUCBVI(env, seed=0)
    for episode in range(1, 10):
        before, visits = agent.optimistic_q, agent.visit_counts()
        changed = (agent.learn(episodes=1).optimistic_q != before).any(1)
        visited = (agent.visit_counts() != visits).any(1)
        assert changed[~visited].any() == (episode % 3 == 0)
    untouched = tg.agents.FiniteHorizonUCBVI(env, seed=0).learn(episodes=20)
    assert agent.q.shape == before.shape  # reading the estimate must not disturb the plan
    np.testing.assert_array_equal(agent.learn(episodes=11).optimistic_q, untouched.optimistic_q)


@pytest.mark.parametrize("kind", [tg.agents.FiniteHorizonUCBVI, tg.agents.OptimisticQLearning])
def test_a_problem_without_a_horizon_is_refused(kind):
    with pytest.raises(ValueError, match="with_horizon"):
        kind(tg.envs.EpisodicEnv(tg.problems.river_swim(), 20))
