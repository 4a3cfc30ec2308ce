"""Choosing the metrics that apply to an agent, and taking them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.estimand import Estimand
from tabgym.agents.core.tabular import Agent
from tabgym.errors import ConvergenceError, ModelError
from tabgym.runs.scoring import metrics
from tabgym.runs.scoring.metrics import Checkpoint, Columns, Metric, Score
from tabgym.runs.scoring.truth import Truth
from tabgym.support.arrays import Array

CERTIFICATES = ("bound/certificate", "bound/policy_loss")
ERRORS = ("error/max", "error/rms", "error/start", "error/gain", "error/span")
NEED_TRUTH = (
    *ERRORS,
    *("policy/loss", "policy/loss_share", "coverage/unvisited"),
    *("regret/realised", "regret/pseudo", "bound/regret"),
    *("exact/bias", "exact/sd", "exact/rms"),
)
TAGS = (
    *NEED_TRUTH,
    *CERTIFICATES,
    *("bound/a_priori", "bound/bias", "bound/variance", "reference/kearns_singh"),
    *("rollout/ep_rew_mean", "rollout/ep_len_mean"),
    *("transitions", "episode/return", "episode/length"),
)
"""The standard metrics, in the order of their columns."""


class Scorer:
    """Takes the wanted metrics of agents like `probe`. It is shared by all their seeds.

    Args:
        probe: An untrained agent.
        truth: What it is measured against, or the reason why there is no such model.
        scores: Functions that give the metrics that are particular to the env.
        score: The user's function that gives further metrics.
        wanted: The tags to take, or None for all that apply.
        delta: The chance that a bound may fail.
        unit: What the checkpoints count.
        columns: Other columns of the curves, whose names no metric may take.
    """

    def __init__(
        self,
        probe: BaseAgent,
        truth: Truth | ModelError | None,
        scores: Sequence[Score],
        score: Score | None,
        wanted: Sequence[str] | None,
        delta: float,
        unit: str,
        columns: Collection[str],
    ) -> None:
        self.truth = truth if isinstance(truth, Truth) else None
        self.notes: list[str] = []
        self.why_no_truth = str(truth) if isinstance(truth, ModelError) else ""
        self.score = score
        self._scores = [*scores, score] if score else scores
        self._wanted, self._delta = wanted, delta
        # A certifier needs the range of returns, which takes seconds to derive on a large model.
        self._certifies = wanted is None or not set(wanted).isdisjoint(CERTIFICATES)
        applicable = list(self._applicable(probe, unit))
        tags = [tag for metric in applicable for tag in metric.tags]
        self.tags = [tag for tag in tags if wanted is None or tag in wanted]
        self._reserved = {"seed", "step", "diverged", *columns, *tags}
        self._asks_agent = wanted is None or not set(wanted) <= set(tags)
        declared = [tag for score in scores for tag in getattr(score, "tags", ())]
        self.own_tags = [*declared, *self._own(probe)] if wanted and self._asks_agent else []
        self.absent = [
            tag
            for tag in wanted or ()
            if tag not in (*tags, *self.own_tags) and not tag.startswith("rollout/")
        ]
        self.why_no_certificate = ""
        if (self._certifies or self.why_no_truth) and isinstance(probe, Agent) and not probe.certifiable:
            try:
                probe.certifier(delta)
            except ValueError as reason:
                self.why_no_certificate = str(reason)
        if self.why_no_truth:
            self.notes.append(f"There are no true-error metrics, since {self.why_no_truth}.")
            if self.why_no_certificate:
                self.notes.append(f"There are no certificates either ({self.why_no_certificate}).")
        self._taken = [(metric, own) for metric in applicable if (own := self._wanted_of(metric))]
        for metric, own in self._taken:
            try:
                metric.prepare(probe, own)
            except ConvergenceError as cause:
                raise ConvergenceError(f"the true values cannot be found: {cause}") from None

    def __call__(self, now: Checkpoint) -> Columns:
        """The metrics of some agents, by tag."""
        found: Columns = {}
        for metric, tags in self._taken:
            columns = metric(now, tags)
            found |= {tag: columns[tag] for tag in tags if tag in columns}
        if self._asks_agent:
            own = metrics.as_columns([self._own(agent) for agent in now.agents])
            if taken := self._reserved & set(own):
                raise ValueError(
                    f"a metric cannot be called {min(taken)!r}: the curves have that column already"
                )
            found |= {tag: own[tag] for tag in own if self._wanted is None or tag in self._wanted}
        return found

    @property
    def reference_values(self) -> tuple[float, float]:
        """The values of the optimal and the uniform policy, where `policy/loss` is measured against them."""
        losses = (metric for metric, _ in self._taken if isinstance(metric, metrics.PolicyLoss))
        return next(((loss.optimal, loss.uniform) for loss in losses), (math.nan, math.nan))

    def tables(self, agent: Any) -> dict[str, Array]:
        """An agent's policy, values, error and visits by state, for pictures."""
        if (truth := self.truth) is None or not isinstance(agent, Agent):
            return {}
        policy = truth.as_performed(agent.policy)
        tables = {"policy": np.where(truth.scored, policy if policy.ndim == 1 else policy.argmax(1), -1)}
        if agent.estimate is not None:
            tables["values"] = np.where(truth.scored, agent.v, np.nan)
            if "error/max" in self.tags:
                tables["error"] = truth.state_errors(agent.estimate)
        if (visits := agent.visit_counts().sum(1)).any():
            tables["visits"] = visits
        return tables

    def _wanted_of(self, metric: Metric) -> list[str]:
        return [tag for tag in metric.tags if tag in self.tags]

    def _own(self, agent: BaseAgent) -> dict[str, float]:
        found = dict(agent.report(self._delta))
        for score in self._scores:
            scores = score(agent)
            if not (isinstance(scores, Mapping) and all(map(_is_metric, scores.items()))):
                raise ValueError(f"score must return a dict of numbers by tag, not {scores!r:.200}")
            found.update(scores)
        return found

    def _applicable(self, probe: BaseAgent, unit: str) -> Iterator[Metric]:
        if self.truth is not None:
            yield from self._against(self.truth, probe)
        if self._certifies and isinstance(probe, Agent) and probe.certifiable:
            yield metrics.Certificates(probe.certifier(self._delta), self.truth)
        if unit != "transitions":
            yield metrics.Transitions()
        if unit == "episodes":
            yield metrics.Episodes()

    def _against(self, truth: Truth, probe: BaseAgent) -> Iterator[Metric]:
        """The metrics that need the true model."""
        controls = getattr(probe, "target_policy", None) is None
        # Without resets or a discount, totals are infinite and only the reward per step has a meaning.
        average = probe.estimand is Estimand.AVERAGE_Q or (truth.no_reset and probe.gamma == 1)
        if probe.estimand is Estimand.AVERAGE_Q:
            yield metrics.AverageErrors(truth)
        elif probe.estimand is not Estimand.POLICY and not average:
            yield metrics.Errors(truth)
        if controls:
            yield metrics.PolicyLoss(truth, average)
        if hasattr(probe, "exact_curve") and (curve := probe.exact_curve(truth.mdp)):
            yield metrics.ExactErrors(curve)
        if not isinstance(probe, Agent):
            return
        yield metrics.Unvisited(truth)
        if truth.no_reset:
            yield metrics.ContinuingRegret(truth, self._proves_regret(probe))
        elif controls and not average and hasattr(probe, "cutoff_counts"):
            yield metrics.EpisodicRegret(truth)

    def _proves_regret(self, probe: Any) -> bool:
        if not getattr(probe, "regret_bound_applies", False):
            return False
        # The theorem's delta is the one inside the agent's confidence radii.
        if probe.delta > self._delta:
            self.notes.append(
                f"There is no bound/regret at delta = {self._delta:g}: give the agent that delta too."
            )
        return bool(probe.delta <= self._delta)


def _is_metric(item: tuple[Any, Any]) -> bool:
    tag, value = item
    return isinstance(tag, str) and np.ndim(value) == 0 and (value is None or hasattr(value, "__float__"))
