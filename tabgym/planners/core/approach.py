"""Policies that head for a set of pairs, found by a search backwards from them."""

import heapq
import math

import numpy as np

from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.graphs import Predecessors, drop_dead_ends, predecessors
from tabgym.planners.core.table import Table, first_pairs
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import in_place, kernel


def approach(table: Table, allowed: Bools, ends: Bools) -> tuple[Ints, Bools]:
    """A policy of allowed pairs that heads for the pairs `ends`, and the states that cannot reach any.

    If there is no such state, the policy takes one of those pairs with probability 1. A state with a choice
    takes the pair that is likeliest to bring it closer.
    """
    entries = predecessors(table, allowed)
    policy = first_pairs(table)
    search_backwards(table, table.n_states, entries, allowed, ends)
    head_for(table, entries.counts, allowed, ends, policy)
    return policy, entries.counts < 0


def almost_sure(
    table: Table, entries: Predecessors, allowed: Bools, goals: Bools, max_rounds: float = math.inf
) -> bool:
    """Narrow `allowed` to the states and pairs with which a policy takes a pair of `goals` with probability 1.

    Leaves their distances in `entries.counts`, and -1 for the other states. Returns whether `max_rounds` were
    enough. Every state must have the same number of pairs.
    """
    n, rounds = table.n_states, 0
    while rounds < max_rounds:
        rounds += 1
        n_left = drop_dead_ends(table, n, entries, allowed, goals)
        n_reached = search_backwards(table, n, entries, allowed, goals)
        allowed &= (entries.counts >= 0).repeat(len(allowed) // n)
        if n_reached == n_left:
            return True
    return False


def can_reach(chain: Table, targets: Bools) -> Bools:
    """The states of a chain from which it may come to a target."""
    every_pair = np.ones(chain.n_states, bool)
    entries = predecessors(chain, every_pair)
    search_backwards(chain, chain.n_states, entries, every_pair, targets)
    return entries.counts >= 0


def attach_cheapest(table: Table, policy: Ints, stuck: Bools, move_cost: Floats, end_cost: Floats) -> None:
    """Give the `stuck` states, cheapest first, a pair that ends or may enter a state that is no longer stuck.

    This is Prim's algorithm, in place on `policy` and `stuck`. An infinite cost rules that use of a pair out.
    """
    _attach(table, predecessors(table, move_cost < np.inf), policy, stuck, move_cost, end_cost)


@in_place
def search_backwards(table: Table, n: int, entries: Predecessors, allowed: Bools, ends: Bools) -> int:
    """How many of the first `n` states can reach one of the pairs `ends` by allowed pairs.

    Leaves in `entries.counts` each state's distance, or -1, and in `entries.queue` the states by distance.
    """
    starts, pairs, states, depth, queue = entries[:5]
    head = tail = np.uint64(0)
    for s in range(np.uint64(n)):
        pair, end = table.pairs[s], table.pairs[s + ONE]
        while pair < end and not ends[pair] & allowed[pair]:
            pair += ONE
        found = pair < end
        depth[s], queue[tail] = found - 1, s
        tail += np.uint64(found)
    while head < tail:
        reached = queue[head]
        head += ONE
        for i in range(starts[reached], starts[reached + ONE]):
            if depth[states[i]] < 0 and allowed[pairs[i]]:
                depth[states[i]] = depth[reached] + 1
                queue[tail] = states[i]
                tail += ONE
    return int(np.int64(tail))


@in_place
def head_for(table: Table, depth: Ints, allowed: Bools, ends: Bools, policy: Ints) -> None:
    """Give each state of `policy` the allowed pair that is likeliest to end, or else to lessen its `depth`."""
    for s in range(np.uint64(len(policy))):
        best = -1.0
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            if allowed[pair]:
                score = 3.0 if ends[pair] else 0.0
                row, end = table.offsets[pair], table.offsets[pair + ONE]
                while row < end:
                    if ends[pair]:
                        score -= table.weight[row]
                    elif 0 <= depth[table.to[row]] < depth[s]:
                        score += table.weight[row]
                    row += ONE
                if score > best:
                    best, policy[s] = score, pair


@kernel
def _attach(
    table: Table, entries: Predecessors, policy: Ints, stuck: Bools, move_cost: Floats, end_cost: Floats
) -> None:
    starts, pairs, states = entries[:3]
    heap = [(np.inf, 0, 0)]
    # An offer that is dearer than a state's best so far stays off the heap.
    cheapest = np.full(len(stuck), np.inf)
    for s in range(len(stuck)):
        if stuck[s]:
            chosen = 0
            for pair in range(np.int64(table.pairs[s]), np.int64(table.pairs[s + 1])):
                cost = end_cost[pair]
                for row in range(table.offsets[pair], table.offsets[pair + 1]):
                    if table.weight[row] > 0 and not stuck[table.to[row]]:
                        cost = min(cost, move_cost[pair])
                if cost < cheapest[s]:
                    cheapest[s], chosen = cost, pair
            if cheapest[s] < np.inf:
                heapq.heappush(heap, (cheapest[s], chosen, s))
    while heap[0][0] < np.inf:
        _, pair, s = heapq.heappop(heap)
        if stuck[s]:
            stuck[s] = False
            policy[s] = pair
            for i in range(starts[s], starts[s + 1]):
                cost = move_cost[pairs[i]]
                if stuck[states[i]] and cost <= cheapest[states[i]]:
                    cheapest[states[i]] = cost
                    heapq.heappush(heap, (cost, int(np.int64(pairs[i])), int(np.int64(states[i]))))
