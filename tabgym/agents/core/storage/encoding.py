"""Plain Python values as JSON, with their arrays kept apart."""

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np

from tabgym.agents.core.schedules import Decay, ExponentialDecay, LinearDecay, Rate
from tabgym.support.arrays import Array

SCHEDULES: dict[str, Any] = {"decay": Decay, "linear": LinearDecay, "exponential": ExponentialDecay}
BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
}


class UnstorableError(ValueError):
    """A value holds something other than numbers, text, arrays and containers of them."""


def encode(value: Any, arrays: dict[str, Array], prefix: str) -> Any:
    """A JSON value. The arrays within `value` are added to `arrays`, under names that start with `prefix`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, prefix) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        key = f"{prefix}.{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if type(value).__module__.startswith("scipy.sparse.") and getattr(value, "ndim", 0) == 2:
        table = value.tocsr()
        return {"csr": each([table.data, table.indices, table.indptr]), "shape": each(table.shape)}
    for name, kind in SCHEDULES.items():
        if isinstance(value, kind):
            return {name: each(value)}
    if isinstance(value, Rate):
        return {"rate": each(value[:-1])}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, set):
        return {"set": each(value)}
    if isinstance(value, collections.deque):
        return {"deque": each(value), "maxlen": value.maxlen}
    if isinstance(value, dict):
        return {"keys": each(value), "values": each(value.values())}
    if isinstance(value, np.random.Generator):
        return {"generator": encode(value.bit_generator.state, arrays, prefix)}
    raise UnstorableError(f"a {type(value).__name__}")


def decode(encoded: Any, arrays: Mapping[str, Array], like: Any = None) -> Any:
    """The inverse of `encode`. A named tuple, a special dict or a sparse matrix takes its class from `like`."""

    def each(items: list[Any]) -> list[Any]:
        return [decode(item, arrays) for item in items]

    match encoded:
        case list():
            return each(encoded)
        case {"array": key}:
            return arrays[key].copy()
        case {"csr": parts, "shape": shape}:
            import scipy.sparse as sp

            table = sp.csr_array(tuple(each(parts)), tuple(shape))
            table.check_format(full_check=True)
            return type(like)(table) if sp.issparse(like) else table
        case {"rate": fields}:
            return Rate._make(each(fields))
        case {"tuple": items} if hasattr(like, "_make"):
            return like._make(decode(item, arrays, field) for item, field in zip(items, like, strict=True))
        case {"tuple": items}:
            return tuple(each(items))
        case {"set": items}:
            return set(each(items))
        case {"deque": items, "maxlen": maxlen}:
            return collections.deque(each(items), maxlen)
        case {"keys": keys, "values": values}:
            mapping = like.copy() if isinstance(like, dict) else {}
            mapping.clear()
            mapping.update(dict(zip(each(keys), each(values), strict=True)))
            return mapping
        case {"generator": fields}:
            state = decode(fields, arrays)
            generator = np.random.Generator(BIT_GENERATORS[state["bit_generator"]]())
            generator.bit_generator.state = state
            return generator
        case dict():
            ((name, fields),) = encoded.items()
            return SCHEDULES[name](*fields)
    return encoded
