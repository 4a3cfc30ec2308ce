"""The exact start values of many policies at once.

On a small model, one call of `evaluate` costs far more than its arithmetic. So the chains of all the policies are
laid side by side, without the states that they never reach, and solved as one. On a large model that still pays
for a policy that reaches few states, as a deterministic one does.
"""

import contextlib
import math

import numpy as np

from tabgym import planners
from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP
from tabgym.planners.core.graphs import order_components
from tabgym.planners.core.policies import checked_policy, policy_chain
from tabgym.planners.core.solution import start_mean
from tabgym.planners.core.table import Table, make_table, row_counts, table_of
from tabgym.planners.core.tolerance import checked_tolerance
from tabgym.planners.linalg.elimination import band_width, eliminate, workspace
from tabgym.planners.undiscounted.total_reward import TotalReward
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, Ints
from tabgym.support.jit import kernel

LARGEST_BAND = 2**15
"""Past this many states times the band's width, `evaluate` has faster methods than elimination."""
LARGEST_THIN_BAND, THIN = 2**16, 8
"""The same where the band holds at most one state in `THIN`, as on a grid, which mixes too slowly for sweeps."""
MOST_OUTCOMES, FEW_OUTCOMES = 2**16, 2**13
"""The most outcomes of a small model's chain, and of a chain that is worth taking out of a large model."""


class StartValues:
    """Maps (n, S) actions, or (n, S, A) probabilities, to n start values.

    An unavailable action counts as the one that `step` performs in its place. At gamma = 1, a policy that never
    stops paying is worth -inf.
    """

    def __init__(self, mdp: MDP, tolerance: float) -> None:
        self._mdp = mdp
        self._tolerance = tolerance
        self._starts = np.flatnonzero(mdp.start)
        available = mdp.available
        self._performed = np.where(available, np.arange(mdp.n_actions), available.argmax(1)[:, None])
        self._table = table_of(mdp)
        rows = row_counts(self._table).reshape(available.shape)
        most_rows = int(np.take_along_axis(rows, self._performed, 1).sum())
        self._small = most_rows <= MOST_OUTCOMES and mdp.n_states <= LARGEST_BAND
        if self._small:
            every_action = policy_chain(self._table, available / mdp.n_actions)
            self._small = _is_narrow(mdp.n_states, band_width(every_action))
        self._room = most_rows if self._small else min(most_rows, FEW_OUTCOMES)

    def __call__(self, policies: Array) -> Floats:
        mdp = self._mdp
        if policies.shape[1:] == (mdp.n_states,):
            actions = checks.indices("policy", policies, mdp.n_actions)[..., None]
            shares = np.ones(actions.shape)
        elif policies.shape[1:] == mdp.available.shape:
            actions = np.broadcast_to(np.arange(mdp.n_actions), policies.shape)
            idle = mdp.terminal[:, None]
            shares = checks.distributions("policy", np.where(idle, 1 / mdp.n_actions, policies))
        else:
            shapes = f"{(mdp.n_states,)} actions or {mdp.available.shape} probabilities"
            raise ValueError(f"a policy must be {shapes}, not of shape {policies.shape[1:]}")
        values = np.empty(len(policies))
        for group in [slice(None)] if self._small else [slice(i, i + 1) for i in range(len(policies))]:
            values[group] = self._together(actions[group], shares[group])
        # Elimination cannot tell the value of a loop that pays nothing.
        for i in np.flatnonzero(~(values < np.inf)):
            values[i] = self._alone(actions[i], shares[i])
        return values

    def _together(self, actions: Ints, shares: Floats) -> Floats:
        """NaN stands for the values of chains that are too large or too wide for elimination."""
        table, n_policies = self._table, len(actions)
        n_rows = n_policies * self._room
        n_states = min(n_policies * table.n_states, n_policies * len(self._starts) + n_rows)
        offsets, reward = np.zeros(n_states + 1, np.int64), np.zeros(n_states)
        to, weight = np.empty(n_rows, np.uint32), np.empty(n_rows)
        places = np.full((n_policies, table.n_states), -1)
        queue = np.empty(table.n_states, np.int64)
        policies = np.array(actions, order="C"), np.array(shares, order="C"), self._performed
        size = _lay_out(table, *policies, self._starts, places, queue, offsets, to, weight, reward)
        if size < 0:
            return np.full(n_policies, np.nan)
        rows = slice(offsets[size])
        chain = make_table(
            np.arange(size + 1), offsets[: size + 1], to[rows], weight[rows], reward[:size], table.gamma, True
        )
        v = np.empty(size)
        space = workspace(size, 2 * LARGEST_THIN_BAND)
        width = order_components(chain, size, space.scratch)
        if not ((self._small or _is_narrow(size, width)) and eliminate(chain, v, space, 2**40)):
            return np.full(n_policies, np.nan)
        # In C order, each row is summed in the same way however many rows there are.
        weighted = np.multiply(v[places[:, self._starts]], self._mdp.start[self._starts], order="C")
        values: Floats = weighted.sum(1)
        return values

    def _alone(self, actions: Ints, shares: Floats) -> float:
        mdp = self._mdp
        states = np.arange(mdp.n_states)[:, None]
        performed = self._performed[states, actions]
        policy: Array = performed[:, 0]
        if actions.shape[1] > 1:
            policy = np.zeros(mdp.available.shape)
            np.add.at(policy, (states, performed), shares)
        # A policy that ends, but slowly, has huge values that float64 holds less finely.
        fine, coarse = self._tolerance, 1e5 * self._tolerance
        if mdp.gamma < 1:
            with contextlib.suppress(ConvergenceError):
                return planners.evaluate(mdp, policy, tol=fine).start_value
            return planners.evaluate(mdp, policy, tol=coarse).start_value
        policy, probabilities = checked_policy(mdp, policy)
        with contextlib.suppress(ConvergenceError):
            total = TotalReward(mdp, policy_chain(self._table, policy), probabilities)
            for tolerance in fine, coarse:
                with contextlib.suppress(ConvergenceError):
                    return start_mean(mdp, total.within(checked_tolerance(mdp, tolerance))[0])
            if (value := start_mean(mdp, total.by_factoring())) < math.inf:
                return value
        # Float64 cannot hold the length of an episode. That makes costs infinite, and other values unknown.
        return -math.inf if mdp.return_range[0] == -math.inf else math.nan


def _is_narrow(n_states: int, width: int) -> bool:
    return n_states * width <= (LARGEST_THIN_BAND if THIN * width <= n_states else LARGEST_BAND)


@kernel
def _lay_out(
    table: Table,
    actions: Ints,
    shares: Floats,
    performed: Ints,
    starts: Ints,
    places: Ints,
    queue: Ints,
    offsets: Ints,
    to: Array,
    weight: Floats,
    reward: Floats,
) -> int:
    """Write the chain of each policy by breadth-first search from the starts.

    Returns the number of their states, or -1 if their rows do not fit.
    """
    size = rows = 0
    for policy in range(len(actions)):
        first = size
        for state in starts:
            places[policy, state] = size
            queue[size - first] = state
            size += 1
        place = first
        while place < size:
            state = queue[place - first]
            for choice in range(actions.shape[2]):
                share = shares[policy, state, choice]
                if share == 0:
                    continue
                pair = state * performed.shape[1] + performed[state, actions[policy, state, choice]]
                if rows + np.int64(table.offsets[pair + 1] - table.offsets[pair]) > len(to):
                    return -1
                reward[place] += share * table.reward[pair]
                for row in range(table.offsets[pair], table.offsets[pair + 1]):
                    if table.weight[row] > 0:
                        following = table.to[row]
                        if places[policy, following] < 0:
                            places[policy, following] = size
                            queue[size - first] = following
                            size += 1
                        to[rows] = places[policy, following]
                        weight[rows] = share * table.weight[row]
                        rows += 1
            place += 1
            offsets[place] = rows
    return size
