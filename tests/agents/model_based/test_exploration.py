import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import linprog

import tabgym as tg
from tabgym.agents.model_based.extended_iteration import extended_value_iteration
from tabgym.agents.model_based.psrl import PSRL
from tabgym.agents.model_based.r_max import RMax
from tabgym.agents.model_based.ucbvi import UCBVI
from tabgym.agents.model_based.ucrl2 import UCRL2
from tabgym.envs import EpisodicEnv, GenerativeEnv, NoResetEnv
from tests.random_models import dense, mdps, random_mdp, true_q

DISCOUNTED = [RMax, UCBVI, PSRL]
every_agent = pytest.mark.parametrize("Agent", [*DISCOUNTED, UCRL2])
discounted_agents = pytest.mark.parametrize("Agent", DISCOUNTED)
RIVER = tg.problems.river_swim()
RIVER_GAIN = tg.planners.average_reward(RIVER).start_gain


def regret(agent):
    counts = agent.counts()
    return agent.steps * RIVER_GAIN - counts.times @ counts.reward_low


def assert_same(first, second):
    assert first.plans == second.plans
    for ours, theirs in zip(
        (*first.tables, *first.counts()), (*second.tables, *second.counts()), strict=True
    ):
        assert np.array_equal(ours, theirs)


@every_agent
@pytest.mark.parametrize("make", [lambda m: EpisodicEnv(m, 7), GenerativeEnv, NoResetEnv])
def test_cuts_saves_and_looks_change_nothing(Agent, make, tmp_path):
    mdp = random_mdp(1, n_states=60)
    cut = Agent(make(mdp), seed=3)
    for steps in 0, 1, 2, 397:
        cut.learn(steps).predict(0)
        cut.save(tmp_path / "agent.npz")
        cut = Agent.load(tmp_path / "agent.npz", make(mdp))
    assert_same(cut.learn(1600), Agent(make(mdp), seed=3).learn(2000))


@every_agent
def test_both_drivers_agree(Agent):
    mdp = random_mdp(2)
    watched = gym.wrappers.RecordEpisodeStatistics(EpisodicEnv(mdp, 9))
    assert_same(Agent(watched, seed=0).learn(2000), Agent(EpisodicEnv(mdp, 9), seed=0).learn(2000))


@every_agent
@given(mdp=mdps)
def test_only_available_actions_are_taken_or_advised(Agent, mdp):
    agent, states = Agent(EpisodicEnv(mdp), seed=0).learn(100), np.arange(mdp.n_states)
    for deterministic in True, False:
        assert mdp.available[states, agent.predict(states, deterministic=deterministic)[0]].all()


@every_agent
def test_a_foreign_env_is_learned_given_its_range_of_rewards(Agent):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    with pytest.raises(ValueError, match="reward_range"):
        Agent(env)
    agent = Agent(env, reward_range=(0, 1), seed=0).learn(20_000 if Agent is UCRL2 else 3000)
    assert tg.planners.evaluate(tg.MDP.from_gym(env, 0.99), agent.policy).start_value == pytest.approx(
        0.99**5
    )


@discounted_agents
@pytest.mark.parametrize("problem", [tg.problems.deep_sea(20), tg.problems.combination_lock(40)])
def test_a_needle_in_a_haystack_is_found(Agent, problem):
    for seed in range(3):
        agent = Agent(EpisodicEnv(problem), seed=seed).learn(60_000)
        assert tg.planners.evaluate(problem, agent.policy).start_value == pytest.approx(
            tg.planners.solve(problem).start_value, abs=1e-5
        )


@discounted_agents
def test_costs_and_no_discount(Agent):
    cliff = tg.MDP.from_gym("CliffWalking-v1", gamma=1.0)
    agent = Agent(EpisodicEnv(cliff, 100), seed=0)
    assert np.isfinite(agent.learn(20).v).all()
    assert agent.learn(5000).v @ cliff.start == pytest.approx(-13)


def test_r_max_tries_each_arm_m_times_and_then_keeps_to_the_best():
    bandit = tg.MDP.from_outcomes([(0, arm, 0, 1, paid) for arm, paid in enumerate([0.2, 0.7, 0.5])], 0.9)
    agent = RMax(NoResetEnv(bandit), m=7, reward_range=(0, 1), seed=0).learn(1000)
    assert agent.counts().totals().tolist() == [7, 986, 7]


def test_r_max_converges_by_default_and_is_certified():
    agent = RMax(NoResetEnv(RIVER), seed=0).learn(10**7)
    error = np.abs(agent.q - true_q(RIVER)).max()
    assert error < 0.02 * true_q(RIVER).max()
    assert error <= agent.certificate().error_bound < 10 * 0.02 * true_q(RIVER).max()


def test_ucbvis_bonus_matches_its_formula():
    coin = tg.MDP.from_outcomes([(0, 0, 0, 0.5, 0), (0, 0, 0, 0.5, 1)], gamma=0.0)
    agent = UCBVI(NoResetEnv(coin), bonus_scale=2, seed=0).learn(1024)
    mean, k = agent.q[0, 0], 2 * np.log(1024) / 1024
    assert agent.planned_v[0] == pytest.approx(mean + np.sqrt(2 * k * mean * (1 - mean)) + k * (1 - mean))


@pytest.mark.slow
def test_regret_on_river_swim_against_epsilon_greedy():
    def mean_regret(Agent, **settings):
        return np.mean([regret(Agent(NoResetEnv(RIVER), seed=k, **settings).learn(10**6)) for k in range(10)])

    baseline = mean_regret(tg.agents.QLearning, epsilon=0.1, initial_value=0)
    assert mean_regret(UCRL2) < baseline / 4
    for Agent in DISCOUNTED:
        assert mean_regret(Agent) < baseline / 10


def test_ucrl2s_bound_holds_where_it_says_something():
    # On two arms the bound is soon below the regret of always taking the worse one, so it can be broken.
    bandit = tg.MDP.from_outcomes([(0, 0, 0, 0.6, 1), (0, 0, 0, 0.4, 0), (0, 1, 0, 1, 0.2)], 0.9)

    def share_broken(**settings):
        curves = tg.run(
            UCRL2, bandit, 400_000, seeds=40, params=settings, metrics=["regret/realised"], points=8
        ).curves
        bounds = [tg.bounds.ucrl2_regret((0, 1), 1, 1, 2, max(step, 2)) for step in curves.step]
        return (curves["regret/realised"] > bounds).groupby(curves.seed).any().mean()

    assert share_broken() <= 0.05 < share_broken(radius_scale=0.001)


def test_ucrl2_claims_its_bound_only_as_in_the_paper():
    curves = tg.run(UCRL2, RIVER, 10**5, seeds=5, points=5).curves.dropna(subset="bound/regret")
    assert len(curves) >= 20
    assert (curves["regret/realised"] <= curves["bound/regret"]).all()
    assert not UCRL2(NoResetEnv(RIVER), radius_scale=0.5).regret_bound_applies
    assert not UCRL2(EpisodicEnv(RIVER, 20)).regret_bound_applies
    assert not UCRL2(EpisodicEnv(tg.problems.deep_sea(3))).regret_bound_applies


def test_ucrl2_counts_the_next_episode_in():
    # Ending at once pays 0.6 per step, and the detour pays more per episode but only 0.5 per step.
    mdp = tg.MDP.from_outcomes([(0, 0, 2, 1, 0.6, True), (0, 1, 1, 1, 0), (1, 0, 2, 1, 1, True)], 0.99)
    agent = UCRL2(EpisodicEnv(mdp), seed=0).learn(10**6)
    assert agent.policy[0] == 0
    assert agent.counts().totals()[0] > 0.8 * agent.steps


@pytest.mark.parametrize("largest", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_extended_iteration_agrees_with_linear_programs(seed, largest):
    mdp = random_mdp(seed, n_states=4, terminating=False)
    (P, R), radius = dense(mdp), np.random.default_rng(seed).uniform(0.05, largest, mdp.available.shape)
    reward, everywhere = np.where(mdp.available, R, -np.inf), np.ones(4, bool)
    q, converged = extended_value_iteration(mdp.outcomes, reward, radius, everywhere, np.ones(4, int), 1e-9)
    u, eye, ones = q.max(1), np.eye(4), np.ones(4)
    gains = []
    for s, a in np.argwhere(mdp.available):
        # The variables are the probabilities, and their distances from the estimate.
        limits = np.block([[eye, -eye], [-eye, -eye], [0 * ones, ones]]), [*P[s, a], *-P[s, a], radius[s, a]]
        best = -linprog(np.append(-u, 0 * ones), *limits, [np.append(ones, 0 * ones)], [1]).fun
        gains.append(R[s, a] + best - q[s, a])
    assert converged
    assert np.ptp(gains) < 1e-6


@every_agent
def test_memory_grows_with_the_outcomes_seen(Agent):
    Agent(EpisodicEnv(tg.problems.river_swim(20_000), 50), seed=0).learn(5000)  # compiling takes memory too
    env = EpisodicEnv(tg.problems.river_swim(20_000), 50)
    tracemalloc.start()
    agent = Agent(env, seed=0).learn(5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert agent.plans > 3
    assert peak < 500 * env.mdp.available.size


@pytest.mark.parametrize(
    ("Agent", "name", "value"),
    [(RMax, "m", 0), (UCBVI, "bonus_scale", -1), (PSRL, "prior_strength", 0), (UCRL2, "delta", 1)],
)
def test_bad_settings_are_refused(Agent, name, value):
    with pytest.raises(ValueError, match=name):
        Agent(NoResetEnv(RIVER), **{name: value})
