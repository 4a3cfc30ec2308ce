"""Nested tuples that differ only in where their arrays lie, so that one compiled call can work on many of them.

The call gets one of the tuples, and a row of addresses for each. Addresses hold no references: they are valid while
the caller keeps the arrays alive.
"""

import itertools
from collections.abc import Callable, Hashable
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


def short_rows(value: Any, longest: int) -> tuple[int, ...]:
    """For each array in a nested tuple, the length of its rows. It is 0 if there are none, or they exceed `longest`."""
    if isinstance(value, tuple):
        return tuple(width for item in value for width in short_rows(item, longest))
    if not isinstance(value, np.ndarray):
        return ()
    return (value.shape[-1] if value.ndim > 1 and value.shape[-1] <= longest else 0,)


def _edit_arrays(context: Any, builder: Any, kind: Any, value: Any, edit: Callable[[Any, int], None]) -> Any:
    """Generate a copy of a borrowed value, in which `edit(array, position)` has changed each array's fields."""
    positions = itertools.count()

    def edited(kind: Any, item: Any) -> Any:
        if isinstance(kind, types.Array):
            edit(array := context.make_array(kind)(context, builder, item), next(positions))
            return array._getvalue()
        if isinstance(kind, types.BaseTuple):
            for i, field in enumerate(kind):
                item = builder.insert_value(item, edited(field, builder.extract_value(item, i)), i)
            return item
        context.nrt.incref(builder, kind, item)
        return item

    return edited(kind, value)


def _relocate(context: Any, value: Any, addresses: Any) -> Any:
    """A borrowed value, with its arrays at the addresses that `locate` gave for another with the same layout."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = context.make_array(addresses)(context, builder, args[1]).data

        def move(array: Any, position: int) -> None:
            address = builder.load(builder.gep(row, [context.get_constant(types.intp, position)]))
            # LLVM may then load it only where it is used.
            address.set_metadata("invariant.load", builder.module.add_metadata([]))
            array.data = builder.inttoptr(address, array.data.type)

        return _edit_arrays(context, builder, value, args[0], move)

    return value(value, addresses), generate


def _with_widths(context: Any, value: Any, widths: Any) -> Any:
    """A borrowed value whose `short_rows` are the constant `widths`. Loops over those rows can then be unrolled."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def fix(array: Any, position: int) -> None:
            if (last := array.shape.type.count - 1) > 0:
                width = builder.extract_value(args[1], position)
                known = builder.icmp_signed("!=", width, width.type(0))
                width = builder.select(known, width, builder.extract_value(array.shape, last))
                array.shape = builder.insert_value(array.shape, width, last)

        return _edit_arrays(context, builder, value, args[0], fix)

    return value(value, widths), generate


relocate = intrinsic(_relocate)
with_widths = intrinsic(_with_widths)
