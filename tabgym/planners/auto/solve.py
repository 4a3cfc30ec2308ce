"""`solve`, and its choice of method. The thresholds and their reasons are in core/thresholds.py."""

import contextlib
import math
from functools import partial
from typing import Literal

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP
from tabgym.planners.auto.alternation import alternate, wavefront_first
from tabgym.planners.auto.improvement import improve_until_stable
from tabgym.planners.auto.paths import converge_by_paths
from tabgym.planners.auto.rollouts import converge_by_rollouts
from tabgym.planners.auto.sources import Sources, find_sources
from tabgym.planners.auto.step_costs import solve_by_wavefront
from tabgym.planners.core import ties
from tabgym.planners.core.bellman import sweep_backwards
from tabgym.planners.core.certify import optimum
from tabgym.planners.core.graphs import ring_sizes
from tabgym.planners.core.search import Method, Search
from tabgym.planners.core.solution import Solution
from tabgym.planners.core.table import Table, chain_of, largest, table_of
from tabgym.planners.core.thresholds import (
    FEW_STATES,
    FEW_UNDISCOUNTED_STATES,
    FEW_UNDISCOUNTED_STATES_ONCE,
    NARROW_BAND,
    SOURCE_SHARE,
)
from tabgym.planners.core.tolerance import checked_tolerance
from tabgym.planners.linalg.elimination import band_width
from tabgym.planners.undiscounted.optimum import improve_and_certify, solve_undiscounted
from tabgym.planners.undiscounted.reduction import reduced
from tabgym.support.arrays import Ints

_UNKNOWN = -1e300
"""A value that rules out every action that may lead to it. It is finite, since a weight of 0 must cancel it."""


def solve(mdp: MDP, tol: float | None = None) -> Solution:
    """The optimal values and policy, by the method that suits the model's structure.

    Args:
        mdp: The model.
        tol: The largest error allowed in any value. The default is 1e-6. It shrinks with rewards below 1, and
            is 12 significant digits where the values are too large for float64 to resolve 1e-6.

    Returns:
        A solution with `max|v - V*| <= error_bound <= tol`. At gamma = 1, `v` is -inf in the states from
        which every policy risks costs that go on for ever.

    Raises:
        ConvergenceError: If float64 cannot reach `tol`, or at gamma = 1 a loop pays for ever.

    Example:
        >>> solution = tg.planners.solve(tg.MDP.from_gym("FrozenLake-v1", gamma=0.99))
        >>> round(solution.start_value, 4)
        0.542
    """
    return _solve(mdp, tol, FEW_UNDISCOUNTED_STATES)


def solve_once(mdp: MDP, tol: float | None = None) -> Solution:
    """`solve`, for a caller to whom some milliseconds matter less than the wait for the compiler on first use."""
    if mdp.gamma == 1 and FEW_UNDISCOUNTED_STATES < mdp.n_states <= FEW_UNDISCOUNTED_STATES_ONCE:
        with contextlib.suppress(ConvergenceError):  # one component at a time may still be certified
            return _solve(mdp, tol, FEW_UNDISCOUNTED_STATES_ONCE)
    return solve(mdp, tol)


def _solve(mdp: MDP, tol: float | None, few_states: int) -> Solution:
    tolerance = checked_tolerance(mdp, tol)
    table = table_of(mdp)
    if mdp.gamma < 1:
        return optimum(mdp, table, _converge_and_decide, tolerance, converge)
    # A grid on which every step costs: the wave, which needs no analysis of the graph.
    if mdp.n_states > FEW_STATES and (found := solve_by_wavefront(mdp, table, tolerance.absolute)):
        return found
    if mdp.n_states > few_states:
        return solve_undiscounted(mdp, table, tolerance, rough_policy)
    problem = reduced(mdp, table)
    return improve_and_certify(problem, rough_policy(problem.table), tolerance)


def choose_method(search: Search) -> Method:
    """The method for a discounted table that `_backward_induction` has not solved.

    `search` has made its first sweep, so `tv` holds the best rewards.
    """
    table = search.table

    # A tiny stochastic model: policy iteration.
    if _is_tiny(search):
        return alternate

    # Long paths to a few rewards, as in a maze: values spread outwards from the rewards, by Bellman-Ford if
    # the model is deterministic and otherwise by Gauss-Seidel in a wave.
    shape = "paths" if search.longest_row == 1 else _shape_of(table)
    if shape != "web":
        sources = find_sources(table, search.tv)
        # On a line, policies are so cheap to evaluate that even small rewards elsewhere count against the wave.
        rewarded = sources.rise > largest(sources.rise) / 100 if shape == "line" else sources.highest
        if np.count_nonzero(rewarded) <= SOURCE_SHARE * table.n_states:
            return partial(_paths_first if shape == "paths" else wavefront_first, sources=sources)

    # A narrow band, as in a queue, or single paths: evaluation is cheap, so policy iteration.
    if shape == "paths" or (shape == "line" and band_width(chain_of(table, search.policy)) <= NARROW_BAND):
        return alternate

    # Anything else may mix fast, and then modified policy iteration ends in a few rounds.
    return _rollouts_first


def converge(search: Search) -> None:
    """Bring the residual of a discounted search down to its goal."""
    if not _is_tiny(search) and _backward_induction(search):
        search.count("backward induction")
    elif search.sweep():
        search.count("value iteration")
    else:
        choose_method(search)(search)


def rough_policy(table: Table) -> Ints:
    """A policy that is good under a slight discount. It spares undiscounted methods most of their rounds."""
    scale = float(np.abs(table.reward[table.reward > -np.inf]).max())
    search = Search(table._replace(gamma=1 - 1e-5), 1e-12 * scale)
    converge(search)
    return search.policy


def decide_ties(search: Search) -> None:
    """Values within the tolerance do not yet decide the actions of states that are far from every reward."""
    if not ties.has_ties(search):
        return
    if ties.is_undecided(search):
        ties.head_for_rewards(search, ties.value_slack(search))
        improve_until_stable(search)
    ties.head_for_rewards(search)


def _converge_and_decide(search: Search) -> None:
    converge(search)
    decide_ties(search)


def _is_tiny(search: Search) -> bool:
    return len(search.v) <= FEW_STATES and search.longest_row > 1


def _backward_induction(search: Search) -> bool:
    """Try the best policy that leads only to higher numbers. Returns whether it is optimal, or else restarts.

    It is optimal where time is part of the state, and often where states are numbered towards a goal. Most other
    models have no such policy, and one of their last states shows that.
    """
    search.v.fill(_UNKNOWN)
    if sweep_backwards(search.table, search.v, _UNKNOWN * 1e-100) and search.sweep():
        return True
    search.restart()
    return False


def _paths_first(search: Search, sources: Sources) -> None:
    if not converge_by_paths(search, sources):
        alternate(search)


def _rollouts_first(search: Search) -> None:
    if not (converge_by_rollouts(search) or search.sweep()):
        alternate(search)


def _shape_of(table: Table) -> Literal["line", "grid", "web"]:
    """Whether the neighbourhoods of a few states grow with their radius, with a power of it, or geometrically."""
    n = table.n_states
    limit = min(n * 3 // 4, 512 + n // 16, 8192)
    rings = ring_sizes(table, range(n // 6, n, n // 3), limit)[:-1].tolist()  # the last one is cut short
    if len(rings) <= math.log(limit):
        return "web"
    return "line" if rings[-1] <= 1.25 * rings[len(rings) // 2] else "grid"
