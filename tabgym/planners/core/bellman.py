"""The Bellman operator T."""

import numpy as np

from tabgym.planners.core.table import Table
from tabgym.planners.core.threads import extremes, in_blocks
from tabgym.support.arrays import Floats, Ints, read_only
from tabgym.support.jit import in_place, inline_in_place, kernel

ONE = np.uint64(1)


@inline_in_place
def backup(table: Table, pair: int, v: Floats) -> float:
    """r(s, a) + gamma * sum over s' of P(s' | s, a) v(s')."""
    row, end, future = table.offsets[pair], table.offsets[pair + ONE], 0.0
    while row + ONE < end:  # two at a time, since each addition has to wait for the last
        future += table.weight[row] * v[table.to[row]] + table.weight[row + ONE] * v[table.to[row + ONE]]
        row += ONE + ONE
    if row < end:
        future += table.weight[row] * v[table.to[row]]
    value: float = table.reward[pair] + table.gamma * future
    return value


def sweep(
    table: Table, v: Floats, q: Floats, tv: Floats, policy: Ints, margin: float = 0.0, relative: float = 0.0
) -> tuple[float, float, float]:
    """Apply T to `v`. Returns min(Tv - v), max(Tv - v) and max|v|.

    Fills `q` and `tv`, and makes `policy` greedy wherever that gains more than `margin` + `relative` * |value|.
    """
    blocks = in_blocks(_sweep, len(v), _cost(table), _folded(table, v), v, q, tv, policy, margin, relative)
    if len(blocks) == 1:
        return blocks[0]
    lows, highs, sizes = zip(*blocks, strict=True)
    return min(lows), max(highs), max(sizes)


def step(table: Table, v: Floats, tv: Floats) -> tuple[float, float]:
    """A sweep that only fills `tv`. Returns min(Tv - v) and max(Tv - v)."""
    return extremes(in_blocks(_step, len(v), _cost(table), _folded(table, v), v, tv))


def backed_up(table: Table, v: Floats) -> Floats:
    """The value of each pair, one step ahead of `v`."""
    q = np.empty(len(table.reward))
    in_blocks(_back_up_pairs, len(q), _cost(table), _folded(table, v), v, q)
    return q


@in_place
def leads_forward(table: Table, n: int) -> bool:
    """Whether the first `n` states lead only to higher numbers, as in a model with time in its state."""
    for s in range(np.uint64(n)):
        for row in range(table.offsets[table.pairs[s]], table.offsets[table.pairs[s + ONE]]):
            if table.to[row] <= s and table.weight[row] > 0:
                return False
    return True


@in_place
def sweep_backwards(table: Table, v: Floats, floor: float) -> bool:
    """Back the states up in place, from the last to the first. If the table `leads_forward`, that solves it.

    Returns False as soon as a state stays at `floor`, which may be -inf, unless that state is absorbing.
    """
    for back in range(np.uint64(len(v))):
        s, best = np.uint64(len(v)) - ONE - back, -np.inf
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            best = max(best, backup(table, pair, v))
        v[s] = best
        if best <= floor:
            for pair in range(table.pairs[s], table.pairs[s + ONE]):
                loop, row = 0.0, table.offsets[pair]
                while row < table.offsets[pair + ONE]:
                    if table.weight[row] > 0 and table.to[row] != s:
                        return False
                    loop += table.weight[row]
                    row += ONE
                v[s] = max(v[s], table.reward[pair] / (1 - table.gamma * loop))
    return True


@in_place
def _back_up_pairs(table: Table, v: Floats, q: Floats, begin: int, end: int) -> None:
    for pair in range(np.uint64(begin), np.uint64(end)):
        q[pair] = backup(table, pair, v) if table.gamma else table.reward[pair]


def _cost(table: Table) -> int:
    """The time of a sweep, in scattered reads. Long rows are read in order, which is several times quicker."""
    n_pairs, n_rows = len(table.reward), len(table.to)
    return min(n_rows, 8 * n_pairs + n_rows // 8) if table.gamma and not table.dense else n_pairs


def _folded(table: Table, v: Floats) -> Table:
    """A dense table as one that pays its backups and has no future; any other as it is."""
    if not (table.dense and table.gamma):
        return table
    q = table.reward.copy()
    pairs = ((q > -np.inf) & (table.offsets[1:] > table.offsets[:-1])).nonzero()[0]
    in_blocks(_add_dense_futures, -(-len(pairs) // 4), len(pairs) * len(v) // 8, table, pairs, v, q)
    return Table(*table[:4], read_only(q), 0.0, table.substochastic)


@kernel(fastmath={"reassoc", "contract"})
def _add_dense_futures(table: Table, pairs: Ints, v: Floats, q: Floats, begin: int, end: int) -> None:
    """Step i takes the i-th pair of each quarter of `pairs`: memory delivers four streams faster than one."""
    quarter, last, weight = -(-len(pairs) // 4), len(pairs) - 1, table.weight
    for i in range(begin, end):
        a, b = table.offsets[pairs[i]], table.offsets[pairs[min(i + quarter, last)]]
        c, d = (
            table.offsets[pairs[min(i + 2 * quarter, last)]],
            table.offsets[pairs[min(i + 3 * quarter, last)]],
        )
        sum_a = sum_b = sum_c = sum_d = 0.0
        for s in range(np.uint64(len(v))):
            sum_a += weight[a + s] * v[s]
            sum_b += weight[b + s] * v[s]
            sum_c += weight[c + s] * v[s]
            sum_d += weight[d + s] * v[s]
        for k, future in enumerate((sum_a, sum_b, sum_c, sum_d)):
            if i + k * quarter <= last:
                q[pairs[i + k * quarter]] += table.gamma * future


@in_place
def _sweep(
    table: Table,
    v: Floats,
    q: Floats,
    tv: Floats,
    policy: Ints,
    margin: float,
    relative: float,
    begin: int,
    end: int,
) -> tuple[float, float, float]:
    low, high, size = np.inf, -np.inf, 0.0
    for s in range(np.uint64(begin), np.uint64(end)):
        best, choice = -np.inf, table.pairs[s]
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            q[pair] = value = backup(table, pair, v) if table.gamma else table.reward[pair]
            choice = pair if value > best else choice
            best = max(best, value)
        if best > q[np.uint64(policy[s])] + margin + relative * abs(best):
            policy[s] = choice
        tv[s] = best
        low = min(low, best - v[s])
        high = max(high, best - v[s])
        size = max(size, abs(v[s]))
    return low, high, size


@in_place
def _step(table: Table, v: Floats, tv: Floats, begin: int, end: int) -> tuple[float, float]:
    low, high, is_chain = np.inf, -np.inf, len(table.reward) == len(v) and table.gamma > 0
    for s in range(np.uint64(begin), np.uint64(end)):
        if is_chain:
            best = backup(table, s, v)
        else:
            best = -np.inf
            for pair in range(table.pairs[s], table.pairs[s + ONE]):
                if table.reward[pair] > -np.inf:
                    best = max(best, backup(table, pair, v) if table.gamma else table.reward[pair])
        tv[s] = best
        low, high = min(low, best - v[s]), max(high, best - v[s])
    return low, high
