"""The optimal total reward, one strongly connected component at a time, each after those that it leads to.

A component of one state takes one backup, and a larger one takes policy iteration. Every state gets a bound
on its error, which includes the errors of the states that it leads to.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tabgym.planners.core.approach import approach
from tabgym.planners.core.bellman import ONE
from tabgym.planners.core.endings import PairKinds
from tabgym.planners.core.graphs import order_components, order_room
from tabgym.planners.core.table import ROUNDOFF, Table, relative_rounding, without_moves
from tabgym.planners.linalg.background import interruptible
from tabgym.planners.undiscounted.component import Component, bound_errors, component_room, optimise
from tabgym.planners.undiscounted.merging import merged, renumbered
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.jit import in_place, inline_in_place, prefetch
from tabgym.support.pacing import Pace
from tabgym.support.progress import progress

LARGE_COMPONENT = 20_000
"""A component cannot be cut into short calls, so a larger one is solved in a thread that Ctrl-C cancels."""


class Answer(NamedTuple):
    """Each state's value, a bound on its error, and its pair; and the number of policy evaluations."""

    v: Floats
    error: Floats
    policy: Ints
    rounds: Ints


class _Model(NamedTuple):
    """`rounding` bounds the relative error of a backup, and `scale` the size of a reward."""

    table: Table
    kinds: PairKinds
    rounding: float
    scale: float
    tol: float


def solve_by_components(table: Table, kinds: PairKinds, scale: float, tol: float) -> Answer | None:
    """The certified optimum of a table whose outcomes pay at most `scale` in size, or None on giving up.

    It gives up on a hopeless state, on a free loop of several states, and where `optimise` or `bound_errors` do.
    """
    n = table.n_states
    # Rows stand for ones that sum to exactly 1, which costs several times the rounding of a backup.
    model = _Model(table, kinds, 6 * relative_rounding(table), scale, tol)
    answer = Answer(np.empty(n), np.empty(n), np.empty(n, np.int64), np.zeros(1, np.int64))
    ordering = order_room(n)
    has_cycles = order_components(table, n, ordering) > 0
    solver, room = partial(_solve_states, model, ordering, answer), None
    if has_cycles:  # otherwise most of the code need not be compiled
        # Memory that is never written costs nothing, so there is room for a component of any size.
        room = component_room(n, len(table.reward), len(table.to))
        solver = partial(_advance, model, ordering, room, answer)
    done, pace = 0, Pace()
    with progress("planning", n) as report:
        while 0 <= done < n:
            with pace.timed(n - done) as states:
                work = partial(solver, done, done + states)
                overshoot = int(ordering[2, done + states - 1]) - done - states
                try:
                    done = interruptible(work) if overshoot > LARGE_COMPONENT else work()
                except KeyboardInterrupt:
                    if room:
                        room.cancelled[0] = True
                    raise
            report(max(done, 0))
    return answer if done == n else None


def solve_merged(
    table: Table, kinds: PairKinds, label: Ints, inside: Bools, scale: float, tol: float
) -> Answer | None:
    """`solve_by_components` with each free end component, which `label` and `inside` describe, as one state."""
    label, (ends, free, mixed) = renumbered(label), kinds
    if label.max() + 1 == table.n_states:
        return solve_by_components(table, kinds, scale, tol)
    # Staying in a free end component is worth the same as ending, and moving within it costs nothing.
    joined, order = merged(
        without_moves(table.with_rewards(np.where(inside, 0, table.reward)), inside), label
    )
    kinds = PairKinds((ends | inside)[order], (free & ~inside)[order], mixed[order])
    answer = solve_by_components(joined, kinds, scale, tol)
    if answer is None:
        return None
    chosen = np.zeros(len(inside), bool)
    chosen[order[answer.policy]] = True
    policy = approach(table, inside | chosen, chosen)[0]
    return Answer(answer.v[label], answer.error[label], policy, answer.rounds)


@in_place
def _advance(model: _Model, ordering: Array, room: Component, answer: Answer, done: int, limit: int) -> int:
    """Solve components until `limit` states are done. Returns how many are, or -1 on giving up."""
    rounding = model.rounding
    while True:
        done = _solve_states(model, ordering, answer, done, limit)
        if done < 0 or done >= limit:
            return done
        members = ordering[0, done : ordering[2, done]]
        n = len(members)
        outside, inherited = _extract(model, members, ordering[1], done, room, answer)
        size = optimise(room, n, rounding, answer.rounds) + outside + model.scale
        if not size < np.inf:
            return -1
        for i, s in enumerate(members):
            answer.v[s] = room.values[0, i]
            answer.policy[s] = room.source[room.policy[i]]
        # A larger bonus hides more of the rounding among tied actions, which saves rounds but loosens the bound.
        bonus = min(max(1e-6 * model.tol, 4 * ROUNDOFF * size), 8 * rounding * size) + 1e-200
        _pay_advantages(model, members, room, answer.v, bonus)
        if not bound_errors(room, n, rounding, bonus):
            return -1
        for i, s in enumerate(members):
            answer.error[s] = (room.values[1, i] + inherited) * (1 + rounding)
        done += n


@in_place
def _solve_states(model: _Model, ordering: Array, answer: Answer, done: int, limit: int) -> int:
    """`_advance` for as long as the components are single states."""
    order = ordering[0]
    while done < limit and ordering[2, done] == done + 1:
        _fetch_ahead(model, answer, order, done)
        if not _solve_state(model, answer, order[done]):
            return -1
        done += 1
    return done


@inline_in_place
def _fetch_ahead(model: _Model, answer: Answer, order: Array, i: int) -> None:
    """Ask memory, in three stages, for what the states after `order[i]` will read and write."""
    table = model.table
    if i + 25 < len(order):
        s, pair = np.uint64(order[i + 24]), table.pairs[order[i + 16]]
        row = table.offsets[table.pairs[order[i + 8]]]
        prefetch(table.pairs, s)
        prefetch(answer.v, s)
        prefetch(answer.error, s)
        prefetch(answer.policy, s)
        prefetch(table.offsets, pair)
        prefetch(table.reward, pair)
        prefetch(model.kinds.ends, pair)
        prefetch(model.kinds.mixed, pair)
        prefetch(table.to, row)
        prefetch(table.weight, row)


@inline_in_place
def _reward_size(model: _Model, pair: int | np.uint64) -> float:
    """What the rounding error of a pair's expected reward is relative to."""
    return model.scale if model.kinds.mixed[pair] else abs(float(model.table.reward[pair]))


@inline_in_place
def _solve_state(model: _Model, answer: Answer, s: int) -> bool:
    """Back up a state that nothing but itself leads back to. A pair that may stay is repeated until it leaves."""
    table, rounding = model.table, model.rounding
    best, best_error, upper = -np.inf, 0.0, -np.inf
    for pair in range(table.pairs[s], table.pairs[s + ONE]):
        q = table.reward[pair]
        if q == -np.inf:
            continue
        # Values are taken relative to the first successor's, so that rounding grows with their differences only.
        base = error = stays = leaves = 0.0
        size = _reward_size(model, pair)
        for row in range(table.offsets[pair], table.offsets[pair + ONE]):
            to, weight = table.to[row], table.weight[row]
            if to == s:
                stays += weight
            elif weight > 0:
                if leaves == 0 and not model.kinds.ends[pair]:
                    base = answer.v[to]
                leaves += weight
                q += weight * (answer.v[to] - base)
                size += weight * abs(answer.v[to] - base)
                error += weight * answer.error[to]
        error += rounding * (size + error)
        if stays > 0:
            if model.kinds.ends[pair]:
                if stays > 1 - 1e-9:
                    return False
                q /= 1 - stays
                error = (error + rounding * abs(q)) / (1 - stays - rounding)
            elif leaves > 0:
                q /= leaves
                error *= (1 + rounding) / leaves
            elif model.kinds.free[pair]:
                q = error = 0.0
            elif q < 0:
                continue
            else:
                return False
        q += base
        error += 4 * ROUNDOFF * abs(q)
        upper = max(upper, q + error)
        if q > best:
            best, best_error = q, error
            answer.policy[s] = pair
    answer.v[s] = best
    answer.error[s] = max(upper - best, best_error)
    return bool(abs(best) < np.inf)


@inline_in_place
def _pay_advantages(model: _Model, members: Array, room: Component, v: Floats, bonus: float) -> None:
    """Replace the component's rewards by upper bounds on the advantages, or on their size for the policy's pairs."""
    table, copy = model.table, room.model
    for i, s in enumerate(members):
        for local in range(copy.pairs[i], copy.pairs[i + 1]):
            pair = np.uint64(room.source[local])
            base = 0.0 if model.kinds.ends[pair] else v[s]
            advantage = table.reward[pair] + (base - v[s])
            size, moves = _reward_size(model, pair) + abs(base - v[s]), False
            for row in range(table.offsets[pair], table.offsets[pair + ONE]):
                if table.weight[row] > 0:
                    change = table.weight[row] * (v[table.to[row]] - base)
                    advantage += change
                    size += abs(change)
                    moves |= table.to[row] != s
            if model.kinds.free[pair] and not moves:
                advantage, size = -v[s], abs(v[s])
            if local == room.policy[i]:
                advantage = abs(advantage)
            copy.reward[local] = advantage + 2 * model.rounding * size + bonus


@inline_in_place
def _extract(
    model: _Model, members: Array, place: Array, first: int, room: Component, answer: Answer
) -> tuple[float, float]:
    """Copy a component, whose places begin at `first`, into `room`.

    Returns the largest value and the largest error among the states that it leads to.
    """
    table, copy = model.table, room.model
    size = error = 0.0
    n_pairs = n_rows = np.uint64(0)
    copy.pairs[0] = copy.offsets[0] = 0
    for i, s in enumerate(members):
        for pair in range(table.pairs[s], table.pairs[s + ONE]):
            reward, ends, moves, begin = table.reward[pair], model.kinds.ends[pair], False, n_rows
            if reward == -np.inf:
                continue
            for row in range(table.offsets[pair], table.offsets[pair + ONE]):
                to, weight = table.to[row], table.weight[row]
                if weight > 0 and place[to] >= first:
                    copy.to[n_rows], copy.weight[n_rows] = place[to] - first, weight
                    n_rows += ONE
                    moves |= to != s
                elif weight > 0:
                    reward += weight * answer.v[to]
                    size = max(size, abs(answer.v[to]))
                    error = max(error, answer.error[to])
                    ends = True
            if model.kinds.free[pair] and not (moves or ends):  # waiting for ever is as good as ending
                reward, ends = 0.0, True
                n_rows = begin
            copy.reward[n_pairs], room.source[n_pairs] = reward, pair
            room.flags[0, n_pairs] = True
            room.flags[1, n_pairs] = ends
            room.flags[2, n_pairs] = model.kinds.free[pair] and not ends
            n_pairs += ONE
            copy.offsets[n_pairs] = n_rows
        copy.pairs[i + 1] = n_pairs
    return size, error
