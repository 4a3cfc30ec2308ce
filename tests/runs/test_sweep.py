import os
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import tabgym as tg
from tabgym.agents import SARSA, PhasedQ, QLearning
from tests.random_models import random_mdp, true_q, true_v

MDP = random_mdp(8).replace(start=np.full(5, 0.2))
RIVER = tg.problems.river_swim()


def test_each_metric_is_that_of_the_agent_built_by_hand():
    result = tg.run(
        QLearning, MDP, 300, [7, 3], params={"epsilon": 0.5}, grid={"alpha": [0.1, "1/t"]}, points=3
    )
    assert list(result.curves.columns[:3]) == ["alpha", "seed", "step"]
    assert result.curves["step"].tolist() == [100, 200, 300] * 4
    q = true_q(MDP)
    for row in result.curves.to_dict("records"):
        agent = QLearning(tg.envs.EpisodicEnv(MDP), seed=row["seed"], epsilon=0.5, alpha=row["alpha"])
        errors = agent.learn(row["step"]).q[MDP.available] - q[MDP.available]
        expected = {
            "error/max": np.abs(errors).max(),
            "error/rms": np.sqrt(np.mean(errors**2)),
            "error/start": abs(MDP.start @ (agent.v - q.max(1))),
            "policy/loss": MDP.start @ (q.max(1) - true_v(MDP, np.eye(3)[agent.policy])),
            "coverage/unvisited": (agent.visit_counts().sum(1) == 0).sum(),
            "regret/pseudo": (agent.visit_counts() * np.where(MDP.available, q.max(1)[:, None] - q, 0)).sum(),
            **agent.report(),
        }
        expected["policy/loss_share"] = expected["policy/loss"] / abs(MDP.start @ q.max(1))
        found = pd.Series(row)[result.metrics].dropna().to_dict()
        bounds = found.pop("bound/certificate"), found.pop("bound/policy_loss")
        assert found == pytest.approx(expected, abs=1e-7)
        assert bounds[0] >= expected["error/max"]
        assert bounds[1] >= expected["policy/loss"]
        if row["step"] == 300:
            certificate = agent.certificate()
            assert bounds == pytest.approx(
                (certificate.error_bound_over(range(5)), certificate.start_loss_bound)
            )


def test_no_reset_on_a_terminating_problem_says_so():
    assert "continuing" in tg.run(QLearning, MDP, 10, access="no-reset").notes[0]


def test_foreign_envs_get_only_what_holds():
    lake = gym.make("FrozenLake-v1")
    assert tg.run(QLearning, lake, 500, points=1).metrics[:4] == [
        "error/max",
        "error/rms",
        "error/start",
        "policy/loss",
    ]
    shaped = gym.wrappers.TransformReward(gym.make("tabgym/RiverSwim-v0"), lambda r: -r)
    result = tg.run(QLearning, shaped, 500, params={"reward_range": (-1, 0)})
    assert result.metrics == [
        "bound/certificate",
        "bound/policy_loss",
        "rollout/ep_rew_mean",
        "rollout/ep_len_mean",
    ]
    assert "TransformReward" in result.notes[0]
    with pytest.raises(tg.ModelError, match="needs the true model"):
        tg.run(QLearning, shaped, 500, metrics=["error/max"])


def test_a_diverged_cell_is_reported_and_the_others_go_on(tmp_path):
    with pytest.warns(UserWarning, match="2 of 4 runs diverged"):
        tg.run(
            tg.agents.TDLambda, "tabgym/RandomWalk-v0", 50_000, 2,
            params={"lam": 1.0}, grid={"alpha": [0.001, 1.0]}, logdir=tmp_path,
        )  # fmt: skip
    result = tg.runs.load(tmp_path)
    assert result.diverged["alpha"].tolist() == [1, 1]
    assert result.final["diverged"].tolist() == [0, 1]
    assert result.final["error/max"][0] < 1 < result.final["error/max"][1] == np.inf
    result.plot(tmp_path / "diverged.png")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": "q-learning"}, "must be a class"),
        ({"env": 3}, "env must be"),
        ({"steps": 0.5}, "steps"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": 10**9}, "seeds"),
        ({"grid": {"alpha": 0.1}}, "list of values"),
        ({"grid": {"alpha": [0.1, 0.1]}}, "twice"),
        ({"grid": {"alpha": [0.1, 7]}}, "alpha"),
        ({"grid": {"alpha": [0.1]}, "params": {"alpha": 0.1}}, "set twice"),
        ({"params": {"seed": 1}}, "set twice"),
        ({"metrics": ["error/mean"]}, "no metric 'error/mean'"),
        ({"access": "online"}, "no-reset"),
        ({"delta": 1}, "delta"),
        ({"metrics": ["regret/realised"]}, "nothing to log"),
        ({"episodes": 5}, "one of steps, episodes and phases"),
        ({"steps": None, "phases": 5}, "does not count phases"),
        ({"agent": PhasedQ, "steps": None, "episodes": 5}, "does not count episodes"),
        ({"agent": [QLearning, QLearning]}, "two agents are called 'QLearning'"),
        ({"agent": [QLearning, SARSA], "params": {"alfa": 1}}, "QLearning on MDP.*no setting 'alfa'"),
        ({"steps": None, "episodes": 5}, "episodes never end"),
        ({"env": "textbok"}, "did you mean textbook"),
        ({"score": lambda agent: 0.5, "metrics": ["mine"]}, "dict of numbers"),
        ({"score": lambda agent: {"v": agent.v}, "metrics": ["v"]}, "dict of numbers"),
        ({"env": []}, "at least one problem"),
        ({"executor": 4}, "executor must be"),
        ({"params": {"epsilon": 0.1, "temperature": 1}}, "not both"),
        ({"params": {"gamma": 1}}, "gamma below 1"),
    ],
)
def test_a_mistake_is_named_before_any_file_is_made(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tg.run(**{"agent": QLearning, "env": RIVER, "steps": 10, **arguments}, logdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("agent", [QLearning, tg.agents.TD])
@pytest.mark.parametrize("points", [1, 300, [1, 2, 20_000, 20_001], [0, 5]])
def test_asking_for_errors_alone_gives_the_same_errors(agent, points):
    wanted = ["error/rms", "error/max"]
    alone, among = (
        tg.run(agent, MDP, 150_000, 2, points=points, metrics=m) for m in (wanted, [*wanted, "error/start"])
    )
    pd.testing.assert_frame_equal(alone.curves, among.curves.drop(columns="error/start"), check_exact=True)


def test_a_study_is_its_runs_side_by_side():
    agents = {"greedy": (QLearning, {"epsilon": 0.01}), "SARSA": SARSA, "phased": PhasedQ}
    problems = {"river": RIVER, "random": MDP}
    study = tg.run(
        agents, problems, 2000, 2, params={"epsilon": 0.5, "n": 3}, grid={"alpha": [0.1, 0.5]}, points=2
    )
    assert study.grid_columns == ["agent", "problem", "alpha"]
    assert len(study.final) == 2 * (2 + 2 + 1)
    for name, agent, params in [
        ("greedy", QLearning, {"epsilon": 0.01, "alpha": 0.5}),
        ("SARSA", SARSA, {"epsilon": 0.5, "alpha": 0.5}),
        ("phased", PhasedQ, {"n": 3}),
    ]:
        alone = tg.run(agent, MDP, 2000, 2, params=params, points=2).curves
        part = study.select(agent=name, problem="random", alpha=params.get("alpha", "")).curves
        np.testing.assert_array_equal(part[alone.columns], alone)
    details = study.details_of({"agent": "SARSA", "problem": "random", "alpha": 0.1})
    assert details["settings"].keys() == {"access", *SARSA.setting_names()} - {"seed"}
    assert details["optimal_value"] == pytest.approx(MDP.start @ true_q(MDP).max(1))
    uniform = MDP.available / MDP.available.sum(1, keepdims=True)
    assert details["uniform_value"] == pytest.approx(MDP.start @ true_v(MDP, uniform))


@pytest.mark.parametrize(
    ("agents", "problems", "names"),
    [
        ([QLearning], "FrozenLake-v1", [("QLearning", "FrozenLake-v1")]),
        (
            QLearning,
            tg.runs.family(tg.problems.garnet, [4, 2], n_states=5),
            [("QLearning", "garnet 4"), ("QLearning", "garnet 2")],
        ),
        (QLearning, "exploration", [("QLearning", name) for name in tg.runs.SUITES["exploration"]]),
        ([QLearning], tg.problems.ring, [("QLearning", "ring")]),
        ([SARSA, (SARSA, {"alpha": 0.1})], {"a": RIVER}, [("SARSA", "a"), ("SARSA alpha=0.1", "a")]),
    ],
)
def test_agents_and_problems_get_their_names(agents, problems, names):
    final = tg.run(agents, problems, 10, metrics=["coverage/unvisited"], points=1).final
    assert list(zip(final["agent"], final["problem"], strict=True)) == names


@pytest.mark.parametrize(("unit", "method"), [("episodes", "learn_to_episode"), ("steps", "learn_to")])
def test_a_run_calls_an_overridden_method_of_learning(unit, method):
    def noting(self, total, between=lambda: None):
        self.last_total = total
        return getattr(SARSA, method)(self, total, between)

    def curves(kind):
        options = {unit: 30, "seeds": 2, "points": 3, "metrics": ["error/max", "noted"]}
        return tg.run(
            kind, "tabgym/Cliff-v0", score=lambda a: {"noted": getattr(a, "last_total", 0)}, **options
        ).curves

    own = curves(type("Noting", (SARSA,), {method: noting}))
    assert own["noted"].tolist() == [10, 20, 30] * 2
    assert own["error/max"].equals(curves(SARSA)["error/max"])


def test_episodes_count_episodes():
    curves = tg.run(SARSA, "tabgym/Cliff-v0", episodes=30, seeds=[4], points=[1, 10]).curves
    env = tg.envs.EpisodicEnv(tg.problems.cliff(), max_episode_steps=500)
    log = SARSA(env, seed=4).learn(episodes=30).episode_log
    assert curves["step"].tolist() == [1, 10, 30]
    assert curves["transitions"].tolist() == log["length"].cumsum()[[0, 9, 29]].tolist()
    for column in ("return", "length"):
        means = [log[column][first:last].mean() for first, last in ((0, 1), (1, 10), (10, 30))]
        assert curves[f"episode/{column}"].tolist() == pytest.approx(means)


def test_phases_count_phases():
    result = tg.run(PhasedQ, MDP, phases=40, params={"n": 5})
    agent = PhasedQ(tg.envs.GenerativeEnv(MDP), n=5, seed=0).learn(phases=40)
    assert (result.unit, result.curves["step"].tolist()) == ("phases", list(range(1, 41)))
    assert result.final["transitions"].item() == 40 * 5 * MDP.available.sum()
    np.testing.assert_array_equal(result.agent().q, agent.q)


def test_an_agent_comes_back_as_it_was_trained_however_often_it_is_asked_for():
    result = tg.run([QLearning, SARSA], RIVER, 500, 3, points=2)
    by_hand = SARSA(tg.envs.EpisodicEnv(RIVER), seed=2).learn(500).q
    for _ in range(2):
        agent = result.agent(seed=2, agent="SARSA")
        np.testing.assert_array_equal(agent.q, by_hand)
        agent.learn(100)


def test_a_result_can_be_pickled_though_its_env_cannot():
    result = tg.run(QLearning, gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: -r), 100)
    assert pickle.loads(pickle.dumps(result)).curves.equals(result.curves)


def test_an_env_that_cannot_be_copied_runs_from_a_function():
    with open(os.devnull, "w") as log:  # noqa: PTH123

        def make():
            env = gym.Wrapper(gym.make("FrozenLake-v1"))
            env.log = log
            return env

        with pytest.raises(ValueError, match="pass a function"):
            tg.run(QLearning, make(), 100)
        assert tg.run(QLearning, make, 100, points=1).cells["samples"].item() == 100
