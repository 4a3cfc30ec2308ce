"""Gauss-Seidel value iteration for models whose value flows along long paths from a few sources.

States are renumbered by their distance to the sources, and each pass admits a few more layers. Values
rise from a lower bound, and a state is backed up only if a successor has changed. So the work stays in a band
that moves outwards while the states behind it settle, whatever the size of the grid. As in modified policy
iteration, each pass over all actions is followed by a few that back up only the greedy ones.
"""

import numpy as np

from tabgym.planners.core.bellman import ONE, backup
from tabgym.planners.core.graphs import list_predecessors, predecessor_room
from tabgym.planners.core.table import ROUNDOFF, Table, make_table
from tabgym.planners.core.thresholds import WAVE_ROLLOUT, WAVE_SWEEPS
from tabgym.planners.core.ties import RESIDUAL_SHARE, SMALLEST
from tabgym.support.arrays import Array, Bools, Floats, Ints, read_only
from tabgym.support.jit import in_place, pick
from tabgym.support.pacing import Pace

ROWS_PER_UNIT = 100

RELATIVE_TOL = RESIDUAL_SHARE / 4
"""Far from the sources, a value's height above the floor is found to this relative accuracy, which decides ties."""


def patience(table: Table, width: int) -> int:
    """The rows that sweeps could read in the time that policy iteration takes on a band of this width."""
    return min(max(width**2 // 4, WAVE_SWEEPS[0]), WAVE_SWEEPS[1]) * (len(table.to) + table.n_states)


class Wavefront:
    """A renumbered copy of a table, and lower bounds on its values.

    All states are admitted by the time that `pace` rows have been read, however slowly the first ones settle.
    """

    name = "ordered Gauss-Seidel"

    def __init__(self, table: Table, floor: float, sources: Bools) -> None:
        n, n_pairs, n_rows = table.n_states, len(table.reward), len(table.to)
        # With one pair for all the rows of a state, each predecessor is listed once.
        offsets = read_only(table.offsets.take(table.pairs.view(np.int64)))
        joined = Table(read_only(np.arange(n + 1, dtype=np.uint64)), offsets, *table[2:])
        old = predecessor_room(n, n, n_rows)
        list_predecessors(joined, n, np.ones(n, bool), old)
        self.order, self.admits, place = np.empty((3, n), np.uint32)
        self.starts, self.predecessors = np.empty(n + 1, np.uint64), old.successors
        width = _rank(
            old.starts, old.states, sources, self.order, place, self.admits, self.starts, self.predecessors
        )
        # Memory that has been written once is quicker than new memory.
        arrays = np.empty(n + 1, np.uint64), np.empty(n_pairs + 1, np.uint64), old.states
        weight, reward = old.pairs.view(np.float64), np.empty(n_pairs)
        _renumber(table, place, old.starts, *arrays, weight, reward)
        self.table = make_table(*arrays, weight, reward, table.gamma, table.substochastic)
        self.floor, self._calls = floor, Pace()
        self.v, self.stale = np.empty(n), np.empty(n, np.uint8)
        self.v[:], self.stale[:] = floor, 1
        self.window = np.array([0, np.count_nonzero(sources), 0])
        self.pace = patience(table, width) // 3
        self.sweep_cost = n_rows + n
        self._greedy = place, old.starts

    @property
    def sweeps(self) -> int:
        """The work so far, in whole sweeps."""
        return -(-int(self.window[2]) // self.sweep_cost)

    def mean_admitted(self) -> float:
        """The mean value of the states that the wave has reached."""
        return float(np.add.reduce(self.v[: self.window[1]]) / self.window[1])

    def lift(self, lower: Floats) -> None:
        """Take over lower bounds from another method, where they are better."""
        np.maximum(self.v, lower[self.order], out=self.v)
        self.stale[:], self.window[:2] = 1, (0, len(self.v))

    def advance(self, target: float, rounding: float, work: int) -> bool:
        """Read about `work` more rows, or return True once every residual is below `target` or rounding noise."""
        arrays = self.v, self.stale, self.starts, self.predecessors, self.admits, *self._greedy, self.window
        limits = target, rounding, self.floor, self.pace
        while work > 0:
            with self._calls.timed(-(-work // ROWS_PER_UNIT)) as units:
                end = self.window[2] + min(units * ROWS_PER_UNIT, work)
                before = self.window[2]
                if _advance(self.table, *arrays, *limits, end):
                    return True
            work -= int(self.window[2] - before)
        return False

    def values(self) -> Floats:
        """The lower bounds, in the model's own numbering."""
        v = np.empty_like(self.v)
        v[self.order] = self.v
        return v


@in_place
def _rank(
    starts: Array,
    predecessors: Array,
    sources: Bools,
    order: Array,
    place: Array,
    admits: Array,
    new_starts: Array,
    new_predecessors: Array,
) -> int:
    """Breadth-first search backwards, which returns its widest front.

    `admits[i]` states are within one step of the first i + 1.
    """
    n = np.uint64(len(order))
    tail = size = spare = width = new_starts[0] = np.uint64(0)
    for s in range(n):
        order[tail], place[s] = s, tail if sources[s] else n
        tail += np.uint64(sources[s])
    for head in range(n):
        if head == tail:  # the remaining states lead to no source
            while place[spare] < n:
                spare += ONE
            order[tail], place[spare] = spare, tail
            tail += ONE
        for i in range(starts[order[head]], starts[order[head] + ONE]):
            s = predecessors[i]
            if place[s] == n:
                order[tail], place[s] = s, tail
                tail += ONE
            new_predecessors[size] = place[s]
            size += ONE
        new_starts[head + ONE], admits[head] = size, tail
        width = max(width, tail - head)
    return int(np.int64(width))


@in_place
def _renumber(
    table: Table,
    place: Array,
    rows: Array,
    pairs: Array,
    offsets: Array,
    to: Array,
    weight: Floats,
    reward: Floats,
) -> None:
    """Copy the table in the new order. A pair that may stay where it is is repeated until it leaves."""
    n = np.uint64(len(place))
    pairs[0] = rows[0] = offsets[0] = 0
    for s in range(n):
        pairs[place[s] + ONE] = table.pairs[s + ONE] - table.pairs[s]
        rows[place[s] + ONE] = table.offsets[table.pairs[s + ONE]] - table.offsets[table.pairs[s]]
    for i in range(n):
        pairs[i + ONE] += pairs[i]
        rows[i + ONE] += rows[i]
    for s in range(n):  # in the old order, because scattered writes wait less for memory than scattered reads
        new_pair = pairs[place[s]]
        shift = rows[place[s]] - table.offsets[table.pairs[s]]  # it may wrap around, and then wraps back
        row = table.offsets[table.pairs[s]]
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            loop, end, paid = 0.0, table.offsets[pair + ONE], table.reward[pair]
            while row < end:
                to[row + shift], weight[row + shift] = place[table.to[row]], table.weight[row]
                if table.to[row] == s:
                    loop, weight[row + shift] = loop + table.weight[row], 0.0
                row += ONE
            if loop:
                repeats = 1 / max(1 - table.gamma * loop, ROUNDOFF)
                paid *= repeats
                for new_row in range(table.offsets[pair] + shift, end + shift):
                    weight[new_row] *= repeats
            reward[new_pair], offsets[new_pair + ONE] = paid, end + shift
            new_pair += ONE


@in_place
def _advance(
    table: Table,
    v: Floats,
    stale: Array,
    starts: Array,
    predecessors: Array,
    admits: Array,
    moved: Array,
    greedy: Array,
    window: Ints,
    target: float,
    rounding: float,
    floor: float,
    pace: int,
    end: int,
) -> bool:
    """`window` holds the first stale state, the number admitted, and the work so far.

    `stale` counts the passes in which a state is still to be backed up. `moved` and `greedy` are scratch.
    """
    n, rows_per_pair = len(v), len(table.to) // len(table.reward) + 1
    share = RELATIVE_TOL * (1 - table.gamma if table.gamma < 1 else 1)
    first, admitted, done = window[0], window[1], window[2]
    while first < n and done < end:
        begin, first, count = first, admitted, np.uint64(0)
        for s in range(np.uint64(begin), np.uint64(admitted)):
            if stale[s]:
                stale[s] -= 1
                best, choice = -np.inf, table.pairs[s]
                for pair in range(table.pairs[s], table.pairs[s + ONE]):
                    q = backup(table, pair, v)
                    best, choice = max(best, q), pick(q > best, pair, choice)
                done += np.int64(table.offsets[table.pairs[s + ONE]] - table.offsets[table.pairs[s]]) + 1
                enough = min(target, share * (best - floor))
                if best - v[s] > max(enough, rounding * abs(best), SMALLEST):
                    v[s], moved[count], greedy[count] = best, s, choice
                    count += ONE
                    # The rollout moves s again, so a predecessor later in this pass is due in the next one too.
                    for i in range(starts[s], starts[s + ONE]):
                        stale[predecessors[i]] = 1 + (s < predecessors[i] < admitted)
                        first = min(first, np.int64(predecessors[i]))
        for _ in range(WAVE_ROLLOUT):
            for i in range(count):
                v[moved[i]] = backup(table, greedy[i], v)
        done += (admitted - begin) // 4 + 1 + WAVE_ROLLOUT * np.int64(count) * rows_per_pair
        for _ in range(WAVE_ROLLOUT):
            admitted = min(n, max(admitted + 1, np.int64(admits[admitted - 1]), int(n * (done / pace))))
    window[0], window[1], window[2] = first, admitted, done
    return bool(first == n)
