"""Successive approximation, for as long as it converges quickly."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tabgym.planners.core.bellman import step
from tabgym.planners.core.table import Table
from tabgym.planners.core.thresholds import SLOW_RATE
from tabgym.support.arrays import Floats

Step = Callable[[Floats, Floats], tuple[float, float]]
"""Backs its first argument up into its second, and returns the least and the largest change."""


def relax(
    table: Table, v: Floats, target: float, backups: Step | None = None, rate: float = SLOW_RATE
) -> bool:
    """Sweep `v` in place, by `step` or by `backups`, while it converges at `rate`. Returns whether it met `target`.

    In a stochastic table, an error that all states share is removed by one shift (MacQueen's), so only the
    span of the changes has to shrink. That takes the mixing time, whatever gamma is.
    """
    backups = backups or partial(step, table)
    now, other = v, np.empty_like(v)
    allowed = np.inf
    while True:
        low, high = backups(now, other)
        now, other = other, now
        residual = max(-low, high) if table.substochastic else (high - low) / 2
        if residual <= target or not residual < allowed:
            break
        allowed = min(allowed, 1.3 * residual) * rate
    shifts = residual <= target and not table.substochastic
    np.add(now, table.gamma / (1 - table.gamma) * (low + high) / 2 if shifts else 0, out=v)
    return residual <= target
