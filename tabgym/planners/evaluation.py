"""Exact policy evaluation."""

import dataclasses
from typing import Any, overload

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.planners.core.bellman import backed_up
from tabgym.planners.core.certify import bound_so_far, certified
from tabgym.planners.core.history import Recorder
from tabgym.planners.core.policies import checked_policy, policy_chain
from tabgym.planners.core.search import Search
from tabgym.planners.core.solution import Solution, make_solution
from tabgym.planners.core.table import Table, table_of
from tabgym.planners.core.tolerance import checked_tolerance
from tabgym.planners.finite_horizon import FiniteHorizonSolution, evaluate_within
from tabgym.planners.linalg.chains import ChainSolver
from tabgym.planners.undiscounted.total_reward import TotalReward
from tabgym.support import checks
from tabgym.support.arrays import Floats


@overload
def evaluate(mdp: MDP, policy: Any, tol: float | None = None, *, horizon: int) -> FiniteHorizonSolution: ...
@overload
def evaluate(
    mdp: MDP, policy: Any, tol: float | None = None, *, sweeps: int | None = None, record: bool = False
) -> Solution: ...
def evaluate(
    mdp: MDP,
    policy: Any,
    tol: float | None = None,
    *,
    horizon: int | None = None,
    sweeps: int | None = None,
    record: bool = False,
) -> Solution | FiniteHorizonSolution:
    """The values of a policy. `evaluate_gain` gives its long-run reward per step.

    At gamma = 1 a policy may loop for ever where it is paid nothing. A state from which it may come to a loop
    that costs is worth -inf.

    Args:
        mdp: The model.
        policy: (S,) actions or (S, A) probabilities; a dict, Series or DataFrame by name; a function of a
            state's name; a `Solution`; an agent; or None for the uniform policy.
        tol: The largest error allowed, as in `solve`.
        horizon: Count only this many steps. The policy may then depend on time: (horizon, S) actions,
            (horizon, S, A) probabilities, or the result of `backward_induction`.
        sweeps: Make exactly this many sweeps of iterative policy evaluation from zeros, in place of an exact
            solve. `error_bound` then says what they achieved; at gamma = 1 it is inf.
        record: With `sweeps`, keep every iterate in `history`.

    Returns:
        A `Solution`, or with `horizon` a `FiniteHorizonSolution`.

    Raises:
        ConvergenceError: If float64 cannot reach `tol`, or at gamma = 1 the policy has a loop whose rewards
            are positive on average or cancel.

    Example:
        >>> rows = [("ill", "treat", "well", 1, 5), ("ill", "wait", "ill", 1, -1)]
        >>> mdp = tg.MDP.from_outcomes(rows, gamma=0.5)
        >>> tg.planners.evaluate(mdp, {"ill": "wait"}).start_value
        -2.0
    """
    tolerance = checked_tolerance(mdp, tol)
    table = table_of(mdp)
    if record and sweeps is None:
        raise ValueError("an exact evaluation has no iterates to record: give sweeps too")
    if horizon is not None:
        if sweeps is not None:
            raise ValueError("give horizon or sweeps, not both")
        return evaluate_within(mdp, policy, horizon, tol)
    policy, probabilities = checked_policy(mdp, policy)
    chain = policy_chain(table, policy)
    if sweeps is not None:
        search = Search(chain, 0.0)
        recorder = Recorder(mdp, record, rolls_out=False)
        with recorder.watching(search, lambda: backed_up(table, search.v).reshape(len(policy), -1).argmax(1)):
            for _ in range(checks.integer("sweeps", sweeps)):
                search.sweep()
                search.v, search.tv = search.tv, search.v
            search.sweep()
        bound, name = bound_so_far(mdp, search, probabilities), "iterative policy evaluation"
        result = make_solution(mdp, search.v, backed_up(table, search.v), policy, bound, int(sweeps), name)
        return dataclasses.replace(result, history=recorder.history())
    if mdp.gamma == 1:
        v, bound, name = TotalReward(mdp, chain, probabilities).within(tolerance)
        return make_solution(mdp, v, _action_values(table, v), policy, bound, 1, name)
    method = ChainSolver().evaluate
    search, bound = certified(mdp, chain, method, tolerance, method, probabilities)
    return make_solution(mdp, search.v, backed_up(table, search.v), policy, bound, 1, search.methods[0])


def _action_values(table: Table, v: Floats) -> Floats:
    """One backup of values that may be -inf, which a terminating outcome must not multiply by 0."""
    hopeless = np.isneginf(v)
    q = backed_up(table, np.where(hopeless, 0, v))
    if hopeless.any():
        q[backed_up(table.with_rewards(np.zeros(len(q))), hopeless.astype(float)) > 0] = -np.inf
    return q
