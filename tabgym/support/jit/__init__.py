"""Compilation. Every use of Numba's internals is in this package."""

from tabgym.support.jit.decorators import bind, in_place, inline, inline_in_place, kernel
from tabgym.support.jit.intrinsics import (
    borrow,
    from_bits,
    fused_multiply_add,
    multiply_add,
    multiply_high,
    opaque,
    pick,
    prefetch,
    to_bits,
)

__all__ = [
    "bind",
    "borrow",
    "from_bits",
    "fused_multiply_add",
    "in_place",
    "inline",
    "inline_in_place",
    "kernel",
    "multiply_add",
    "multiply_high",
    "opaque",
    "pick",
    "prefetch",
    "to_bits",
]
