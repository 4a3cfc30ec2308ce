"""Upper bounds at gamma = 1 where returns have no upper limit, as the costs of a shortest-path problem have none.

Any values that a sweep strictly lowers are bounds, since they prove that episodes end soon enough. They are found from
below, with a bonus on each reward that leaves them the margin which that test asks for.
"""

import math

import numpy as np

from tabgym.bounds.sweeps import CHANGE, GUESS, MINIMUM, NEWTON_STEPS, Side, Sweeper
from tabgym.support.arrays import Bools, Floats, Ints

SWEEP_ROUNDING = 1e-13
"""This share of the largest value found is allowed for rounding."""
LEAST_BONUS, LARGEST_BONUS = 1e-4, 0.02
"""As shares of the least size of a reward. A bonus must outweigh rounding, but it adds up over an episode."""
LARGEST_BOUND = 1e16
"""In units of the side's pad, which makes it 1e7 times the largest reward. Larger bounds are not looked for."""
SCREENING_ROUND, SETTLED = 6, 0.05
"""Screening gives up after this many sweeps in which no distance from the trial ceiling grew by this share."""
FIRST_ROUND = 16
"""Sweeps from below come in rounds of growing length."""
STALLED = 1 - 1e-5
"""A residual has stalled if a round leaves this share of it."""


def solve_without_ceiling(
    sweeper: Sweeper, side: Side, wanted: Bools, tolerance: Floats, last: Ints
) -> Bools:
    """Set the bounds of those `wanted` learners that have any, within about `last` sweeps. Returns which do."""
    found = wanted & (side.best_reward < math.inf) & _tried_enough(sweeper, side)
    if found.any():
        bonus = _bonus(sweeper, side, tolerance)
        found = _screen(sweeper, side, found, bonus, last)
    if found.any():
        found = _rise(sweeper, side, found, bonus, last)
    if found.any():
        guess = sweeper.vectors[:, GUESS, :-1]
        tested = guess.copy()
        sweeper.run(side, found, 0, 0, 0.0, side.pad + SWEEP_ROUNDING * np.abs(tested).max(1))
        # At gamma = 1 a sweep leaves a value as it is if it would rise.
        found &= ((guess < tested) | ~sweeper.weights.any(2)).all(1)
    return found


def _tried_enough(sweeper: Sweeper, side: Side) -> Bools:
    """Whether a learner has tried every action that counts, or for a minimum one in each state."""
    live, offsets = sweeper.weights > 0, sweeper.rows.offsets
    tried = live & (offsets[1:] > offsets[:-1]).reshape(-1, *live.shape[1:])
    if side.combine == MINIMUM:
        return np.asarray((np.einsum("nsa->ns", tried) == np.einsum("nsa->ns", live)).all(1))
    return np.asarray((tried == live).all((1, 2)))


def _bonus(sweeper: Sweeper, side: Side, tolerance: Floats) -> Floats:
    offsets = sweeper.rows.offsets
    firsts = offsets[: -1 : (len(offsets) - 1) // len(tolerance)]
    sizes = np.append(np.abs(sweeper.rows.reward), 0.0)
    least = np.minimum.reduceat(np.where(sizes > 0, sizes, math.inf), firsts)
    least[least == math.inf] = side.pad
    bonus: Floats = np.maximum(np.clip(tolerance, LEAST_BONUS * least, LARGEST_BONUS * least), 4 * side.pad)
    return bonus


def _screen(sweeper: Sweeper, side: Side, wanted: Bools, bonus: Floats, last: Ints) -> Bools:
    """The learners whose values all come down from a huge trial ceiling.

    With too little data there is no bound. From below that takes a thousand sweeps to show, and from above a few.
    """
    ceiling = LARGEST_BOUND * side.pad
    capped = side._replace(ceiling=ceiling, top=ceiling + side.best_reward)
    guess, passed, open_ = sweeper.vectors[:, GUESS, :-1], np.zeros_like(wanted), wanted.copy()
    guess[wanted] = ceiling
    done, distance = 0, np.zeros(guess.shape)
    while open_.any():
        sweeper.run(capped, open_, 0, SCREENING_ROUND - 1, 0.0, bonus)
        done += SCREENING_ROUND
        before, distance = distance, ceiling - guess
        passed |= open_ & (distance > 0).all(1)
        open_ &= ~passed & (distance > (1 + SETTLED) * before).any(1) & (done < last)
    return passed


def _rise(sweeper: Sweeper, side: Side, wanted: Bools, bonus: Floats, last: Ints) -> Bools:
    """Sweep from 0 towards the fixed point with the bonus. Returns which learners came close enough to it."""
    # Just below gamma = 1 the sweeps may rise, and those after the Newton steps are plain.
    rising = side._replace(gamma=math.nextafter(1, 0))
    guess, close, open_ = sweeper.vectors[:, GUESS], np.zeros_like(wanted), wanted.copy()
    guess[wanted] = 0

    def sweep(count: int) -> Floats:
        sweeper.run(rising, open_, NEWTON_STEPS, NEWTON_STEPS + count - 1, bonus / 4, bonus)
        residual: Floats = np.abs(sweeper.vectors[:, CHANGE]).max(1)
        close[open_ & (residual <= bonus / 4)] = True
        open_[close] = False
        return residual

    done = count = FIRST_ROUND
    while open_.any():
        before = sweep(count)
        start = guess.copy()
        residual = sweep(count)
        done += 2 * count
        open_ &= (done < last) & (SWEEP_ROUNDING * guess.max(1) <= bonus)
        # Where episodes may take very long so would the sweeps, so their geometric series is summed (Aitken).
        for i in np.flatnonzero(open_ & (residual < STALLED * before)):
            guess[i] += (guess[i] - start[i]) * residual[i] / (before[i] - residual[i])
        count = max(done // 16 * 2, FIRST_ROUND)
    return close
