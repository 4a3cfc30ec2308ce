"""Runs a method until max|v - V| <= tol is proven, rounding included.

The proof is always the same: |v - V| <= |Tv - v| / (1 - gamma), plus the rounding error of that sweep.
"""

import math
from collections.abc import Callable

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP
from tabgym.planners.core.advantages import advantages
from tabgym.planners.core.search import Method, Search
from tabgym.planners.core.solution import Solution, actions_of, make_solution
from tabgym.planners.core.table import ROUNDOFF, Table, first_pairs, largest, longest_row
from tabgym.planners.core.tolerance import Tolerance, largest_reward
from tabgym.support.arrays import Floats
from tabgym.support.progress import progress

MAX_CORRECTIONS = 8


def certified(
    mdp: MDP,
    table: Table,
    method: Method,
    tolerance: Tolerance,
    corrector: Method,
    probabilities: Floats | None = None,
    horizon: float = 0,
) -> tuple[Search, float]:
    """The finished search and its error bound.

    Args:
        mdp: The model.
        table: The model's table, or the chain that `probabilities` make of it.
        method: Finds the values.
        tolerance: The error allowed.
        corrector: Finds a correction to the values, if rounding keeps the bound above the tolerance.
        probabilities: The (S, A) policy that is evaluated, if any.
        horizon: At gamma = 1, a bound on the expected length of an episode. It stands for 1 / (1 - gamma).
    """
    gap = 1 / horizon if horizon else 1 - table.gamma
    tol = tolerance.absolute
    if tol < 4 * ROUNDOFF * largest_reward(mdp) / gap:
        tol = tolerance.at(_least_size(table))
    with progress("planning", 1.0) as report:
        search = Search(table, tol * gap / 2, _progress_watcher(report))
        if not horizon:
            gap = _contraction_gap(search)
        if gap <= 0:
            raise ConvergenceError(f"float64 cannot tell gamma={table.gamma!r} from 1: use gamma=1")
        method(search)
        bound = _error_bound(search, gap, _table_error(mdp, search, probabilities))
        for _ in range(MAX_CORRECTIONS):
            if bound <= tol or bound <= (tol := max(tol, tolerance.at(search.size - bound))):
                break
            bound = _correct(mdp, search, corrector, gap, probabilities)
    if not bound <= tol:
        raise ConvergenceError(
            f"float64 cannot reach tol={tol:g} here: the error bound stays at {bound:.1e}. Raise tol"
        )
    return search, bound


def optimum(mdp: MDP, table: Table, method: Method, tolerance: Tolerance, corrector: Method) -> Solution:
    """The certified solution that `method` finds."""
    return solution_of(mdp, *certified(mdp, table, method, tolerance, corrector))


def solution_of(mdp: MDP, search: Search, bound: float) -> Solution:
    """The solution that a search on the model's table has reached."""
    policy = actions_of(mdp, search.policy)
    name = ", then ".join(search.methods)
    return make_solution(mdp, search.v, search.q, policy, bound, search.iterations, name)


def bound_so_far(mdp: MDP, search: Search, probabilities: Floats | None = None) -> float:
    """The error bound of a search that was stopped early. At gamma = 1 a residual proves nothing."""
    gap = _contraction_gap(search)
    return _error_bound(search, gap, _table_error(mdp, search, probabilities)) if gap else math.inf


def error_per_step(mdp: MDP, search: Search) -> float:
    """At gamma = 1, a bound on the exact Bellman residual of `search.v`, under the best actions and its policy's."""
    # The expected rewards, too, stand for those of rows that sum to exactly 1.
    return _error_bound(search, 1.0, 3 * _table_error(mdp, search, None))


def _contraction_gap(search: Search) -> float:
    """1 - gamma, less what probabilities that sum to a little over 1 take away; 0 if that is most of it."""
    gap = 1 - search.table.gamma
    return gap - 6 * search.rounding if 12 * search.rounding <= gap else 0.0


def _table_error(mdp: MDP, search: Search, probabilities: Floats | None) -> float:
    """A bound on how far a backup on the search's table is from one on the model itself."""
    error = 2 * search.rounding * largest_reward(mdp)
    if probabilities is not None:  # the chain has lost its terminating rows, and mixed its actions
        terms = longest_row(mdp.outcomes.offsets.view(np.uint64)) + 6 * mdp.n_actions
        error += ROUNDOFF * (terms * largest_reward(mdp) + 6 * mdp.n_actions * search.size)
    return error


def _error_bound(search: Search, gap: float, table_error: float) -> float:
    """A bound on the distance from `search.v` to both the optimal values and those of `search.policy`."""
    # An action that is near the best has |r| <= |v| + |Tv|, so a huge penalty elsewhere adds nothing here.
    noise = (search.rounding + 4 * ROUNDOFF) * (search.size + search.residual)
    if search.table.gamma == 1:  # rows stand for ones that sum to exactly 1
        noise *= 6
    shortfall = largest(search.tv - search.q.take(search.policy))
    return (search.residual + shortfall + noise + table_error) / gap * (1 + 8 * ROUNDOFF)


def _correct(mdp: MDP, search: Search, method: Method, gap: float, probabilities: Floats | None) -> float:
    """Add to `search.v` the values of the model that pays its advantages, and return the new bound."""
    advantage, error = advantages(mdp, search.v, probabilities)
    correction = Search(search.table.with_rewards(advantage), search.target / 4, search.watch)
    method(correction)
    # The correction is only accurate in absolute terms, so it does not overrule finer distinctions.
    kept = correction.q[search.policy] >= correction.tv - correction.target
    correction.policy[kept] = search.policy[kept]
    contends = correction.q + 2 * error >= np.repeat(correction.tv, len(error) // mdp.n_states)
    bound = _error_bound(correction, gap, float(error[contends].max()))
    if probabilities is not None:  # the chain's own weights are rounded products
        bound += 6 * (search.rounding + mdp.n_actions * ROUNDOFF) * (correction.size + bound) / gap
    search.v += correction.v
    search.sweep()
    search.policy = correction.policy
    search.iterations += correction.iterations
    return bound + ROUNDOFF * search.size


def _least_size(table: Table) -> float:
    """A lower bound on max|V|, from the rewards alone."""
    best = np.maximum.reduceat(table.reward, first_pairs(table))
    steady = 0 if table.substochastic else max(best.min(), -best.max()) / (1 - table.gamma)
    return float(max(steady, np.abs(best).max() / 2))


def _progress_watcher(report: Callable[[float], None]) -> Callable[[Search], None]:
    """Progress is the share of the way from the first residual to the goal, on a log scale."""
    first = 0.0

    def watch(search: Search) -> None:
        nonlocal first
        first = max(first, search.residual)
        if search.residual > search.goal > 0:
            report(math.log(first / search.residual) / math.log1p(first / search.goal))

    return watch
