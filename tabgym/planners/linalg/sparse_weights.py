"""The least-norm solution of TD's linear equations in sparse features, which may be dependent."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from tabgym.inference.projection import are_disjoint
from tabgym.inference.regression.whitening import whitener
from tabgym.planners.linalg.linear import System
from tabgym.support import checks
from tabgym.support.arrays import Floats

SHIFT = 1e-12
"""Added to the diagonal of scaled equations, so that those of dependent features can be factored."""
GRAM_SHIFT = 1e-10
"""The same for a Gram matrix that is inverted twice, which leaves noise of (rounding / shift)^2."""
NOISE, SOLVED = 1e-12, 1e-6
"""Iteration aims at the first residual, and has failed above the second. Both are shares of the right side."""

Operator = Callable[[Floats], Floats]


def sparse_weights(
    phi: Any, visits: Floats, near: Any, b: Floats, product: Operator, width: int = 0
) -> Floats:
    """The weights with A w = b that have no part which the visited states cannot see.

    Args:
        phi: The sparse (S, d) features, which may be dependent.
        visits: (S,): how much each state counts in the equations.
        near: A sparse (d, d) matrix that is A, or close enough to precondition it.
        b: (d,): the right side.
        product: The function from w to A w.
        width: The chain's `band_width`, which lets disjoint features do without factors that would fill in.
    """
    sizes, squares = visits @ abs(phi), visits @ phi**2
    used = np.flatnonzero(np.minimum(sizes, squares) > np.finfo(float).tiny)
    if not b[used].any():
        return np.zeros(len(b))
    spread = sp.eye_array(len(b), format="csc")[:, used]
    seen, disjoint = phi[visits > 0] @ spread, are_disjoint(phi)
    # Each equation becomes a mean TD error, so that rarely visited features are solved for as well as the others.
    rows, columns = sp.diags_array(1 / sizes[used]) @ spread.T, sizes[used] / squares[used]
    scaled = rows @ near @ spread @ sp.diags_array(columns)
    system = System(scaled + SHIFT * sp.eye_array(len(used)), min(width, len(used)) if disjoint else 0)
    visible = np.asarray if disjoint else _row_space_filter(seen)

    def precondition(errors: Floats) -> Floats:
        return visible(columns * system.solve(errors))

    def solve(times: Operator, right: Floats, goal: float) -> Floats | None:
        return _iterated(lambda w: rows @ times(spread @ w), rows @ right, precondition, goal)

    # If a reward of 1 per step has no values, as in a loop at gamma = 1, only least squares has a single answer.
    singular = solve(near.dot, visits @ phi, SOLVED) is None
    weights = None if singular else solve(product, b, NOISE)
    if weights is None:
        checks.memory(f"solving for {len(used):,} weights", 48 * len(used) ** 2)
        basis = whitener((seen.T @ sp.diags_array(visits[visits > 0]) @ seen).toarray())
        A = np.array([product(spread @ column)[used] for column in basis.T]) @ basis
        weights = basis @ np.linalg.lstsq(A.T, b[used] @ basis)[0]
    return np.asarray(spread @ weights)


def _row_space_filter(rows: Any) -> Operator:
    """A map that removes the part of the weights that no row sees, and keeps nearly all of the rest."""
    squares = (rows**2).sum(axis=1)
    gram = rows.T @ sp.diags_array(1 / np.where(squares > 0, squares, np.inf)) @ rows
    system = System(gram + GRAM_SHIFT * gram.diagonal().max() * sp.eye_array(gram.shape[0]), 0)
    # The last product removes the noise that the solutions have where the matrix is singular.
    return lambda weights: gram @ system.solve(system.solve(gram @ weights))


def _iterated(product: Operator, b: Floats, precondition: Operator, goal: float) -> Floats | None:
    """A solution by flexible GMRES, restarted while that halves the residual, or None if it finds none."""
    from scipy.sparse.linalg import LinearOperator, gcrotmk

    A, M = (LinearOperator((len(b), len(b)), apply, dtype=float) for apply in (product, precondition))
    scale = np.abs(b).max() or 1.0
    x, residual = np.zeros(len(b)), b / scale
    first = size = np.linalg.norm(residual)
    while size > goal * first:
        trial = x + gcrotmk(A, residual, M=M, rtol=1e-7, atol=goal * first / 2, maxiter=1, m=100, k=1)[0]
        residual = b / scale - product(trial)
        if not np.linalg.norm(residual) < size / 2:
            break
        x, size = trial, np.linalg.norm(residual)
    return scale * x if size <= SOLVED * first else None
