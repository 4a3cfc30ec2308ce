"""Sparse linear systems that need not be chains: BiCGSTAB where factors would fill in, and otherwise SuperLU."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from tabgym.errors import ConvergenceError
from tabgym.planners.core.table import Table, make_table
from tabgym.planners.linalg.background import Factors
from tabgym.planners.linalg.krylov import iterate
from tabgym.support import checks
from tabgym.support.arrays import Floats


def matrix_of(table: Table) -> Any:
    """The weights as a SciPy matrix of shape (pairs, states), without zeros or repeated entries."""
    arrays = table.weight, table.to.view(np.int32), table.offsets.view(np.int64)
    matrix = sp.csr_array(arrays, shape=(len(table.reward), table.n_states), copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _fixed_point(matrix: Any, b: Floats) -> Table:
    """The system as x = b + (I - matrix) x, which has the form of a chain."""
    rest = sp.csr_array(sp.eye_array(len(b)) - matrix)
    rows = rest.indptr.astype(np.int64), rest.indices.astype(np.int32), rest.data
    return make_table(np.arange(len(b) + 1), *rows, np.array(b, float), 1.0, True)


class System:
    """A square sparse matrix whose graph is cut in two by about `width` states.

    BiCGSTAB may take as long as factoring would; then the matrix is factored after all.
    """

    def __init__(self, matrix: Any, width: int) -> None:
        self.matrix, self.width = sp.csr_array(matrix), width
        n = matrix.shape[0]
        self._factoring_cost = 1000.0 * n + min(2.0 * width**3, 0.1 * n**3)
        self._iterating = self._factoring_cost > 30 * (3 * matrix.nnz + 10 * n + 30_000)
        self._factors: Any = None

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        """The x with matrix @ x = b, to rounding noise."""
        matrix = self.matrix.T if transposed else self.matrix
        if self._iterating:
            x = np.zeros(len(b))
            self._iterating, _ = iterate(_fixed_point(matrix, b), x, 0.0, self._factoring_cost)
            if self._iterating:
                return x
        if self._factors is None:
            self._factors = self._factor()
        trans = "T" if transposed else "N"
        x = self._factors.solve(b, trans)
        refined: Floats = x + self._factors.solve(b - matrix @ x, trans)
        return refined

    def _factor(self) -> Any:
        from scipy.sparse.linalg import splu

        checks.memory("factoring this model's matrix", 24 * self.width**2)
        matrix = sp.csc_array(self.matrix)
        try:
            return splu(matrix) if self._factoring_cost < 1e7 else Factors(matrix)
        except RuntimeError:
            raise ConvergenceError("the linear system of a policy is singular in float64") from None
