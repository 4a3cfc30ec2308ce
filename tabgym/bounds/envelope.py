"""One side of the certificate: the fixed point of q = optimistic_mean(r + gamma v(s')).

Below gamma = 1, one exact sweep turns any guess of v into a valid bound, so the guess is found by the quickest means,
which is Newton's method. At gamma = 1 the sweeps start outside the truth and move inwards, and each one is valid. If
the range has no end to start from, `solve_without_ceiling` takes over.
"""

import math
from typing import Any

import numpy as np

from tabgym.bounds.confidence import Rows
from tabgym.bounds.no_ceiling import solve_without_ceiling
from tabgym.bounds.sweeps import BOUND, GUESS, MAXIMUM, NEWTON_STEPS, STEP, Side, Sweeper
from tabgym.support.arrays import Bools, Floats

ROUNDING_PAD = 1e-9
"""Added to each side, as a share of the largest possible value."""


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

        `rows` and `weights` are as in `Sweeper`.
        """
        side, sweeper = self.side, Sweeper(rows, weights, self.q, self._vectors)
        if side.gamma < 1:
            last_sweep = NEWTON_STEPS + int(30 / (1 - side.gamma))
            sweeper.run(side, wanted, last_sweep, tolerance * (1 - side.gamma))
            return
        last = np.clip(3 * 10**8 // sweeper.sizes, 1000, 10**5)
        if side.top < math.inf:
            sweeper.run(side, wanted, last, tolerance / 100)
            return
        unbounded = wanted & ~solve_without_ceiling(sweeper, side, wanted, tolerance / 100, last)
        self.q[unbounded] = math.inf
        np.copyto(self.v[:, :-1], np.where(weights.any(2), side.ceiling, 0.0), where=unbounded[:, None])
