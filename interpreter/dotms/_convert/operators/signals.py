"""Fourier transforms, as matrix products. The last axis holds a real part, and maybe an imaginary one."""

import numpy as np

from dotms._convert import flow
from dotms._convert.emitter import Emitter, Size, Value, larger
from dotms._convert.operators.linear import matmul
from dotms._convert.operators.registry import translates
from dotms._errors import UnsupportedError
from dotms._ir.dtypes import DType

_LONGEST = 2**13  # Its matrix takes up to 1 GB.


@translates("DFT")
def dft(
    g: Emitter, x: Value, length: Value | None = None, axis: Value | int = -2, *, inverse: int, onesided: int
) -> Value:
    """A matrix product, so its cost grows with the square of the length. A fixed one may be up to 8,192."""

    def along(place: int) -> Value:
        whole = 2 * (x.size(place) - 1) if inverse and onesided else x.size(place)
        count = whole if length is None else length.items()[0]
        return _transformed(g, x.move_axis(place, -2), count, inverse, onesided).move_axis(-2, place)

    return flow.choose(g, (g.value(axis) + x.rank) % x.rank, range(x.rank - 1), along)


@translates("STFT")
def stft(
    g: Emitter, x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int
) -> Value:
    """A matrix product for each frame."""
    x = x.unsqueeze(2) if x.rank == 2 else x  # PyTorch leaves out the last axis.
    size = window.size(0) if window is not None else x.size(1) if length is None else length.items()[0]
    (hop,) = step.items()
    starts = g.range((x.size(1) - size) // hop + 1) * hop
    frames = x.take(starts.unsqueeze(1) + g.range(size), 1)
    return _transformed(g, frames if window is None else frames * window.unsqueeze(1), size, False, onesided)


def _transformed(g: Emitter, x: Value, length: Size, inverse: int, onesided: int) -> Value:
    """Along the last axis but one."""
    if isinstance(length, int) and length > _LONGEST:
        raise UnsupportedError(f"it is a matrix product here, which is too large for more than {_LONGEST:,} points")
    half, period = length // 2 + 1, larger(length, 1)
    taken = half if inverse and onesided else length
    x = x.slice(-2, 0, taken)
    sources, targets = g.range(x.size(-2)).unsqueeze(1), g.range(half if onesided and not inverse else length)
    turns = sources * targets % period
    cos, sin = (table.take(turns) for table in _circle(g, period, x.dtype))
    sin = sin if inverse else -sin
    if inverse and onesided:  # Each frequency also stands for its mirror image, unless it is its own.
        copies = 2 - (2 * sources % period).equals(0).cast(x.dtype)
        rows = [(cos * copies).unsqueeze(2), (-sin * copies).unsqueeze(2)]
    else:
        rows = [g.stack([cos, sin], 2), g.stack([-sin, cos], 2)]
    parts, width = x.length(-1), rows[0].length(2)
    matrix = g.stack(rows[:parts], 1).reshape(x.size(-2) * parts, targets.size(0) * width)
    y = matmul(g, x.reshape(*x.sizes()[:-2], x.size(-2) * parts), matrix)
    y = y.reshape(*x.sizes()[:-2], targets.size(0), width)
    return y / g.value(length).cast(x.dtype) if inverse else y


def _circle(g: Emitter, length: Size, dtype: DType) -> tuple[Value, Value]:
    """The cosines and sines of that many equal steps."""
    if isinstance(length, int):
        points = np.exp(2j * np.pi * np.arange(length) / length).round(15)
        return g.value(points.real, dtype), g.value(points.imag, dtype)
    angles = g.range(length).cast(dtype) / length.cast(dtype) * (2 * np.pi)
    return g.Cos(angles), g.Sin(angles)
