"""The certificate's formula: a confidence bound on the mean target of one state-action pair.

A pair has n samples, whose outcomes have frequencies p and targets y = r + gamma v(s'). If no target can exceed
`top`, then for any nu >= top

    mean of y  <=  nu - exp(sum(p * log(nu - y)) - radius),    radius = (log(pairs / delta) + log(2 sqrt(n + 1))) / n.

`optimistic_mean` is this bound. `evidence_from` gives each pair its radius, and docs/proofs.md has the proofs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tabgym.mdp.estimation.counts import Counts
from tabgym.support.arrays import Floats, Ints
from tabgym.support.jit import borrow, inline, kernel

# The shares of delta. With the start distribution's they sum to 1.
MEAN_SHARE = 0.5
"""For the mean of a target that is fixed before the data, such as that of V*."""
REPEAT_SHARE = 0.15
"""For pairs that have only ever had one outcome."""
NEXT_STATE_SHARE = 0.15
"""For the whole distribution of next states, which covers a policy that was learned from the same data."""
REWARD_SHARE = 0.15
"""For the mean reward given the next state."""
START_SHARE = 0.05

LOG_GAMMA_OF_HALF = math.lgamma(0.5)


class Rows(NamedTuple):
    """Observed outcomes, and how far the truth may be from them. An ended episode leads to the extra state S.

    Attributes:
        offsets: Pair `s * n_actions + a` owns the outcomes `offsets[pair]:offsets[pair + 1]`.
        next_state: Per outcome.
        frequency: Per outcome.
        reward: Per outcome; negated for a lower bound.
        radius: Per pair.
        shrink: exp(-radius).
    """

    offsets: Ints
    next_state: Ints
    frequency: Floats
    reward: Floats
    radius: Floats
    shrink: Floats


class Evidence(NamedTuple):
    """The rows for each kind of bound.

    Attributes:
        upper: For an upper bound on values that do not depend on the data.
        lower: For a lower bound on those.
        learned: For a lower bound on the values of any policy, however it was chosen.
    """

    upper: Rows
    lower: Rows
    learned: Rows


@inline
def optimistic_mean(
    rows: Rows, first: int, stop: int, radius: float, shrink: float, gamma: float, v: Floats, top: float
) -> tuple[float, float]:
    """An upper bound on the mean of y = r + gamma v(s') from some outcomes, and the nu that gives it."""
    if stop - first <= 1:
        gap = top - rows.reward[first] - gamma * v[rows.next_state[first]] if stop > first else 0.0
        return top - max(gap, 0.0) * shrink, top
    mass = mean = square = 0.0
    least_gap = math.inf
    for i in range(first, stop):
        gap = max(top - rows.reward[i] - gamma * v[rows.next_state[i]], 0.0)
        mass += rows.frequency[i]
        mean += rows.frequency[i] * gap
        square += rows.frequency[i] * gap * gap
        least_gap = min(least_gap, gap)
    if mean == 0:
        return top, top
    variance = max(square / mass - (mean / mass) * (mean / mass), 0.0)
    # Any nu >= top is valid, and this one is close to the best.
    excess = max(math.sqrt(variance / (2 * radius)) - least_gap, 0.0)
    log_gap = 0.0
    for i in range(first, stop):
        gap = max(top - rows.reward[i] - gamma * v[rows.next_state[i]], 0.0)
        log_gap += rows.frequency[i] * math.log(excess + gap)
    return min(top, top + excess - math.exp(log_gap / mass) * shrink), top + excess


@inline
def _mean_radius(log_term: float, n: float) -> float:
    return (log_term + math.log(4 * (n + 1)) / 2) / n


def evidence_from(counts: Counts, n_states: int, pair_delta: float, least_reward: float) -> Evidence:
    """Turn checked counts into rows whose bounds all hold with probability 1 - `pair_delta` per pair."""
    n_outcomes, n_pairs = len(counts.times), len(counts.offsets) - 1
    next_state = np.empty(n_outcomes, np.uint32)
    frequency, high, low, learned = np.empty((4, n_outcomes))
    radius, shrink, learned_radius, learned_shrink = np.empty((4, n_pairs))
    shared = counts.offsets, next_state, frequency
    rows = (
        Rows(*shared, high, radius, shrink),
        Rows(*shared, low, radius, shrink),
        Rows(*shared, learned, learned_radius, learned_shrink),
    )
    unused = np.zeros(n_states + 1)
    _fill(counts, rows[2], high, low, radius, shrink, unused, -math.log(pair_delta), least_reward)
    return Evidence(*rows)


@kernel
def _fill(
    counts: Counts,
    learned: Rows,
    upper_reward: Floats,
    lower_reward: Floats,
    radii: Floats,
    shrinks: Floats,
    zeros: Floats,
    log_term: float,
    least_reward: float,
) -> None:
    counts, learned, zeros = borrow((counts, learned, zeros))
    offsets, next_state, reward_low, reward_high, terminated, times = counts
    n_states = len(zeros) - 1
    # The mixture's weights of a next state and of the episode's end, each with its two terms that need no data.
    inner, end = 0.5 / n_states, 0.5
    prior = (
        (inner, math.lgamma(inner / 2), log_term - math.log(REWARD_SHARE * inner)),
        (end, math.lgamma(end / 2), log_term - math.log(REWARD_SHARE * end)),
    )
    for pair in range(len(radii)):
        first, stop = offsets[pair], offsets[pair + 1]
        n = 0.0
        for i in range(first, stop):
            n += times[i]
        # Outcomes that end the episode go last, so that those with the same next state are neighbours.
        front, back = first, stop - 1
        for i in range(first, stop):
            place = back if terminated[i] else front
            back -= terminated[i]
            front += not terminated[i]
            learned.next_state[place] = n_states if terminated[i] else next_state[i]
            learned.frequency[place] = times[i] / n
            upper_reward[place] = reward_high[i]
            lower_reward[place] = learned.reward[place] = -reward_low[i]
        if n == 0:
            radius, shrink = math.inf, 0.0
            learned.radius[pair], learned.shrink[pair] = radius, shrink
        elif stop == first + 1 and reward_low[first] == reward_high[first]:
            radius = (log_term - math.log(REPEAT_SHARE)) / (n - 1)
            shrink = math.exp(-radius)
            learned.radius[pair], learned.shrink[pair] = radius, shrink
        else:
            radius = _mean_radius(log_term - math.log(MEAN_SHARE), n)
            shrink = math.exp(-radius)
            _cover_all_policies(learned, pair, n, zeros, prior, log_term, least_reward)
        radii[pair], shrinks[pair] = radius, shrink


@inline
def _cover_all_policies(
    rows: Rows, pair: int, n: float, zeros: Floats, prior: Any, log_term: float, least_reward: float
) -> None:
    """Give a pair the radius of its whole next-state distribution, and each next state its worst mean reward."""
    n_states = len(zeros) - 1
    # The log-likelihood of the frequencies, less that of a Dirichlet mixture of total mass 1/2.
    regret = math.lgamma(n + 0.5) - LOG_GAMMA_OF_HALF
    first, last = rows.offsets[pair], rows.offsets[pair + 1]
    while first < last:
        stop, share, improvable = first, 0.0, False
        while stop < last and rows.next_state[stop] == rows.next_state[first]:
            share += rows.frequency[stop]
            improvable |= rows.reward[stop] != -least_reward
            stop += 1
        count = share * n
        weight, log_gamma, reward_term = prior[1] if rows.next_state[first] == n_states else prior[0]
        regret += count * math.log(share) - math.lgamma(count + weight / 2) + log_gamma
        if improvable:  # rewards that are the least possible need no allowance
            radius = _mean_radius(reward_term, count)
            cost, _ = optimistic_mean(rows, first, stop, radius, math.exp(-radius), 0.0, zeros, -least_reward)
            for i in range(first, stop):
                rows.reward[i] = cost
        first = stop
    # The three terms of size n log n cancel, so their rounding is allowed for.
    rows.radius[pair] = (log_term - math.log(NEXT_STATE_SHARE) + regret) / n + 1e-13
    rows.shrink[pair] = math.exp(-rows.radius[pair])
