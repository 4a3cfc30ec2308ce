"""Making certificates from counts of observed outcomes."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tabgym.bounds.certificate import Certificate
from tabgym.bounds.intervals import Assumptions, Intervals
from tabgym.bounds.ranges import checked_delta, limits_of
from tabgym.mdp.estimation.counts import Counts
from tabgym.mdp.estimation.untried import states_met
from tabgym.mdp.policies import policy_probabilities
from tabgym.support import checks
from tabgym.support.arrays import Bools, Floats, Ints


class Certifier:
    """The assumptions behind certificates, which are all fixed before any data is seen.

    `agent.certifier()` gives an agent's. One certifier serves any number of learners and threads.

    Args:
        available: (S, A): which actions can be taken.
        gamma: The discount.
        reward_range: (low, high) of a single reward. It may be None if both ends of `return_range` are finite.
        return_range: (low, high) of the discounted return, from any state and under any policy. At gamma = 1, an
            infinite end leaves that side of the intervals infinite until the samples prove that episodes end.
        can_terminate: False only if no episode can end.
        terminal: (S,): states that are worth 0 although they have actions.
        start: (S,): the start distribution, if it is known.
        delta: The probability that any bound fails, at any time.
        on_policy: Whether one fixed policy chose all actions. The intervals are then for its state values.
        policy: Asks for the values of this policy, whoever chose the actions. It must not depend on the data.
        all_states_known: False if the states were numbered as the data showed them. A learned policy's loss is then
            bounded by its action gaps alone.

    Attributes:
        tags: The metrics of `tg.run` that the ranges keep finite, whatever the data.
    """

    def __init__(
        self,
        available: Bools,
        gamma: float,
        reward_range: tuple[float, float] | None,
        *,
        return_range: Any = None,
        can_terminate: bool = True,
        terminal: Any = None,
        start: Any = None,
        delta: float = 0.05,
        on_policy: bool = False,
        policy: Any = None,
        all_states_known: bool = True,
    ) -> None:
        self.available = np.array(available, bool)
        if self.available.ndim != 2 or not self.available.any():
            raise ValueError("available must be an (S, A) table with at least one action")
        if on_policy and policy is not None:
            raise ValueError(
                "give on_policy for the policy that chose the actions, or policy for any other: not both"
            )
        gamma = checks.number("gamma", gamma, 0, 1)
        rewards, returns = limits_of(gamma, reward_range, return_range, can_terminate)
        if returns.optimal_low == -math.inf and returns.high == math.inf:
            raise ValueError(
                "at gamma = 1 a certificate needs returns that are bounded on at least one side: declare "
                "return_range=(low, high), or use a gamma below 1 or mdp.with_horizon(steps)"
            )
        self.on_policy = bool(on_policy)
        self.delta = checked_delta(delta)
        live = self.available.copy()
        if terminal is not None:
            live[self._per_state("terminal", terminal) != 0] = False
        if start is not None:
            start = checks.distributions("start", self._per_state("start", start))
            start = np.flatnonzero(start), start[start > 0]
        if policy is not None:
            # An action that the policy never takes keeps a negligible weight, so that its value is bounded too.
            weights = np.ascontiguousarray(
                np.maximum(policy_probabilities(policy, self.available), 1e-200) * live
            )
        else:
            weights = np.asarray(live.any(1, keepdims=True) if on_policy else live, float, order="C")
        optimal = policy is None and not on_policy
        self.assumptions = Assumptions(
            weights,
            optimal,
            gamma,
            rewards,
            returns,
            bool(can_terminate),
            start,
            self.delta,
            all_states_known,
        )
        self._live = live
        lowest = returns.optimal_target_low if optimal else returns.low
        self.tags: tuple[str, ...] = ()
        if returns.high - lowest < math.inf:
            self.tags += ("bound/certificate",)
        if optimal and returns.high - returns.low < math.inf:
            self.tags += ("bound/policy_loss",)

    def certificate(
        self, counts: Counts, estimate: Any = None, learned_policy: Any = None, start_counts: Any = None
    ) -> Certificate:
        """The certificate that these counts give.

        Args:
            counts: Every sample drawn, however the pairs were chosen.
            estimate: The table to judge: (S, A) action values or (S,) state values. By default it is the middle of
                the intervals.
            learned_policy: The policy whose loss is bounded, which may depend on the data. By default it is greedy
                in `estimate`.
            start_counts: (S,): how often each state began an episode. It is used where `start` is unknown.
        """
        intervals = Intervals(self.assumptions, 1)
        self.update(intervals, [counts], [start_counts])
        if estimate is not None:
            estimate = checks.floats("estimate", estimate).copy()
        (lower,), (upper,) = self.tables(intervals, None if estimate is None else estimate.shape)
        if estimate is None:
            estimate = _middle(lower, upper)
        learned = None
        if self.assumptions.optimal:
            if learned_policy is None:
                scores = estimate if estimate.ndim == 2 else _middle(*self.tables(intervals))[0]
                learned_policy = np.where(self.available, np.nan_to_num(scores), -np.inf).argmax(1)
            probabilities = policy_probabilities(learned_policy, self.available) * self._live
            learned = intervals.judge(np.ascontiguousarray(probabilities))
        elif learned_policy is not None:
            raise ValueError(
                "the loss of learned_policy needs bounds on the optimum: leave out policy and on_policy"
            )
        found = self.states_met(counts), self.assumptions.gamma, self.delta, intervals.start_interval()
        return Certificate(lower, upper, estimate, *found, learned)

    def update(
        self,
        intervals: Intervals,
        counts: Sequence[Counts],
        start_counts: Sequence[Any],
        slack: Any = 0.0,
        wanted: Any = True,
    ) -> None:
        """Check new counts, and solve some learners' intervals for them.

        Args:
            intervals: The learners' intervals so far.
            counts: For each learner, every sample drawn.
            start_counts: For each learner, (S,): how often each state began an episode, or None.
            slack: The accuracy that suffices, if it is coarser than the usual one. Each learner may have its own.
            wanted: For each learner, whether its counts are new.
        """
        joined = self._checked(counts)
        if self.on_policy:
            joined = joined._replace(offsets=joined.offsets[:: self.available.shape[1]].copy())
        starts = [
            None
            if seen is None or self.assumptions.start is not None
            else checks.indices("start_counts", self._per_state("start_counts", seen), 2**62)
            for seen in start_counts
        ]
        intervals.update(joined, starts, slack, np.full(len(counts), wanted))
        if not intervals.consistent.all():
            warnings.warn(
                "the certificate contradicts itself: is the environment a fixed MDP with the declared ranges?",
                stacklevel=3,
            )

    def tables(self, intervals: Intervals, shape: tuple[int, ...] | None = None) -> tuple[Floats, Floats]:
        """The lower and upper bounds, as one table per learner.

        Args:
            intervals: Solved intervals.
            shape: That of the estimate; by default (S, A) for the optimum and (S,) for a fixed policy.
        """
        by_state, by_pair = self.available.shape[:1], self.available.shape
        shapes = (
            [by_pair, by_state] if self.assumptions.optimal else [by_state, by_pair][: 2 - self.on_policy]
        )
        if shape is not None and shape not in shapes:
            raise ValueError(f"estimate has shape {shape}, but must have {shapes[0]}")
        if (shape or shapes[0]) == by_state:
            return intervals.state_values()
        lower, upper = intervals.action_values()
        missing = np.where(self.available, 0.0, -np.inf)
        return np.where(self._live, lower, missing), np.where(self._live, upper, missing)

    def states_met(self, counts: Counts) -> Ints:
        """The states that were acted from, or entered without terminating; all with actions, if none were.

        Args:
            counts: Every sample drawn.
        """
        met = states_met(counts, self.available.shape[1])
        return np.flatnonzero(met if met.any() else self.available.any(1))

    def _per_state(self, name: str, values: Any) -> Any:
        if np.shape(values) != self.available.shape[:1]:
            raise ValueError(f"{name} has shape {np.shape(values)}, but must have {self.available.shape[:1]}")
        return np.asarray(values)

    def _checked(self, learners: Sequence[Counts]) -> Counts:
        """The counts of some learners, with one's pairs after another's."""
        fault = f"these are no counts of outcomes for {self.available.shape} states and actions"
        for offsets, *columns in learners:
            if (
                len(offsets) != self.available.size + 1
                or offsets[0]
                or set(map(len, columns)) != {offsets[-1]}
            ):
                raise ValueError(fault)
        counts = Counts.joined(learners)
        if (counts.offsets[1:] < counts.offsets[:-1]).any() or counts.times.min(initial=1) <= 0:
            raise ValueError(fault)
        checks.indices("next_state", counts.next_state, len(self.available))
        declared = self.assumptions.rewards
        _require_within(counts.reward_low, counts.reward_high, declared, "the reward", "reward_range")
        if (ended := counts.terminated).any():
            if not self.assumptions.can_terminate:
                raise ValueError("an episode terminated, although can_terminate is False")
            final = counts.reward_low[ended], counts.reward_high[ended]
            _require_within(*final, self.assumptions.returns[:2], "the final reward", "return_range")
        return counts


def _require_within(low: Floats, high: Floats, declared: tuple[float, ...], what: str, name: str) -> None:
    least, most = low.min(initial=declared[1]), high.max(initial=declared[0])
    if not (declared[0] <= least and most <= declared[1]):
        seen = least if least < declared[0] else most
        raise ValueError(f"{what} {seen:g} was seen, outside the declared {name}={declared}")


def _middle(lower: Floats, upper: Floats) -> Floats:
    """The middle of each interval, or its finite end."""
    middle: Floats = (np.where(lower > -np.inf, lower, upper) + np.where(upper < np.inf, upper, lower)) / 2
    return middle


def certify(
    counts: Counts,
    available: Bools,
    gamma: float,
    reward_range: tuple[float, float] | None,
    *,
    return_range: Any = None,
    can_terminate: bool = True,
    start: Any = None,
    delta: float = 0.05,
    estimate: Any = None,
    on_policy: bool = False,
    policy: Any = None,
    learned_policy: Any = None,
) -> Certificate:
    """Intervals for Q*, or for the values of a fixed policy, from counts of outcomes alone.

    Args:
        counts: Every sample drawn, however the pairs were chosen.
        available: (S, A): which actions can be taken.
        gamma: The discount.
        reward_range: (low, high) of a single reward. It must be known in advance, not read off the data.
        return_range: (low, high) of the discounted return from any state and under any policy, known in advance too.
        can_terminate: False only if no episode can end.
        start: (S,): the start distribution. Without it, the bounds on the start hold for every state.
        delta: The probability that any bound fails, at any time.
        estimate: The table to judge; by default the middle of the intervals.
        on_policy: Whether one fixed policy chose all actions. The intervals are then for its state values.
        policy: Asks for the values of this policy, whoever chose the actions. It must not depend on the data.
        learned_policy: The policy whose loss is bounded, which may depend on the data; by default the greedy one.

    Example:
        >>> tally = tg.mdp.Tally(n_states=1, n_actions=1)
        >>> tally.add([0, 0], [0, 0], rewards=[0, 1], terminated=True, times=[7000, 3000])
        >>> found = tg.bounds.certify(tally.counts(), np.ones((1, 1), bool), 1.0, (0, 1), return_range=(0, 1))
        >>> np.round(found.start_interval, 2).tolist()
        [0.28, 0.32]
    """
    certifier = Certifier(
        available,
        gamma,
        reward_range,
        return_range=return_range,
        can_terminate=can_terminate,
        start=start,
        delta=delta,
        on_policy=on_policy,
        policy=policy,
    )
    return certifier.certificate(counts, estimate, learned_policy)
