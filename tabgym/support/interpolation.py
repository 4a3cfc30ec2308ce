"""A smooth function of a count n >= 1 as a table of polynomials, which is several times quicker than `pow`.

Each octave of n is cut into equal pieces, so the leading bits of n as a float name its piece, and the others its
place there. A power law of exponent up to 8 is matched to 1e-11 of its value, and an exponential decay to 1e-13 of
its start. The first whole numbers each begin a piece, and are exact.
"""

import math
from collections.abc import Callable

import numpy as np

from tabgym.support.arrays import Floats, aligned_zeros, read_only
from tabgym.support.jit import from_bits, inline, multiply_add, to_bits

TERMS = 8
"""The coefficients of a piece, which fill one cache line."""
_PIECE_BITS = 5
PIECES_PER_OCTAVE = 2**_PIECE_BITS
OCTAVES = 48
"""Counts past 2**48, which take months to reach, give the value there."""

_PLACE_BITS = 52 - _PIECE_BITS
_PIECE_MASK = -(2**_PLACE_BITS)
_FIRST_PIECE = 1023 * PIECES_PER_OCTAVE
_LARGEST = 2.0**OCTAVES - 1
_NODES = np.array([(1 - math.cos(math.pi * i / (TERMS - 1))) / 2 for i in range(TERMS)])
_SMALLEST_NORMAL = np.finfo(float).tiny


def tabulate(function: Callable[[float], float]) -> Floats:
    """The table for `interpolate`, from the function's values at the Chebyshev points of each piece."""
    octave, piece = np.divmod(np.arange(OCTAVES * PIECES_PER_OCTAVE), PIECES_PER_OCTAVE)
    points = np.ldexp(1 + (piece + _NODES[:, None]) / PIECES_PER_OCTAVE, octave)
    terms = np.reshape(list(map(function, points.ravel().tolist())), points.shape)
    # Newton's divided differences, and then his form multiplied out. A linear solver would differ between machines.
    for k in range(1, TERMS):
        terms[k:] = (terms[k:] - terms[k - 1 : -1]) / (_NODES[k:] - _NODES[:-k])[:, None]
    for k in reversed(range(TERMS - 1)):
        terms[k:-1] -= _NODES[k] * terms[k + 1 :]
    terms = np.ldexp(terms, np.outer(range(TERMS), _PIECE_BITS - octave))
    terms[abs(terms) < _SMALLEST_NORMAL] = 0  # arithmetic on subnormal numbers is very slow
    table = aligned_zeros(terms.T.shape, float)
    table[:] = terms.T
    return read_only(table)


@inline
def interpolate(table: Floats, n: float) -> float:
    """The tabulated function at n, or at the nearer end of its range."""
    n = n if n < _LARGEST else _LARGEST
    n = n if n > 1 else 1.0
    bits = to_bits(n)
    c = table[np.uint64((bits >> _PLACE_BITS) - _FIRST_PIECE)]
    x = n - from_bits(bits & _PIECE_MASK)
    # Estrin's scheme, whose chain of operations is half as long as Horner's.
    square = x * x
    lower = multiply_add(multiply_add(c[3], x, c[2]), square, multiply_add(c[1], x, c[0]))
    upper = multiply_add(multiply_add(c[7], x, c[6]), square, multiply_add(c[5], x, c[4]))
    return float(multiply_add(upper, square * square, lower))
