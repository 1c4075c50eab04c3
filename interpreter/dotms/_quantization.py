"""The quantization of a tensor: as the file records it, and as callers see it."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from dotms._dtypes import Array, DType
from dotms._encoding import Encoding
from dotms._errors import InputError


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
    """A structured array with the fields of QuantParam: one element per layer or per channel."""

    clusters: Array
    """If not empty, the real value of `q` is `clusters[q + 128]`."""

    def encoding(self, dtype: DType, axis: int = 0) -> Encoding:
        return Encoding(dtype, self.records["scale"].copy(), self.records["zero_point"].astype(np.int64), axis)

    def public(self) -> Quantization | None:
        if len(self.clusters):
            return None
        scale, zero_point = (tuple(self.records[field].tolist()) for field in ("scale", "zero_point"))
        return Quantization(scale[0], zero_point[0]) if len(scale) == 1 else Quantization(scale, zero_point)
