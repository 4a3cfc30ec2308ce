"""One side of the certificate: the fixed point of q = optimistic_mean(r + gamma v(s')).

Below gamma = 1, one exact sweep turns any guess of v into a valid bound, so the guess is found by the quickest means,
which is Newton's method. At gamma = 1 the sweeps start outside the truth and move inwards, and each one is valid. If
the range has no end to start from, a guess is found from below, and counts only if it passes an exact sweep.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tabgym.bounds.confidence import Rows, optimistic_mean
from tabgym.bounds.newton_step import WORK_ROWS, newton_step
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
ROUNDING_PAD = 1e-9
"""Added to each side, as a share of the largest possible value."""
SWEEP_ROUNDING = 1e-13
"""Where no value is the largest possible, this share of the largest one found is allowed for too."""
FIRST_ROUND, PATIENCE = 64, 1000
"""Without a ceiling, sweeps come in rounds of growing length. The residual may stall for a sweep per state, up to
`PATIENCE`, before the values are taken to grow for ever."""
STALLED = 1 - 1e-5
"""A residual has stalled if a round leaves this share of it."""
LEAST_BONUS, LARGEST_BONUS = 1e-6, 0.02
"""As shares of the least size of a reward. A bonus must outweigh rounding, but it adds up over an episode."""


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


class Envelope:
    """Upper bounds for one side, for n learners. Each `solve` starts from the last, so more data costs little.

    Attributes:
        q: (n, S, A) bounds on the action values, where an action has weight.
    """

    def __init__(self, side: Side, shape: tuple[int, int, int]) -> None:
        self.side = side
        self.q = np.full(shape, side.top)
        self._vectors = np.zeros((shape[0], STEP + 1, shape[1] + 1))
        self._vectors[:, BOUND, :-1] = side.ceiling
        self.restart(slice(None))

    @property
    def v(self) -> Floats:
        """(n, S + 1) bounds on the state values; 0 where no action has weight, and for an ended episode."""
        # A stored view would come apart from the vectors when the envelope is copied to another process.
        return self._vectors[:, BOUND]

    def restart(self, learners: Any) -> None:
        """Forget some learners' last solutions. At gamma = 1 that is required when the policy changes."""
        # Below gamma = 1, values spread fastest from a start that is pessimistic about the true problem.
        pessimistic = self.side.gamma < 1 and self.side.combine == MAXIMUM
        self._vectors[learners, GUESS, :-1] = self.side.floor if pessimistic else self.side.ceiling

    def solve(self, rows: Rows, weights: Floats, tolerance: Floats, wanted: Bools) -> None:
        """Set `q` and `v` of the `wanted` learners, to about their `tolerance` from the tightest that the rows give.

        `rows` has one learner's pairs after another's. `weights` is (n, S, A), or (1, S, A) for all: a policy's
        probabilities for `MEAN`, and otherwise 1 where an action is available.
        """
        gamma = self.side.gamma
        if gamma < 1:
            residual = tolerance * (1 - gamma)
            last = np.full(len(wanted), NEWTON_STEPS + int(30 / (1 - gamma)))
        else:
            residual = tolerance / 100
            last = np.clip(3 * 10**8 // self._sizes(rows), 1000, 10**5)
        if self.side.top < math.inf:
            self._run(rows, self.side, weights, wanted, 0, last, residual)
            return
        for i in np.flatnonzero(wanted).tolist():
            if not self._solve_without_ceiling(rows, weights, i, residual[i], last[i]):
                self.q[i] = math.inf
                self.v[i, :-1] = np.where(weights[i % len(weights)].any(1), self.side.ceiling, 0.0)

    def _sizes(self, rows: Rows) -> Ints:
        """Each learner's outcomes and pairs."""
        ends = rows.offsets[:: self.q[0].size]
        sizes: Ints = ends[1:] - ends[:-1] + self.q[0].size
        return sizes

    def _run(
        self, rows: Rows, side: Side, weights: Floats, wanted: Bools, first: int, last: Ints, residual: Floats
    ) -> None:
        _, n_states, n_actions = self.q.shape
        size = int(self._sizes(rows).max())
        jacobian = np.zeros(n_states + 1, np.uint32), np.empty(size, np.uint32), np.empty(size)
        space = Workspace(self.q, self._vectors, np.empty(n_actions), *jacobian)
        work, unfinished = np.zeros((WORK_ROWS, n_states + 1)), wanted.copy()
        per_call = 1 + ENTRIES_PER_CALL // (SWEEP_COST * size * len(wanted))
        while _iterate(rows, side, weights, space, work, unfinished, first, first + per_call, last, residual):
            first += per_call

    def _solve_without_ceiling(
        self, rows: Rows, weights: Floats, i: int, tolerance: float, last: int
    ) -> bool:
        """At gamma = 1, look for values that a sweep strictly lowers, which prove that episodes end soon enough.

        Returns whether learner i has any, and its bounds are set.
        """
        n = len(self.q)
        live, guess = weights[i % len(weights)] > 0, self._vectors[i, GUESS]
        offsets = rows.offsets[i * live.size : (i + 1) * live.size + 1]
        untried = live & (offsets[1:] == offsets[:-1]).reshape(live.shape)
        hopeless = (untried == live).all(1) & live.any(1) if self.side.combine == MINIMUM else untried
        if hopeless.any() or self.side.best_reward == math.inf:
            return False

        def run(problem: tuple[Rows, Side], first: int, sweeps: int, tolerance: float) -> float:
            limits = np.full(n, first + sweeps - 1), np.full(n, tolerance)
            self._run(*problem, weights, np.arange(n) == i, first, *limits)
            return float(np.abs(self._vectors[i, CHANGE]).max())

        # The guess is solved with a bonus on each reward, which leaves it the margin that the test asks for.
        sizes = np.abs(rows.reward[offsets[0] : offsets[-1]])
        least = sizes[sizes > 0].min() if sizes.any() else self.side.pad
        bonus = max(min(max(tolerance, LEAST_BONUS * least), LARGEST_BONUS * least), 4 * self.side.pad)
        # Just below gamma = 1 the sweeps may rise, and those after the Newton steps are plain.
        rising = _with_bonus(rows, self.side._replace(gamma=math.nextafter(1, 0)), bonus)
        guess[:] = 0
        done = sweeps = FIRST_ROUND
        while (before := run(rising, NEWTON_STEPS, sweeps, bonus / 4)) > bonus / 4:
            start = guess.copy()
            if (residual := run(rising, NEWTON_STEPS, sweeps, bonus / 4)) <= bonus / 4:
                break
            done += 2 * sweeps
            stalled = residual > STALLED * before and done >= min(len(live), PATIENCE)
            if stalled or done >= last or SWEEP_ROUNDING * guess.max() > bonus:
                return False
            # Where episodes may take very long so would the sweeps, so their geometric series is summed (Aitken).
            if residual < STALLED * before:
                guess += (guess - start) * residual / (before - residual)
            sweeps = max(done // 16 * 2, FIRST_ROUND)
        tested = guess[:-1].copy()
        run(_with_bonus(rows, self.side, self.side.pad + SWEEP_ROUNDING * np.abs(tested).max()), 0, 1, 0.0)
        # At gamma = 1 a sweep leaves a value as it is if it would rise.
        return bool((guess[:-1] < tested)[live.any(1)].all())


def _with_bonus(rows: Rows, side: Side, bonus: float) -> tuple[Rows, Side]:
    return rows._replace(reward=rows.reward + bonus), side._replace(best_reward=side.best_reward + bonus)


@kernel
def _iterate(
    rows: Rows,
    side: Side,
    weights: Floats,
    stacked: Workspace,
    work: Floats,
    unfinished: Bools,
    first: int,
    stop: int,
    last: Ints,
    tolerance: Floats,
) -> int:
    """Run the sweeps `first` to `stop` of each unfinished learner. Returns how many have yet to set their bounds."""
    rows, weights, stacked, work = borrow((rows, weights, stacked, work))
    n, n_states, n_actions = stacked.q.shape
    left = 0
    for i in range(n):
        q, vectors, own_weights = stacked.q[i], stacked.vectors[i], weights[i if len(weights) > 1 else 0]
        space = Workspace(q, vectors, stacked.nu, stacked.row_starts, stacked.columns, stacked.slopes)
        for sweep in range(first, stop if unfinished[i] else first):
            newton = side.gamma < 1 and sweep < NEWTON_STEPS
            largest, rise = _sweep(rows, i * q.size, side, own_weights, space, newton, sweep % 2 == 0)
            if largest <= tolerance[i] or sweep >= last[i]:
                # What the last sweep's residual leaves open is added.
                allowance = side.pad + (side.gamma * rise / (1 - side.gamma) if side.gamma < 1 else 0.0)
                for state in range(n_states):
                    value = vectors[GUESS, state] + (vectors[CHANGE, state] if newton else 0.0)
                    vectors[BOUND, state] = 0.0
                    for action in range(n_actions):
                        if own_weights[state, action] > 0:
                            q[state, action] = min(q[state, action] + allowance, side.top)
                            vectors[BOUND, state] = min(value + allowance, side.ceiling)
                unfinished[i] = False
                break
            if newton:
                jacobian = (space.row_starts, space.columns, space.slopes)
                accuracy = max(tolerance[i] / 4, largest / 50)
                newton_step(*jacobian, vectors[CHANGE], vectors[STEP], work, 10 + sweep, accuracy)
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
    rows: Rows, first_pair: int, side: Side, weights: Floats, space: Workspace, newton: bool, backwards: bool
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
        change = min(value, side.ceiling) - v[state] if chosen >= 0 else 0.0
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
