"""Operators that fill a shape with one value."""

import math

import numpy as np

from dotms._ir.dims import Shape, differ
from dotms._ir.dtypes import FLOAT32, STRING, Array, code_of, dtype_of
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator, Rearrangement
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import INTEGERS, NUMBERS_AND_BOOL, require, require_kind, require_sizes


def requested_shape(shape: Fact) -> Shape:
    """The sizes that a shape input holds."""
    require_kind(shape, INTEGERS, "the shape")
    require(shape.rank <= 1, f"the shape must be a vector, but has rank {shape.rank}")
    return require_sizes(shape.dims())


@operator()
class Fill(Rearrangement):
    value_inputs = (1,)

    def infer(self, value: Fact, shape: Fact) -> Fact:
        require(not differ(value.size, 1), "the value must be a scalar")
        return Fact(value.dtype, requested_shape(shape))

    def run(self, value: Array, shape: Array) -> Array:
        return np.full(ints(shape), value.reshape(()), value.dtype)


@populates("v0", "Fill", Fill)
def _v0_fill(source: Source) -> Operator | Recipe:
    if len(source.inputs) == 1:
        return Recipe(Fill(), [*source.inputs, source.table.dims.astype(np.int32)])
    return Fill()


@operator()
class FillV2(Rearrangement):
    """Fill, with its inputs the other way round."""

    value_inputs = (0,)
    data_inputs = slice(1, 2)

    def infer(self, shape: Fact, value: Fact) -> Fact:
        return Fill().infer(value, shape)

    def run(self, shape: Array, value: Array) -> Array:
        return Fill().run(value, shape)


@operator()
class ConstantOfShape(Operator):
    data_type: int = 0
    value: tuple[float, ...] = ()

    value_inputs = (0,)

    def infer(self, shape: Fact) -> Fact:
        dtype = dtype_of(self.data_type)
        require(dtype != STRING, "data_type must not be string")
        require(len(self.value) == 1, f"value must hold one number, not {len(self.value)}")
        require(dtype.kind not in INTEGERS or not math.isnan(self.value[0]), f"{dtype} cannot hold the value NaN")
        return Fact(dtype, requested_shape(shape))

    def run(self, shape: Array) -> Array:
        dtype, (value,) = dtype_of(self.data_type), self.value
        if dtype.kind in INTEGERS:  # Stored as a float32, the largest integer has been rounded out of range.
            value = int(min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max))
        return np.full(ints(shape), value, dtype)


@populates("v0", "ConstantOfShape", ConstantOfShape)
def _v0_constant_of_shape(source: Source) -> Operator:
    if len(source.table.value):
        return source.build(ConstantOfShape)
    # Release 1.0 kept a float32 value in the slot that became dataType.
    return ConstantOfShape(code_of(FLOAT32), (float(np.int32(source.table.data_type).view(np.float32)),))


class _FilledLike(Operator):
    def infer(self, x: Fact) -> Fact:
        require_kind(x, NUMBERS_AND_BOOL)
        return x.like()


@operator(v0="ZerosLike")
class ZerosLike(_FilledLike):
    def run(self, x: Array) -> Array:
        return np.zeros(x.shape, x.dtype)


@operator(v0="OnesLike")
class OnesLike(_FilledLike):
    def run(self, x: Array) -> Array:
        return np.ones(x.shape, x.dtype)
