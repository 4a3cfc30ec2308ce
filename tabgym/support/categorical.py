"""Many categorical distributions side by side: single draws in O(1) by the alias method, and counts."""

from typing import Any, NamedTuple

import numpy as np

from tabgym.support.arrays import Array, Floats, Ints, aligned_zeros, offsets_from_sizes, read_only
from tabgym.support.binomial import binomial
from tabgym.support.jit import borrow, inline, kernel, multiply_high, pick
from tabgym.support.streams import Stream, bits

DRAWS_PER_BINOMIAL = 6
"""About how many single draws cost as much as one binomial."""


class Categorical(NamedTuple):
    """Distribution i is over the items `offsets[i]:offsets[i + 1]`."""

    offsets: Ints
    alias: Array
    """uint64 rows that begin with the chance of keeping an item, times 2**64, and the item to take otherwise."""
    probability: Floats


def categorical(offsets: Ints, probability: Floats) -> Categorical:
    """The tables for distributions that have been checked already. Takes over both arrays."""
    offsets, probability = read_only(offsets), read_only(probability)
    return Categorical(offsets, read_only(alias_table(offsets, probability)), probability)


def alias_table(offsets: Ints, probability: Floats, columns: int = 2) -> Array:
    """The `alias` of read-only distributions. Any columns after the second are left to the caller."""
    alias = aligned_zeros((len(probability), columns), np.uint64)
    _fill_alias_table(alias, offsets, probability, np.empty(len(probability)))
    return alias


def from_rows(table: Floats) -> tuple[Categorical, Ints]:
    """The distributions in the rows of a dense table, and the column that each item stands for."""
    rows, columns = np.nonzero(table)
    offsets = offsets_from_sizes(np.bincount(rows, minlength=len(table)))
    return categorical(offsets, table[rows, columns]), read_only(columns.copy())


@inline
def draw(offsets: Ints, alias: Array, row: int, stream: Stream) -> Any:
    """One item of a distribution that is not empty."""
    first = np.uint64(offsets[np.uint64(row)])
    size = np.uint64(offsets[np.uint64(row + 1)]) - first
    random = bits(stream)
    if size == 1:
        return first
    item = first + multiply_high(random, size)
    return pick(random * size < alias[item, 0], item, alias[item, 1])


@kernel
def draw_counts(tables: Categorical, rows: Ints, n: Ints, stream: Stream) -> tuple[Ints, Ints, Ints]:
    """Draw n[i] times from distribution rows[i]. Returns i, the item and its count, for all that came up."""
    offsets, alias, probability = borrow(tables)
    stream = borrow(stream)
    capacity = widest = 0
    for i in range(len(rows)):
        size = offsets[rows[i] + 1] - offsets[rows[i]]
        capacity = capacity + min(size, n[i])
        widest = max(widest, size)
    found = np.empty((3, capacity), np.int64)
    tally = np.zeros(widest, np.int64)
    end = 0
    for i in range(len(rows)):
        first, stop, begin = offsets[rows[i]], offsets[rows[i] + 1], end
        if n[i] < DRAWS_PER_BINOMIAL * (stop - first - 1):
            for _ in range(n[i]):
                item = np.int64(draw(offsets, alias, rows[i], stream))
                if tally[item - first] == 0:
                    found[1, end] = item
                    end += 1
                tally[item - first] += 1
        else:
            left, mass = n[i], 1.0
            for later in range(first, stop):
                last = later == stop - 1 or mass <= probability[later]
                tally[later - first] = left if last else binomial(stream, left, probability[later] / mass)
                left, mass = left - tally[later - first], mass - probability[later]
                if tally[later - first]:
                    found[1, end] = later
                    end += 1
        for j in range(begin, end):
            found[0, j], found[2, j] = i, tally[found[1, j] - first]
            tally[found[1, j] - first] = 0
    return found[0, :end], found[1, :end], found[2, :end]


@kernel
def _fill_alias_table(alias: Array, offsets: Ints, probability: Floats, share: Floats) -> None:
    for row in range(len(offsets) - 1):
        first, stop = offsets[row], offsets[row + 1]
        for item in range(first, stop):
            share[item] = probability[item] * (stop - first)
            alias[item, 0], alias[item, 1] = 0, item
        # Each item with less than an even share is topped up by a donor, which may in turn fall short.
        donor = first
        for item in range(first, stop):
            short = item
            while share[short] < 1 and alias[short, 1] == short:
                while donor < stop and share[donor] < 1:
                    donor += 1
                if donor == stop:
                    break
                alias[short, 0], alias[short, 1] = np.uint64(share[short] * 2.0**64), donor
                share[donor] -= 1 - share[short]
                short = min(donor, item) if share[donor] < 1 else item
