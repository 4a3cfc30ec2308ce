"""The values of a chain: the solution of v = r + gamma P v, by the cheapest method that its shape allows."""

import numpy as np

from tabgym.planners.core.bellman import leads_forward, sweep_backwards
from tabgym.planners.core.search import Search
from tabgym.planners.core.table import Table, relative_rounding
from tabgym.planners.core.thresholds import RELAXATION_ENTRIES, RELAXATION_STATES
from tabgym.planners.linalg.elimination import Elimination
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

    def solve(self, chain: Table, v: Floats, target: float) -> None:
        """Improve the guess `v` in place, to a residual of `target` or to rounding noise."""
        n, size = chain.n_states, len(chain.to) + chain.n_states
        self.work += 10 * size + 10_000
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
            self.relaxing = relax(chain, v, max(target, noise))
            if self.relaxing:
                return
        self.method = "elimination"
        # Under another policy a random graph is still a random graph.
        if not (self.krylov and self._width > max(n / 10, 1000)):
            self._width = self._elimination.solve(chain, v)
        if self._width:
            self._solve_wide(chain, v, target)

    def _solve_wide(self, chain: Table, v: Floats, target: float) -> None:
        import scipy.sparse as sp

        from tabgym.planners.linalg.linear import System, matrix_of

        matrix = sp.eye_array(chain.n_states, format="csr") - chain.gamma * matrix_of(chain)
        system = System(matrix, self._width, self.krylov)
        v[:] = system.solve(chain.reward, v, target)
        self.krylov, self.method = system.iterating, "BiCGSTAB" if system.iterating else "sparse LU"
        self.work += system.work


def solve_chain(search: Search) -> None:
    """Evaluation as a method for `certified`."""
    solver = ChainSolver()
    solver.solve(search.table, search.v, search.fine_target / 2)
    search.count(solver.method)
    search.sweep()
