"""Feature tables, and linear equations projected onto their span."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from tabgym.inference.regression.design import checked_rows
from tabgym.inference.regression.whitening import row_whitener
from tabgym.support import checks
from tabgym.support.arrays import Floats, read_only

SPARSE_BELOW = 1 / 16
"""Features count as sparse if every state has less than this share of them. Whole rows are vectorised."""


def feature_table(features: Any, n_states: int) -> Floats:
    """A read-only copy of `features`, dense or sparse, as (states, features)."""
    if sp.issparse(features):
        checks.memory("a dense table of these features", 32.0 * features.shape[0] * features.shape[-1])
        features = features.toarray()
    table = checked_rows("features", features)
    if len(table) != n_states:
        raise ValueError(f"features has {len(table)} rows, but there are {n_states} states")
    return read_only(np.array(table, order="C"))


def checked_features(features: Any, n_states: int) -> Any:
    """An (S, d) table, as a CSR array if it is sparse and as a read-only NumPy array otherwise."""
    if not (sp.issparse(features) and features.ndim == 2 and features.shape[0] == n_states):
        features = feature_table(features, n_states)
    if (features != 0).sum(axis=1).max() >= SPARSE_BELOW * features.shape[1]:
        return feature_table(features, n_states)
    table = sp.csr_array(features, copy=True)
    table.data = checks.finite("features", table.data)
    table.sum_duplicates()
    table.eliminate_zeros()
    return table


def are_disjoint(table: Any) -> bool:
    """Whether a table is sparse and no state has two features, as with one-hot features or state aggregation."""
    return bool(sp.issparse(table) and np.diff(table.indptr).max() <= 1)


def visited_basis(features: Floats, visits: Floats) -> Floats:
    """B such that `features @ B` is orthonormal over the visits. Weights B z have least norm.

    Equations must be formed from `features @ B`: products of the raw features would lose twice the digits.
    """
    return row_whitener(features[visits > 0] * np.sqrt(visits[visits > 0, None]))
