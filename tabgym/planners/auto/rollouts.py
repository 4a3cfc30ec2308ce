"""Modified policy iteration for models that mix fast, where sweeps converge long before gamma^t is small."""

from functools import partial

import numpy as np

from tabgym.planners.core.bellman import backup, step
from tabgym.planners.core.search import Search
from tabgym.planners.core.table import LONG_ROW, Table, chain_of, fetch_ahead, largest, make_table
from tabgym.planners.core.threads import extremes, in_blocks
from tabgym.planners.core.thresholds import ROLLOUT_REDUCTION, SLOW_ROUNDS
from tabgym.planners.linalg.relaxation import Step, relax
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.jit import in_place


def converge_by_rollouts(search: Search) -> bool:
    """Go on from a sweep for as long as progress is fast. Returns whether that met the goal.

    How far a rollout moves the values shows which actions could still overtake the greedy ones. Once those
    rivals are few, they join the rollout. It then runs down to the goal if the list was a generous one, and
    otherwise part of the way. Either is a guess, which the next full sweep checks.
    """
    table, rounds, slow_rounds = search.table, 0, 0
    greedy = Rollout(table, search.longest_row)
    rivals = np.empty((2, table.n_states // 2), np.int64)
    while slow_rounds < SLOW_ROUNDS + rounds // 2:
        before = search.residual if table.substochastic else (search.high - search.low) / 2
        greedy.follow(search.policy)
        search.v[:] = search.tv
        if not relax(
            table, search.v, max(ROLLOUT_REDUCTION * before, search.goal), greedy.against(*rivals[:, :0])
        ):
            return False
        change = search.v - search.tv
        moved = largest(change) - change[change.argmin()]
        for gap, target in ((2 * moved, 0), (moved / 2, ROLLOUT_REDUCTION**3 * before)):
            if (count := _list_rivals(table, search.q, search.policy, gap, *rivals)) >= 0:
                target = max(target, search.goal, search.rounding * largest(np.abs(search.v)))
                if not relax(table, search.v, target, greedy.against(*rivals[:, :count])):
                    return False
                break
        rounds += 1
        if search.sweep():
            search.count("modified policy iteration", rounds)
            return True
        slow_rounds += search.residual > before / 2
    return False


class Rollout:
    """Fast backups of one policy, and of a few rival actions beside it.

    Long rows are read where they are, and short ones are copied next to each other. Rows of nearly equal
    length get a slot each, so that a new policy costs only the states where it differs.
    """

    def __init__(self, table: Table, longest_row: int) -> None:
        n, self._table, self._width = table.n_states, table, longest_row
        mean = len(table.to) / len(table.reward)
        self._copies, self._has_slots = mean < LONG_ROW, self._width <= 1.2 * mean
        self._policy = np.full(n, -1)
        if self._copies and self._has_slots:
            self._slots = np.zeros(n * self._width, np.uint32), np.empty(n * self._width), np.empty(n)
            states = np.arange(n + 1)
            self._chain = make_table(
                states, states * self._width, *self._slots, table.gamma, table.substochastic
            )

    def follow(self, policy: Ints) -> None:
        """Take `policy` from now on."""
        if self._copies and self._has_slots:
            changed = np.flatnonzero(policy != self._policy)
            in_blocks(
                _refill,
                len(changed),
                len(changed) * self._width,
                self._table,
                changed,
                policy[changed],
                *self._slots,
            )
        elif self._copies:
            self._chain = chain_of(self._table, policy)
        self._policy[:] = policy

    def against(self, states: Ints, pairs: Ints) -> Step:
        """The step in which these states, which are sorted, may also take these pairs."""
        if not self._copies:
            reward = np.full(len(self._table.reward), -np.inf)
            listed = np.concatenate([self._policy, pairs])
            reward[listed] = self._table.reward[listed]
            return partial(step, self._table.with_rewards(reward))
        if not len(pairs):
            return partial(step, self._chain)
        contested = np.zeros(len(self._policy), bool)
        contested[states] = True
        fixed = self._chain, chain_of(self._table, pairs), states, contested
        return lambda v, tv: extremes(in_blocks(_step_against, len(v), len(self._chain.to), *fixed, v, tv))


@in_place
def _refill(
    table: Table, states: Ints, pairs: Ints, to: Array, weight: Floats, reward: Floats, first: int, last: int
) -> None:
    width = np.uint64(len(to) // len(reward))
    for i in range(first, last):
        fetch_ahead(table, pairs, i)
        slot, begin, end = np.uint64(states[i]) * width, table.offsets[pairs[i]], table.offsets[pairs[i] + 1]
        reward[states[i]] = table.reward[pairs[i]]
        for k in range(width):
            used = begin + k < end
            to[slot + k], weight[slot + k] = (
                (table.to[begin + k], table.weight[begin + k]) if used else (np.uint32(0), 0.0)
            )


@in_place
def _step_against(
    chain: Table, rivals: Table, states: Ints, contested: Bools, v: Floats, tv: Floats, begin: int, end: int
) -> tuple[float, float]:
    # Separate loops, because one with a varying number of pairs per state spends its time on missed branches.
    last, best = -1, -np.inf
    for i in range(np.uint64(np.searchsorted(states, begin)), np.uint64(np.searchsorted(states, end))):
        best = max(backup(rivals, i, v), best if states[i] == last else -np.inf)
        last = states[i]
        tv[last] = best
    low, high = np.inf, -np.inf
    for s in range(np.uint64(begin), np.uint64(end)):
        rival = tv[s]
        tv[s] = best = max(backup(chain, s, v), rival if contested[s] else -np.inf)
        low, high = min(low, best - v[s]), max(high, best - v[s])
    return low, high


@in_place
def _list_rivals(table: Table, q: Floats, policy: Ints, gap: float, states: Ints, pairs: Ints) -> int:
    """List the other pairs within `gap` of each state's policy. Returns how many, or -1 if they overflow."""
    size = 0
    for s in range(len(policy)):
        for pair in range(np.int64(table.pairs[s]), np.int64(table.pairs[s + 1])):
            if size == len(pairs):
                return -1
            states[size], pairs[size] = s, pair
            size += (q[pair] >= q[policy[s]] - gap) & (pair != policy[s])
    return size
