"""Multifrontal LU factors of a chain (Duff and Reid), without subtraction as in `elimination`.

The fronts come from nested dissection. They are dense, so the work is done in vector instructions.
"""

from typing import Any, NamedTuple

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.planners.core.bellman import ONE, backup
from tabgym.planners.core.table import Table
from tabgym.planners.linalg.dissection import Fronts, Graph, dissect
from tabgym.planners.linalg.elimination import ending
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, offsets_from_sizes
from tabgym.support.jit import in_place, kernel
from tabgym.support.pacing import ENTRIES_PER_CALL

PANEL = np.uint64(32)
"""So many pivots are applied together, because their rows stay in the cache."""

TWO, THREE, FOUR = np.uint64(2), np.uint64(3), np.uint64(4)


class Storage(NamedTuple):
    """The numbers of a factorisation.

    Attributes:
        starts, factors: Each front's pivot rows, and then the pivot columns of its other rows.
        tops, stack: Where the rest of each front ends on the stack, on which it waits for its parent.
        front: The front in hand, by rows: first the pivots, then the boundary.
        local: The index of each place in that front.
    """

    starts: Array
    factors: Floats
    tops: Array
    stack: Floats
    front: Floats
    local: Array


def expected_cost(chain: Table, width: int) -> float:
    """About how many nanoseconds it takes to dissect and factor a chain whose band has this width."""
    n = chain.n_states
    return 2e5 + 350 * n + 20 * len(chain.to) + min(2 * width**3, n**3 / 30)


class Multifrontal:
    """Solves one chain for any rewards. It factors on the first call, which takes about `cost` nanoseconds."""

    def __init__(self, chain: Table, components: Array) -> None:
        from tabgym.planners.linalg.linear import matrix_of

        self._chain = chain
        self._graph, self._fronts = dissect(matrix_of(chain), components)
        self._n_pivots = np.diff(self._fronts.pivots).view(np.int64)
        self._n_others = np.diff(self._fronts.starts).view(np.int64)
        rest = self._n_others.astype(float)
        self.cost = float(((self._n_pivots + rest) ** 3 - rest**3).sum() / 30)
        self._storage: Storage | None = None

    def fits(self, chain: Table) -> bool:
        """Whether a chain is the first one, apart from its rewards."""
        return all(
            getattr(chain, name) is getattr(self._chain, name)
            for name in ("offsets", "to", "weight", "gamma")
        )

    def solve(self, chain: Table, v: Floats) -> None:
        """Write the values of a chain that `fits` into `v`."""
        if self._storage is None:
            self._storage = self._factor(chain)
        v.fill(0)
        _substitute(chain, self._graph, self._fronts, self._storage, np.zeros(len(v) + 1), v)
        if not np.isfinite(v).all():
            raise ConvergenceError("a policy's values overflow float64, or its linear system is singular")

    def _factor(self, chain: Table) -> Storage:
        k, r, oldest = self._n_pivots, self._n_others, self._fronts.oldest
        starts, tops = offsets_from_sizes(k * (k + 2 * r)), np.zeros(len(k) + 1, np.uint64)
        _stack_up(self._fronts, tops)
        sizes = int(starts[-1]), int(tops.max()), int((k + r).max()) ** 2
        checks.memory("factoring this model's matrix", 8 * sum(sizes))
        factors, stack, front = map(np.empty, sizes)
        storage = Storage(
            starts.view(np.uint64), factors, tops, stack, front, np.empty(chain.n_states + 1, np.uint64)
        )
        progress = np.zeros(2, np.uint64)
        while progress[0] < len(oldest):
            _advance(chain, self._graph, self._fronts, storage, progress, ENTRIES_PER_CALL)
        return storage


@in_place
def _stack_up(fronts: Fronts, tops: Array) -> None:
    for f in range(len(fronts.oldest)):
        r = fronts.starts[f + 1] - fronts.starts[f]
        tops[f + 1] = tops[fronts.oldest[f]] + r * r


@in_place
def _advance(
    chain: Table, graph: Graph, fronts: Fronts, storage: Storage, progress: Array, budget: int
) -> None:
    """Factor about `budget` entries, from the front and the pivot in `progress`."""
    f, first, work = progress[0], progress[1], 0.0
    front = storage.front
    while f < len(fronts.oldest) and work < budget:
        k, r = fronts.pivots[f + ONE] - fronts.pivots[f], fronts.starts[f + ONE] - fronts.starts[f]
        m = k + r
        if first == 0:
            _assemble(chain, graph, fronts, storage, f)
        _eliminate_panel(front, m, first, min(first + PANEL, k))
        work += m * m
        first += PANEL
        if first >= k:
            kept, passed = storage.starts[f], storage.tops[fronts.oldest[f]]
            for j in range(k * m):
                storage.factors[kept + j] = front[j]
            for i in range(r):
                for j in range(k):
                    storage.factors[kept + k * (m + i) + j] = front[(k + i) * m + j]
                for j in range(r):
                    storage.stack[passed + i * r + j] = front[(k + i) * m + k + j]
            f, first = f + ONE, np.uint64(0)
    progress[0], progress[1] = f, first


@in_place
def _assemble(chain: Table, graph: Graph, fronts: Fronts, storage: Storage, f: Any) -> None:
    """Add up a front: the moves from and to its pivots, and what its children have left."""
    pivots, oldest, starts, boundaries = fronts
    front, local = storage.front, storage.local
    begin, end = pivots[f], pivots[f + ONE]
    k, r = end - begin, starts[f + ONE] - starts[f]
    m = k + r
    for j in range(m * m):
        front[j] = 0.0
    for i in range(m):
        local[begin + i if i < k else boundaries[starts[f] + i - k]] = i
    component_end = graph.ends[begin]
    for i in range(k):
        s, mass = graph.order[begin + i], 0.0
        for row in range(chain.offsets[s], chain.offsets[s + ONE]):
            at, weight = graph.place[chain.to[row]], chain.weight[row]
            mass += weight
            if graph.ends[at] != component_end:
                front[i * m + k] += chain.gamma * weight
            elif at >= begin and weight > 0:
                front[i * m + local[at]] += chain.gamma * weight
        front[i * m + k] += ending(chain, s, mass)
        for row in range(graph.offsets[s], graph.offsets[s + ONE]):
            at = graph.place[graph.neighbours[row]]
            if end <= at < component_end:
                front[local[at] * m + i] += chain.gamma * graph.incoming[row]
    after = f
    while after > oldest[f]:
        first, size = starts[after - ONE], starts[after] - starts[after - ONE]
        after = oldest[after - ONE]
        for i in range(ONE, size):
            target, source = local[boundaries[first + i]] * m, storage.tops[after] + i * size
            for j in range(size):
                front[target + local[boundaries[first + j]]] += storage.stack[source + j]


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _eliminate_panel(front: Floats, m: Any, first: Any, last: Any) -> None:
    """Apply the pivots from `first` to `last` to all later rows. A pivot's row is divided by its diagonal entry."""
    for i in range(first, m):
        row, p, stop = i * m, first, min(i, last)
        while p + FOUR <= stop:  # four at a time, so that the row is read and written less often
            a = p * m
            b, c, d = a + m, a + TWO * m, a + THREE * m
            fa = front[row + p]
            fb = front[row + p + ONE] + fa * front[a + p + ONE]
            fc = front[row + p + TWO] + fa * front[a + p + TWO] + fb * front[b + p + TWO]
            j = p + THREE
            fd = front[row + j] + fa * front[a + j] + fb * front[b + j] + fc * front[c + j]
            front[row + p + ONE], front[row + p + TWO], front[row + j] = fb, fc, fd
            p += FOUR
            if fa + fb + fc + fd != 0:
                for j in range(p, m):
                    front[row + j] += (
                        fa * front[a + j] + fb * front[b + j] + fc * front[c + j] + fd * front[d + j]
                    )
        while p < stop:
            fa, a = front[row + p], p * m
            p += ONE
            if fa != 0:
                for j in range(p, m):
                    front[row + j] += fa * front[a + j]
        if i < last:
            pivot = 0.0
            for j in range(i + ONE, m):
                pivot += front[row + j]
            front[row + i] = pivot
            for j in range(i + ONE, m):
                front[row + j] /= pivot


@in_place
def _substitute(chain: Table, graph: Graph, fronts: Fronts, storage: Storage, x: Floats, v: Floats) -> None:
    """Solve each component forwards and backwards, in `x` by places. Both `x` and `v` start as zeros."""
    pivots, _, starts, boundaries = fronts
    factors, solved = storage.factors, np.uint64(0)
    for f in range(np.uint64(len(fronts.oldest))):
        begin, k, r = pivots[f], pivots[f + ONE] - pivots[f], starts[f + ONE] - starts[f]
        for i in range(k):
            row = storage.starts[f] + i * (k + r)
            total = x[begin + i] + backup(chain, graph.order[begin + i], v)
            for j in range(i):
                total += factors[row + j] * x[begin + j]
            x[begin + i] = total / factors[row + i]
        for i in range(ONE, r):
            row, total = storage.starts[f] + k * (k + r + i), 0.0
            for j in range(k):
                total += factors[row + j] * x[begin + j]
            x[boundaries[starts[f] + i]] += total
        if begin + k == graph.ends[begin]:
            for back in range(f + ONE - solved):
                g = f - back
                begin, k, r = pivots[g], pivots[g + ONE] - pivots[g], starts[g + ONE] - starts[g]
                for later in range(k):
                    i = k - ONE - later
                    row, total = storage.starts[g] + i * (k + r), 0.0
                    for j in range(ONE, r):
                        total += factors[row + k + j] * x[boundaries[starts[g] + j]]
                    for j in range(i + ONE, k):
                        total += factors[row + j] * x[begin + j]
                    x[begin + i] += total
                    v[graph.order[begin + i]] = x[begin + i]
            solved = f + ONE
