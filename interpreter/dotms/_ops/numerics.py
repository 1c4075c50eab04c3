"""Array functions that NumPy lacks."""

import functools
import math

import numpy as np

from dotms._errors import InputError
from dotms._ir.dtypes import FLOAT16, FLOAT32, FLOAT64, Array, DType

_ERF_REACH = 6  # Beyond this, erf rounds to 1 even in float64.
_ERF_STEPS = 256  # Grid points per unit.
_ERF_DEGREES = {FLOAT32: 3, FLOAT64: 6}
_BLOCK = 2**16  # Elements in float64 at a time, so that a long sum needs no float64 copy of its terms.
_SHORT = 16  # So few terms lose no digits that matter.


def widen(x: Array) -> Array:
    """float16 as float32, for computations of several steps. Other dtypes pass through."""
    return x.astype(FLOAT32) if x.dtype == FLOAT16 else x


def long_sum(x: Array, axes: int | tuple[int, ...] | None = None) -> Array:
    """The sum over these axes, which stay with size 1. Floats are added in float64, and come back as `widen(x)`.

    NumPy's own sum is pairwise only along contiguous memory. Elsewhere, float32 stalls after some million terms.
    """
    if x.dtype.kind != "f":
        return np.asarray(np.add.reduce(x, axes, keepdims=True))
    return np.asarray(np.add.reduce(x, axes, FLOAT64, keepdims=True), np.promote_types(x.dtype, FLOAT32))


def running_sum(terms: Array, out: Array) -> None:
    """Fill `out` with the cumulative sums along the first axis, as precise as `long_sum`."""
    if terms.dtype.kind != "f" or len(terms) <= _SHORT:
        np.cumsum(terms, 0, out.dtype, out=out)
        return
    carried = np.zeros(terms.shape[1:])
    for block in _blocks(terms):
        sums = np.cumsum(terms[block], 0, FLOAT64)
        sums += carried
        out[block], carried = sums, sums[-1]


def add_rows(x: Array, positions: Array, rows: Array) -> Array:
    """A copy of `x` with `rows[i]` added to row `positions[i]`, as precise as `long_sum`. No position is negative."""
    result = x.copy()
    if rows.size:
        touched = np.unique(positions)
        sums = x[touched].astype(FLOAT64 if x.dtype.kind == "f" else x.dtype, copy=False)
        for block in _blocks(rows):
            np.add.at(sums, touched.searchsorted(positions[block]), rows[block].astype(sums.dtype, copy=False))
        result[touched] = sums
    return result


def _blocks(x: Array) -> list[slice]:
    """Of the first axis of an array that is not empty."""
    step = max(_BLOCK * len(x) // x.size, 1)
    return [slice(start, start + step) for start in range(0, len(x), step)]


def sigmoid(x: Array) -> Array:
    y: Array = np.exp(-x)
    y += 1
    return 1 / y


def leaky(x: Array, slope: Array | float) -> Array:
    """`x if x > 0 else slope * x`, without a mask, which is several times slower."""
    y: Array = np.minimum(x, 0)
    y *= slope
    y += np.maximum(x, 0)
    return y


def clamp(x: Array, low: float, high: float) -> Array:
    """The bounds may be outside the dtype's range, but not NaN. `high` wins where they cross."""
    if x.dtype.kind != "f":
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    return x.clip(low, high)


def erf(x: Array) -> Array:
    """The error function in float32 or float64, by a Taylor series around the nearest point of a grid."""
    offset = x.clip(-_ERF_REACH, _ERF_REACH) * _ERF_STEPS
    nearest = np.rint(offset)
    offset -= nearest
    index = (nearest + _ERF_REACH * _ERF_STEPS).astype(np.intp)
    highest, *others = _erf_coefficients(x.dtype)
    y: Array = highest.take(index, mode="clip")  # A NaN has no valid index; its offset carries it through.
    for coefficients in others:
        y *= offset
        y += coefficients.take(index, mode="clip")
    return y


@functools.cache
def _erf_coefficients(dtype: DType) -> list[Array]:
    """For each power of the offset (in grid steps), highest first, its coefficient at every grid point."""
    grid = np.linspace(-_ERF_REACH, _ERF_REACH, 2 * _ERF_REACH * _ERF_STEPS + 1)
    rows = [np.array(list(map(math.erf, grid)))]
    previous, derivative = np.zeros_like(grid), 2 / math.sqrt(math.pi) * np.exp(-grid * grid)
    for power in range(1, _ERF_DEGREES[dtype] + 1):
        rows.append(derivative / (math.factorial(power) * _ERF_STEPS**power))
        previous, derivative = derivative, -2 * (grid * derivative + (power - 1) * previous)  # Hermite's recurrence.
    return [row.astype(dtype) for row in reversed(rows)]


def check_divisor(a: Array, b: Array) -> None:
    if b.dtype.kind != "f" and a.size and np.count_nonzero(b) < b.size:
        raise InputError("integer division by zero")


def divide(a: Array, b: Array) -> Array:
    """Division as in C: an integer quotient is truncated toward zero."""
    if a.dtype.kind == "f":
        return a / b
    check_divisor(a, b)
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient
