"""The metrics. Each measures several seeds of one configuration at once, which spreads the cost of a call."""

import contextlib
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tabgym import bounds, planners
from tabgym.agents.core.policies import stacked_policies
from tabgym.errors import ConvergenceError
from tabgym.runs.scoring.truth import Truth
from tabgym.support.arrays import Array, Floats, Ints, stacked

Score: TypeAlias = Callable[[Any], Mapping[str, float]]
"""A function of the agent that gives further metrics by tag."""

Columns: TypeAlias = dict[str, Any]
"""For each tag, one value per agent. NaN marks an agent that has none."""

LARGEST_WARM_UP = LARGEST_SHARED = 10**4
"""Numbers of state-action pairs."""


@dataclass
class Checkpoint:
    """Some agents at a checkpoint. Whatever several metrics read from them is read once.

    Attributes:
        agents: Seeds of one configuration.
        interval: The previous checkpoint, or 0, and this one.
        final: Whether this is the last checkpoint.
        memo: What metrics keep from one checkpoint to the next, for these agents. Some may drop out.
    """

    agents: Sequence[Any]
    interval: tuple[int, int] = (0, 0)
    final: bool = True
    memo: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def estimates(self) -> Floats:
        """The agents' tables of values, stacked."""
        return stacked(list(map(_estimate_reader(self.agents[0]), self.agents))).astype(float, copy=False)

    @cached_property
    def policies(self) -> Array:
        """The agents' policies, stacked."""
        return stacked_policies(self.agents, lambda: self.estimates)

    @cached_property
    def visits(self) -> Ints:
        """(n, S, A): how often each agent has tried each action."""
        return stacked([agent.visit_counts() for agent in self.agents])


def _estimate_reader(agent: Any) -> Callable[[Any], Floats]:
    """An agent that keeps a model in place of a table of values plans when it is asked for `q`."""
    return operator.attrgetter("estimate" if hasattr(type(agent), "estimate") else "q")


class Metric:
    """Some tags that are computed together. One instance serves all seeds and threads."""

    tags: tuple[str, ...]

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        """Do the planning that the `wanted` tags need, before any learning."""

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        """The `wanted` tags, and any others that come for free."""
        raise NotImplementedError


class Errors(Metric):
    """The distance from the estimate to the true values."""

    tags = ("error/max", "error/rms", "error/start")

    def __init__(self, truth: Truth) -> None:
        self.truth = truth

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        self.truth.targets(Checkpoint([probe]).estimates.shape[1:])

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        largest, rms = self.truth.distances(now.estimates).T
        start = self.truth.start_errors(now.estimates) if "error/start" in wanted else None
        return {"error/max": largest, "error/rms": rms, "error/start": start}


class AverageErrors(Metric):
    """The errors of a gain, and of action values that are defined up to a constant."""

    tags = ("error/gain", "error/span")

    def __init__(self, truth: Truth) -> None:
        self.truth = truth

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        _ = self.truth.average, self.truth.scored_pairs

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        best, scored = self.truth.average, self.truth.scored_pairs
        return {
            "error/gain": [abs(agent.gain - best.start_gain) for agent in now.agents],
            "error/span": np.ptp(now.estimates[:, scored] - best.q[scored], axis=1),
        }


class PolicyLoss(Metric):
    """What the learned policy loses against the optimum: in start value, or in gain if `average`.

    Attributes:
        optimal: The optimal policy's value.
        uniform: The uniform policy's value.
    """

    tags = ("policy/loss", "policy/loss_share")

    def __init__(self, truth: Truth, average: bool) -> None:
        self.truth = truth
        self.average = average

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        truth = self.truth
        self.optimal = truth.average.start_gain if self.average else truth.solution.start_value
        self.uniform = truth.uniform_gain if self.average else truth.uniform_value

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        policies = now.policies
        before, losses = now.memo.get("policy/loss", (None, None))
        if np.shape(before) == policies.shape:
            changed = (policies != before).reshape(len(policies), -1).any(1)
        else:
            changed = np.ones(len(policies), bool)
            losses = np.empty(len(policies))
        if changed.any():
            losses[changed] = self._losses(policies[changed])
        now.memo["policy/loss"] = policies, losses
        return {"policy/loss": losses, "policy/loss_share": losses / (abs(self.optimal) or math.nan)}

    def _losses(self, policies: Array) -> Floats:
        if self.average:
            return np.maximum([self.optimal - self.truth.gain(policy) for policy in policies], 0.0)
        return self.truth.policy_losses(policies)


class Unvisited(Metric):
    """How many scored states the agent has never acted from."""

    tags = ("coverage/unvisited",)

    def __init__(self, truth: Truth) -> None:
        self.truth = truth

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        _ = self.truth.scored

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        visited = np.einsum("nsa->ns", now.visits) > 0
        return {"coverage/unvisited": (self.truth.scored & ~visited).sum(1)}


class EpisodicRegret(Metric):
    """The sum of V*(s) - Q*(s, a) over the actions taken; at gamma = 1, plus V* wherever an episode was cut off."""

    tags = ("regret/pseudo",)

    def __init__(self, truth: Truth) -> None:
        self.truth = truth

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        best = self.truth.solution
        # No action can lose anything in a state that is already hopeless.
        self._v = np.where(np.isfinite(best.v), best.v, 0.0)
        counted = self.truth.mdp.available & np.isfinite(best.v)[:, None]
        gaps = np.where(counted, self._v[:, None] - best.q, 0.0).ravel()
        self._fatal = np.flatnonzero(np.isinf(gaps))
        self._gaps = np.where(np.isfinite(gaps) & (gaps > 2 * best.error_bound), gaps, 0.0)

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        visits = now.visits.reshape(len(now.agents), -1)
        regret = (visits * self._gaps).sum(1)
        if self.truth.mdp.gamma == 1:
            regret += [(agent.cutoff_counts() * self._v).sum() for agent in now.agents]
            regret[visits[:, self._fatal].any(1)] = np.inf
        return {"regret/pseudo": regret}


class ContinuingRegret(Metric):
    """Regret against the optimal gain, and the bound on it of an agent that has a `regret_bound`."""

    def __init__(self, truth: Truth, proven: bool) -> None:
        self.truth = truth
        self.tags = ("regret/realised", "regret/pseudo", *(["bound/regret"] if proven else []))
        self._diameter = math.inf

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        best = self.truth.average
        # In a trap, every step costs the gain that was given up, whatever is done there.
        gaps = best.bias[:, None] - best.q + (best.start_gain - best.gain[:, None])
        self._gaps = np.where(self.truth.mdp.available, gaps, 0.0).ravel()
        if "bound/regret" in wanted:
            with contextlib.suppress(ConvergenceError):
                self._diameter = planners.diameter(self.truth.mdp)

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        agents, gain = now.agents, self.truth.average.start_gain
        visits = now.visits.reshape(len(agents), -1)
        counted = visits.sum(1) == [agent.steps for agent in agents]
        found: Columns = {"regret/pseudo": np.where(counted, (visits * self._gaps).sum(1), np.nan)}
        if "regret/realised" in wanted:
            realised = visits.sum(1) * gain - [_total_reward(agent) for agent in agents]
            found["regret/realised"] = np.where(counted, realised, np.nan)
        if self._diameter < math.inf:
            found["bound/regret"] = [agent.regret_bound(self._diameter) for agent in agents]
        return found


def _total_reward(agent: Any) -> float:
    if hasattr(agent, "reward_so_far"):
        return float(agent.reward_so_far)
    counts = agent.counts()
    return float((counts.times * counts.reward_low).sum())


class Certificates(Metric):
    """The bounds that an agent can prove from its own samples."""

    def __init__(self, certifier: Any, truth: Truth | None) -> None:
        self.certifier = certifier
        self.tags = tuple(certifier.tags)
        self.truth = truth

    def prepare(self, probe: Any, wanted: Sequence[str]) -> None:
        # On first use, this compiles the bounds while another process may still be compiling the agent's loop.
        if probe.task.available.size <= LARGEST_WARM_UP:
            self(Checkpoint([probe]), wanted)

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        if "trackers" not in now.memo:
            seeds, states = [agent.seed for agent in now.agents], self.truth.scored if self.truth else None
            # Sharing a tracker saves calls, but each renewal reads all its learners' counts.
            task = now.agents[0].task
            shared = task.available.size <= LARGEST_SHARED and not task.foreign
            now.memo["trackers"] = [
                (bounds.BoundTracker(self.certifier, states=states, tags=wanted), own)
                for own in ([seeds] if shared else [[seed] for seed in seeds])
            ]
        row_of = {agent.seed: row for row, agent in enumerate(now.agents)}
        found: Columns = {tag: np.full(len(now.agents), np.nan) for tag in wanted}
        for tracker, seeds in now.memo["trackers"]:
            if not (alive := [i for i, seed in enumerate(seeds) if seed in row_of]):
                continue
            # Another seed stands in for one that has dropped out.
            rows = [row_of.get(seed, row_of[seeds[alive[0]]]) for seed in seeds]
            chosen = slice(None) if len(alive) == len(seeds) == len(row_of) else rows
            estimates = now.estimates[chosen] if "bound/certificate" in wanted else None
            policies = now.policies[chosen] if "bound/policy_loss" in wanted else None
            measured = tracker.measure_all([now.agents[row] for row in rows], estimates, policies, now.final)
            for tag, values in measured.items():
                found[tag][[rows[i] for i in alive]] = values[alive]
        return found


class Transitions(Metric):
    """The samples drawn, where the run counts in another unit."""

    tags = ("transitions",)

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        return {"transitions": [agent.steps for agent in now.agents]}


class Episodes(Metric):
    """The mean return and length of the episodes since the previous checkpoint."""

    tags = ("episode/return", "episode/length")

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        first, last = now.interval
        if first == last:
            return {}
        means = np.array([agent.episode_record[first:last].mean(0) for agent in now.agents])
        return {"episode/return": means[:, 0], "episode/length": means[:, 1]}


class ExactErrors(Metric):
    """The expected error of an agent that has an `exact_curve`, which is the same for all seeds."""

    tags = ("exact/bias", "exact/sd", "exact/rms")

    def __init__(self, curve: Any) -> None:
        self.curve = curve

    def __call__(self, now: Checkpoint, wanted: Sequence[str]) -> Columns:
        return as_columns([self.curve.metrics(agent.phases) for agent in now.agents])


def as_columns(rows: Sequence[Mapping[str, float]]) -> Columns:
    """One mapping per agent, turned into one list per tag."""
    tags = dict.fromkeys(tag for row in rows for tag in row)
    return {tag: [row.get(tag, math.nan) for row in rows] for tag in tags}
