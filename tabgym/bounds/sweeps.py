"""Sweeps of the optimistic Bellman operator, for several learners at once."""

import math
from typing import Any, NamedTuple

import numpy as np

from tabgym.bounds.confidence import Rows, optimistic_mean
from tabgym.planners.linalg.krylov import Krylov, bicgstab, krylov_room, prepare
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import borrow, inline, kernel
from tabgym.support.pacing import ENTRIES_PER_CALL

# How a state's value follows from its action values. A lower bound is the upper bound of the negated problem.
MAXIMUM, MINIMUM, MEAN = 1.0, -1.0, 0.0

BOUND, GUESS, CHANGE, STEP = range(4)

FULL_STEPS, NEWTON_STEPS = 12, 500
"""Newton's method need not converge, so its later steps are damped, and in the end plain sweeps take over."""
SWEEP_COST = 50
"""A sweep with its Newton step reads each outcome about this many times."""


class Side(NamedTuple):
    """The problem whose values are bounded from above.

    Attributes:
        combine: `MAXIMUM`, `MINIMUM` or `MEAN`.
        gamma: The discount.
        best_reward: No reward is higher.
        final_value: 0 if an episode can end, and otherwise -inf.
        floor: No state value is lower.
        ceiling: No state value is higher.
        top: No target r + gamma v(s') is higher.
        pad: The allowance for rounding.
    """

    combine: float
    gamma: float
    best_reward: float
    final_value: float
    floor: float
    ceiling: float
    top: float
    pad: float


class Workspace(NamedTuple):
    """What a sweep works on. Vectors have one entry per state, and one more for an ended episode, which stays 0.

    Attributes:
        q: (S, A) results of the last sweep.
        vectors: The rows `BOUND`, `GUESS`, `CHANGE` and `STEP`.
        nu: (A,) the nu of each action of the state in hand.
        row_starts: With `columns` and `slopes`, the last sweep's Jacobian as a sparse matrix.
        columns: See `row_starts`.
        slopes: See `row_starts`.
    """

    q: Floats
    vectors: Floats
    nu: Floats
    row_starts: Ints
    columns: Ints
    slopes: Floats


class Sweeper:
    """Sweeps n learners' guesses on fixed data, and writes their bounds.

    Attributes:
        rows: One learner's pairs after another's.
        weights: (n, S, A), or (1, S, A) for all: a policy's probabilities for `MEAN`, and otherwise 1 where an
            action is available.
        vectors: (n, 4, S + 1), as in `Workspace`.
        sizes: Each learner's outcomes and pairs.
    """

    def __init__(self, rows: Rows, weights: Floats, q: Floats, vectors: Floats) -> None:
        self.rows, self.weights, self.vectors = rows, weights, vectors
        _, n_states, n_actions = q.shape
        ends = rows.offsets[:: n_states * n_actions]
        self.sizes = ends[1:] - ends[:-1] + n_states * n_actions
        size = int(self.sizes.max())
        jacobian = np.zeros(n_states + 1, np.uint32), np.empty(size, np.uint32), np.empty(size)
        self._space = Workspace(q, vectors, np.empty(n_actions), *jacobian)
        self._work = krylov_room(n_states, size)
        self._per_call = 1 + ENTRIES_PER_CALL // (SWEEP_COST * size * len(q))

    def run(
        self, side: Side, wanted: Bools, last: Any, residual: Any, bonus: Any = 0.0, trial: Any = math.inf
    ) -> None:
        """Run the sweeps 0 to `last` of the `wanted` learners, or until none changes by more than `residual`.

        `bonus` is added to every reward. A finite `trial` is the value of an unseen outcome, and a ceiling. The last
        four arguments are numbers, or have one entry per learner.
        """
        n, unfinished, first = len(wanted), wanted.copy(), 0
        problem = self.rows, side, self.weights, self._space, self._work
        limits = np.full(n, last), *(np.full(n, each, float) for each in (residual, bonus, trial))
        while _iterate(*problem, unfinished, first, first + self._per_call, *limits):
            first += self._per_call


@kernel
def _iterate(
    rows: Rows,
    given: Side,
    weights: Floats,
    stacked: Workspace,
    work: Krylov,
    unfinished: Bools,
    first: int,
    stop: int,
    last: Ints,
    tolerance: Floats,
    bonus: Floats,
    trial: Floats,
) -> int:
    """Run the sweeps `first` to `stop` of each unfinished learner. Returns how many have yet to set their bounds."""
    rows, weights, stacked, work = borrow((rows, weights, stacked, work))
    n, n_states, n_actions = stacked.q.shape
    left = 0
    for i in range(n):
        q, vectors, own_weights = stacked.q[i], stacked.vectors[i], weights[i if len(weights) > 1 else 0]
        space = Workspace(q, vectors, stacked.nu, stacked.row_starts, stacked.columns, stacked.slopes)
        side, cap = given, trial[i]
        if cap < math.inf:
            side = Side(side.combine, side.gamma, side.best_reward, cap, side.floor, cap, math.inf, side.pad)
        for sweep in range(first, stop if unfinished[i] else first):
            newton = side.gamma < 1 and sweep < NEWTON_STEPS
            largest, rise = _sweep(
                rows, i * q.size, side, own_weights, space, bonus[i], newton, sweep % 2 == 0
            )
            if largest <= tolerance[i] or sweep >= last[i]:
                # What the last sweep's residual leaves open is added.
                allowance = side.pad + (side.gamma * rise / (1 - side.gamma) if side.gamma < 1 else 0.0)
                for state in range(n_states):
                    value = vectors[GUESS, state] + (vectors[CHANGE, state] if newton else 0.0)
                    vectors[BOUND, state] = 0.0
                    for action in range(n_actions):
                        if own_weights[state, action] > 0:
                            q[state, action] = min(q[state, action] + bonus[i] + allowance, side.top)
                            vectors[BOUND, state] = min(value + allowance, side.ceiling)
                unfinished[i] = False
                break
            if newton:
                prepare(work, space.row_starts, space.columns, space.slopes, 1.0, vectors[CHANGE])
                accuracy = max(tolerance[i] / 4, largest / 50)
                bicgstab(work, vectors[STEP], 10 + sweep, accuracy)
                # Full steps can go round in a cycle, which steps of changing length break.
                damping = 1.0 if sweep < FULL_STEPS else 1 / (1 + sweep % 3)
                for state in range(n_states):
                    if space.row_starts[state + 1] > space.row_starts[state]:
                        value = vectors[GUESS, state] + damping * vectors[STEP, state]
                        vectors[GUESS, state] = min(max(value, side.floor), side.ceiling)
        left += unfinished[i]
    return left


@inline
def _sweep(
    rows: Rows,
    first_pair: int,
    side: Side,
    weights: Floats,
    space: Workspace,
    bonus: float,
    newton: bool,
    backwards: bool,
) -> tuple[float, float]:
    """Apply the optimistic Bellman operator to the guess: in place, or for `newton` with its Jacobian.

    Returns the largest change, and the largest rise.
    """
    q, v = space.q, space.vectors[GUESS]
    n_states, n_actions = q.shape
    best_value, best_state = side.final_value, n_states
    for state in range(n_states):
        total = 0.0
        for action in range(n_actions):
            total += weights[state, action]
        if total == 0:
            v[state] = 0.0
        elif v[state] > best_value:
            best_value, best_state = v[state], state
    largest, rise = 0.0, 0.0
    for position in range(n_states):
        state = n_states - 1 - position if backwards and not newton else position
        top = min(side.best_reward + side.gamma * best_value, side.top)
        value, chosen = 0.0, -1
        for action in range(n_actions):
            if weights[state, action] > 0:
                pair = np.uint64(first_pair + state * n_actions + action)
                first, stop = rows.offsets[pair], rows.offsets[pair + np.uint64(1)]
                mean, nu = optimistic_mean(
                    rows, first, stop, rows.radius[pair], rows.shrink[pair], side.gamma, v, top
                )
                q[state, action], space.nu[action] = mean, nu
                if side.combine == MEAN:
                    value, chosen = value + weights[state, action] * mean, action
                elif chosen < 0 or side.combine * (mean - value) > 0:
                    value, chosen = mean, action
        change = min(value + bonus, side.ceiling) - v[state] if chosen >= 0 else 0.0
        if side.gamma == 1:
            change = min(change, 0.0)
        space.vectors[CHANGE, state] = change
        largest, rise = max(largest, abs(change)), max(rise, change)
        size: Any = np.int64(space.row_starts[position])
        if chosen >= 0 and newton:
            unseen = 0.0
            for action in range(0 if side.combine == MEAN else chosen, chosen + 1):
                weight = weights[state, action]
                if weight > 0 and value <= side.ceiling:
                    size, rest = _add_slopes(
                        rows, first_pair, space, state, action, side.gamma, top, weight, size
                    )
                    unseen += rest
            # The rest of the probability goes to the best outcome that has not been seen.
            space.columns[size] = best_state if top < side.top else n_states
            space.slopes[size] = side.gamma * unseen
            size += 1
        elif chosen >= 0:
            v[state] += change
            best_value = max(best_value, v[state])
        space.row_starts[position + 1] = size
    return largest, rise


@inline
def _add_slopes(
    rows: Rows,
    first_pair: int,
    space: Workspace,
    state: int,
    action: int,
    gamma: float,
    top: float,
    weight: float,
    first: int,
) -> tuple[int, float]:
    """Append gamma times a pair's most optimistic plausible probabilities. Returns their end, and what they leave."""
    n_states, n_actions = space.q.shape
    pair, nu, mean = first_pair + state * n_actions + action, space.nu[action], space.q[state, action]
    size, total = first, 0.0
    if mean < top:
        for i in range(rows.offsets[pair], rows.offsets[pair + 1]):
            gap = max(top - rows.reward[i] - gamma * space.vectors[GUESS, rows.next_state[i]], 0.0)
            space.columns[size] = rows.next_state[i] if gap > 0 else n_states
            space.slopes[size] = rows.frequency[i] * (nu - mean) / max(nu - top + gap, 1e-20 * (nu - mean))
            total += space.slopes[size]
            size += 1
    # The probabilities sum to 1 at the best nu above `top`, and the nu in use is only close to that.
    scale = 1 / total if total > 1 or (nu > top and total > 0) else 1.0
    for i in range(first, size):
        space.slopes[i] *= gamma * weight * scale
    return size, weight * (1 - total * scale)
