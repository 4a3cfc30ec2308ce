"""The certificate's three fixed points: the values from above, from below, and a learned policy's from below."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tabgym.bounds.certificate import PolicyBounds
from tabgym.bounds.confidence import START_SHARE, Evidence, Rows, evidence_from, optimistic_mean
from tabgym.bounds.envelope import ROUNDING_PAD, Envelope
from tabgym.bounds.sweeps import MAXIMUM, MEAN, MINIMUM, Side
from tabgym.mdp.estimation.counts import Counts
from tabgym.mdp.return_ranges import ReturnRanges
from tabgym.support.arrays import Bools, Floats, Ints, reduce_rows
from tabgym.support.jit import kernel

ACCURACY = 0.02
"""Fixed points are solved to this share of the width that one step of the best known pair adds."""


class Assumptions(NamedTuple):
    """What a certificate takes for granted, checked.

    Attributes:
        weights: (S, A): 1 where an action is available if `optimal`, and otherwise a fixed policy's probabilities.
        optimal: Whether the truth is the optimum.
        gamma: The discount.
        rewards: The range of a single reward.
        returns: The ranges of the returns.
        can_terminate: Whether an episode can end.
        start: The possible first states and their probabilities, if they are known.
        delta: The probability of failure.
        all_states_known: Whether the set of states was fixed before the data.
    """

    weights: Floats
    optimal: bool
    gamma: float
    rewards: tuple[float, float]
    returns: ReturnRanges
    can_terminate: bool
    start: tuple[Ints, Floats] | None
    delta: float
    all_states_known: bool


class Intervals:
    """The bounds of n learners, each as it would be alone. `update` starts from the last, and must come first.

    With `both_or_none`, the upper side is left as it was while the lower one is infinite.

    Attributes:
        consistent: (n,): False where the intervals contradict each other.
        live: (S,): whether a state has an action with weight.
    """

    def __init__(self, assumptions: Assumptions, n: int, both_or_none: bool = False) -> None:
        self._given, self._both_or_none = assumptions, both_or_none
        weights, optimal, gamma, (least_reward, best_reward), returns = assumptions[:5]
        low, high = returns.low, returns.high
        floor, target_floor = (returns.optimal_low, returns.optimal_target_low) if optimal else (low, low)
        final = 0.0 if assumptions.can_terminate else -math.inf
        sizes = [abs(end) for end in (target_floor, high, least_reward, best_reward) if math.isfinite(end)]
        pad = ROUNDING_PAD * max(sizes)
        upper = Side(MAXIMUM if optimal else MEAN, gamma, best_reward, final, floor, high, high, pad)
        lower = Side(
            MINIMUM if optimal else MEAN, gamma, -least_reward, final, -high, -floor, -target_floor, pad
        )
        shape = n, len(weights), weights.shape[1]
        self._upper, self._lower = Envelope(upper, shape), Envelope(lower, shape)
        if optimal:
            self._learned = Envelope(lower._replace(combine=MEAN, ceiling=-low, top=-low), shape)
        self._scale = high - target_floor if high - target_floor < math.inf else max(sizes)
        self._last_policies: Floats | None = None
        self._proven = np.empty(shape[:2], bool)
        self._losses = np.zeros((n, len(weights) + 1))
        self._all = np.ones(n, bool)
        self.live: Bools = reduce_rows(np.maximum, weights) > 0
        self.consistent = self._all

    def update(self, counts: Counts, start_counts: Sequence[Ints | None], slack: Any, wanted: Bools) -> None:
        """Solve for the `wanted` learners, to within `slack` if that is more than is usual.

        `counts` are all the learners', checked and joined. The others' must be as they were.
        """
        given = self._given
        n_states, n_pairs = len(given.weights), int(np.count_nonzero(given.weights))
        self._evidence = evidence_from(counts, n_states, given.delta / max(n_pairs, 1), given.rewards[0])
        self._starts = [
            _start_evidence(seen, given.delta * START_SHARE) if seen is not None and seen.any() else None
            for seen in start_counts
        ]
        least_radius = self._evidence.upper.radius.reshape(len(self._all), -1).min(1, initial=1.0)
        self._tolerance = np.maximum(ACCURACY * self._scale * least_radius, self._upper.side.pad)
        tolerance = np.maximum(self._tolerance, slack)
        self._lower.solve(self._evidence.lower, given.weights[None], tolerance, wanted)
        if self._both_or_none and self._lower.side.top == math.inf:
            wanted = wanted & np.isfinite(self._lower.q).any((1, 2))
        self._upper.solve(self._evidence.upper, given.weights[None], tolerance, wanted)
        crossed = (self._upper.q < -self._lower.q) & (given.weights > 0)
        self.consistent = ~np.asarray(crossed.reshape(len(crossed), -1).any(1))

    def state_values(self) -> tuple[Floats, Floats]:
        """(n, S) lower and upper bounds."""
        return 0.0 - self._lower.v[:, :-1], self._upper.v[:, :-1].copy()

    def action_values(self) -> tuple[Floats, Floats]:
        """(n, S, A) lower and upper bounds, which mean something only where an action has weight."""
        return 0.0 - self._lower.q, self._upper.q.copy()

    def start_interval(self) -> tuple[float, float]:
        """The first learner's bounds on the mean value of an episode's first state."""
        # The mean of values at an end of the range could round past it.
        negated_low, high = (
            min(self._at_start(side.v, "upper")[0], side.v[0, :-1].max())
            for side in (self._lower, self._upper)
        )
        return 0.0 - float(negated_low), float(high)

    def judge(self, policy: Floats) -> PolicyBounds:
        """Bound a lone learner's loss under any (S, A) policy, whose rows are 0 in terminal states."""
        start_loss = self.start_losses(policy[None], 0.0, self._all)[0]
        return PolicyBounds(float(start_loss), float(self._losses.max()), self._proven[0].copy())

    def start_losses(self, policies: Floats, slack: Any, wanted: Bools) -> Floats:
        """(n,): the same for the start alone, to within `slack` if that is more than is usual, where `wanted`."""
        given = self._given
        gaps, wanted = np.full(len(policies), math.inf), wanted & self.consistent
        self._proven[:] = False
        # At gamma = 1, an action that only ties with the best may be a loop that never collects its value.
        ties_prove = given.gamma < 1
        _largest_gaps(
            self._upper.q, self._lower.q, given.weights, policies, wanted, ties_prove, self._proven, gaps
        )
        if given.all_states_known and (unproven := wanted & (gaps >= 0)).any():
            if given.gamma == 1:
                last = policies if self._last_policies is None else self._last_policies
                self._learned.restart(unproven & (policies != last).any((1, 2)))
                self._last_policies = np.where(unproven[:, None, None], policies, last)
            self._learned.solve(
                self._evidence.learned, policies, np.maximum(self._tolerance, slack), unproven
            )
        by_gaps = np.where(gaps < 0, 0.0, gaps / (1 - given.gamma) if given.gamma < 1 else math.inf)
        return self._losses_at_start(self._learned.v, by_gaps)

    def any_policy_losses(self) -> Floats:
        """(n,): bounds on the start value that any policy loses, which need no solving."""
        worst = np.where(np.append(self.live, False), self._learned.side.ceiling, 0.0)
        return self._losses_at_start(worst, np.full(len(self._all), math.inf))

    def _losses_at_start(self, negated_values: Floats, by_gaps: Floats) -> Floats:
        """The losses of policies with these lower bounds on their values, which lose at most `by_gaps` anywhere."""
        differences = self._upper.v + negated_values
        self._losses = np.minimum(differences, by_gaps[:, None])
        if self._given.start is not None or self._given.all_states_known:
            losses = self._at_start(self._losses, "learned")
        else:
            # No bound covers a whole distribution over unknown states, but V* less the worst return is a fixed target.
            losses = np.minimum(self._at_start(differences, "upper"), by_gaps)
        self._losses[~self.consistent] = math.inf
        return np.where(self.consistent, np.clip(losses, 0.0, np.where(by_gaps, math.inf, 0.0)), math.inf)

    def _at_start(self, values: Floats, rows: str) -> Floats:
        """Upper bounds on the means of (n, S + 1) values over the start distribution, by these rows of its evidence."""
        if self._given.start is not None:
            states, probabilities = self._given.start
            # In C order, each row is summed in the same way however many rows there are.
            means: Floats = np.multiply(values[:, states], probabilities, order="C").sum(1)
            return means
        tops: Floats = values[:, :-1].max(1)
        for i, evidence in enumerate(self._starts):
            if evidence is not None and tops[i] < math.inf:
                seen: Rows = getattr(evidence, rows)
                limits = seen.radius[0], seen.shrink[0]
                tops[i] = optimistic_mean(seen, 0, len(seen.reward), *limits, 1.0, values[i], tops[i])[0]
        return tops


@kernel
def _largest_gaps(
    upper: Floats,
    negated_lower: Floats,
    available: Floats,
    policies: Floats,
    wanted: Bools,
    ties_prove: bool,
    proven: Bools,
    gaps: Floats,
) -> None:
    """How much better another action could be than one that a policy takes; -1 if all its states are `proven`."""
    n, n_states, n_actions = upper.shape
    for i in range(n):
        if not wanted[i]:
            continue
        largest = -1.0
        for state in range(n_states):
            worst = -math.inf
            for action in range(n_actions):
                if policies[i, state, action] > 0:
                    for rival in range(n_actions):
                        if rival != action and available[state, rival] > 0:
                            gap = upper[i, state, rival] + negated_lower[i, state, action]
                            worst = gap if gap > worst else worst
            proven[i, state] = worst < 0 or (ties_prove and worst == 0)
            largest = worst if worst > largest and not proven[i, state] else largest
        gaps[i] = largest


def _start_evidence(start_counts: Ints, delta: float) -> Evidence:
    """The episodes' first states, as the outcomes of one more pair, which pays nothing."""
    states = np.flatnonzero(start_counts)
    zeros = np.zeros(len(states))
    counts = Counts(np.array([0, len(states)]), states, zeros, zeros, zeros > 0, start_counts[states])
    return evidence_from(counts, len(start_counts), delta, 0.0)
