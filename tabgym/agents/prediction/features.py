"""Features and their eligibility traces as compiled rules read them: whole, or only the entries that are not 0.

A rule is written once for both. Where `columns` and `live` are None, it compiles to loops over whole rows.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from tabgym.support.arrays import Floats, Ints, read_only, segment_ids
from tabgym.support.jit import inline

COUNT = -1
"""The entry of `live` that holds the length of the list before it."""


class Features(NamedTuple):
    """Feature `columns[s, i]` of state s is `values[s, i]`. Without `columns`, that is feature i."""

    values: Floats
    columns: Ints | None


def by_state(table: Any) -> Features:
    """A table in either form of `checked_features`. Short sparse rows are padded with zeros."""
    if not sp.issparse(table):
        return Features(read_only(table), None)
    states = segment_ids(table.indptr)
    places = states, np.arange(len(states)) - table.indptr[states]
    shape = table.shape[0], places[1].max(initial=0) + 1
    values, columns = np.zeros(shape), np.zeros(shape, np.uint32)
    values[places], columns[places] = table.data, table.indices
    return Features(read_only(values), read_only(columns))


def peaks(table: Any) -> Floats:
    """(d,): the largest size of each feature."""
    largest = abs(table).max(axis=0)
    return np.ravel(largest.toarray() if sp.issparse(largest) else largest)


def longest_square(table: Any) -> float:
    """The largest squared length of a state's feature vector, or 1 if all are 0."""
    return float((table**2).sum(axis=1).max()) or 1.0


def unit_scale(table: Any) -> Floats:
    """Factors that make the features' peaks equal, and the longest row's length 1."""
    largest = peaks(table)
    scale = 1 / np.where(largest > 0, largest, np.inf)
    return np.asarray(scale / np.sqrt(longest_square(table * scale)))


def live_features(phi: Features, trace: Floats) -> Ints | None:
    """For sparse features, a list of those whose trace is not 0, with room for all."""
    if phi.columns is None:
        return None
    live, found = np.zeros(len(trace) + phi.columns.shape[1] + 1, np.uint32), np.flatnonzero(trace)
    live[: len(found)], live[COUNT] = found, len(found)
    return live


@inline
def entry(phi: Features, state: int, i: int) -> tuple[Any, float]:
    """The number and the value of a state's i-th feature, for i below `phi.values.shape[1]`."""
    return _look_up(phi.columns, (state, i), i), phi.values[state, i]


@inline
def error_term(phi: Features, state: int, next_state: int, i: int, discount: float, w: Floats) -> float:
    """What the two states' i-th features add to the TD error."""
    j, x = entry(phi, state, i)
    k, y = entry(phi, next_state, i)
    return float(discount * y * w[k] - x * w[j])


@inline
def add_features(phi: Features, state: int, factor: float, weights: Floats) -> None:
    """Add a multiple of a state's features to some weights."""
    for i in range(phi.values.shape[1]):
        j, x = entry(phi, state, i)
        weights[j] += factor * x


@inline
def add_to_trace(trace: Floats, live: Any, j: int, amount: float) -> None:
    """Make a feature eligible."""
    if live is not None:  # noqa: SIM102 (Numba drops the branch only if this test stands alone)
        if trace[j] == 0 and amount != 0:
            live[live[COUNT]] = j
            live[COUNT] += 1
    trace[j] += amount


@inline
def n_eligible(trace: Floats, live: Any) -> int:
    """How many features may have a trace."""
    return len(trace) if live is None else int(live[COUNT])


@inline
def eligible(live: Any, i: int) -> Any:
    """The i-th feature that may have a trace."""
    return _look_up(live, i, i)


@inline
def drop_faded(trace: Floats, live: Any) -> None:
    """Strike from the list the features whose trace has become 0."""
    if live is not None:
        kept = 0
        for i in range(live[COUNT]):
            j = live[kept] = live[i]
            kept += trace[j] != 0
        live[COUNT] = kept


@inline
def _look_up(table: Any, place: Any, default: int) -> Any:
    if table is None:
        return default
    return np.int64(table[place])
