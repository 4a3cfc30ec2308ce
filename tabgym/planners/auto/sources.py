"""A lower bound on the values, and the states from which they spread."""

from typing import NamedTuple

import numpy as np

from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.table import Table, largest
from tabgym.support.arrays import Bools, Floats
from tabgym.support.jit import in_place


class Sources(NamedTuple):
    """Where a model's rewards are.

    Attributes:
        floor: A constant v with Tv >= v.
        rise: How far each state rises above the floor by its own rewards and loops.
        highest: Whether it rises at least half as far as any.
    """

    floor: float
    rise: Floats
    highest: Bools


def find_sources(table: Table, best_reward: Floats) -> Sources:
    """The sources of a discounted table, given each state's best reward."""
    least = float(best_reward[best_reward.argmin()])
    floor = min(least, 0 if table.substochastic else np.inf) / (1 - table.gamma)
    rise = np.zeros(table.n_states)
    # No pair rises on a reward this low, and where rewards are few that spares reading nearly every row.
    _rise(table, best_reward, floor if table.substochastic else floor * (1 - table.gamma), floor, rise)
    return Sources(floor, rise, rise >= largest(rise) / 2)


@in_place
def _rise(table: Table, best_reward: Floats, idle: float, floor: float, rise: Floats) -> None:
    for s in range(np.uint64(len(rise))):
        if best_reward[s] <= idle:
            continue
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            if table.reward[pair] > idle:
                mass = loop = 0.0
                for row in range(table.offsets[pair], table.offsets[pair + ONE]):
                    mass += table.weight[row]
                    loop += table.weight[row] if table.to[row] == s else 0.0
                own = (table.reward[pair] - floor * (1 - table.gamma * mass)) / (1 - table.gamma * loop)
                rise[s] = max(rise[s], own)
