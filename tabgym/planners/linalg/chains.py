"""The values of a chain: the solution of v = r + gamma P v, by the cheapest method that its shape allows."""

import math

import numpy as np

from tabgym.planners.core.bellman import backed_up, leads_forward, step, sweep_backwards
from tabgym.planners.core.search import Search
from tabgym.planners.core.table import Table, chain_of, relative_rounding
from tabgym.planners.core.thresholds import (
    ENTRY_ALLOWANCE,
    FEW_CHAIN_STATES,
    KRYLOV_RATE,
    LEAST_STEPS,
    RELAXATION_ENTRIES,
    RELAXATION_STATES,
    RETRY_STEPS,
    SLOW_RATE,
    STATE_ALLOWANCE,
    STEPS_PER_DIGIT,
    STEPS_PER_LEVEL,
)
from tabgym.planners.linalg.elimination import Elimination
from tabgym.planners.linalg.krylov import iterate, step_cost
from tabgym.planners.linalg.multifrontal import Multifrontal, expected_cost
from tabgym.planners.linalg.relaxation import relax
from tabgym.support.arrays import Floats


class ChainSolver:
    """Solves chains that resemble each other, and does not try again what has failed on one of them.

    `work` adds up a rough cost in nanoseconds. It is computed, not timed, so that results repeat.
    """

    def __init__(self, relaxing: bool = True) -> None:
        self.relaxing, self.krylov = relaxing, True
        self.method, self.work = "", 0.0
        self._elimination, self._width = Elimination(), 0
        self._factors: Multifrontal | None = None

    def solve(self, chain: Table, v: Floats, target: float) -> None:
        """Improve the guess `v` in place, to a residual of `target` or to rounding noise."""
        n, size = chain.n_states, len(chain.to) + chain.n_states
        is_large = n > FEW_CHAIN_STATES
        self.work += 10 * size + 10_000
        if self._factors and self._factors.fits(chain):
            self._factors.solve(chain, v)
            return
        self._factors = None
        if size > RELAXATION_ENTRIES and leads_forward(chain, n):
            self.method = "backward induction"
            sweep_backwards(chain, v, -np.inf)
            return
        if (
            self.relaxing
            and chain.gamma < 1
            and (size > RELAXATION_ENTRIES or (n > RELAXATION_STATES and not chain.substochastic))
        ):
            self.method = "successive approximation"
            noise = 64 * relative_rounding(chain) * float(np.abs(chain.reward).max())
            rate = KRYLOV_RATE if is_large and chain.substochastic else SLOW_RATE
            self.relaxing = relax(chain, v, max(target, noise), rate=rate)
            if self.relaxing:
                return
        # Under another policy a random graph is still a random graph.
        is_random = self.krylov and self._width > max(n / 10, 1000)
        if is_random and self._iterate(chain, v, target, expected_cost(chain, self._width)):
            return
        self.method = "elimination"
        guess = v.copy()
        allowance = STATE_ALLOWANCE + ENTRY_ALLOWANCE * len(chain.to) // n if is_large else 0
        self._width = self._elimination.solve(chain, v, allowance)
        if self._width:
            v[:] = guess
            self._solve_wide(chain, v, target)

    def evaluate(self, search: Search) -> None:
        """Evaluation as a method for `certified`."""
        chain = search.table
        if chain.substochastic and chain.gamma < 1 and chain.n_states > FEW_CHAIN_STATES:
            search.v.fill(_typical_value(chain))
        self.solve(chain, search.v, search.fine_target / 2)
        search.count(self.method)
        search.sweep()

    def factored_values(self, chain: Table) -> Floats:
        """The values of a chain by the direct methods alone, whatever they cost."""
        v = np.empty(chain.n_states)
        if self._factors and self._factors.fits(chain):
            self._factors.solve(chain, v)
        elif self._elimination.solve(chain, v):
            Multifrontal(chain, self._elimination.components).solve(chain, v)
        return v

    def _solve_wide(self, chain: Table, v: Floats, target: float) -> None:
        cost = expected_cost(chain, self._width)
        steps = _expected_steps(chain, v, target, self._width) if self.krylov else RETRY_STEPS
        # Long rows are mostly those of a stochastic policy, whose actions share their next states.
        distinct = min(len(chain.to), 4 * chain.n_states)
        if steps * step_cost(chain.n_states, distinct) < cost and self._iterate(chain, v, target, cost):
            return
        factors = Multifrontal(chain, self._elimination.components)
        # The width only follows moves forwards, so it can be far less than that of the separators.
        if factors.cost > 8 * cost and self._iterate(chain, v, target, factors.cost):
            return
        self.method, self._factors = "sparse LU", factors
        factors.solve(chain, v)
        self.work += max(cost, factors.cost)

    def _iterate(self, chain: Table, v: Floats, target: float, cost: float) -> bool:
        """Let BiCGSTAB take as long as factoring would. Returns whether that was enough."""
        self.krylov, work = iterate(chain, v, target, cost)
        self.method = "BiCGSTAB"
        self.work += work
        return self.krylov


def _typical_value(chain: Table) -> float:
    """The constant guess whose median residual is 0.

    Where every step costs the same, it is right in all states that are far from an end. Without MacQueen's shift,
    sweeps would approach it only at the rate gamma.
    """
    sample = chain_of(chain, np.arange(0, chain.n_states, 1 + chain.n_states // 250))
    kept = backed_up(sample.with_rewards(np.zeros(sample.n_states)), np.ones(chain.n_states))
    return float(np.sort(sample.reward / (1 - np.minimum(kept, chain.gamma)))[sample.n_states // 2])


def _expected_steps(chain: Table, v: Floats, target: float, width: int) -> float:
    """About how many steps BiCGSTAB takes, as either the chain's diameter or its discount limits them."""
    steps = LEAST_STEPS + STEPS_PER_LEVEL * chain.n_states / width
    # Without a target, factors are preferred, because they resolve tiny values too.
    if chain.gamma == 1 or target == 0:
        return steps
    low, high = step(chain, v, np.empty_like(v))
    digits = math.log10(max(-low, high, target) / target)
    return min(steps, STEPS_PER_DIGIT * digits / math.sqrt(1 - chain.gamma))
