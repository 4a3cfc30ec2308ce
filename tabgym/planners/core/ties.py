"""States whose actions an absolute tolerance cannot tell apart, such as those far from every reward.

A state's *relief* is the mean change of value over one step of its greedy action. Differences between its
actions are of that order, so its choice is reliable only if its own Bellman residual is far below that.
"""

import numpy as np

from tabgym.planners.core.approach import approach
from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.graphs import owners
from tabgym.planners.core.search import Search
from tabgym.planners.core.table import Table
from tabgym.planners.core.threads import in_blocks
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import in_place, inline_in_place

RESIDUAL_SHARE = 1e-4
"""A state with tied actions is undecided while its residual exceeds this share of its relief."""

ROUNDINGS = 16
"""Differences below this many times the rounding error of a backup are not trusted."""

MAX_SWITCHES = 16
"""A state that changes its action more often than this, all within the tolerance, is following noise."""

SMALLEST = 1e-290
"""Differences below this are not trusted, because floats begin to lose digits there."""


def is_undecided(search: Search) -> bool:
    """Whether more accurate values could still change some state's action."""
    return _find(search, value_slack(search), -np.inf)


def has_ties(search: Search) -> bool:
    """Whether the search `is_undecided`, or `head_for_rewards` may have work to do. It takes one pass, not two."""
    return _find(search, value_slack(search), 0.0)


def value_slack(search: Search) -> float:
    """How far apart two action values can be and still be in the wrong order."""
    return 2 * search.residual / (1 - search.table.gamma)


def head_for_rewards(search: Search, slack: float = 0.0) -> None:
    """Where values are level and actions tied, to within `slack` and rounding, head for where they are not."""
    if not _find(search, -np.inf, slack):
        return
    table, noise = search.table, ROUNDINGS * search.rounding
    level = np.empty(table.n_states, bool)
    if not (_mark_level(table, search.v, search.policy, slack, noise, level) or slack):
        return  # no value fades into the level ones, so their ties are real
    least = search.tv - (slack + noise * np.abs(search.v) + SMALLEST)
    owner = owners(table)
    ends = np.zeros(len(search.q), bool)
    ends[search.policy[~level]] = True
    policy, stuck = approach(table, ends | (level[owner] & (search.q >= least[owner])), ends)
    search.policy[~stuck] = policy[~stuck]


def _find(search: Search, moving_slack: float, level_slack: float) -> bool:
    table, arrays = search.table, (search.v, search.q, search.tv, search.policy)
    settings = moving_slack, level_slack, ROUNDINGS * search.rounding
    return any(in_blocks(_any_tied, table.n_states, len(search.q), table, *arrays, *settings))


@inline_in_place
def _relief(table: Table, v: Floats, s: int, pair: np.uint64, noise: float) -> float:
    relief, ending = 0.0, 1.0
    for row in range(table.offsets[pair], table.offsets[pair + ONE]):
        relief += table.weight[row] * abs(v[table.to[row]] - v[s])
        ending -= table.weight[row]
    return relief + (ending * abs(v[s]) if ending > noise else 0.0)


@in_place
def _any_tied(
    table: Table,
    v: Floats,
    q: Floats,
    tv: Floats,
    policy: Ints,
    moving_slack: float,
    level_slack: float,
    noise: float,
    begin: int,
    end: int,
) -> bool:
    """Whether a state that can be left has tied actions, and a value that is still moving or else is level.

    Each of the two kinds has its own slack, and -inf rules it out.
    """
    for s in range(np.uint64(begin), np.uint64(end)):
        chosen = np.uint64(policy[s])
        blur = noise * abs(v[s]) + SMALLEST
        change = abs(tv[s] - v[s]) - blur
        # The net change over one step is at most the relief, and dismisses most states without their rows.
        net = max(abs(q[chosen] - table.reward[chosen] - table.gamma * v[s]) - blur, 0.0)
        if (change <= RESIDUAL_SHARE * net) & (net > level_slack + blur):
            continue
        best = second = -np.inf
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            best, second = max(best, q[pair]), max(second, min(best, q[pair]))
        gap = best - second - blur
        if gap > max(moving_slack, level_slack):
            continue
        relief = _relief(table, v, s, chosen, noise)
        is_moving = (gap <= moving_slack) & (change > RESIDUAL_SHARE * relief)
        if is_moving | (max(gap, relief - blur) <= level_slack):
            for row in range(table.offsets[table.pairs[s]], table.offsets[table.pairs[s + ONE]]):
                if table.to[row] != s and table.weight[row] > 0:
                    return True
    return False


@in_place
def _mark_level(table: Table, v: Floats, policy: Ints, slack: float, noise: float, level: Bools) -> bool:
    """Mark the states without relief. Returns whether some other state has very little."""
    faint = False
    for s in range(np.uint64(len(v))):
        relief = _relief(table, v, s, np.uint64(policy[s]), noise)
        blur = noise * abs(v[s]) + SMALLEST
        level[s] = relief <= slack + blur
        faint |= blur < relief < 1e6 * blur
    return faint
