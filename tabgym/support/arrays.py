"""Array types, and small operations on arrays that are cut into segments by an array of offsets."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

SHORT_ROW = 16
CACHE_LINE, HUGE_PAGE = 64, 2**21

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    """Lock `array` against writes, and return it."""
    array.flags.writeable = False
    return array


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """`np.zeros`, for a table that is read at random: its rows span as few cache lines and pages as they can."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < HUGE_PAGE // 32:
        return np.zeros(shape, dtype)
    unit = HUGE_PAGE if size >= HUGE_PAGE // 2 else CACHE_LINE
    # NumPy asks for huge pages only for two or more.
    memory = np.zeros((-(-size // unit) + 1) * unit, np.uint8)
    start = -memory.ctypes.data % unit
    return np.ndarray(shape, dtype, memory, start)


def joined(arrays: Sequence[Any]) -> Array:
    """The entries of some arrays, flat. NumPy would let go of the GIL for each, which slows two threads down."""
    if len({array.dtype for array in arrays}) > 1 or not all(array.flags.c_contiguous for array in arrays):
        return np.concatenate(arrays, axis=None)
    return np.frombuffer(bytearray().join(arrays), arrays[0].dtype)


def stacked(arrays: Sequence[Array]) -> Array:
    """`np.stack`, by way of `joined`."""
    if len(shapes := {array.shape for array in arrays}) != 1:
        raise ValueError(f"tables of the shapes {sorted(shapes)} cannot be stacked")
    return joined(arrays).reshape(len(arrays), *arrays[0].shape)


def reduce_rows(operation: np.ufunc, table: Array) -> Array:
    """`operation.reduce(table, axis=1)`, for an operation whose order does not matter, such as `np.maximum`."""
    # NumPy starts a loop per row, which on short rows takes several times as long as the work.
    columns = np.asfortranarray(table) if table.shape[1] <= SHORT_ROW else table
    return np.asarray(operation.reduce(columns, axis=1))


def offsets_from_sizes(sizes: Ints) -> Ints:
    """Offsets such that segment i is `offsets[i]:offsets[i + 1]`."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def segment_ids(offsets: Ints) -> Ints:
    """For each element, the number of the segment that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def segment_sums(values: Floats, offsets: Ints) -> Floats:
    """The sum of each segment; 0 for an empty one."""
    sums = np.zeros(len(offsets) - 1)
    filled = offsets[1:] > offsets[:-1]
    sums[filled] = np.add.reduceat(values, offsets[:-1][filled])
    return sums


def run_starts(*columns: Array) -> Ints:
    """The rows of a sorted table that differ from the row before in some column."""
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(differs)
