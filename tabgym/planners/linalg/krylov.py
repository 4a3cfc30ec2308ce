"""BiCGSTAB (van der Vorst) for x = b + W x, preconditioned by the diagonal incomplete LU factorisation.

The factors share their off-diagonal entries with W, so one pass over those entries applies both the matrix and the
preconditioner (Eisenstat's trick). Unlike Gauss-Seidel, the factors account for cycles of two states, which are
common under a half-learned policy.
"""

import math
from typing import NamedTuple

import numpy as np

from tabgym.planners.core.bellman import ONE, backed_up
from tabgym.planners.core.table import ROUNDOFF, Table
from tabgym.planners.core.thresholds import MOST_STEPS
from tabgym.support.arrays import Array, Floats
from tabgym.support.jit import from_bits, in_place, kernel, multiply_add, to_bits
from tabgym.support.pacing import ENTRIES_PER_CALL

SEARCHED_ENTRIES = 16
"""Only rows this short are searched for cycles of two states. In longer ones such a cycle has little weight."""

SCALE, DIAGONAL, RESIDUAL, SHADOW, DIRECTION, IMAGE, SECOND_IMAGE, ITERATE, SPARE = range(9)


class Krylov(NamedTuple):
    """The incomplete factors, and the state of the iteration.

    Attributes:
        starts: Where each row starts in the lower factor, and in the upper one, which is stored from the end.
        slots: Where each column was last stored.
        rows, columns, entries: The entries of W, each divided by its row's pivot.
        vectors: One row for each name from `SCALE` to `SPARE`.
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
    return Krylov(np.empty((2, n + 1), np.uint64), np.zeros(n, np.uint64), *entries, np.empty((SPARE + 1, n)))


def step_cost(n: int, n_entries: int) -> float:
    """About how many nanoseconds a step takes with so many distinct entries."""
    return 2.5 * n_entries + 2 * n + 100


def iterate(chain: Table, v: Floats, target: float, budget: float) -> tuple[bool, float]:
    """Improve the guess `v`. Returns whether the residual met `target` or fell to noise, and the work done.

    The budget and the work are in the units of `step_cost`.
    The residual that BiCGSTAB updates drifts from the true one, so each round starts again from the latter.
    """
    room = krylov_room(chain.n_states, len(chain.to))
    precondition(room, chain.offsets, chain.to, chain.weight, chain.gamma)
    lower_end, upper_begin = room.starts[:, -1].tolist()
    cost = step_cost(len(v), lower_end + len(chain.to) - upper_begin)
    allowed, per_call = min(math.ceil(budget / cost), MOST_STEPS), math.ceil(ENTRIES_PER_CALL / cost)
    trial, change = np.where(np.isfinite(v), v, 0.0), np.empty(len(v))
    best, noise, steps = math.inf, 0.0, 0
    with np.errstate(all="ignore"):
        while True:
            residual = backed_up(chain, trial) - trial
            size = np.abs(residual).max()
            if not size < best / 2:
                return bool(best <= 1000 * noise), steps * cost
            v[:], best = trial, size
            noise = 32 * ROUNDOFF * max(np.abs(v).max(), np.abs(chain.reward).max())
            if size <= max(target, noise) or steps >= allowed:
                return bool(size <= max(target, noise)), steps * cost
            # Inner products square the entries, which must neither overflow nor underflow.
            residual /= size
            goal, left, done = max(target / size / 2, noise / size / 2, 1e-12), 1.0, 0
            while steps + done < allowed and goal < left < 1e12:
                last = min(done + per_call, allowed - steps)
                done, left = bicgstab(room, residual, change, done, last, goal)
            trial += size * change
            steps += done


@in_place
def precondition(room: Krylov, offsets: Array, to: Array, weight: Floats, gamma: float) -> None:
    """Factor I - W, where W is gamma times a matrix in CSR form. Columns past the last unknown are ignored."""
    starts, slots, rows, columns, entries, vectors = room
    n = np.uint64(len(slots))
    low = starts[0, 0] = np.uint64(0)
    high = starts[1, 0] = np.uint64(len(entries))
    for i in range(n):
        diagonal, cycles = 1.0, 0.0
        for k in range(offsets[i], offsets[i + ONE]):
            j, entry = to[k], gamma * weight[k]
            if j == i:
                diagonal -= entry
            elif j < n:
                slot = slots[j]
                if (slot < low or slot >= high) and rows[slot] == i and columns[slot] == j:
                    entries[slot] += entry
                else:
                    high -= np.uint64(j > i)
                    slots[j] = slot = high if j > i else low
                    low += np.uint64(j < i)
                    rows[slot], columns[slot], entries[slot] = i, j, entry
        starts[0, i + ONE], starts[1, i + ONE] = low, high
        for k in range(starts[0, i], low):
            begin, end = starts[1, columns[k] + ONE], starts[1, columns[k]]
            if end - begin <= SEARCHED_ENTRIES:
                for back in range(begin, end):
                    cycles += entries[k] * entries[back] * (columns[back] == i)
        vectors[SCALE, i] = scale = 1 / (diagonal - cycles)
        vectors[DIAGONAL, i] = diagonal * scale - 2
        for k in range(starts[0, i], low):
            entries[k] *= scale
        for k in range(high, starts[1, i]):
            entries[k] *= scale


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def bicgstab(
    room: Krylov, b: Floats, x: Floats, first: int, last: int, tolerance: float
) -> tuple[int, float]:
    """Make the steps from `first` up to `last`, or until the preconditioned residual is within `tolerance`.

    Step 0 starts from zeros. The residual does not fall steadily, so `x` receives the best iterate of this call.
    Returns the next step, and the largest entry of the last residual.
    """
    vectors, n = room.vectors, np.uint64(len(room.slots))
    r, shadow, direction, y = vectors[RESIDUAL], vectors[SHADOW], vectors[DIRECTION], vectors[ITERATE]
    image, second_image = vectors[IMAGE], vectors[SECOND_IMAGE]
    if first == 0:
        for i in range(n):
            r[i] = b[i] * vectors[SCALE, i]
        _substitute(room, r, False)
        for i in range(n):
            direction[i], x[i], y[i] = r[i], 0.0, 0.0
            # The usual choice, the first residual, breaks down where few states have a reward.
            shadow[i] = np.uint32(i * i * np.uint64(2654435761) + np.uint64(2**31)) / 2**32
    step, least = first, np.inf
    while True:
        rho, bits = 0.0, 0
        for i in range(n):
            rho += shadow[i] * r[i]
            bits = max(bits, to_bits(abs(r[i])))  # unlike a maximum of floats, this vectorises and keeps NaN
        size = from_bits(bits)
        if size < least:
            least = size
            for i in range(n):
                x[i] = y[i] + r[i]
        if step >= last or not size > tolerance:
            break
        step += 1
        _multiply(room, direction, image)
        overlap = 0.0
        for i in range(n):
            overlap += shadow[i] * image[i]
        alpha = rho / overlap
        for i in range(n):
            r[i] -= alpha * image[i]
        _multiply(room, r, second_image)
        cross = square = shadowed = 0.0
        for i in range(n):
            cross += second_image[i] * r[i]
            square += second_image[i] * second_image[i]
            shadowed += second_image[i] * shadow[i]
        omega, beta = cross / square if square > 0 else 1.0, -shadowed / overlap
        for i in range(n):
            y[i] += alpha * direction[i] + omega * r[i]
            r[i] -= omega * second_image[i]
            direction[i] = r[i] + beta * (direction[i] - omega * image[i])
    _substitute(room, x, True)
    return step, size


@in_place
def _multiply(room: Krylov, x: Floats, result: Floats) -> None:
    """Apply I - W between the inverses of the two factors."""
    spare, diagonal = room.vectors[SPARE], room.vectors[DIAGONAL]
    for i in range(np.uint64(len(x))):
        spare[i] = x[i]
    _substitute(room, spare, True)
    for i in range(np.uint64(len(x))):
        result[i] = x[i] + diagonal[i] * spare[i]
    _substitute(room, result, False)
    for i in range(np.uint64(len(x))):
        result[i] += spare[i]


@in_place
def _substitute(room: Krylov, x: Floats, upper: bool) -> None:
    """Apply the inverse of one factor. A loop per row would spend its time on missed branches."""
    begin = room.starts[1, -1] if upper else np.uint64(0)
    end = np.uint64(len(room.entries)) if upper else room.starts[0, -1]
    for k in range(begin, end):
        x[room.rows[k]] = multiply_add(room.entries[k], x[room.columns[k]], x[room.rows[k]])
