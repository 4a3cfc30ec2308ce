"""The optimal total reward, at gamma = 1.

Every state gets one more action, to stop. It is available where the agent could loop for ever at no reward,
so it is enough to search the policies that end. Policy iteration does, and the exact value of its answer is a
lower bound. The upper bound comes from `total_reward_bound`.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP
from tabgym.planners.core.approach import can_reach
from tabgym.planners.core.bellman import backed_up
from tabgym.planners.core.endings import PairKinds, classify_pairs
from tabgym.planners.core.graphs import looks_cyclic
from tabgym.planners.core.search import Search
from tabgym.planners.core.solution import Solution, actions_of, make_solution
from tabgym.planners.core.table import Table, chain_of, largest
from tabgym.planners.core.tolerance import Tolerance, largest_reward
from tabgym.planners.undiscounted.components import solve_by_components, solve_merged
from tabgym.planners.undiscounted.reachability import payoffs_of, solve_reachability
from tabgym.planners.undiscounted.reduction import Reduced, reduced, unbounded
from tabgym.planners.undiscounted.stopping import EndlessLoop
from tabgym.planners.undiscounted.total_reward import TotalReward
from tabgym.planners.undiscounted.total_reward_bound import room_above
from tabgym.support.arrays import Floats, Ints
from tabgym.support.progress import progress

FIRST_TARGET = 1e-6
"""Gains below this share of `tol` are left at first: chasing them leads to policies that all but never end."""


def solve_undiscounted(
    mdp: MDP, table: Table, tolerance: Tolerance, first_policy: Callable[[Table], Ints]
) -> Solution:
    """The certified optimum: by components, or failing that by policy iteration from `first_policy(table)`."""
    problem = None
    if looks_cyclic(table) and (payoffs := payoffs_of(mdp)):
        answer = solve_reachability(table, payoffs, tolerance.absolute)
    else:
        kinds, limits = classify_pairs(mdp.outcomes), (largest_reward(mdp), tolerance.absolute)
        answer = solve_by_components(table, kinds, *limits)
        # Most models have no free loops or hopeless states, so these are looked for only now.
        if answer is None:
            problem = reduced(mdp, table)
            if problem.hopeless.any() or np.bincount(problem.label).max() > 1:
                kinds = PairKinds(problem.ends, problem.free, kinds.mixed)
                answer = solve_merged(problem.table, kinds, problem.label, problem.inside, *limits)
    if answer is None:
        problem = problem or reduced(mdp, table)
        return improve_and_certify(problem, first_policy(problem.table), tolerance)
    v, bound = answer.v, largest(answer.error)
    if bound > tolerance.at(largest(np.abs(v)) - bound):
        return improve_and_certify(problem or reduced(mdp, table), answer.policy, tolerance)
    report = bound, max(int(answer.rounds[0]), 1), "policy iteration by components"
    if problem:
        return problem.solution(v, answer.policy, *report)
    return make_solution(mdp, v, backed_up(table, v), actions_of(mdp, answer.policy), *report)


def improve_and_certify(
    problem: Reduced,
    policy: Ints,
    tolerance: Tolerance,
    keep: Callable[[Floats, Ints], None] | None = None,
    rounds: int | None = None,
) -> Solution:
    """Policy iteration on the whole model, from `policy` where that ends and from the fallback elsewhere.

    `keep` is shown the values of each policy on the way, and the improved actions. A fixed number of `rounds`
    may end the search early, with an infinite error bound.
    """
    mdp, table, inside = problem.mdp, problem.table, problem.inside
    stopping = problem.with_stops()
    loops = problem.loop_pairs()

    def current_policy() -> Ints:
        pairs = stopping.without_stops(search.policy)
        # A set of states that stops does so together, or its members could pass the agent out and back.
        return np.where(np.isin(problem.label, problem.label[pairs < 0]), loops, pairs)

    def improved(target: float) -> Solution:
        search.target = target
        is_stable = stopping.improve(search, rounds=rounds)
        policy = current_policy()
        v, bound = _certify(problem, policy, tolerance, search.size) if is_stable else (search.v, np.inf)
        return problem.solution(v, policy, bound, search.iterations, "policy iteration")

    with progress("planning", None) as report:

        def watch(search: Search) -> None:
            if keep:
                keep(problem.values(search.v), problem.actions(current_policy()))
            report(search.iterations)

        search = Search(stopping.table, 0.0, watch)
        ending = can_reach(chain_of(table, policy), problem.ends[policy]) & (table.reward[policy] > -np.inf)
        fallback = stopping.with_stops(np.where(inside[problem.fallback], -1, problem.fallback))
        search.policy = np.where(ending, stopping.with_stops(policy), fallback)
        try:
            with contextlib.suppress(ConvergenceError):
                return improved(FIRST_TARGET * tolerance.absolute)
            return improved(0.0)
        except EndlessLoop as loop:
            raise unbounded(mdp, loop) from None


def _certify(problem: Reduced, policy: Ints, tolerance: Tolerance, size: float) -> tuple[Floats, float]:
    """The values of a policy, and a bound on their distance from the optimum."""
    mdp, tol = problem.mdp, tolerance.at(size)
    probabilities = np.zeros(mdp.available.shape)
    probabilities.ravel()[policy[~problem.hopeless]] = 1
    chain = chain_of(problem.table, policy)
    v, bound, _ = TotalReward(mdp, chain, probabilities * mdp.available).within(Tolerance(tol, False))
    if not np.isfinite(v).all() or not (bound := max(bound, room_above(problem, v, tol))) <= tol:
        raise ConvergenceError(
            f"at gamma = 1 float64 cannot prove tol={tol:g} here: actions that look tied could add up to "
            "more over very long episodes. Use a gamma below 1, or a horizon"
        )
    return v, bound
