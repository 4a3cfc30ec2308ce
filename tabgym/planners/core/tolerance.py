"""The accuracy that a planner must reach."""

from typing import NamedTuple

from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP, require_mdp
from tabgym.planners.core.table import ROUNDOFF
from tabgym.support import checks

DEFAULT_TOL = 1e-6
"""The default for rewards of size 1 or more. For smaller rewards it shrinks in proportion."""

LARGE_VALUES_TOL = 1e-12
"""The default relative to the values, where they are too large for float64 to resolve `DEFAULT_TOL`."""


class Tolerance(NamedTuple):
    """An absolute tolerance. A default one gives way to a relative one if the values are too large for it."""

    absolute: float
    is_default: bool

    def at(self, size: float) -> float:
        """The tolerance for values of this size, or ConvergenceError if floats are too far apart there."""
        if self.is_default and self.absolute < 4 * ROUNDOFF * size:
            return LARGE_VALUES_TOL * size
        if self.absolute < 2 * ROUNDOFF * size:
            raise ConvergenceError(
                f"float64 cannot reach tol={self.absolute:g}: values of size {size:.3g} or more are only "
                f"resolved to {2 * ROUNDOFF * size:.1e}. Raise tol, or leave it at its default"
            )
        return self.absolute


def checked_tolerance(mdp: MDP, tol: float | None) -> Tolerance:
    """Validate a planner's `mdp` and `tol`, and check that its arrays fit in memory."""
    require_mdp(mdp)
    checks.memory("planning for this model", 24 * (len(mdp.outcomes.reward) + mdp.n_states * mdp.n_actions))
    if tol is None:
        return Tolerance(DEFAULT_TOL * min(max(largest_reward(mdp), 1e-280), 1), True)
    return Tolerance(checks.number("tol", tol, 0, ends="(]"), False)


def largest_reward(mdp: MDP) -> float:
    """A bound on the size of every reward."""
    low, high = mdp.reward_range
    return float(max(-low, high))
