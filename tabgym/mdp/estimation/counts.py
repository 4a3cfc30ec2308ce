"""Counts of observed outcomes, in O(outcomes seen) memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tabgym.mdp.outcomes import Outcomes
from tabgym.support import checks
from tabgym.support.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    aligned_zeros,
    joined,
    offsets_from_sizes,
    segment_ids,
    stacked,
)
from tabgym.support.interrupts import held_back
from tabgym.support.jit import borrow, inline, kernel, prefetch

REWARD_BINS = 1024
MANTISSA_BITS = 7
PAIR, ARRIVAL, REWARD_KEY, TIMES, LOW, HIGH = range(6)
"""The columns of a tally's rows. An arrival is 2 * next state + terminated, and the last two hold floats."""
AHEAD = 8
"""How many rows ahead of an insertion the prefetching runs."""


class Counts(NamedTuple):
    """How often each outcome was seen. A pair's rows are in order of next state, reward and terminated.

    Args:
        offsets: Pair `s * n_actions + a` owns the rows `offsets[pair]:offsets[pair + 1]` of the other columns.
        next_state: Each row's next state.
        reward_low: The least reward among the row's samples.
        reward_high: The largest one. It differs from `reward_low` only in a binned tally.
        terminated: Whether the row's samples ended an episode.
        times: The number of samples, which is positive.
    """

    offsets: Ints
    next_state: Ints
    reward_low: Floats
    reward_high: Floats
    terminated: Bools
    times: Ints

    @classmethod
    def joined(cls, parts: Sequence["Counts"]) -> "Counts":
        """Several tables as one, with the pairs of each after those of the one before.

        Args:
            parts: Counts with equally many pairs.
        """
        if len(parts) == 1:
            return parts[0]
        offsets, *columns = zip(*parts, strict=True)
        ends = stacked(offsets)[:, 1:]
        ends[1:] += np.cumsum(ends[:-1, -1:], 0)
        return cls(np.append(0, ends), *map(joined, columns))

    def totals(self) -> Ints:
        """How often each pair was tried."""
        return np.diff(np.concatenate([[0], np.cumsum(self.times)])[self.offsets])

    def frequencies(self) -> Outcomes:
        """The maximum-likelihood model. A pair that was never tried has no outcomes."""
        probability = self.times / self.totals()[segment_ids(self.offsets)]
        reward = (self.reward_low + self.reward_high) / 2
        return Outcomes(self.offsets, self.next_state, probability, reward, self.terminated)


class Tally:
    """Accumulates outcomes. The counts depend on what was added, and not on its order or batching.

    Args:
        n_states: The number of states.
        n_actions: The number of actions.
        binned_over: If a range (low, high) is given, rewards within 1/1024 of it share a row, so that continuous
            rewards do not cost a row each. If it is infinite, rewards within about 1% of each other do.
    """

    def __init__(self, n_states: int, n_actions: int, binned_over: tuple[float, float] | None = None) -> None:
        self.n_states = n_states
        self.n_actions = n_actions
        self._binned_over = binned_over
        self.clear()

    def clear(self) -> None:
        """Forget everything."""
        self._size = 0
        self._rows = np.empty((0, 6), np.int64)
        self._slots = np.empty(0, np.int32)
        self._order: Ints = np.empty(0, np.int64)
        self._totals = np.zeros(self.n_states * self.n_actions, np.int64)
        self._counters: tuple[Outcomes, Array, Ints] | None = None

    def add(self, pairs: Any, next_states: Any, rewards: Any, terminated: Any, times: Any = 1) -> None:
        """Count rows of outcomes.

        Args:
            pairs: Each row's `s * n_actions + a`.
            next_states: Each row's next state.
            rewards: Each row's reward.
            terminated: Whether each row ended an episode.
            times: How many samples each row stands for.
        """
        rewards = checks.finite("rewards", rewards) + 0.0
        rows = np.empty((4, len(rewards)), np.int64)
        rows[PAIR] = checks.indices("pairs", pairs, self.n_states * self.n_actions)
        rows[ARRIVAL] = 2 * checks.indices("next_states", next_states, self.n_states) + terminated
        rows[REWARD_KEY] = self._reward_keys(rewards)
        rows[TIMES] = times
        np.add.at(self._totals, rows[PAIR], rows[TIMES])
        done = 0
        while done < len(rewards):
            if self._size == len(self._rows):
                self._grow()
            table = self._slots, self._rows, self._rows.view(float)
            done, self._size = _insert(table, self._size, rows, rewards, done)

    def add_counts(self, counts: Counts) -> None:
        """Count again what another tally has counted.

        Args:
            counts: What its `counts` returned.
        """
        pairs = segment_ids(counts.offsets)
        self.add(pairs, counts.next_state, counts.reward_low, counts.terminated, counts.times)
        binned = counts.reward_high != counts.reward_low
        self.add(
            pairs[binned], counts.next_state[binned], counts.reward_high[binned], counts.terminated[binned], 0
        )

    def counters(self, outcomes: Outcomes) -> tuple[Array, Ints]:
        """Two arrays in which compiled code may count a model's outcomes directly, until the next call of this.

        Args:
            outcomes: The model's table.

        Returns:
            For each row of the table, its count modulo 256 as uint8, and its count of whole 256s.
        """
        self._absorb_counters()
        self._counters = (
            outcomes,
            aligned_zeros(outcomes.reward.shape, np.uint8),
            np.zeros(len(outcomes.reward), np.int64),
        )
        return self._counters[1:]

    def counts(self) -> Counts:
        """Everything added so far."""
        if self._counters and not self._size:
            return _counted(*self._counters)
        self._absorb_counters()
        rows = self._rows[: self._size]
        if len(self._order) != self._size:
            self._order = _sorted_order(rows, self._order)
        ordered = rows.take(self._order, axis=0)
        if not ordered[:, TIMES].all():
            ordered = ordered[ordered[:, TIMES] > 0]
        pair, arrival, _, times, low, high = np.ascontiguousarray(ordered.T)
        offsets = offsets_from_sizes(np.bincount(pair, minlength=self.n_states * self.n_actions))
        return Counts(offsets, arrival >> 1, low.view(float), high.view(float), arrival & 1 == 1, times)

    def totals(self) -> Ints:
        """How often each pair was tried; quicker than `counts().totals()`."""
        if not self._counters:
            return self._totals.copy()
        totals = np.empty_like(self._totals)
        _add_by_pair(totals, self._totals, self._counters[0].offsets, *self._counters[1:])
        return totals

    def _absorb_counters(self) -> None:
        if self._counters:
            with held_back():
                self.add_counts(_counted(*self._counters))
                for counter in self._counters[1:]:
                    counter[:] = 0

    def _reward_keys(self, rewards: Floats) -> Array:
        """Integers in the order of the rewards, which are equal within a bin."""
        low, high = self._binned_over or (0, 0)
        if 0 < high - low < np.inf:
            return np.floor((rewards - low) / (high - low) * REWARD_BINS)
        bits = rewards.view(np.int64)
        ordered = bits ^ ((bits >> 63) & (2**63 - 1))
        return ordered >> (52 - MANTISSA_BITS) if high > low else ordered

    def _grow(self) -> None:
        capacity = max(2 * self._size, 256)
        checks.memory(f"counting {capacity:,} distinct outcomes", 56 * capacity)
        rows = np.empty((capacity, 6), np.int64)
        rows[: self._size] = self._rows
        self._rows = rows
        self._slots = np.full(2 * capacity, -1, np.int32)
        _fill_slots(self._slots, rows[: self._size])


def _counted(outcomes: Outcomes, ones: Array, wraps: Ints) -> Counts:
    # One more row than can be kept, since each is written before it is known to count.
    room = len(ones) + 1
    reward = np.empty(room)
    found = np.empty_like(outcomes.offsets), np.empty(room, np.int64), reward, reward, np.empty(room, bool)
    counts = Counts(*found, np.empty(room, np.int64))
    size = _keep_seen(outcomes, ones, wraps, counts)
    return Counts._make([counts.offsets, *(column[:size] for column in counts[1:])])


@kernel(nogil=False)
def _add_by_pair(totals: Ints, others: Ints, offsets: Ints, ones: Array, wraps: Ints) -> None:
    for pair in range(len(totals)):
        total = others[pair]
        for row in range(np.uint64(offsets[pair]), np.uint64(offsets[pair + 1])):
            total += ones[row] + 256 * wraps[row]
        totals[pair] = total


@kernel(nogil=False)
def _keep_seen(outcomes: Outcomes, ones: Array, wraps: Ints, counts: Counts) -> int:
    counts.offsets[0] = 0
    end: Any = np.uint64(0)
    for pair in range(len(outcomes.offsets) - 1):
        for row in range(np.uint64(outcomes.offsets[pair]), np.uint64(outcomes.offsets[pair + 1])):
            counts.next_state[end] = outcomes.next_state[row]
            counts.reward_low[end] = outcomes.reward[row]
            counts.terminated[end] = outcomes.terminated[row]
            counts.times[end] = times = ones[row] + 256 * wraps[row]
            end += np.uint64(times != 0)
        counts.offsets[pair + 1] = end
    return int(counts.offsets[-1])


def _sorted_order(rows: Ints, known: Ints) -> Ints:
    """The order of the rows, given that of the first few."""
    pair, arrival, key = rows[len(known) :, :TIMES].T
    return _merged(rows, known, len(known) + np.lexsort((arrival & 1, key, arrival >> 1, pair)))


@kernel
def _merged(rows: Ints, first: Ints, second: Ints) -> Ints:
    order = np.empty(len(first) + len(second), np.int64)
    i = j = 0
    while i + j < len(order):
        if j == len(second) or (i < len(first) and _sort_key(rows, first[i]) < _sort_key(rows, second[j])):
            prefetch(rows, 6 * first[min(i + AHEAD, len(first) - 1)])
            order[i + j] = first[i]
            i += 1
        else:
            order[i + j] = second[j]
            j += 1
    return order


@inline
def _sort_key(rows: Ints, row: int) -> tuple[int, int, int, int]:
    return rows[row, PAIR], rows[row, ARRIVAL] >> 1, rows[row, REWARD_KEY], rows[row, ARRIVAL] & 1


@inline
def _key(rows: Ints, row: int) -> tuple[int, int, int]:
    return rows[row, PAIR], rows[row, ARRIVAL], rows[row, REWARD_KEY]


@inline
def _home(slots: Array, pair: int, arrival: int, key: int) -> Any:
    """The slot at which the search for an outcome begins."""
    code = np.uint64(0)
    for part in (pair, arrival, key):
        code = (code ^ np.uint64(part)) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
    return np.int64(code) & (len(slots) - 1)


@kernel
def _fill_slots(slots: Array, rows: Ints) -> None:
    slots, rows = borrow((slots, rows))
    for row in range(len(rows)):
        slot = _home(slots, rows[row, PAIR], rows[row, ARRIVAL], rows[row, REWARD_KEY])
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = row


@kernel
def _insert(table: Any, size: int, new: Ints, rewards: Floats, first: int) -> tuple[int, int]:
    """Add the columns of `new` to a hash table with linear probing. Returns where it stopped, and the new size."""
    slots, rows, floats = borrow(table)
    new, rewards = borrow((new, rewards))
    for i in range(first, len(rewards)):
        if size == len(rows):
            return i, size
        near, far = i + AHEAD, i + 2 * AHEAD
        if far < len(rewards):
            prefetch(slots, _home(slots, new[PAIR, far], new[ARRIVAL, far], new[REWARD_KEY, far]))
            likely = np.int64(slots[_home(slots, new[PAIR, near], new[ARRIVAL, near], new[REWARD_KEY, near])])
            prefetch(rows, 6 * likely)
            prefetch(rows, 6 * likely + HIGH)
        key = new[PAIR, i], new[ARRIVAL, i], new[REWARD_KEY, i]
        slot = _home(slots, key[0], key[1], key[2])
        while slots[slot] >= 0 and _key(rows, slots[slot]) != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot] = size
            rows[size, PAIR], rows[size, ARRIVAL], rows[size, REWARD_KEY] = key
            rows[size, TIMES] = 0
            floats[size, LOW] = floats[size, HIGH] = rewards[i]
            size += 1
        row = slots[slot]
        rows[row, TIMES] += new[TIMES, i]
        floats[row, LOW] = min(floats[row, LOW], rewards[i])
        floats[row, HIGH] = max(floats[row, HIGH], rewards[i])
    return len(rewards), size
