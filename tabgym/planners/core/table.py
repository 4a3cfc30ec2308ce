"""The form of a model that the planners' kernels read."""

from typing import NamedTuple

import numpy as np

from tabgym.mdp.model import MDP, require_mdp
from tabgym.support.arrays import Array, Bools, Floats, Ints, read_only
from tabgym.support.jit import in_place, inline_in_place, prefetch

ROUNDOFF = 2.0**-53
"""The largest relative error of one float64 operation."""

LONG_ROW = 64
"""A pair with this many outcomes costs more to copy than to skip."""


class Table(NamedTuple):
    """State s owns the pairs `pairs[s]:pairs[s + 1]`, and a pair the rows `offsets[pair]:offsets[pair + 1]`.

    A terminating outcome has weight 0, an unavailable action has reward -inf, and a state without actions has a
    first one that pays 0 and leads nowhere. A table with one pair per state is a *chain*. Indices are
    unsigned, which spares every look-up a branch.
    """

    pairs: Array
    offsets: Array
    to: Array
    weight: Floats
    reward: Floats
    gamma: float
    substochastic: bool
    """Whether the weights of some available pair may sum to less than 1."""
    dense: bool = False
    """Whether every available pair lists each state once, so that `to` need not be read."""

    @property
    def n_states(self) -> int:
        return len(self.pairs) - 1

    def with_rewards(self, reward: Floats) -> "Table":
        """The same transitions with other rewards."""
        return self._replace(reward=read_only(reward.view()))


def make_table(
    pairs: Array, offsets: Array, to: Array, weight: Floats, reward: Floats, gamma: float, substochastic: bool
) -> Table:
    """A table of the one type that the kernels are compiled for, from 64-bit offsets and 32-bit states."""
    arrays = pairs.view(np.uint64), offsets.view(np.uint64), to.view(np.uint32), weight[:], reward[:]
    for array in arrays:
        array.setflags(write=False)
    return Table(*arrays, gamma, substochastic)


def table_of(mdp: MDP) -> Table:
    """The table of a model, sharing its memory where it can."""
    offsets, to, weight, _, terminated = require_mdp(mdp).outcomes
    if mdp.can_terminate:
        weight = _replaced(weight, terminated, True, 0.0)
    reward = mdp.expected_reward.ravel()
    if np.count_nonzero(mdp.available) < reward.size:
        reward = _replaced(reward, mdp.available.ravel(), False, -np.inf)
        reward[:: mdp.n_actions][(~mdp.has_actions).nonzero()[0]] = 0
    pairs = np.arange(0, reward.size + 1, mdp.n_actions, dtype=np.int64)
    substochastic = mdp.can_terminate or bool(np.count_nonzero(mdp.terminal))
    table = make_table(pairs, offsets, to, weight, reward, mdp.gamma, substochastic)
    return table._replace(dense=True) if mdp.dense and len(to) >= LONG_ROW * reward.size else table


def _replaced(values: Floats, mask: Bools, marked: bool, value: float) -> Floats:
    """`np.where(mask == marked, value, values)`, which takes several times as long."""
    result = np.empty(len(values))
    _replace(values, mask, marked, value, result)
    return result


@in_place
def _replace(values: Floats, mask: Bools, marked: bool, value: float, result: Floats) -> None:
    for i in range(np.uint64(len(result))):
        kept = values[i]
        result[i] = value if mask[i] == marked else kept


def largest(values: Floats) -> float:
    """`values.max()`, which on a small array takes four times as long."""
    return float(values[values.argmax()])


def smallest(values: Floats) -> float:
    """`values.min()`, likewise."""
    return float(values[values.argmin()])


def first_pairs(table: Table) -> Ints:
    """The policy that takes each state's first action. Inside the planners a policy is an array of pairs."""
    return table.pairs[:-1].view(np.int64).copy()


def row_counts(table: Table) -> Ints:
    """How many rows each pair has."""
    counts: Ints = (table.offsets[1:] - table.offsets[:-1]).view(np.int64)
    return counts


def without_moves(table: Table, pairs: Bools) -> Table:
    """The table in which the marked pairs end the episode."""
    weight = np.where(np.repeat(pairs, row_counts(table)), 0.0, table.weight)
    return table._replace(weight=read_only(weight), substochastic=True)


def chain_of(table: Table, policy: Ints) -> Table:
    """The chain whose state s has the pair `policy[s]`, without its terminating outcomes."""
    offsets = np.empty(len(policy) + 1, np.int64)
    size = _count_rows(table.offsets, policy)
    to, weight = np.empty(size, np.uint32), np.empty(size)
    size = copy_rows(table, policy, offsets, to, weight)
    states = np.arange(len(policy) + 1, dtype=np.int64)
    return make_table(
        states, offsets, to[:size], weight[:size], table.reward[policy], table.gamma, table.substochastic
    )


@inline_in_place
def fetch_ahead(table: Table, pairs: Ints, i: int) -> None:
    """Ask memory for the rows of the pairs after `pairs[i]`: a scattered copy otherwise waits for each."""
    if i + 32 < len(pairs):
        prefetch(table.offsets, pairs[i + 32])
        prefetch(table.reward, pairs[i + 32])
        begin, end = table.offsets[pairs[i + 16]], table.offsets[pairs[i + 16] + 1]
        prefetch(table.to, begin)
        prefetch(table.weight, begin)
        prefetch(table.to, end)
        prefetch(table.weight, end)


@in_place
def _count_rows(offsets: Array, policy: Ints) -> int:
    size = 0
    for pair in policy:
        size += int(np.int64(offsets[pair + 1] - offsets[pair]))
    return size


@in_place
def copy_rows(table: Table, policy: Ints, offsets: Ints, to: Array, weight: Floats) -> int:
    """Copy the rows of the pairs in `policy`, except those of weight 0. Returns how many there are."""
    size = offsets[0] = 0
    for s in range(len(policy)):
        fetch_ahead(table, policy, s)
        for row in range(table.offsets[policy[s]], table.offsets[policy[s] + 1]):
            if table.weight[row] > 0:
                to[np.uint64(size)], weight[np.uint64(size)] = table.to[row], table.weight[row]
                size += 1
        offsets[s + 1] = size
    return size


def relative_rounding(table: Table) -> float:
    """A bound on the rounding error of Tv - v, as a share of the size of the values and rewards in it."""
    return rounding_of(longest_row(table.offsets))


def rounding_of(n_rows: int) -> float:
    """`relative_rounding` for pairs of up to this many rows."""
    return ROUNDOFF * (n_rows + 5)


@in_place
def longest_row(offsets: Array) -> int:
    """The most rows that any pair has."""
    longest = np.uint64(0)
    for pair in range(np.uint64(len(offsets) - 1)):
        longest = max(longest, offsets[pair + np.uint64(1)] - offsets[pair])
    return int(longest)
