"""What the agents that update all pairs from one sample each have in common."""

import numpy as np

from tabgym.agents.core.exploration import best_value
from tabgym.agents.core.schedules import Rate, nth_value
from tabgym.support.arrays import Floats
from tabgym.support.jit import inline, kernel


@inline
def state_values(q: Floats, v: Floats) -> None:
    """Set `v` to each state's largest action value."""
    for state in range(len(q)):
        v[state] = best_value(q, state)


@kernel
def step_sizes(alpha: Rate, done: int, count: int) -> Floats:
    """The values of a schedule for `count` sweeps, after `done` sweeps."""
    alphas = np.empty(count)
    for i in range(count):
        alphas[i] = nth_value(alpha, done + i + 1) if alpha.power else alpha.start
    return alphas
