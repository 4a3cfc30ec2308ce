"""Nested tuples that differ only in where their arrays lie, so that one compiled call can work on many of them.

The call gets one of the tuples, and a row of addresses for each. Addresses hold no references: they are valid while
the caller keeps the arrays alive.
"""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

_NUMBERS = frozenset({float, int, bool})


def locate(value: tuple[Any, ...]) -> tuple[Hashable, list[int]]:
    """All that `relocate` leaves as it is in a nested tuple, and the addresses of its arrays."""
    layout: list[Any] = []
    addresses: list[int] = []
    _walk(value, layout, addresses)
    return tuple(layout), addresses


def _walk(items: tuple[Any, ...], layout: list[Any], addresses: list[int]) -> None:
    layout += type(items), *map(type, items)
    for item in items:
        if type(item) in _NUMBERS:
            layout.append(item)
        elif isinstance(item, np.ndarray):
            layout += item.dtype, item.shape, item.strides, item.flags.writeable
            addresses.append(item.ctypes.data)
        elif isinstance(item, tuple):
            _walk(item, layout, addresses)
        else:
            layout.append(item if isinstance(item, np.number | np.bool_ | str) else id(item))


def _relocate(context: Any, value: Any, addresses: Any) -> Any:
    """A borrowed value, with its arrays at the addresses that `locate` gave for another with the same layout."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = context.make_array(addresses)(context, builder, args[1]).data
        columns = itertools.count()

        def moved(kind: Any, item: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, item)
                address = builder.load(builder.gep(row, [context.get_constant(types.intp, next(columns))]))
                # LLVM may then load it only where it is used.
                address.set_metadata("invariant.load", builder.module.add_metadata([]))
                array.data = builder.inttoptr(address, array.data.type)
                return array._getvalue()
            if isinstance(kind, types.BaseTuple):
                for i, field in enumerate(kind):
                    item = builder.insert_value(item, moved(field, builder.extract_value(item, i)), i)
                return item
            context.nrt.incref(builder, kind, item)
            return item

        return moved(value, args[0])

    return value(value, addresses), generate


relocate = intrinsic(_relocate)
