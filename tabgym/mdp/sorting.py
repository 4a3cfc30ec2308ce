"""Compiled sorts for large tables of outcomes. Small ones use NumPy's, which need no compiling."""

import numpy as np

from tabgym.support.arrays import Array, Bools, Floats, Ints, read_only
from tabgym.support.jit import kernel, prefetch

AHEAD = 32
"""Scattered rows are asked of memory this many steps before they are needed."""

SHORT_PAIR = 32
"""Up to this many rows, comparing each with all the others is quicker than the missed branches of a sort."""


@kernel
def to_places(pair: Ints, n_pairs: int) -> Ints:
    """Replace each row's pair by the row's place in a stable sort by pair. Returns the offsets of the pairs."""
    offsets, last = np.zeros(n_pairs + 2, np.int64), len(pair) - 1
    for row in range(len(pair)):
        offsets[np.uint64(pair[row] + 2)] += 1
    for i in range(n_pairs):
        offsets[i + 2] += offsets[i + 1]
    for row in range(len(pair)):
        prefetch(offsets, pair[min(row + AHEAD, last)] + 1)
        slot = np.uint64(pair[row] + 1)
        pair[row] = offsets[slot]
        offsets[slot] += 1
    return offsets[:-1]


def placed(column: Array, places: Ints, narrows: bool = False) -> Array:
    """The array that has `column[i]` at `places[i]`, a permutation. If it `narrows`, int64 becomes int32."""
    out = np.empty(len(places), np.int32 if narrows else column.dtype)
    if column.dtype in (np.int64, np.float64):
        words = read_only(np.ascontiguousarray(column).view(np.int64))
        _scatter(words, places, out if narrows else out.view(np.int64))
    elif column.dtype == bool:
        out[:] = False
        out[places[column]] = True
    else:
        out[places] = column
    return out


@kernel
def _scatter(column: Ints, places: Ints, out: Ints) -> None:
    last = len(places) - 1
    for row in range(len(places)):
        prefetch(out, places[min(row + AHEAD, last)])
        out[np.uint64(places[row])] = column[row]


@kernel
def sort_within_pairs(offsets: Ints, to: Ints, probability: Floats, reward: Floats, ended: Bools) -> None:
    """Sort each pair's rows in place by next state, reward, terminated and probability.

    A short pair is first put in order of next state, by counting. Shell's sort does the rest.
    """
    keys, flags = np.empty(SHORT_PAIR, np.int64), np.empty(SHORT_PAIR, np.bool_)
    reals = np.empty((2, SHORT_PAIR))
    for pair in range(len(offsets) - 1):
        first, stop = offsets[pair], offsets[pair + 1]
        if stop - first <= SHORT_PAIR:
            begin, size = np.uint64(first), np.uint64(stop - first)
            for i in range(size):
                keys[i], flags[i] = to[begin + i] * SHORT_PAIR + np.int64(i), ended[begin + i]
                reals[0, i], reals[1, i] = probability[begin + i], reward[begin + i]
            for i in range(size):
                at, j = begin, np.uint64(0)
                while j < size:
                    at += np.uint64(keys[j] < keys[i])
                    j += np.uint64(1)
                to[at], ended[at] = keys[i] // SHORT_PAIR, flags[i]
                probability[at], reward[at] = reals[0, i], reals[1, i]
            has_ties = False
            for i in range(begin + np.uint64(1), begin + size):
                has_ties |= to[i] == to[i - np.uint64(1)]
            if not has_ties:
                continue
        gap = 1
        while 9 * gap < stop - first:
            gap = 3 * gap + 1
        while gap > 0:
            for row in range(first + gap, stop):
                moving, place = (to[row], reward[row], ended[row], probability[row]), row
                while place - gap >= first:
                    above = np.uint64(place - gap)
                    if not moving < (to[above], reward[above], ended[above], probability[above]):
                        break
                    here = np.uint64(place)
                    to[here], reward[here] = to[above], reward[above]
                    ended[here], probability[here] = ended[above], probability[above]
                    place -= gap
                to[place], reward[place], ended[place], probability[place] = moving
            gap //= 3
