"""Deterministic models as shortest-path problems: values spread backwards from the rewards through a queue.

This is the Bellman-Ford-Moore algorithm. Values rise from a lower bound, and in a maze each state rises once.
"""

import numpy as np

from tabgym.planners.auto.sources import Sources
from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.graphs import Predecessors, predecessors
from tabgym.planners.core.search import Search
from tabgym.planners.core.table import Table
from tabgym.planners.core.thresholds import PATH_VISITS
from tabgym.planners.core.ties import SMALLEST
from tabgym.support.arrays import Bools, Floats
from tabgym.support.jit import in_place


def converge_by_paths(search: Search, sources: Sources) -> bool:
    """Returns whether that met the goal."""
    table, (floor, rise, _) = search.table, sources
    v, queued = floor + rise, rise > search.rounding * abs(floor)
    entries = predecessors(table, np.ones(len(table.reward), bool))
    if not _spread(table, entries, v, queued, search.rounding):
        return False
    search.v = v
    search.count("Bellman-Ford")
    return search.sweep()


@in_place
def _spread(table: Table, entries: Predecessors, v: Floats, queued: Bools, rounding: float) -> bool:
    """Returns whether the queue ran empty within the budget."""
    starts, pairs, states, queue = entries.starts, entries.pairs, entries.states, entries.queue
    size = np.uint64(len(queue))
    head = tail = np.uint64(0)
    for s in range(len(v)):
        queue[tail] = s
        tail += np.uint64(queued[s])
    for _ in range(PATH_VISITS * len(v)):
        if head == tail:
            return True
        reached = queue[head]
        queued[reached] = False
        head = head + ONE if head + ONE < size else np.uint64(0)
        future = table.gamma * v[reached]
        for i in range(starts[reached], starts[reached + ONE]):
            owner, value = states[i], table.reward[pairs[i]] + future
            if value - v[owner] > rounding * abs(value) + SMALLEST:
                v[owner] = value
                if not queued[owner]:
                    queued[owner] = True
                    queue[tail] = owner
                    tail = tail + ONE if tail + ONE < size else np.uint64(0)
    return False
