"""Models in which only the last step pays, such as the probability of reaching a goal, at gamma = 1.

Every value then lies between the lowest and the highest payoff, where never ending pays 0. The graph alone shows
where a policy is sure of the highest, and where every policy gets the lowest: model checkers' states of
probability 0 and 1. Those values are exact, and they cover most of the long ties that slow a numerical method.
"""

from typing import NamedTuple

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.planners.core.approach import almost_sure, head_for, search_backwards
from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.endings import PairKinds
from tabgym.planners.core.graphs import drop_dead_ends, end_components, predecessors
from tabgym.planners.core.table import Table, chain_of, first_pairs, make_table
from tabgym.planners.core.thresholds import ALMOST_SURE_ROUNDS
from tabgym.planners.undiscounted.components import Answer, solve_by_components, solve_merged
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import in_place


class Payoffs(NamedTuple):
    """What a model pays on ending. A pair without outcomes ends and pays 0.

    Attributes:
        low, high: A range that holds the payoffs and 0.
        ends: Whether each pair may end the episode.
        safe: Whether it never ends with less than `high`.
        gains: Whether it may end with more than `low`.
    """

    low: float
    high: float
    ends: Bools
    safe: Bools
    gains: Bools


def payoffs_of(mdp: MDP) -> Payoffs | None:
    """The model's payoffs, or None if some step pays and does not end."""
    offsets, _, _, reward, terminated = mdp.outcomes
    flags = (np.empty(len(offsets) - 1, bool) for _ in range(3))
    low, high = mdp.reward_range
    payoffs = Payoffs(min(low, 0.0), max(high, 0.0), *flags)
    return payoffs if _classify_payoffs(offsets, reward, terminated, payoffs) else None


def solve_reachability(table: Table, payoffs: Payoffs, tol: float) -> Answer | None:
    """The certified optimum of a model's table, or None if `solve_by_components` gives up on the open states."""
    wins, is_open, policy = _decide(table, payoffs)
    n, low, high = table.n_states, payoffs.low, payoffs.high
    v, error = np.where(wins, high, low), np.zeros(n)
    states = is_open.nonzero()[0]
    if not len(states):
        return Answer(v, error, policy, np.zeros(1, np.int64))
    pairs = is_open.repeat(len(table.reward) // n).nonzero()[0]
    rest, limits = _restricted(table, states, pairs, wins, [low, high]), (max(-low, high), tol)
    ends = np.concatenate([payoffs.ends[pairs], [True, True]])
    kinds = PairKinds(ends, ~ends, ends & (low < 0 < high))
    part = solve_by_components(rest, kinds, *limits)
    if part is None:
        label, inside = end_components(rest, kinds.free)
        if np.bincount(label).max() == 1 or not (part := solve_merged(rest, kinds, label, inside, *limits)):
            return None
    v[states], error[states], policy[states] = part.v[:-2], part.error[:-2], pairs[part.policy[:-2]]
    return Answer(v, error, policy, part.rounds)


def _decide(table: Table, payoffs: Payoffs) -> tuple[Bools, Bools, Ints]:
    """The states that are worth `high`, those that may be worth neither that nor `low`, and a policy for the rest."""
    n, (low, high, ends, safe, gains) = table.n_states, payoffs
    available = table.reward > -np.inf
    safe, entries = safe & available, predecessors(table, available)
    if high == 0:  # going on for ever is as good as any ending
        drop_dead_ends(table, n, entries, safe, available)
        wins, gains = entries.counts > 0, gains | safe
        entries.counts[:] = 0
    elif almost_sure(table, entries, safe, ends, ALMOST_SURE_ROUNDS):
        wins = entries.counts >= 0
    else:
        wins, safe = np.zeros(n, bool), np.zeros_like(safe)
    policy = first_pairs(table)
    if not (is_valid := available[policy]).all():
        policy[~is_valid] += available.reshape(n, -1)[~is_valid].argmax(1)
    head_for(table, entries.counts, safe, ends, policy)
    if low < 0 < high:  # loops would count as gains too, and the lowest payoff is seldom certain
        return wins, ~wins, policy
    search_backwards(table, n, entries, available, gains)
    return wins, ~wins & (entries.counts >= 0), policy


def _restricted(table: Table, states: Ints, pairs: Ints, wins: Bools, prizes: list[float]) -> Table:
    """The table of these states and their pairs. Two last states stand for those that lose and win."""
    n, rows = len(states), chain_of(table, pairs)
    label = wins + np.uint32(n)
    label[states] = np.arange(n)
    firsts = np.concatenate([np.arange(0, len(pairs) + 1, len(pairs) // n), [len(pairs) + 1, len(pairs) + 2]])
    offsets = np.concatenate([rows.offsets, rows.offsets[-1:], rows.offsets[-1:]])
    reward = np.concatenate([rows.reward, prizes])
    return make_table(firsts, offsets, label.take(rows.to), rows.weight, reward, 1.0, True)


@in_place
def _classify_payoffs(offsets: Ints, reward: Floats, terminated: Bools, payoffs: Payoffs) -> bool:
    low, high, ends, safe, gains = payoffs
    for pair in range(np.uint64(len(ends))):
        row, end = np.uint64(offsets[pair]), np.uint64(offsets[pair + ONE])
        least, most = (0.0, 0.0) if row == end else (np.inf, -np.inf)
        while row < end:
            if terminated[row]:
                least, most = min(least, reward[row]), max(most, reward[row])
            elif reward[row]:
                return False
            row += ONE
        ends[pair], safe[pair], gains[pair] = least <= most, least >= high, most > low
    return True
