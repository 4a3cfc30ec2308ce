"""Bounds at the checkpoints of a run, at a small part of the cost of a certificate for each.

Intervals hold at all times, so old ones still judge a new estimate or policy. They are solved again, starting from the
last ones, only when the data has grown enough to narrow them.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tabgym.bounds.certificate import largest_errors, only_in
from tabgym.bounds.certifier import Certifier
from tabgym.bounds.intervals import Intervals
from tabgym.support.arrays import Array, Bools, Floats, stacked

GROWTH = 1.9
"""The intervals are renewed when the data has grown by this factor. Widths fall about as its square root."""
EARLY_GROWTH = 1.1
"""Bounds fall much faster just after they become finite. So this is the factor from when one is infinite, for as long
as a renewal narrows one by more than the data has grown."""
SLACK = 0.05
"""Between checkpoints, fixed points are solved only to this share of the last bound."""
VACUOUS = 0.85
"""If a policy's loss bound is this share of the one for all policies, the latter serves until the next renewal."""


class BoundTracker:
    """`bound/certificate` and `bound/policy_loss` for a learner, as its run goes on.

    Args:
        certifier: The learner's assumptions, from `agent.certifier(delta)`.
        states: The states that the error is bounded over, as indices or a mask; by default those met so far.
        tags: The metrics to give, of those in `certifier.tags`; by default all.

    Example:
        >>> lake = tg.envs.EpisodicEnv(tg.MDP.from_gym("FrozenLake-v1", gamma=0.99))
        >>> agent = tg.agents.QLearning(lake, seed=0)
        >>> tracker = tg.bounds.BoundTracker(agent.certifier())
        >>> curve = [tracker.measure(agent.learn(10_000)) for _ in range(20)]
        >>> tracker.measure(agent, final=True)["bound/policy_loss"] == agent.certificate().start_loss_bound
        True
    """

    def __init__(self, certifier: Certifier, states: Any = None, tags: Collection[str] | None = None) -> None:
        self._states = states
        self.tags = tuple(tag for tag in certifier.tags if tags is None or tag in tags)
        self._start_over(certifier)

    def _start_over(self, certifier: Certifier) -> None:
        self._certifier = certifier
        self._counts: list[Any] = []

    def measure(self, agent: Any, final: bool = False) -> dict[str, float]:
        """The metrics of an agent now, by tag.

        Args:
            agent: The learner.
            final: Whether to solve afresh, which gives the numbers of `agent.certificate()`.
        """
        has_estimate = "bound/certificate" in self.tags and agent.estimate is not None
        estimates = agent.estimate[None] if has_estimate else None
        policies = agent.policy[None] if "bound/policy_loss" in self.tags else None
        return {
            tag: float(row[0]) for tag, row in self.measure_all([agent], estimates, policies, final).items()
        }

    def measure_all(
        self, agents: Sequence[Any], estimates: Floats | None, policies: Array | None, final: bool = False
    ) -> dict[str, Floats]:
        """`measure` for several agents at once, which gives each the numbers that a tracker of its own would.

        Args:
            agents: The same learners each time.
            estimates: Their estimates, stacked, if `bound/certificate` is wanted.
            policies: Their policies, stacked, if `bound/policy_loss` is wanted.
            final: As in `measure`.
        """
        first = agents[0]
        if first.task.foreign and not np.array_equal(first.task.available, self._certifier.available):
            self._start_over(first.certifier(self._certifier.delta))  # masks have ruled out more actions
        if final or not self._counts:
            self._begin(len(agents), final)
        if len(agents) != len(self._counts):
            raise ValueError(f"this tracker follows {len(self._counts)} agents, but was given {len(agents)}")
        steps = np.array([agent.steps for agent in agents])
        before, growth = np.array([self._errors, self._losses]), (steps + 1) / np.maximum(self._steps, 1)
        due = steps > np.where(self._early, EARLY_GROWTH, GROWTH) * self._steps
        if self.tags and due.any():
            self._renew(agents, due)
            self._steps[due] = steps[due]
        found = {}
        if estimates is not None:
            found["bound/certificate"] = self._error_bounds(estimates)
        if policies is not None:
            found["bound/policy_loss"] = self._loss_bounds(policies)
        after = np.array([self._errors, self._losses])
        self._early &= ~due | (before > growth * after).any(0)
        self._early |= np.isinf(after).any(0)
        return found

    def _begin(self, n: int, final: bool) -> None:
        self._intervals = Intervals(self._certifier.assumptions, n, both_or_none=not final)
        self._final = final
        self._counts, self._scored = [None] * n, [self._states] * n
        self._starts: list[Any] = [None] * n
        self._steps = np.full(n, -1)
        self._errors, self._losses = np.zeros((2, n))
        self._renewed, self._vacuous, self._early = np.zeros((3, n), bool)
        self._policies: Array = np.empty(0)

    def _renew(self, agents: Sequence[Any], due: Bools) -> None:
        for i in np.flatnonzero(due).tolist():
            self._counts[i], self._starts[i] = agents[i].counts(), agents[i].start_counts.copy()
            if self._states is None:
                self._scored[i] = self._certifier.states_met(self._counts[i])
        known = np.array([self._errors, self._losses])
        least = np.where(known > 0, known, math.inf).min(0)
        self._certifier.update(self._intervals, self._counts, self._starts, _slack(least), due)
        self._limits: tuple[Floats, Floats] | None = None
        self._renewed |= due

    def _error_bounds(self, estimates: Floats) -> Floats:
        if self._limits is None:
            lower, upper = self._certifier.tables(self._intervals, estimates.shape[1:])
            self._limits = lower, stacked(list(map(only_in, self._scored, upper)))
        self._errors = np.where(
            self._intervals.consistent, largest_errors(estimates, *self._limits), math.inf
        )
        return self._errors

    def _loss_bounds(self, policies: Array) -> Floats:
        changed = np.ones(len(policies), bool)
        if self._policies.shape == policies.shape:
            changed = np.asarray((policies != self._policies).reshape(len(policies), -1).any(1))
        if (wanted := self._renewed | (changed & ~self._vacuous)).any():
            self._policies = policies.copy()
            slack = 0.0 if self._final else _slack(self._losses)
            solved = self._intervals.start_losses(self._probabilities(policies), slack, wanted)
            self._losses = np.where(wanted, solved, self._losses)
        if self._renewed.any() and not self._final:
            most = self._intervals.any_policy_losses()
            self._vacuous = np.where(self._renewed, self._losses >= VACUOUS * most, self._vacuous)
            self._losses = np.where(self._vacuous, most, self._losses)
        self._renewed[:] = False
        return self._losses

    def _probabilities(self, policies: Array) -> Floats:
        """(n, S, A), with 0 in terminal states."""
        weights = self._certifier.assumptions.weights
        table = (
            np.eye(weights.shape[1]).take(policies, 0)
            if policies.ndim == 2
            else np.array(policies, float, order="C")
        )
        if table.shape != (len(self._losses), *weights.shape):
            raise ValueError(f"a policy of shape {policies.shape[1:]} does not fit {weights.shape}")
        table[:, ~self._intervals.live] = 0
        return table


def _slack(bounds: Floats) -> Floats:
    return np.where(bounds < math.inf, SLACK * bounds, 0.0)
