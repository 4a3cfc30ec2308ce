"""The table of outcomes that an MDP is made of, and the one place that checks it."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tabgym.errors import ModelError
from tabgym.support import checks
from tabgym.support.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    offsets_from_sizes,
    read_only,
    segment_ids,
    segment_sums,
)

MAX_STATES = 2**31 - 1
BLOCK = 2**18
"""Long tables are worked through in blocks of about this many rows, which bounds the temporary memory."""
COMPILED_FROM = 100_000
"""Below this many rows, NumPy sorts in less time than loading compiled code takes."""


class Outcomes(NamedTuple):
    """Pair `s * n_actions + a` owns the rows `offsets[pair]:offsets[pair + 1]` of the other columns.

    In an MDP the arrays are read-only, `offsets` is int64 and `next_state` int32. A pair's rows are distinct,
    sorted by next state, reward and termination, and have positive probabilities that sum to 1. A row that
    leads to a terminal state is terminated.

    Args:
        offsets: (S * A + 1,): where each pair's rows begin.
        next_state: The state that each outcome leads to.
        probability: Its probability, given the pair.
        reward: Its reward.
        terminated: Whether it ends the episode.
    """

    offsets: Ints
    next_state: Ints
    probability: Floats
    reward: Floats
    terminated: Bools


class OwnedOutcomes(Outcomes):
    """Outcomes in arrays that nothing else holds, which an MDP may therefore keep and change without a copy."""


def blocks(offsets: Ints) -> Iterator[tuple[slice, slice, Ints]]:
    """A table in blocks of whole pairs: the pairs, their rows, and their offsets from the first of those rows."""
    cuts = np.searchsorted(offsets, np.arange(BLOCK, offsets[-1], BLOCK)).tolist()
    for first, stop in itertools.pairwise(sorted({0, *cuts, len(offsets) - 1})):
        yield (
            slice(first, stop),
            slice(offsets[first], offsets[stop]),
            offsets[first : stop + 1] - offsets[first],
        )


def mean_rewards(table: Outcomes) -> Floats:
    """The expected reward of each pair."""
    means = np.empty(len(table.offsets) - 1)
    for pairs, rows, offsets in blocks(table.offsets):
        means[pairs] = segment_sums(table.probability[rows] * table.reward[rows], offsets)
    return means


def check_size(n_states: int, n_actions: int, n_outcomes: int) -> None:
    """Refuse a model that cannot be built, before its memory is taken."""
    what = f"a model of {n_states:,} states, {n_actions:,} actions and {n_outcomes:,} outcomes"
    if not (0 < n_states <= MAX_STATES and n_actions > 0):
        raise ModelError(f"cannot build {what}: it needs an action, and from 1 to {MAX_STATES:,} states")
    checks.memory(what, 48 * n_states * n_actions + 48 * n_outcomes)


def group_by_pair(
    n_states: int,
    n_actions: int,
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any,
    reward: Any,
    terminated: Any = False,
) -> Outcomes:
    """Outcomes from columns that broadcast against each other, with their rows in any order."""
    columns = np.broadcast_arrays(state, action, next_state, probability, reward, terminated)
    check_size(n_states, n_actions, columns[0].size)
    state, action, *rest = (column.ravel() for column in columns)
    pair = checks.indices("state", state, n_states, ModelError) * n_actions
    pair += checks.indices("action", action, n_actions, ModelError)
    is_grouped = (pair[1:] >= pair[:-1]).all()
    if is_grouped or len(pair) < COMPILED_FROM:
        offsets = offsets_from_sizes(np.bincount(pair, minlength=n_states * n_actions))
        order = None if is_grouped else np.argsort(pair, kind="stable")
        return Outcomes(offsets, *(column.copy() if order is None else column[order] for column in rest))
    from tabgym.mdp.sorting import placed, to_places

    offsets = to_places(pair, n_states * n_actions)
    # Valid next states are narrowed on the way. Others stay as they are, for `checked` to name.
    narrows = rest[0].dtype == np.int64 and rest[0].view(np.uint64).max() < n_states
    to = placed(rest[0], pair, narrows)
    return Outcomes(offsets, to, *(placed(column, pair) for column in rest[1:]))


def checked(raw: Outcomes, n_states: int, n_actions: int, name_pair: Callable[[int], str]) -> Outcomes:
    """A validated copy of `raw`, in the form that `Outcomes` describes."""
    table = _typed_copy(raw, n_states, n_actions, name_pair)
    if not table.probability.all():
        table = _keep(table, np.flatnonzero(table.probability))
    if not len(table.probability):
        raise ModelError("the model has no outcome with a positive probability")
    has_actions = np.diff(table.offsets[::n_actions]) > 0
    if not has_actions.all():
        table.terminated[~has_actions[table.next_state]] = True
    table = sorted_and_merged(table)
    sizes = np.diff(table.offsets)
    sums = segment_sums(table.probability, table.offsets)
    if (bad := (sizes > 0) & (np.abs(sums - 1) > checks.SUM_TOLERANCE)).any():
        pair = int(bad.argmax())
        raise ModelError(f"the probabilities of {name_pair(pair)} sum to {sums[pair]:.7g}, not 1")
    divisors = checks.normalisers(sums, sizes)
    if (divisors[sizes > 0] != 1).any():
        for pairs, rows, _ in blocks(table.offsets):
            table.probability[rows] /= np.repeat(divisors[pairs], sizes[pairs])
    for column in table:
        read_only(column)
    return table


def absorbing_states(table: Outcomes, n_actions: int) -> Bools:
    """(S,): whether a state has actions, and all of them stay in it and pay nothing."""
    first, last = table.offsets[:-1:n_actions], table.offsets[n_actions::n_actions] - 1
    states = np.flatnonzero(last >= first)
    for row in (first, last):
        states = states[(table.next_state[row[states]] == states) & (table.reward[row[states]] == 0)]
    offsets = offsets_from_sizes(last[states] + 1 - first[states])
    owner = segment_ids(offsets)
    rows = first[states][owner] + np.arange(len(owner)) - offsets[owner]
    leaves = (table.next_state[rows] != states[owner]) | (table.reward[rows] != 0)
    absorbing = np.zeros(len(first), bool)
    absorbing[states] = True
    absorbing[states[owner[leaves]]] = False
    return absorbing


def ending_in(table: Outcomes, states: Bools) -> Outcomes:
    """A checked table in which every outcome that enters one of `states` terminates; itself if they all do."""
    if not states.any() or not (newly := states[table.next_state] & ~table.terminated).any():
        return table
    marked = table._replace(terminated=table.terminated | newly)
    if (states[table.next_state] & table.terminated).any():
        # Rows that differed only in their flags are now equal.
        marked = sorted_and_merged(Outcomes._make(column.copy() for column in marked))
    return Outcomes._make(map(read_only, marked))


def _typed_copy(raw: Outcomes, n_states: int, n_actions: int, name_pair: Callable[[int], str]) -> Outcomes:
    n_rows = np.size(raw.probability)
    owned = isinstance(raw, OwnedOutcomes)
    check_size(n_states, n_actions, 0 if owned else n_rows)
    offsets = checks.indices("offsets", raw.offsets, n_rows + 1, ModelError).copy()
    covers = offsets.shape == (n_states * n_actions + 1,) and offsets[0] == 0 and offsets[-1] == n_rows
    if not covers or (np.diff(offsets) < 0).any() or any(np.shape(c) != (n_rows,) for c in raw[1:]):
        raise ModelError("the columns of outcomes must be equally long, and the offsets must cut them up")

    def require(good: Array, what: str, column: Array, rule: str) -> None:
        if not good.all():
            row = int(good.argmin())
            pair = int(np.searchsorted(offsets, row, side="right")) - 1
            raise ModelError(
                f"{name_pair(pair)} has {what} {column[row : row + 1].tolist()[0]!r}: it must be {rule}"
            )

    to, ended = np.asarray(raw.next_state), np.asarray(raw.terminated)
    if to.dtype.kind not in "iu":
        to = checks.indices("next_state", to, n_states, ModelError)
    probability = checks.floats("probability", raw.probability, ModelError)
    reward = checks.floats("reward", raw.reward, ModelError)
    require((to >= 0) & (to < n_states), "the next state", to, f"from 0 to {n_states - 1}")
    if not reward.min(initial=0) > -np.inf:
        probability, reward = _without_forbidden(offsets, probability, reward, n_actions, name_pair)
    require(
        np.isfinite(probability) & (probability >= -checks.ROUNDING),
        "the probability",
        probability,
        "from 0 to 1",
    )
    require(np.isfinite(reward), "the reward", reward, "finite, or -inf for an unavailable action")
    if ended.dtype != bool:
        require(np.isin(ended, (0, 1)), "terminated =", ended, "true or false")
    probability = np.maximum(probability, 0, out=probability if owned else None)
    # Adding 0 turns -0.0 into 0.0, so that equal models have equal bytes.
    reward = np.add(reward, 0.0, out=reward if owned else None)
    to = to.astype(np.int32, copy=not owned)
    ended = ended.astype(bool, copy=not owned)
    return Outcomes(offsets, to, probability, reward, ended)


def _without_forbidden(
    offsets: Ints, probability: Floats, reward: Floats, n_actions: int, name_pair: Callable[[int], str]
) -> tuple[Floats, Floats]:
    """Probabilities and rewards with zeros for each pair that may pay -inf, which marks it as unavailable."""
    sizes = np.diff(offsets)
    infinite = np.isneginf(reward)
    forbidden = segment_sums(1.0 * (infinite & (probability != 0)), offsets) > 0
    allowed = (segment_sums(1.0 * (probability != 0), offsets) > 0) & ~forbidden
    if (stuck := forbidden & np.repeat(~allowed.reshape(-1, n_actions).any(1), n_actions)).any():
        raise ModelError(
            f"{name_pair(int(stuck.argmax()))} has the reward -inf, which marks it as unavailable, and that "
            "state has no other action: give one a finite reward, or mark the actions that lead there instead"
        )
    dropped = np.repeat(forbidden, sizes)
    return np.where(dropped, 0, probability), np.where(dropped | infinite, 0, reward)


def _keep(table: Outcomes, rows: Ints) -> Outcomes:
    offsets = np.searchsorted(rows, table.offsets).astype(np.int64)
    return Outcomes._make([offsets, *(column[rows] for column in table[1:])])


def sorted_and_merged(table: Outcomes) -> Outcomes:
    """The table with each pair's rows in order, and equal outcomes added up. Its arrays are overwritten."""
    sizes, n_kept = np.diff(table.offsets), 0
    for pairs, rows, offsets in blocks(table.offsets):
        block = Outcomes._make([offsets, *(column[rows] for column in table[1:])])
        is_tidy = _is_tidy(block)
        if not is_tidy:
            _sort(block, compiled=len(table.reward) >= COMPILED_FROM)
            block = _merged(block)
            sizes[pairs] = np.diff(block.offsets)
        if not is_tidy or n_kept < rows.start:
            for column, values in zip(table[1:], block[1:], strict=True):
                column[n_kept : n_kept + len(values)] = values
        n_kept += len(block.reward)
    if n_kept == len(table.reward):
        return table
    return Outcomes._make([offsets_from_sizes(sizes), *(column[:n_kept].copy() for column in table[1:])])


def _is_tidy(table: Outcomes) -> bool:
    """Whether each row comes strictly after the one before it in its pair."""
    offsets, to, _, reward, ended = table
    follows = np.ones(len(to) + 1, bool)
    follows[1:-1] = to[1:] > to[:-1]
    follows[offsets] = True
    if follows.all():
        return True
    if not (follows[1:-1] | (to[1:] == to[:-1])).all():
        return False
    tie_broken = (reward[1:] > reward[:-1]) | ((reward[1:] == reward[:-1]) & (ended[1:] > ended[:-1]))
    return bool((follows[1:-1] | tie_broken).all())


def _sort(table: Outcomes, compiled: bool) -> None:
    """Probability is the last key, so that merged sums do not depend on the order of the input."""
    if compiled:
        from tabgym.mdp.sorting import sort_within_pairs

        sort_within_pairs(*table)
        return
    offsets, to, probability, reward, ended = table
    order = np.lexsort((probability, ended, reward, to, segment_ids(offsets)))
    for column in table[1:]:
        column[:] = column[order]


def _merged(table: Outcomes) -> Outcomes:
    offsets, to, probability, reward, ended = table
    is_first = np.ones(len(to) + 1, bool)
    is_first[1:-1] = (to[1:] != to[:-1]) | (reward[1:] != reward[:-1]) | (ended[1:] != ended[:-1])
    is_first[offsets] = True
    if is_first.all():
        return table
    firsts = np.flatnonzero(is_first[:-1])
    sums = np.add.reduceat(probability, firsts)
    return Outcomes(np.searchsorted(firsts, offsets), to[firsts], sums, reward[firsts], ended[firsts])


def lists_every_state(table: Outcomes, n_states: int) -> bool:
    """Whether each pair that has outcomes has exactly one for every state."""
    sizes = np.diff(table.offsets)
    if not ((sizes == 0) | (sizes == n_states)).all():
        return False
    return bool((table.next_state.reshape(-1, n_states) == np.arange(n_states, dtype=np.int32)).all())
