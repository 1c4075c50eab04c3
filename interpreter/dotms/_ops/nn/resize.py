"""Resize the H and W of NHWC images."""

import math
from enum import IntEnum

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dims import Dim, Shape, differ, unknown, unknown_shape
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ir.tensor import Layout
from dotms._ir.tracing import traced_call
from dotms._ops.nn.epilogue import working_dtype
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import FLOATS, NUMBERS, require, require_kind, require_rank, require_sizes

_TABLE_BYTES = 256  # What making the taps of one output index takes.
_SIMPLE_FRACTION = 256  # Scales with no larger a denominator multiply realistic sizes exactly in float32.


class ResizeMethod(IntEnum):
    LINEAR = 0
    NEAREST = 1
    CUBIC = 2


class CoordinateTransformMode(IntEnum):
    ASYMMETRIC = 0
    ALIGN_CORNERS = 1
    HALF_PIXEL = 2


@operator()
class Resize(Operator):
    """Resample to the size that the second input gives (as sizes, scales or one zoom), else the attributes."""

    method: ResizeMethod = ResizeMethod.LINEAR
    new_height: int = 0
    new_width: int = 0
    preserve_aspect_ratio: bool = False
    coordinate_transform_mode: CoordinateTransformMode = CoordinateTransformMode.ASYMMETRIC
    cubic_coeff: float = 0.0

    value_inputs = (1,)

    keeps_samples_apart = True

    def infer(self, x: Fact, size: Fact | None = None) -> Fact:
        if self.preserve_aspect_ratio:
            raise UnsupportedError("preserve_aspect_ratio is not supported")
        if self.method is not ResizeMethod.NEAREST:
            require_kind(x, FLOATS)
        require_rank(x, 4)
        require(self.method is not ResizeMethod.CUBIC or math.isfinite(self.cubic_coeff), "cubic_coeff must be finite")
        sizes = (self.new_height, self.new_width) if size is None else _sizes_from(size, x.shape[1:3])
        for old, new in zip(x.shape[1:3], require_sizes(sizes, "the new size"), strict=True):
            if 0 in (old, new) and differ(old, new):
                raise InvalidModelError(f"a size of {old} cannot be resized to {new}")
        return x.like(shape=(x.shape[0], *sizes, x.shape[3]))

    def run(self, x: Array, size: Array | None = None) -> Array:
        shape = self.infer(Fact(x.dtype, x.shape), None if size is None else Fact(size.dtype, size.shape, size)).sizes
        if not x.size:
            return np.empty(shape, x.dtype)
        result = x
        for axis in (1, 2):
            indices, weights = self.taps(x.shape[axis], shape[axis])
            if self.method is ResizeMethod.NEAREST:
                result = result.take(indices[:, 0], axis)
            else:
                result = _blend(result, axis, indices, weights)
        return result.astype(x.dtype, copy=False)

    def scratch_bytes(self, x: Fact, size: Fact | None = None) -> int:
        batch, height, width, channels = self.infer(x, size).sizes
        elements = batch * height * max(width, x.sizes[2]) * channels
        return elements and 4 * elements * working_dtype(x.dtype).itemsize + _TABLE_BYTES * max(height, width)

    def taps(self, size: int, output: int) -> tuple[Array, Array]:
        """For one axis, the source indices and their float32 weights, each [output, taps] with 1, 2 or 4 taps."""
        source = self._coordinates(size, output).astype(np.float64)[:, np.newaxis]
        if self.method is ResizeMethod.NEAREST:
            aligned = self.coordinate_transform_mode is CoordinateTransformMode.ALIGN_CORNERS
            indices, weights = np.floor(source + 0.5 if aligned else source), np.ones_like(source)
        elif self.method is ResizeMethod.LINEAR:
            indices = np.floor(source) + np.arange(2)
            weights = 1 - np.abs(source - indices)
        else:
            indices = np.floor(source) + np.arange(-1, 3)
            weights = _keys_kernel(np.abs(source - indices), self.cubic_coeff)
        return indices.clip(0, size - 1).astype(np.int64), weights.astype(np.float32)

    def _coordinates(self, size: int, output: int) -> Array:
        """Dividing in float32 as the official runtime does makes NEAREST choose the same pixels."""
        positions = np.arange(output, dtype=np.float32)
        if self.coordinate_transform_mode is CoordinateTransformMode.ALIGN_CORNERS:
            size, output = size - 1, output - 1
        if min(size, output) < 1:
            return np.zeros_like(positions)
        scale = np.float32(output) / np.float32(size)
        if self.coordinate_transform_mode is CoordinateTransformMode.HALF_PIXEL:
            centres: Array = np.maximum((positions + 0.5) / scale - 0.5, 0)
            return centres
        return positions / scale


def _sizes_from(given: Fact, old: Shape) -> Shape:
    require_kind(given, NUMBERS, "the size")
    if not given.is_static:
        return unknown_shape(2)
    if given.dtype.kind != "f" and given.size == 1:
        return tuple(size + (size - 1) * (given.dim("the zoom") - 1) for size in old)
    require(given.size in (2, 4), f"the size must have 2 or 4 elements, not {given.size}")
    spatial = slice(1, 3) if given.size == 4 else slice(2)
    if given.dtype.kind != "f":
        return given.dims()[spatial]
    if given.value is None:
        return unknown_shape(2)
    scales: list[float] = given.value.astype(np.float64).ravel().tolist()
    require(all(0 < scale < 2**31 for scale in scales), f"the scales {scales} are out of range")
    if len(scales) == 4 and scales[::3] != [1, 1]:
        raise UnsupportedError(f"only H and W can be resized, but the scales are {scales}")
    return tuple(map(_scaled, old, scales[spatial]))


def _scaled(size: Dim, scale: float) -> Dim:
    """The product, rounded half up."""
    numerator, denominator = scale.as_integer_ratio()
    if denominator <= _SIMPLE_FRACTION:
        return (2 * numerator * size + denominator) // (2 * denominator)
    return traced_call(_rounded_product, size, scale) if isinstance(size, int) else unknown()


def _rounded_product(size: int, scale: float) -> int:
    return math.floor(float(np.float32(scale) * np.float32(size)) + 0.5)


def _keys_kernel(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    weights: Array = np.where(distance <= 1, near, far)
    return weights


def _blend(x: Array, axis: int, indices: Array, weights: Array) -> Array:
    along_axis = (-1, *[1] * (x.ndim - 1 - axis))
    terms = (
        x.take(index, axis) * weight.reshape(along_axis) for index, weight in zip(indices.T, weights.T, strict=True)
    )
    total: Array = next(terms)
    for term in terms:
        total += term
    return total


@populates("v0", "Resize", Resize)
def _v0_resize(source: Source) -> Resize | Recipe:
    aligned = source.table.align_corners
    mode = CoordinateTransformMode.ALIGN_CORNERS if aligned else CoordinateTransformMode.ASYMMETRIC
    op = source.build(Resize, coordinate_transform_mode=mode)
    if len(source.inputs) != 2 or (size := source.inputs[1]).layout != Layout.NCHW or size.dims != (4,):
        return op
    if not isinstance(size.value, np.ndarray):
        raise UnsupportedError("a size in NCHW order must be a constant")
    return Recipe(op, (source.inputs[0], size.value[[0, 2, 3, 1]]))


@populates("v0", "Upsample", Resize)
def _v0_upsample(source: Source) -> Resize:
    methods = {"nearest": ResizeMethod.NEAREST, "linear": ResizeMethod.LINEAR}
    if source.table.mode not in methods:
        raise UnsupportedError(f"mode must be 'nearest' or 'linear', not {source.table.mode!r}")
    return Resize(methods[source.table.mode])
