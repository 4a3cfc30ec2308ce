"""Certified policy iteration on one strongly connected component, at gamma = 1, in compiled code.

Once the policy is stable, its values v are proven by solving the component again for other rewards: each
pair's advantage under v, taken without its sign for the policy's own pairs, plus a tiny bonus. The result u
makes v + u fall under every action, and v - u rise under the policy. So the policy ends, and
v - u <= V_policy <= V* <= v + u. The proof fails where a loop pays, or where ties last too long for the bonus.
"""

from typing import NamedTuple

import numpy as np

from tabgym.planners.core.approach import head_for, search_backwards
from tabgym.planners.core.bellman import ONE, backup
from tabgym.planners.core.graphs import (
    Predecessors,
    drop_dead_ends,
    list_predecessors,
    order_components,
    predecessor_room,
)
from tabgym.planners.core.table import Table, copy_rows, make_table
from tabgym.planners.core.thresholds import CHEAP_FILL, COMPONENT_ROUNDS, COMPONENT_SWEEPS, EVALUATION_SWEEPS
from tabgym.planners.linalg.elimination import Workspace, eliminate, fill_budget, fill_capacity, workspace
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.jit import in_place, inline_in_place

_CHEAP_ELIMINATION, _SWEEPS, _ELIMINATION = range(3)


class Buffer(NamedTuple):
    """A table to be overwritten, and its arrays in writable form."""

    table: Table
    pairs: Array
    offsets: Ints
    to: Array
    weight: Floats
    reward: Floats


class Component(NamedTuple):
    """A component with its states numbered from 0, and the room to solve it.

    Attributes:
        model: Its table. The rewards include the values of the states outside.
        source: The model's own number for each pair.
        flags: For each pair: true; whether it may leave or end; whether it is free and stays; false.
        values: The optimal values, the bounds on their errors, and a spare row.
        policy: The pair of each state.
        method: Its one entry is the first way of evaluating a policy that has not yet failed.
        cancelled: Another thread sets its one entry to make the solver give up.

    Passing so many arrays takes longer than solving a small component, so most functions of it are `inline`.
    """

    model: Buffer
    source: Ints
    flags: Bools
    values: Floats
    policy: Ints
    chain: Buffer
    entries: Predecessors
    space: Workspace
    method: Ints
    cancelled: Bools


def component_room(n: int, n_pairs: int, n_rows: int) -> Component:
    """Room for a component of up to this size."""
    return Component(
        model=_buffer(n, n_pairs, n_rows),
        source=np.empty(n_pairs, np.int64),
        flags=np.empty((4, n_pairs), bool),
        values=np.empty((3, n)),
        policy=np.empty(n, np.int64),
        chain=_buffer(n, n, n_rows),
        entries=predecessor_room(n, n_pairs, n_rows),
        space=workspace(n, fill_capacity(n, n_rows)),
        method=np.zeros(1, np.int64),
        cancelled=np.zeros(1, bool),
    )


def _buffer(n: int, n_pairs: int, n_rows: int) -> Buffer:
    indices = np.empty(n + 1, np.uint64), np.empty(n_pairs + 1, np.int64), np.empty(n_rows, np.uint32)
    reals = np.empty(n_rows), np.empty(n_pairs)
    return Buffer(make_table(*indices, *reals, 1.0, True), *indices, *reals)


@inline_in_place
def optimise(room: Component, n: int, rounding: float, rounds: Ints) -> float:
    """Fill `room.values[0]` and `room.policy`, and return max|v|; or inf, if a loop is free or cannot be left."""
    model, policy, v = room.model.table, room.policy[:n], room.values[0, :n]
    every_pair, ends, free, no_pair = room.flags[0], room.flags[1], room.flags[2], room.flags[3]
    list_predecessors(model, n, every_pair, room.entries)
    no_pair[: model.pairs[n]] = False
    if drop_dead_ends(model, n, room.entries, free, no_pair):
        return np.inf
    # The first policy, and the order of the sweeps, start from the ways out that pay best.
    best = -np.inf
    for pair in range(model.pairs[n]):
        best = max(best, model.reward[pair]) if ends[pair] else best
    for pair in range(model.pairs[n]):
        ends[pair] &= model.reward[pair] >= best - abs(best) / 2
    if search_backwards(model, n, room.entries, every_pair, ends) < n:
        return np.inf
    head_for(model, room.entries.counts, every_pair, ends, policy)
    for s in range(n + 1):
        room.chain.pairs[s] = s
    v[:] = 0
    room.method[0] = _CHEAP_ELIMINATION
    for _ in range(COMPONENT_ROUNDS):
        size = _evaluate(room, policy, v, rounding / 8, 0.0, True)
        rounds[0] += 1
        if not (size < np.inf and _improve(model, room.entries.queue[:n], v, policy, rounding * size / 2)):
            return size
    return np.inf


@inline_in_place
def bound_errors(room: Component, n: int, rounding: float, bonus: float) -> bool:
    """With the advantages and the `bonus` as rewards, fill `room.values[1]`. Returns whether the proof holds."""
    model, policy, u = room.model.table, room.policy[:n], room.values[1, :n]
    u[:] = 0
    for done in range(COMPONENT_ROUNDS):
        if not rounding * _evaluate(room, policy, u, 0.0, bonus / 8, done > 0) <= bonus / 8:
            return False
        excess = 0.0
        for s in range(np.uint64(n)):
            for pair in range(model.pairs[s], model.pairs[s + ONE]):
                excess = max(excess, backup(model, pair, u) - u[s])
        if excess <= 0.75 * bonus:
            return True
        _improve(model, room.entries.queue[:n], u, policy, bonus / 2)
    return False


@in_place
def _evaluate(
    room: Component, policy: Ints, v: Floats, relative: float, absolute: float, is_new: bool
) -> float:
    """Turn the guess `v` into the policy's values, to a relative or an absolute residual. Returns max|v|, or inf.

    Unless the policy `is_new`, the last call left its transitions in `room.chain`, and their order if it eliminated.
    """
    n, chain = len(v), room.chain
    if room.cancelled[0]:
        return np.inf
    if is_new:
        copy_rows(room.model.table, policy, chain.offsets, chain.to, chain.weight)
    n_rows = chain.offsets[n]
    for s in range(n):
        chain.reward[s] = room.model.reward[policy[s]]
    method, order, result = room.method, room.entries.queue[:n], room.values[2, :n]
    while method[0] <= _ELIMINATION:
        if method[0] == _SWEEPS:
            if _gauss_seidel(chain.table, order, v, relative, absolute, room.cancelled):
                break
        else:
            budget = fill_budget(n, n_rows) if method[0] == _ELIMINATION else CHEAP_FILL * n_rows + 10**5
            width = float(order_components(chain.table, n, room.space.scratch)) if is_new else 0.0
            if width**3 <= 8 * budget and eliminate(chain.table, result, room.space, budget):
                for s in range(n):
                    v[s] = result[s]
                break
        method[0] += 1
        is_new = True
    else:
        return np.inf
    size = 0.0
    for value in v:
        size = max(size, abs(value)) if value == value else np.inf
    return size


@in_place
def _gauss_seidel(
    chain: Table, order: Array, v: Floats, relative: float, absolute: float, cancelled: Bools
) -> bool:
    """Sweep in `order` until the change is small enough, unless that looks too slow."""
    earlier = np.inf
    for sweep in range(EVALUATION_SWEEPS):
        change = size = 0.0
        for s in order:
            value = backup(chain, s, v)
            change, size = max(change, abs(value - v[s])), max(size, abs(value))
            v[s] = value
        if change <= relative * size + absolute:
            return True
        if sweep % (EVALUATION_SWEEPS // 10) == 0:  # ten such stretches have to gain some 15 digits
            if cancelled[0] or not change < earlier / 10:
                return False
            earlier = change
    return False


@in_place
def _improve(model: Table, order: Array, v: Floats, policy: Ints, margin: float) -> bool:
    """Gauss-Seidel value iteration in `order`. Returns whether some action gained more than `margin`."""
    changed = False
    for _ in range(COMPONENT_SWEEPS):
        switched = False
        for s in order:
            best, choice = -np.inf, model.pairs[s]
            for pair in range(model.pairs[s], model.pairs[s + ONE]):
                q = backup(model, pair, v)
                choice = pair if q > best else choice
                best = max(best, q)
            if best > v[s] + margin:
                v[s] = best
                switched |= policy[s] != choice
                policy[s] = choice
        if not switched:
            break
        changed = True
    return changed
