"""What the pattern of a table's transitions implies, whatever their probabilities.

A mask `allowed` restricts a function to some of the pairs. Rows of weight 0 are no transitions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabgym.planners.core.bellman import ONE, leads_forward
from tabgym.planners.core.table import Table, without_moves
from tabgym.planners.core.thresholds import RETURNING_WALKS, UNDO_STEPS, UNDONE_WALKS, WALK_STEPS, WALKS
from tabgym.support.arrays import Array, Bools, Floats, Ints, segment_ids
from tabgym.support.jit import in_place, multiply_high


class Predecessors(NamedTuple):
    """`starts[s]:starts[s + 1]` lists the `pairs` that may enter state s from elsewhere, and their `states`.

    `counts` and `queue` are room for a search that goes backwards along them. `successors` lists the same moves
    by pair, and `ends` says where each pair's list ends.
    """

    starts: Array
    pairs: Array
    states: Array
    counts: Ints
    queue: Array
    successors: Array
    ends: Array


def predecessor_room(n: int, n_pairs: int, n_rows: int) -> Predecessors:
    """Room for the predecessors of a table of this size."""
    lists = np.empty(n + 2, np.uint64), np.empty(n_rows, np.uint64), np.empty(n_rows, np.uint32)
    scratch = np.empty(n_rows, np.uint32), np.empty(n_pairs, np.uint64)
    return Predecessors(*lists, np.empty(n, np.int64), np.empty(n + 1, np.uint32), *scratch)


def predecessors(table: Table, allowed: Bools) -> Predecessors:
    """The predecessors of each state among the allowed pairs."""
    entries = predecessor_room(table.n_states, len(table.reward), len(table.to))
    list_predecessors(table, table.n_states, allowed, entries)
    return entries


def order_room(n: int) -> Array:
    """The scratch array that `order_components` needs for up to `n` states."""
    return np.empty((7, n + 1), np.uint32)


def owners(table: Table) -> Ints:
    """The state of each pair."""
    return segment_ids(table.pairs.view(np.int64))


def best_pairs(table: Table, score: Floats) -> Ints:
    """Each state's first pair of the highest score."""
    first = table.pairs[:-1].view(np.int64)
    best = np.flatnonzero(score == np.maximum.reduceat(score, first)[owners(table)])
    return best[np.searchsorted(best, first)]


def distances(table: Table, sources: Bools) -> Ints:
    """The fewest steps from a source to each state, or -1."""
    return _breadth_first(table, np.flatnonzero(sources), table.n_states)[0]


def ring_sizes(table: Table, sources: Sequence[int], limit: int) -> Ints:
    """How many states are at each distance from the sources, in a search that stops once it has `limit` states."""
    depth, found = _breadth_first(table, sources, limit)
    return np.bincount(depth[found])


def _breadth_first(table: Table, sources: Sequence[int] | Ints, limit: int) -> tuple[Ints, Ints]:
    depth, queue = np.empty(table.n_states, np.int64), np.empty(table.n_states, np.int64)
    queue[: len(sources)] = sources
    return depth, queue[: _spread(table, depth, queue, len(sources), limit)]


def strong_components(table: Table) -> Ints:
    """A label from 1 to S for each state, which the states of one strongly connected component share."""
    scratch = order_room(table.n_states)
    order_components(table, table.n_states, scratch)
    _, place, ends = scratch[:3, :-1]
    label: Ints = ends[place].astype(np.int64)
    return label


def looks_cyclic(table: Table) -> bool:
    """Whether short random walks often come back to a state. It is a guess, in a time that ignores the size."""
    return _returning_walks(table, np.zeros(table.n_states, np.uint8), WALKS, WALK_STEPS) >= RETURNING_WALKS


def looks_reversible(table: Table) -> bool:
    """Whether such walks often come back within a few steps, as on a grid, where a move can be undone."""
    return _returning_walks(table, np.zeros(table.n_states, np.uint8), WALKS, UNDO_STEPS) >= UNDONE_WALKS


def communicates(table: Table, states: Bools) -> bool:
    """Whether each of `states` can reach every other."""
    label = strong_components(table)[states]
    return bool((label == label[0]).all())


def closed_classes(chain: Table, ends: Bools) -> Ints:
    """For each state the number of its recurrent class, or -1. A state that `ends` is in none."""
    everywhere = np.ones(chain.n_states, bool)
    label = strong_components(chain)
    closed = np.zeros(chain.n_states + 1, bool)
    closed[label] = True
    closed[label[ends | ~staying(chain, everywhere, label)]] = False
    return np.where(closed[label], np.cumsum(closed)[label] - 1, -1)


def period(chain: Table, members: Ints) -> int:
    """The greatest common divisor of the lengths of the cycles in a recurrent class."""
    depth = distances(chain, np.arange(chain.n_states) == members[0])
    before = depth[segment_ids(chain.offsets.view(np.int64))]
    return int(np.gcd.reduce((before + 1 - depth[chain.to])[(before >= 0) & (chain.weight > 0)]))


def staying(table: Table, allowed: Bools, label: Ints) -> Bools:
    """The allowed pairs whose next states all have the label of the pair's own state."""
    stays = allowed.copy()
    _drop_crossing(table, label, stays)
    return stays


def end_components(table: Table, allowed: Bools) -> tuple[Ints, Bools]:
    """The largest sets of states in which the allowed pairs can go everywhere and stay for ever.

    Returns a label for each state, which only states of one set share, and the pairs that stay inside.
    """
    label: Ints = np.arange(table.n_states)
    inside = allowed.copy()
    loops = staying(table, inside, label)
    inside &= ~loops
    entries = predecessors(table, inside) if inside.any() else None
    while entries:
        if not drop_dead_ends(table, table.n_states, entries, inside, np.zeros(len(inside), bool)):
            return np.arange(table.n_states), loops
        label = strong_components(without_moves(table, ~inside)) - 1
        inside, before = staying(table, inside, label), inside
        if np.array_equal(inside, before):
            break
    return label, inside | loops


@in_place
def _spread(table: Table, depth: Ints, queue: Ints, tail: int, limit: int) -> int:
    depth[:] = -1
    for head in range(tail):
        depth[queue[head]] = 0
    head = 0
    while head < tail < limit:
        s = np.uint64(queue[head])
        head += 1
        for row in range(table.offsets[table.pairs[s]], table.offsets[table.pairs[s + ONE]]):
            if depth[table.to[row]] < 0 and table.weight[row] > 0:
                depth[table.to[row]] = depth[s] + 1
                queue[tail] = table.to[row]
                tail += 1
    return tail


@in_place
def _drop_crossing(table: Table, label: Ints, allowed: Bools) -> None:
    for s in range(len(label)):
        for pair in range(table.pairs[s], table.pairs[s + 1]):
            if allowed[pair]:
                for row in range(table.offsets[pair], table.offsets[pair + ONE]):
                    if label[table.to[row]] != label[s] and table.weight[row] > 0:
                        allowed[pair] = False
                        break


@in_place
def _returning_walks(table: Table, visitor: Array, n_walks: int, n_steps: int) -> int:
    count, n, noise = 0, len(visitor), np.uint64(1)
    for walk in range(1, n_walks + 1):
        s = np.uint64(n * (2 * walk - 1) // (2 * n_walks))
        for _ in range(n_steps):
            visitor[s] = walk
            noise = noise * np.uint64(6364136223846793005) + ONE  # Knuth's linear congruential generator
            first, end = table.offsets[table.pairs[s]], table.offsets[table.pairs[s + ONE]]
            if first == end:
                break
            row = first + multiply_high(noise, end - first)
            if table.weight[row] > 0 and table.to[row] != s:
                s = np.uint64(table.to[row])
                if visitor[s] == walk:
                    count += 1
                    break
    return count


@in_place
def list_predecessors(table: Table, n: int, allowed: Bools, entries: Predecessors) -> None:
    """Fill `entries` for the first `n` states: list each pair's distinct successors, and sort them by counting."""
    starts, last, successors, ends = entries.starts, entries.counts, entries.successors, entries.ends
    starts[: n + 2], last[:n] = 0, -1
    size = at = np.uint64(0)
    for s in range(np.uint64(n)):
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            if allowed[pair]:
                row, end, last[s] = table.offsets[pair], table.offsets[pair + ONE], pair
                while row < end:
                    if table.weight[row] > 0:
                        successors[size] = to = table.to[row]
                        size += np.uint64(last[to] != np.int64(pair))
                        last[to] = pair
                    row += ONE
            ends[pair] = size
    for i in range(size):
        starts[successors[i] + ONE + ONE] += ONE
    for s in range(np.uint64(n)):
        starts[s + ONE + ONE] += starts[s + ONE]
    for s in range(np.uint64(n)):
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            while at < ends[pair]:
                slot = successors[at] + ONE
                place = starts[slot]
                starts[slot], entries.pairs[place], entries.states[place] = place + ONE, pair, s
                at += ONE


@in_place
def drop_dead_ends(table: Table, n: int, entries: Predecessors, allowed: Bools, goals: Bools) -> int:
    """Disallow, in place and repeatedly, the pairs that may enter a state with no way out and none of `goals`.

    Callers would otherwise need one graph search per state of a corridor. Returns how many states are left;
    their `entries.counts` are positive.
    """
    starts, pairs, states, exits, queue, _, ends = entries
    head = tail = listed = np.uint64(0)
    for s in range(np.uint64(n)):
        count = 0  # the pairs that are goals or may leave
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            count += allowed[pair] & (goals[pair] | (ends[pair] > listed))
            listed = ends[pair]
        exits[s], queue[tail] = count, s
        tail += np.uint64(count == 0)
    while head < tail:
        dead = queue[head]
        head += ONE
        for i in range(starts[dead], starts[dead + ONE]):
            pair, owner = pairs[i], states[i]
            if allowed[pair]:
                allowed[pair] = False
                exits[owner] -= 1
                queue[tail] = owner
                tail += np.uint64(exits[owner] == 0)
    return n - int(np.int64(tail))


@in_place
def order_components(table: Table, n: int, scratch: Array) -> int:
    """Tarjan's algorithm on the first `n` states, with a breadth-first search of each component.

    The first three rows of `scratch` receive the states, each component after those that it leads to; each
    state's place in that order; and the end of the component at each place. Returns the width of the band.
    """
    order, place, ends = scratch[0], scratch[1], scratch[2]
    low, cursor, path, waiting = scratch[3], scratch[4], scratch[5], scratch[6]
    pairs, offsets, to, weight = table[:4]
    if leads_forward(table, n):
        for i in range(n):
            order[i] = place[i] = n - 1 - i
            ends[i] = i + 1
        return 0
    low[:n] = 0
    finished = unplaced = np.uint32(n + 1)
    n_placed = n_waiting = width = np.uint64(0)
    for root in range(np.uint64(n)):
        if low[root]:
            continue
        s, depth = np.uint64(root), np.uint64(0)
        while True:
            first_row = offsets[pairs[s]]
            if low[s] == 0:
                waiting[n_waiting] = s
                n_waiting += ONE
                low[s], cursor[depth] = n_waiting, 0
                place[s] = unplaced
            lowest, row, end = low[s], first_row + cursor[depth], offsets[pairs[s + ONE]]
            while row < end:
                if weight[row] > 0:
                    if low[to[row]] == 0:
                        break
                    lowest = min(lowest, low[to[row]])
                row += ONE
            low[s] = lowest
            if row < end:
                cursor[depth], path[depth] = row - first_row, s
                s = np.uint64(to[row])
                depth += ONE
                continue
            if waiting[lowest - ONE] == s:  # s is the root of a component, and goes last in it
                last = n_placed + n_waiting - lowest
                n_waiting = lowest - ONE
                free = last
                order[free], place[s] = s, free
                for back in range(last + ONE - n_placed):
                    member = order[last - back]
                    low[member] = finished
                    ends[last - back] = last + ONE
                    if free > n_placed:
                        for row in range(offsets[pairs[member]], offsets[pairs[member + ONE]]):
                            if weight[row] > 0 and place[to[row]] == unplaced:
                                free -= ONE
                                order[free], place[to[row]] = to[row], free
                        width = max(width, last - back - free)
                n_placed = last + ONE
            if depth == 0:
                break
            depth -= ONE
            s = np.uint64(path[depth])
    return int(np.int64(width))
