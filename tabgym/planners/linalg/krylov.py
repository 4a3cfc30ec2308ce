"""BiCGSTAB (van der Vorst) for x = b + W x, preconditioned by the diagonal incomplete LU factorisation.

The factors share their off-diagonal entries with W, so one pass over those entries applies both the matrix and the
preconditioner (Eisenstat's trick). Unlike Gauss-Seidel, the factors account for cycles of two states, which are
common under a half-learned policy.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tabgym.planners.core.bellman import ONE, backed_up
from tabgym.planners.core.table import ROUNDOFF, Table
from tabgym.planners.core.thresholds import MOST_STEPS
from tabgym.support.arrays import Array, Floats
from tabgym.support.jit import from_bits, in_place, kernel, multiply_add, to_bits
from tabgym.support.pacing import ENTRIES_PER_CALL

SEARCHED_ENTRIES = 16
"""Only rows this short are searched for cycles of two states. In longer ones such a cycle has little weight."""

LEAST_PIVOT = 1e-14
"""A smaller pivot is rounding noise. It is replaced by 1, so that the iterates of a singular system stay finite."""

RUN = np.uint64(8)
"""So many entries of a long row are summed at once, because each store to the row has to wait for the last."""

DIAGONAL, SHADOW, DIRECTION, RESIDUAL, IMAGE, SECOND_IMAGE, ITERATE, SPARE = range(8)


class Krylov(NamedTuple):
    """The incomplete factors, and the state of the iteration.

    Attributes:
        starts: Where each row starts in the lower factor, and in the upper one, which is stored from the end.
        slots: Where each column was last stored.
        rows, columns, entries: The entries of W, each divided by its row's pivot.
        vectors: One row for each name from `DIAGONAL` to `SPARE`.
    """

    starts: Array
    slots: Array
    rows: Array
    columns: Array
    entries: Floats
    vectors: Floats


def krylov_room(n: int, n_entries: int) -> Krylov:
    """Room for systems of `n` unknowns and up to so many entries."""
    entries = np.empty(n_entries, np.uint32), np.empty(n_entries, np.uint32), np.empty(n_entries)
    return Krylov(np.empty((n + 1, 2), np.uint64), np.zeros(n, np.uint64), *entries, np.empty((SPARE + 1, n)))


def step_cost(n: int, n_entries: int) -> float:
    """About how many nanoseconds a step takes with so many distinct entries."""
    return 2.5 * n_entries + 2 * n + 100


def iterate(chain: Table, v: Floats, target: float, budget: float) -> tuple[bool, float]:
    """Improve the guess `v`. Returns whether the residual met `target` or fell to noise, and the work done.

    The budget and the work are in the units of `step_cost`. The residual that BiCGSTAB updates drifts from the
    true one, so each round starts again from the latter.
    """
    room = krylov_room(len(v), len(chain.to))
    trial, change = np.where(np.isfinite(v), v, 0.0), np.empty(len(v))
    best, noise, work = math.inf, 0.0, 0.0
    with np.errstate(all="ignore"):
        while True:
            residual = backed_up(chain, trial) - trial
            size = np.abs(residual).max()
            if not size < best / 2:
                return bool(best <= 1000 * noise), work
            v[:], best = trial, size
            noise = 32 * ROUNDOFF * max(np.abs(v).max(), np.abs(chain.reward).max())
            goal = max(target, noise)
            if size <= goal or work >= budget:
                return bool(size <= goal), work
            # Inner products square the entries, which must neither overflow nor underflow.
            cost = step_cost(len(v), prepare(room, *chain[1:4], chain.gamma, residual / size))
            budget = min(budget, MOST_STEPS * cost)
            tolerance, left = max(goal / size / 2, 1e-12), 1.0
            while work < budget and tolerance < left < 1e12:
                allowed = math.ceil(min(budget - work, ENTRIES_PER_CALL) / cost)
                steps, left = bicgstab(room, change, allowed, tolerance)
                work += steps * cost
            trial += size * change


@in_place
def prepare(room: Krylov, offsets: Array, to: Array, weight: Floats, gamma: float, b: Floats) -> int:
    """Factor I - W, and start an iteration from zeros. Returns how many distinct entries the factors have.

    W is gamma times a matrix in CSR form, whose columns past the last unknown are ignored.
    """
    starts, slots, rows, columns, entries, vectors = room
    n = np.uint64(len(slots))
    low = starts[0, 0] = np.uint64(0)
    high = starts[0, 1] = np.uint64(len(entries))
    for i in range(n):
        diagonal, cycles, residual = 1.0, 0.0, b[i]
        for k in range(offsets[i], offsets[i + ONE]):
            j, entry = to[k], gamma * weight[k]
            if j == i:
                diagonal -= entry
            elif j < n:
                slot = slots[j]
                if not ((slot < low or slot >= high) and rows[slot] == i and columns[slot] == j):
                    high -= np.uint64(j > i)
                    slots[j] = slot = high if j > i else low
                    low += np.uint64(j < i)
                    rows[slot], columns[slot], entries[slot] = i, j, 0.0
                entries[slot] += entry
                if j < i:
                    residual += entry * vectors[RESIDUAL, j]
                    back, end = starts[j + ONE, 1], starts[j, 1]
                    while back < end and end - back <= SEARCHED_ENTRIES:
                        cycles += entry * entries[back] if columns[back] == i else 0.0
                        back += ONE
        starts[i + ONE, 0], starts[i + ONE, 1] = low, high
        scale = 1 / (diagonal - cycles) if diagonal - cycles > LEAST_PIVOT else 1.0
        slot = starts[i, 0]
        # One loop over the row's entries in both factors compiles faster than two.
        while (slot := high if slot == low else slot) < starts[i, 1]:
            entries[slot] *= scale
            slot += ONE
        vectors[DIAGONAL, i], vectors[ITERATE, i] = diagonal * scale - 2, 0.0
        vectors[RESIDUAL, i] = vectors[DIRECTION, i] = residual * scale
        # The usual choice, the first residual, breaks down where few states have a reward.
        vectors[SHADOW, i] = np.uint32(i * i * np.uint64(2654435761) + np.uint64(2**31)) / 2**32
    return len(entries) - int(np.int64(high - low))


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def bicgstab(room: Krylov, x: Floats, steps: int, tolerance: float) -> tuple[int, float]:
    """Go on for so many steps, or until the preconditioned residual is within `tolerance`.

    The residual does not fall steadily, so `x` receives the best iterate of this call. Returns the steps made, and
    the largest entry of the last residual.
    """
    vectors, n = room.vectors, np.uint64(len(room.slots))
    r, shadow, y, spare = vectors[RESIDUAL], vectors[SHADOW], vectors[ITERATE], vectors[SPARE]
    lower, upper = (np.uint64(0), room.starts[n, 0]), (room.starts[n, 1], room.starts[0, 1])
    half, size, least, first_overlap = 0, 1e300, np.inf, 0.0
    while True:
        if size < least:
            least = size
            for i in range(n):
                x[i] = y[i] + r[i]
        if half == 2 * steps or not size > tolerance:
            _substitute(room, upper, x)
            return (half + 1) // 2, size
        # A step moves first along the direction, and then along the residual.
        is_second = half % 2
        half += 1
        along, image = vectors[DIRECTION + is_second], vectors[IMAGE + is_second]
        for i in range(n):
            spare[i] = along[i]
        _substitute(room, upper, spare)
        for i in range(n):
            image[i] = along[i] + vectors[DIAGONAL, i] * spare[i]
        _substitute(room, lower, image)
        rho = overlap = cross = square = 0.0
        for i in range(n):
            image[i] = entry = image[i] + spare[i]
            rho += shadow[i] * r[i]
            overlap += shadow[i] * entry
            cross += r[i] * entry
            square += entry * entry
        length = 0.0 if square == 0 else cross / square if is_second else rho / overlap
        bits = 0
        for i in range(n):
            y[i] += length * along[i]
            r[i] -= length * image[i]
            bits = max(bits, to_bits(abs(r[i])))  # unlike a maximum of floats, this vectorises and keeps NaN
        size = from_bits(bits)
        if is_second:
            beta = -overlap / first_overlap
            for i in range(n):
                vectors[DIRECTION, i] = r[i] + beta * (vectors[DIRECTION, i] - length * vectors[IMAGE, i])
        first_overlap = overlap


@in_place
def _substitute(room: Krylov, factor: tuple[Any, Any], x: Floats) -> None:
    """Apply the inverse of the factor in this range of entries. A loop per row would miss many branches."""
    rows, columns, entries = room.rows, room.columns, room.entries
    k, end = factor
    while k < end:
        row = rows[k]
        if k + RUN <= end and rows[k + RUN - ONE] == row:
            total = 0.0
            for i in range(RUN):
                total += entries[k + i] * x[columns[k + i]]
            x[row] += total
            k += RUN
        else:
            x[row] = multiply_add(entries[k], x[columns[k]], x[row])
            k += ONE
