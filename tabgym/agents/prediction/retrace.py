"""Retrace(lambda) for a fixed policy (Munos, Stepleton, Harutyunyan & Bellemare 2016)."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import Rate, Schedule, step_size, visit
from tabgym.agents.core.traces import Traces, clear, credit, fade, mark, new_traces, trace_cap
from tabgym.agents.prediction.base import act
from tabgym.agents.prediction.off_policy import OffPolicyEvaluator
from tabgym.support.arrays import Floats, Ints
from tabgym.support.categorical import Categorical, from_rows
from tabgym.support.jit import inline
from tabgym.support.streams import Stream


class Tables(NamedTuple):
    """The target policy's action values. `policy` and `actions` are the behaviour's."""

    q: Floats
    visits: Ints
    gamma: float
    alpha: Rate
    traces: Traces
    target: Floats
    ratios: Floats
    policy: Categorical
    actions: Ints


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> None:
    """Scale the traces by min(1, importance ratio), then share the expected TD error among them."""
    if t.ratios[s, a] < 1:
        fade(t.traces, t.ratios[s, a])
    following = 0.0
    for action in range(t.q.shape[1]):
        if t.target[s2, action] > 0 and not terminated:
            following += t.target[s2, action] * t.q[s2, action]
    mark(t.traces, s * t.q.shape[1] + a, visit(t.alpha, t.visits, (s, a)))
    credit(t.traces, t.q, r + t.gamma * following - t.q[s, a], terminated or truncated)


class Retrace(OffPolicyEvaluator):
    """The action values of `policy`, learned from many steps of `behaviour` with truncated importance ratios.

    Args:
        lam: The traces, which accumulate, decay by gamma * lam * min(1, ratio) per step.
        alpha: The step size: a number or a schedule, whose visits are those to a state-action pair.
        initial_value: A number or an (S, A) table.

    Example:
        >>> env = gym.make("tabgym/Forest-v0")
        >>> agent = tg.agents.Retrace(env, [1, 1, 1], seed=0).learn(100_000)  # always cut
        >>> agent.q[:, 1].round(2).tolist()
        [0.0, 1.0, 2.0]
    """

    rule = Rule(act, update)
    tables: Tables
    defaults: ClassVar[Mapping[str, Any]] = {"behaviour": "uniform"}

    def __init__(
        self,
        env: gym.Env[Any, Any],
        policy: Any = None,
        *,
        lam: float = 0.8,
        alpha: Schedule = "1/t^0.7",
        initial_value: Any = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(env, policy, **options)
        q = self.new_table(initial_value, self.task.available.shape)
        rate = step_size(alpha, self.gamma)
        by_pair = q, np.zeros(q.shape, np.int64)
        traces = new_traces(q.size, self.gamma, rate, lam, "accumulating")
        policy, actions = from_rows(self.behaviour_policy)
        self.tables = Tables(
            *by_pair, self.gamma, rate, traces, self.target_policy, self.ratios, policy, actions
        )

    def change_setting(self, name: str, value: Any) -> None:
        if name != "alpha":
            super().change_setting(name, value)
            return
        t, rate = self.tables, self.caught_up(step_size(value, self.gamma))
        traces = t.traces._replace(most=trace_cap(rate))
        self.tables = t._replace(alpha=rate, traces=traces)

    def share_policies(self) -> None:
        self.tables = self.tables._replace(target=self.target_policy, ratios=self.ratios)

    def forget_episode(self) -> None:
        clear(self.tables.traces)
