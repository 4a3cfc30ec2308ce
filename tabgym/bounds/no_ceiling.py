"""Upper bounds at gamma = 1 where returns have no upper limit, as the costs of a shortest-path problem have none.

Any values that a sweep strictly lowers are bounds, since they prove that episodes end soon enough. To find some, an
unseen outcome is given a trial value, and each reward a small bonus, which leaves the margin that the test asks for. A
trial passes if all the values come out below it, and the least one that does gives the tightest bounds.
"""

import math

import numpy as np

from tabgym.bounds.sweeps import CHANGE, GUESS, MINIMUM, Side, Sweeper
from tabgym.support.arrays import Bools, Floats, Ints

SWEEP_ROUNDING = 1e-13
"""This share of the largest value found is allowed for rounding."""
LEAST_BONUS, LARGEST_BONUS = 1e-4, 0.02
"""As shares of the least size of a reward. A bonus must outweigh rounding, but it adds up over an episode."""
LARGEST_TRIAL = 1e16
"""In units of the side's pad, which makes it 1e7 times the largest reward."""
SCREENING_ROUND, SETTLED = 6, 0.05
"""The largest trial fails after this many sweeps in which no value's distance from it grew by this share."""
TRIALS, STEPS_PER_TRIAL, CLOSE = 30, 40, 1.01
"""The search ends when the best trial is within the factor `CLOSE` of the least one that could pass."""
CAUTION = 0.1
"""A trial that fails tells little, so each stops short of the secant's root by this share, on a log scale."""


def solve_without_ceiling(
    sweeper: Sweeper, side: Side, wanted: Bools, tolerance: Floats, last: Ints
) -> Bools:
    """Set the bounds of those `wanted` learners that have any, within about `last` sweeps. Returns which do."""
    found = wanted & (side.best_reward < math.inf) & _tried_enough(sweeper, side)
    if found.any():
        least = _least_rewards(sweeper, side)
        bonus = np.maximum(np.clip(tolerance, LEAST_BONUS * least, LARGEST_BONUS * least), 4 * side.pad)
        found = _screen(sweeper, side, found, bonus, last)
    if found.any():
        guess = sweeper.vectors[:, GUESS, :-1]
        trial, tested = _lower_trial(sweeper, side, found, bonus, least)
        guess[:] = tested
        sweeper.run(side, found, 0, 0.0, side.pad + SWEEP_ROUNDING * np.abs(tested).max(1), trial)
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


def _least_rewards(sweeper: Sweeper, side: Side) -> Floats:
    """The least size of each learner's rewards, other than 0."""
    offsets = sweeper.rows.offsets
    firsts = offsets[: -1 : (len(offsets) - 1) // len(sweeper.vectors)]
    sizes = np.append(np.abs(sweeper.rows.reward), 0.0)
    least = np.minimum.reduceat(np.where(sizes > 0, sizes, math.inf), firsts)
    return np.where(least < math.inf, least, side.pad)


def _screen(sweeper: Sweeper, side: Side, wanted: Bools, bonus: Floats, last: Ints) -> Bools:
    """The learners that pass the largest trial. Plain sweeps show that soonest, and need not converge for it."""
    trial = LARGEST_TRIAL * side.pad
    guess, passed, undecided = sweeper.vectors[:, GUESS, :-1], np.zeros_like(wanted), wanted.copy()
    guess[wanted] = trial
    done, distance = 0, np.zeros(guess.shape)
    while undecided.any():
        sweeper.run(side, undecided, SCREENING_ROUND - 1, 0.0, bonus, trial)
        done += SCREENING_ROUND
        before, distance = distance, trial - guess
        passed |= undecided & (distance > 0).all(1)
        undecided &= ~passed & (distance > (1 + SETTLED) * before).any(1) & (done < last)
    return passed


def _lower_trial(
    sweeper: Sweeper, side: Side, wanted: Bools, bonus: Floats, low: Floats
) -> tuple[Floats, Floats]:
    """The least trials above `low` that pass, found by secants and bisection, and the (n, S) values under them.

    The guesses must have passed the largest trial.
    """
    # Just below gamma = 1 the sweeps may rise, and take Newton steps.
    rising = side._replace(gamma=math.nextafter(1, 0))
    guess, searching = sweeper.vectors[:, GUESS, :-1], wanted.copy()
    best, high = np.where(wanted[:, None], guess, 0.0), np.full(len(wanted), LARGEST_TRIAL * side.pad)
    slopes, root, solved = best / high[:, None], np.zeros(len(wanted)), np.zeros_like(wanted)
    for _ in range(TRIALS):
        if not (searching := searching & (high > CLOSE * np.maximum(low, root))).any():
            break
        trial = np.where(root > low, root ** (1 - CAUTION) * high**CAUTION, np.sqrt(low * high))
        np.copyto(guess, best - slopes * (high - trial)[:, None], where=searching[:, None])
        np.minimum(guess, trial[:, None], out=guess)
        sweeper.run(rising, searching, STEPS_PER_TRIAL, bonus / 4, bonus, trial)
        converged = np.abs(sweeper.vectors[:, CHANGE]).max(1) <= bonus / 4
        passed = searching & converged & (guess.max(1) < trial - bonus)
        low = np.where(searching & ~passed, trial, low)
        # Each value is nearly linear in the trial, and the secant needs two that were solved for.
        known = passed & solved
        slopes[known] = np.clip((best - guess)[known] / (high - trial)[known, None], 0, 1 - 1e-12)
        slopes[passed & ~solved] = guess[passed & ~solved] / trial[passed & ~solved, None]
        best[passed], high[passed] = guess[passed], trial[passed]
        meets = (best[known] - slopes[known] * high[known, None]) / (1 - slopes[known])
        root[known] = meets.max(1, initial=0.0)
        solved |= passed
    return high, best
