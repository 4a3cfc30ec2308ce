"""What users' own agents estimate, and what is saved of them."""

import collections
import threading
from typing import NamedTuple

import numpy as np
import pytest

import tabgym as tg
from tabgym.agents import Estimand, OnlineAgent, Rule

MDP = tg.problems.garnet(4, 2, 3)
SKEWED = np.tile([0.9, 0.1], (4, 1))
Q = np.arange(8.0).reshape(4, 2)


def skewed(t, state, rng):
    return int(tg.agents.uniform(rng) < 0.1)


def own(fields, target=None, **attributes):
    class Own(OnlineAgent):
        rule = Rule(skewed, lambda *_: None)

        def __init__(self, env, **options):
            super().__init__(env, **options)
            self.tables = collections.namedtuple("Tables", fields)(**fields)
            self.target_policy = target

    return type("Own", (Own,), attributes)(tg.envs.EpisodicEnv(MDP), seed=0).learn(10)


@pytest.mark.parametrize(
    ("build", "estimand", "v", "policy"),
    [
        (lambda: own({"q": Q}), Estimand.OPTIMAL_Q, Q[:, 1], [1] * 4),
        (lambda: own({"q": Q}, SKEWED), Estimand.POLICY_Q, Q[:, 0] + 0.1, SKEWED),
        (lambda: own({"v": Q[:, 0]}, SKEWED), Estimand.POLICY_V, Q[:, 0], SKEWED),
        (lambda: own({"v": Q[:, 0]}), Estimand.OPTIMAL_V, Q[:, 0], SKEWED),
        (lambda: own({"policy": SKEWED}), Estimand.POLICY, None, SKEWED),
        (
            lambda: own({"v": Q[:, 0], "policy": SKEWED}, estimand=Estimand.POLICY),
            Estimand.POLICY,
            None,
            SKEWED,
        ),
        (lambda: own({"nothing": 0}), Estimand.POLICY, None, SKEWED),
    ],
)
def test_an_agent_answers_for_what_it_estimates(build, estimand, v, policy):
    agent = build()
    assert agent.estimand is estimand
    assert not hasattr(agent, "v") if v is None else agent.v == pytest.approx(v)
    np.testing.assert_allclose(agent.policy, policy, atol=0.04)
    assert agent.predict(0)[0] == (estimand is Estimand.OPTIMAL_Q)
    assert agent.predict(np.zeros(1000, int), deterministic=False)[0].mean() == pytest.approx(0.1, abs=0.04)


def test_predict_leaves_the_tables_alone_even_if_act_writes():
    def counting(t, state, rng):
        t.q[state] += 1
        return 0

    agent = own({"q": np.zeros((4, 2))}, rule=Rule(counting, lambda *_: None))
    agent.predict(np.arange(4), deterministic=False)
    assert agent.q.sum() == 20


class Pair(NamedTuple):
    array: np.ndarray
    number: float


class Keeping(tg.agents.PhasedQ):
    unsaved = ("log_file",)

    def __init__(self, env, **options):
        super().__init__(env, **options)
        self.array = np.zeros(3)
        self.pair = Pair(np.zeros(2), 0.0)
        self.visited = collections.Counter()
        self.recent = collections.deque(maxlen=2)
        self.own_rng = np.random.default_rng(0)
        self.model = env.unwrapped.mdp
        self.shape = lambda x: x
        self.first_row = self.table[0]


def test_a_subclass_s_attributes_are_saved(tmp_path):
    env = tg.envs.GenerativeEnv(MDP)
    agent = Keeping(env, n=1)
    agent.array += 7
    agent.pair = Pair(np.ones(2), np.inf)
    agent.visited[1, "left"] += 2
    agent.recent.extend([1, 2, 3])
    agent.own_rng.random()
    agent.log_file = threading.Lock()
    agent.added_later = [{4}, None]
    agent.save(tmp_path / "agent.npz")
    loaded = Keeping.load(tmp_path / "agent.npz", env)
    for name in ("array", "pair", "visited", "recent", "added_later"):
        assert repr(getattr(loaded, name)) == repr(getattr(agent, name))
    assert np.shares_memory(loaded.first_row, loaded.table)
    assert loaded.own_rng.random() == agent.own_rng.random()


def test_a_schedule_in_an_attribute_is_saved(tmp_path):
    env = tg.envs.GenerativeEnv(MDP)
    agent = Keeping(env, n=1)
    agent.array = agent.added_later = tg.agents.step_size("1/t^2", 1)
    agent.recent.append(tg.agents.step_size(0.25, 1))
    agent.save(tmp_path / "agent.npz")
    loaded = Keeping.load(tmp_path / "agent.npz", env)
    rates = loaded.array, loaded.added_later, loaded.recent[0]
    assert [tg.agents.value_at(rate, 4) for rate in rates] == [1 / 16, 1 / 16, 0.25]


@pytest.mark.parametrize(
    ("name", "value"), [("model", tg.problems.ring()), ("lock", threading.Lock()), ("array", [object()])]
)
def test_what_no_file_can_hold_is_refused_by_name(name, value, tmp_path):
    agent = Keeping(tg.envs.GenerativeEnv(MDP), n=1)
    setattr(agent, name, value)
    with pytest.raises(ValueError, match=f"attribute {name}"):
        agent.save(tmp_path / "agent.npz")
    assert not list(tmp_path.iterdir())


def test_a_stored_name_outlives_the_renaming_of_an_attribute(tmp_path):
    def version(attribute):
        def build(self, env, **options):
            tg.agents.BaseAgent.__init__(self, env, **options)
            setattr(self, attribute, np.zeros(2))

        return type("Mine", (tg.agents.BaseAgent,), {"__init__": build, "saved": {"weights": attribute}})

    old = version("w")(tg.envs.EpisodicEnv(MDP))
    old.w += 1
    old.save(tmp_path / "agent.npz")
    assert version("theta").load(tmp_path / "agent.npz", old.env).theta.tolist() == [1, 1]


def test_a_subclass_of_agent_needs_only_advance_and_estimate(tmp_path):
    class Averager(tg.agents.Agent):
        access = "generative"

        def __init__(self, env, **options):
            super().__init__(env, **options)
            self.table = self.new_table(0.0, self.task.available.shape)

        @property
        def estimate(self):
            return self.table

        def advance(self, limit):
            next_state, reward, terminated = self.env.sample(0, 0)
            self.tally.add([0], [next_state], [reward], [terminated])
            self.table[0, 0] = reward + self.gamma * self.table[0, 0]
            self.steps += 1
            return True

    mdp = tg.MDP.from_outcomes([(0, 0, 0, 1, 1.0)], 0.5)
    agent = Averager(tg.envs.GenerativeEnv(mdp), seed=0).learn(60)
    assert agent.v == pytest.approx([2])
    assert agent.certificate().error_bound < 1e-6
    agent.save(tmp_path / "agent.npz")
    assert Averager.load(tmp_path / "agent.npz", tg.envs.GenerativeEnv(mdp)).v == pytest.approx([2])
    assert tg.run(Averager, mdp, 60, points=1).final["error/max"].item() < 1e-6
