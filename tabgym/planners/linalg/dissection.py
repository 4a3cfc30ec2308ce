"""Nested dissection (George and Liu): an order of elimination that keeps the factors of a wide chain sparse.

Each strongly connected component is cut in two by a level of a breadth-first search. That separator is eliminated
after both parts, which are cut in the same way. A separator, or a part too small to cut, makes one *front*: a dense
matrix over its own states, the *pivots*, and the later states that they lead to or come from, its *boundary*.
"""

from typing import Any, NamedTuple

import numpy as np

from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.thresholds import HUB_DEGREE, LEAF_STATES
from tabgym.support.arrays import Array, Bools
from tabgym.support.jit import in_place, inline_in_place


class Graph(NamedTuple):
    """A chain's moves in both directions, in CSR form, and an order of its states.

    Attributes:
        offsets, neighbours: Each state's successors and predecessors.
        incoming: The weight of the move from each neighbour.
        order, place: The state at each place, and the place of each state.
        ends: The end of the component at each place.
    """

    offsets: Array
    neighbours: Array
    incoming: Array
    order: Array
    place: Array
    ends: Array


class Fronts(NamedTuple):
    """The tree of fronts, each after its descendants.

    Attributes:
        pivots: Front f eliminates the places `pivots[f]:pivots[f + 1]`.
        oldest: The first front of each one's subtree.
        starts, boundaries: Its boundary is `boundaries[starts[f]:starts[f + 1]]`. That begins with the place
            past the last state, which stands for leaving the component.
    """

    pivots: Array
    oldest: Array
    starts: Array
    boundaries: Array


def dissect(matrix: Any, components: Array) -> tuple[Graph, Fronts]:
    """The fronts of a chain, from its SciPy matrix and what `order_components` wrote."""
    n = matrix.shape[0]
    both = matrix + 1j * matrix.T  # one pattern, which keeps the two directions apart
    degree = np.diff(both.indptr)
    hubs = degree > HUB_DEGREE * degree.mean()
    order, place, ends = components[:3, :n].copy()
    if hubs.any():
        order[:] = order[np.lexsort((hubs[order], ends))]
        place[order] = np.arange(n)
    lists = both.indptr.astype(np.uint64), both.indices.astype(np.uint32), both.data.imag.copy()
    graph = Graph(*lists, order, place, ends)
    subtrees = np.full(n + 1, n, np.uint64)
    _cut(graph, hubs, subtrees, np.empty((n, 2), np.uint64), np.empty(n + 2, np.uint64))
    last = np.flatnonzero(subtrees < n)
    pivots = np.append(0, last).astype(np.uint64)
    oldest = np.searchsorted(pivots, subtrees[last]).astype(np.uint64)
    capacity = 8 * n
    while True:
        fronts = Fronts(pivots, oldest, np.zeros(len(pivots), np.uint64), np.empty(capacity + n, np.uint32))
        if _find_boundaries(graph, fronts, np.full(n + 1, n, np.uint64)):
            return graph, fronts
        capacity *= 4


@in_place
def _cut(graph: Graph, hubs: Bools, subtrees: Array, parts: Array, levels: Array) -> None:
    """Reorder each component. Where a front ends, `subtrees` receives the place where its subtree begins."""
    order, done, n_parts = graph.order, np.uint64(0), 0
    while n_parts or done < len(order):
        if n_parts:
            n_parts -= 1
            begin, end = parts[n_parts, 0], parts[n_parts, 1]
        else:
            begin, end = done, np.uint64(graph.ends[done])
            done = end
        cut = end if end - begin > LEAF_STATES else begin
        # Every search would spread through a hub at once, so hubs are the first separator.
        while cut > begin and hubs[order[cut - ONE]]:
            cut -= ONE
        if cut == end:
            n_levels = _search(graph, begin, end, levels)
            if levels[n_levels] < end:
                parts[n_parts, 0], parts[n_parts, 1] = levels[n_levels], end
                n_parts += 1
                end = levels[n_levels]
            cut = _separate(graph, levels, n_levels) if end - begin > LEAF_STATES else begin
        subtrees[end] = begin
        if cut > begin:
            parts[n_parts, 0], parts[n_parts, 1] = begin, cut
            n_parts += 1


@in_place
def _search(graph: Graph, begin: Any, end: Any, levels: Array) -> int:
    """Sort a part by the distance from its last state, and return how many `levels` that state can reach."""
    _swap(graph, begin, end - ONE)
    n_levels, head, tail = 0, begin, begin + ONE
    while head < tail:
        levels[n_levels] = head
        n_levels += 1
        level_end = tail
        while head < level_end:
            s = graph.order[head]
            head += ONE
            for k in range(graph.offsets[s], graph.offsets[s + ONE]):
                at = np.uint64(graph.place[graph.neighbours[k]])
                if at - tail < end - tail:
                    _swap(graph, tail, at)
                    tail += ONE
    levels[n_levels] = tail
    return n_levels


@in_place
def _separate(graph: Graph, levels: Array, n_levels: int) -> Any:
    """Move a small level that leaves two large parts to the end, and return where it then begins."""
    begin, end = levels[0], levels[n_levels]
    low, high, best = begin, end, 0.0
    for level in range(1, n_levels - 1):
        first, last = levels[level], levels[level + 1]
        merit = (float(first - begin) * float(end - last)) ** 2 / (last - first)
        if merit > best:
            low, high, best = first, last, merit
    if best == 0:
        return begin
    # Reversed, both parts end beside the separator, and a search from there crosses the longer way.
    for i in range((end - low) // np.uint64(2)):
        _swap(graph, low + i, end - ONE - i)
    return end - (high - low)


@inline_in_place
def _swap(graph: Graph, i: Any, j: Any) -> None:
    s, t = graph.order[i], graph.order[j]
    graph.order[i], graph.order[j], graph.place[s], graph.place[t] = t, s, j, i


@in_place
def _find_boundaries(graph: Graph, fronts: Fronts, seen: Array) -> bool:
    """A boundary joins the pivots' neighbours and the children's boundaries. Returns whether there was room."""
    pivots, oldest, starts, boundaries = fronts
    n, size = len(graph.order), np.uint64(0)
    for f in range(np.uint64(len(oldest))):
        if size + np.uint64(n) > len(boundaries):
            return False
        end = pivots[f + ONE]
        boundaries[size], seen[n] = n, f
        size += ONE
        for i in range(pivots[f], end):
            s = graph.order[i]
            for k in range(graph.offsets[s], graph.offsets[s + ONE]):
                at = graph.place[graph.neighbours[k]]
                if end <= at < graph.ends[i] and seen[at] != f:
                    boundaries[size], seen[at] = at, f
                    size += ONE
        after = f
        while after > oldest[f]:
            for k in range(starts[after - ONE], starts[after]):
                at = boundaries[k]
                if end <= at and seen[at] != f:
                    boundaries[size], seen[at] = at, f
                    size += ONE
            after = oldest[after - ONE]
        starts[f + ONE] = size
    return True
