"""Quantization: the arithmetic between integers and real numbers, what callers see, and what the file records."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from dotms._errors import InputError
from dotms._ir.dtypes import FLOAT32, INT8, Array, DType

_BLOCK = 2**13  # Elements in float64 at a time, so that a large weight needs no larger temporary.


@dataclass(frozen=True, slots=True, eq=False)
class Encoding:
    """The real value of `q` is `(q - zero_point) * scale`. Compared by value."""

    dtype: DType
    scale: Array  # float64: one element, or one per index of `axis`.
    zero_point: Array  # int64, as long as `scale`.
    axis: int = 0

    @property
    def is_per_channel(self) -> bool:
        return len(self.scale) > 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return self.dtype, self.scale.tobytes(), self.zero_point.tobytes(), self.axis * self.is_per_channel

    def dequantize(self, q: Array) -> Array:
        """To float32, rounding once."""
        terms = (self.zero_point, self.scale, np.zeros(1))
        return affine(q, *(self._along_axis(term, q.ndim) for term in terms))

    def quantize(self, x: Array) -> Array:
        return quantize(x, self._along_axis(self.scale, x.ndim), self._along_axis(self.zero_point, x.ndim), self.dtype)

    def _along_axis(self, values: Array, rank: int) -> Array:
        return values.reshape((-1,) + (1,) * (rank - 1 - self.axis % rank) if len(values) > 1 else ())


def affine(q: Array, zero_point: Array, scale: Array, offset: Array) -> Array:
    """`(q - zero_point) * scale + offset` in float64, as float32. The parameters broadcast to `q`."""
    real = np.empty(q.shape, FLOAT32)
    blocks = np.nditer(
        [q, zero_point.astype(np.float64), scale, offset, real],
        ["buffered", "external_loop", "zerosize_ok"],
        [["readonly"], ["readonly"], ["readonly"], ["readonly"], ["writeonly"]],
        [np.float64] * 4 + [FLOAT32],
        casting="same_kind",
        buffersize=_BLOCK,
    )
    with blocks, np.errstate(all="ignore"):
        for values, zeros, scales, offsets, out in blocks:
            out[...] = (values - zeros) * scales + offsets
    return real


def quantize(x: Array, scale: Array, zero_point: Array, dtype: DType) -> Array:
    """Round halves away from zero, after adding the zero point, and saturate. NaN gives the lowest value."""
    exact = FLOAT32 if dtype.itemsize <= 2 else np.dtype(np.float64)
    limits = np.iinfo(dtype)
    with np.errstate(all="ignore"):
        x, scale = x.astype(exact, copy=False), scale.astype(exact)
        steps = x * (1 / scale) if dtype == INT8 else x / scale  # As the official kernels do; it decides halves.
        clipped = np.fmin(np.fmax(steps + zero_point.astype(exact), limits.min), limits.max)
        return np.asarray(round_half_away(clipped)).astype(dtype)


def round_half_away(x: Array) -> Array:
    just_under_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))  # 0.5 itself would carry 0.49999997 to 1.
    rounded: Array = np.trunc(x + np.copysign(just_under_half, x))
    return rounded


@dataclass(frozen=True, slots=True)
class Quantization:
    """The real value of `q` is `(q - zero_point) * scale`. Tuples have one element per channel."""

    scale: float | tuple[float, ...]
    zero_point: int | tuple[int, ...]

    def quantize(self, array: npt.ArrayLike, dtype: npt.DTypeLike, *, axis: int = 0) -> Array:
        """The nearest integers, saturating. `axis` is that of the channels, if there are several."""
        real = _numbers(array, "fiu", "numbers")
        try:
            target = np.dtype(dtype)
        except (TypeError, ValueError):
            raise InputError(f"{dtype!r} is not a dtype") from None
        if target.kind not in "iu" or target.itemsize > 4:
            raise InputError(f"quantized values are integers of at most 32 bits, not {target}")
        if np.isnan(real).any():
            raise InputError("NaN cannot be quantized")
        return self._encoding(target, real.shape, axis).quantize(real)

    def dequantize(self, array: npt.ArrayLike, *, axis: int = 0) -> Array:
        """The real values, as float32."""
        integers = _numbers(array, "iu", "integers")
        return self._encoding(integers.dtype, integers.shape, axis).dequantize(integers)

    def _encoding(self, dtype: DType, shape: tuple[int, ...], axis: int) -> Encoding:
        scale, zero_point = np.array(self.scale, np.float64, ndmin=1), np.array(self.zero_point, np.int64, ndmin=1)
        channels = max(len(scale), len(zero_point))
        if channels > 1 and not (-len(shape) <= axis < len(shape) and shape[axis] == channels):
            raise InputError(f"axis {axis} of the array must have {channels} channels, but its shape is {list(shape)}")
        return Encoding(dtype, scale, zero_point, axis)


def _numbers(given: npt.ArrayLike, kinds: str, expected: str) -> Array:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected an array of {expected}: {error}") from None
    if array.dtype.kind not in kinds:
        raise InputError(f"expected an array of {expected}, but got {array.dtype}")
    return array


@dataclass(frozen=True, slots=True, eq=False)
class StoredQuantization:
    """What the file says of a tensor's integers, once they are unpacked. At least one part is not empty."""

    records: Array
    """A structured array with fields of QuantParam: one element per layer or per channel."""

    clusters: Array
    """If not empty, the real value of `q` is `clusters[q + 128]`."""

    axis: int | None = 0
    """That of the channels, if there are several records. None if it cannot be told, for the reason that follows."""

    axis_problem: str = ""

    def encoding(self, dtype: DType, axis: int) -> Encoding:
        return Encoding(dtype, self.records["scale"].copy(), self.records["zero_point"].astype(np.int64), axis)

    def public(self) -> Quantization | None:
        if len(self.clusters):
            return None
        scale, zero_point = (tuple(self.records[field].tolist()) for field in ("scale", "zero_point"))
        return Quantization(scale[0], zero_point[0]) if len(scale) == 1 else Quantization(scale, zero_point)
