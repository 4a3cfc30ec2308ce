"""Gaussian elimination without subtraction, for chains where it creates few new entries.

Strongly connected components are solved one at a time, each after those that it leads to, so the acyclic part
of a chain costs one backup per state. Within a component, the states farthest from its root are eliminated
first, which keeps a band narrow and leaves hubs for last, however the states are numbered.

Each pivot is the sum of the ways out of a state, and not 1 minus the way back, so nothing cancels however
slowly the chain mixes (Grassmann, Taksar and Heyman, 1985).
"""

import math
from typing import NamedTuple

import numpy as np

from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.graphs import order_components, order_room
from tabgym.planners.core.table import Table
from tabgym.planners.core.thresholds import FILL_ADVANCE, FILL_PER_ENTRY, LEAST_FILL, MOST_FILL
from tabgym.support.arrays import Array, Floats
from tabgym.support.jit import in_place, inline, inline_in_place, kernel


class Workspace(NamedTuple):
    """The memory that `eliminate` works in.

    Attributes:
        scratch: What `order_components` wrote, and room for indices.
        reals: The row being eliminated, each row's probability of leaving its component, and each pivot.
        columns, entries: The upper factor.
        exits: Each state's probability of ending, if it is known more exactly than 1 minus its weights.
        lower_columns, lower_entries: The lower factor, if there is room for it.
        allowance: The operations that each state adds to the budget when its turn comes.
    """

    scratch: Array
    reals: Floats
    columns: Array
    entries: Floats
    exits: Floats
    lower_columns: Array
    lower_entries: Floats
    allowance: int = 0


def workspace(n: int, capacity: int, lower_capacity: int = 0) -> Workspace:
    """Room for chains of up to `n` states whose factors have up to so many entries."""
    upper = np.empty(n + capacity, np.uint32), np.empty(n + capacity)
    lower = np.empty(lower_capacity, np.uint32), np.empty(lower_capacity)
    return Workspace(order_room(n), np.empty((3, n)), *upper, np.empty(0), *lower)


@inline
def fill_budget(n: int, n_rows: int) -> int:
    """The operations that elimination may take on a chain of this size before another method is quicker."""
    return min(FILL_PER_ENTRY * (n + n_rows) + LEAST_FILL, MOST_FILL)


def fill_capacity(n: int, n_rows: int) -> int:
    """The entries that elimination may create within `fill_budget`."""
    return min(fill_budget(n, n_rows) // 8, 8 * n_rows + 2**16, n * n // 2)


class Elimination:
    """Keeps its order of states for as long as the chains that it is given have the same pattern."""

    def __init__(self) -> None:
        self._ordered: Table | None = None

    def solve(self, chain: Table, v: Floats, allowance: int = 0) -> int:
        """Write the chain's values into `v` and return 0.

        If that exceeds `fill_budget`, return the band's width instead; `v` may then be partly overwritten.
        An `allowance` of operations per state replaces that budget if the band is wide enough to need more. A chain
        that falls behind it fails early.
        """
        n, last = chain.n_states, self._ordered
        if not (last and np.array_equal(last.offsets, chain.offsets) and np.array_equal(last.to, chain.to)):
            self._ordered = chain
            self._space = workspace(n, fill_capacity(n, len(chain.to)))
            self._width = order_components(chain, n, self._space.scratch)
        budget = advance = fill_budget(n, len(chain.to))
        space = self._space
        if 0 < allowance < self._width**2:
            largest = np.bincount(space.scratch[2, :n]).max()
            budget, advance = allowance * n, int(allowance * (n - (1 - FILL_ADVANCE) * largest))
            space = space._replace(allowance=allowance)
        if self._width**3 <= 8 * budget and eliminate(chain, v, space, advance):
            return 0
        return max(self._width, 1)

    @property
    def components(self) -> Array:
        """What `order_components` wrote for the last chain."""
        return self._space.scratch


def band_width(chain: Table) -> int:
    """About how many states it takes to cut the chain in two, which decides what factoring it costs."""
    return order_components(chain, chain.n_states, order_room(chain.n_states))


@inline_in_place
def ending(chain: Table, s: int, mass: float) -> float:
    """The probability of ending, by discount too, in a state whose weights sum to `mass`. Rounding is no way out."""
    ends = chain.gamma < 1 or mass <= 1 - 5e-16 * (chain.offsets[s + ONE] - chain.offsets[s])
    return 1 - chain.gamma * mass if ends else 0.0


@in_place
def eliminate(chain: Table, v: Floats, space: Workspace, budget: int) -> bool:
    """Solve v = r + gamma P v on the first `len(v)` states, after `order_components` has filled `space.scratch`.

    Row i becomes v(i) = known(i) + sum of entries * v(later places), and is then substituted backwards. A class
    that is never left gets values that are not finite. Returns whether the budget and the room sufficed.
    """
    scratch, columns, entries = space.scratch, space.columns, space.entries
    order, place, ends, starts, lower_starts = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    work, leaving, pivots = space.reals[0], space.reals[1], space.reals[2]
    work[: len(v)] = 0
    keeps_lower = len(space.lower_columns) > 0
    begin = size = lower_size = lower_starts[0] = np.uint64(0)
    for i in range(np.uint64(len(v))):
        s, first = order[i], i
        starts[i] = size
        if size + ends[i] - i > len(columns) or budget < 0:
            return False
        known, mass, out = chain.reward[s], 0.0, 0.0
        for row in range(chain.offsets[s], chain.offsets[s + ONE]):
            j, weight = place[chain.to[row]], chain.gamma * chain.weight[row]
            mass += chain.weight[row]
            if weight > 0 and j < begin:
                known += weight * v[chain.to[row]]
                out += weight
            elif weight > 0:
                if j > i and work[j] == 0:
                    columns[size] = j
                    size += ONE
                work[j] += weight
                first = min(first, np.uint64(j))  # type: ignore[assignment]
        out += space.exits[s] if len(space.exits) else ending(chain, s, mass)
        budget += space.allowance - int(np.int64(i - first))
        if keeps_lower and lower_size + i - first > len(space.lower_columns):
            return False
        for k in range(first, i):
            factor = work[k]
            work[k] = 0.0
            if factor > 0:
                known += factor * v[order[k]]
                out += factor * leaving[k]
                budget -= int(np.int64(starts[k + ONE] - starts[k]))
                for entry in range(starts[k], starts[k + ONE]):
                    column, weight = columns[entry], factor * entries[entry]
                    if work[column] == 0 and column > i and weight > 0:
                        columns[size] = column
                        size += ONE
                    work[column] += weight
                if keeps_lower:
                    space.lower_columns[lower_size], space.lower_entries[lower_size] = k, factor
                    lower_size += ONE
        pivot = out
        work[i] = 0.0
        for entry in range(starts[i], size):
            pivot += work[columns[entry]]
        for entry in range(starts[i], size):
            entries[entry] = work[columns[entry]] / pivot
            work[columns[entry]] = 0.0
        v[s], leaving[i] = known / pivot, out / pivot
        starts[i + ONE] = size
        if keeps_lower:
            pivots[i], lower_starts[i + ONE] = pivot, lower_size
        if i + ONE == ends[i]:
            for back in range(i - begin):
                at = i - ONE - back
                for entry in range(starts[at], starts[at + ONE]):
                    v[order[at]] += entries[entry] * v[order[columns[entry]]]
            begin = i + ONE
            size = np.uint64(0)
    return True


@kernel
def log_visits(space: Workspace, visits: Floats) -> None:
    """After `eliminate` has kept its lower factor: the logarithm of each closed class's stationary measure.

    Logarithms, because the way between two likely states may lead through states that are too rare for float64.
    A pivot that has underflowed gives NaN.
    """
    order, ends, starts = space.scratch[0], space.scratch[2], space.scratch[4]
    visits[:] = -np.inf
    for i in range(len(visits) - 1, -1, -1):
        pivot = space.reals[2, i]
        if i + 1 == ends[i]:
            visits[order[i]] = 0.0
        else:
            visits[order[i]] -= math.log(pivot) if pivot > 1e-280 else np.nan
        for entry in range(starts[i], starts[i + 1]):
            s = order[space.lower_columns[entry]]
            visits[s] = np.logaddexp(visits[s], visits[order[i]] + math.log(space.lower_entries[entry]))
