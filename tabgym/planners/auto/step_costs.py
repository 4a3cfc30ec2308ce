"""Stochastic shortest paths: models at gamma = 1 in which every step but the last has a cost.

Let such a step cost at least c, and the last one pay at most h. A policy whose episodes last N steps on average
then earns at most h + c - c N. If v has the Bellman residual e < c, both its greedy policy and an optimal one have
N <= (h + c - min v) / (c - e), and their values are within e N of v. So one sweep certifies v, as under a discount.
"""

import math

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.planners.auto.wavefront import Wavefront
from tabgym.planners.core.certify import error_per_step, solution_of
from tabgym.planners.core.graphs import looks_reversible
from tabgym.planners.core.search import Search
from tabgym.planners.core.solution import Solution
from tabgym.planners.core.table import ROUNDOFF, Table, largest, smallest
from tabgym.planners.core.thresholds import PATH_SWEEPS, SOURCE_SHARE, TRIAL_SWEEPS
from tabgym.support.arrays import Bools
from tabgym.support.progress import progress


def solve_by_wavefront(mdp: MDP, table: Table, tol: float) -> Solution | None:
    """The certified optimum of a grid-like model of this kind; None for any other, or if the wave is too slow."""
    n, (low, high) = mdp.n_states, mdp.reward_range
    if low >= 0 or not looks_reversible(table) or (cost := mdp.step_cost) == 0:
        return None
    # The floor and the target assume that episodes last at most 4 n steps. The proof does not.
    floor, exits = 4 * n * low, _best_exits(mdp)
    if not (math.isfinite(2 * floor) and 0 < np.count_nonzero(exits) <= SOURCE_SHARE * n):
        return None
    top = max(high, 0) + cost
    search, wave = Search(table, tol / 4 * (cost / (top - floor))), Wavefront(table, floor, exits)
    if not _converge(search, wave):
        return None
    error = error_per_step(mdp, search)
    if not error < cost / 2:
        return None
    steps = (top - min(smallest(search.v), 0)) / (cost - error)
    bound = error * steps * (1 + 8 * ROUNDOFF)
    # Value iteration measures itself against this solution, and needs the other half of the tolerance.
    return solution_of(mdp, search, bound) if bound <= tol / 2 else None


def _converge(search: Search, wave: Wavefront) -> bool:
    """Advance on doubling budgets while the wave makes headway. Returns whether it settled."""
    sweeps = TRIAL_SWEEPS
    with progress("planning", None) as report:
        while not wave.advance(search.target, 2 * search.rounding, (sweeps - wave.sweeps) * wave.sweep_cost):
            if sweeps >= PATH_SWEEPS or wave.mean_admitted() < wave.floor / 2:
                return False
            sweeps *= 2
            report(sweeps)
    search.v = wave.values()
    search.count(wave.name, wave.sweeps)
    search.sweep()
    return True


def _best_exits(mdp: MDP) -> Bools:
    """The states, other than terminal ones, with an ending in the upper half of the range that endings pay."""
    offsets, _, _, reward, terminated = mdp.outcomes
    rows = terminated.nonzero()[0]
    states = (offsets.searchsorted(rows, "right") - 1) // mdp.n_actions
    live = ~mdp.terminal[states]
    states, paid = states[live], reward[rows[live]]
    exits = np.zeros(mdp.n_states, bool)
    if len(paid):
        exits[states[paid >= (smallest(paid) + largest(paid)) / 2]] = True
    return exits
