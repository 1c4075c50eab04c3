"""Arithmetic on two or more tensors."""

import functools
from enum import IntEnum

import numpy as np

from dotms._ir.dims import Dim, is_nonnegative, maximum, minimum, unknown
from dotms._ir.dtypes import FLOAT64, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, parameters
from dotms._ops.math.activation_type import ActivationType, apply_fused, fused_bounds
from dotms._ops.math.pointwise import Binary, map_dims
from dotms._ops.numerics import check_divisor, divide, widen
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import NUMBERS, NUMBERS_AND_BOOL, broadcast, require_kind, same_dtype, same_shape


class ShapeArithmetic(Binary):
    """An operator that models also use to compute shapes."""

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        raise NotImplementedError

    def run_on_dims(self, *inputs: Fact) -> Array | None:
        return map_dims(self.on_dims, inputs[0].dtype, *inputs)


@parameters
class FusedArithmetic(ShapeArithmetic):
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def infer(self, a: Fact, b: Fact) -> Fact:
        fused_bounds(self.activation_type)
        return super().infer(a, b)

    def run(self, a: Array, b: Array) -> Array:
        return apply_fused(self.function(a, b), self.activation_type)

    def run_on_dims(self, *inputs: Fact) -> Array | None:
        return super().run_on_dims(*inputs) if self.activation_type is ActivationType.NO_ACTIVATION else None


@operator(v0="Add")
class AddFusion(FusedArithmetic):
    function = np.add
    kinds = NUMBERS_AND_BOOL

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a + b


@operator(v0="Sub")
class SubFusion(FusedArithmetic):
    function = np.subtract

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a - b


@operator(v0="Mul")
class MulFusion(FusedArithmetic):
    function = np.multiply
    kinds = NUMBERS_AND_BOOL

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a * b


@operator(v0="Div")
class DivFusion(FusedArithmetic):
    def run(self, a: Array, b: Array) -> Array:
        return apply_fused(divide(a, b), self.activation_type)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return _truncated_quotient(a, b)


@operator(v0="RealDiv")
class RealDiv(ShapeArithmetic):
    def run(self, a: Array, b: Array) -> Array:
        return divide(a, b)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return _truncated_quotient(a, b)


def _truncated_quotient(a: Dim, b: Dim) -> Dim:
    """Dimensions divide by flooring, which truncates only if the quotient is exact or not negative."""
    if b != 0 and ((is_nonnegative(a) and is_nonnegative(b)) or a % b == 0):
        return a // b
    return unknown()


@operator(v0="FloorDiv")
class FloorDiv(ShapeArithmetic):
    def run(self, a: Array, b: Array) -> Array:
        check_divisor(a, b)
        return np.floor(widen(a) / b).astype(a.dtype, copy=False) if a.dtype.kind == "f" else a // b

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return unknown() if b == 0 else a // b


class Remainder(ShapeArithmetic):
    def run(self, a: Array, b: Array) -> Array:
        check_divisor(a, b)
        return super().run(a, b)


@operator(v0="FloorMod")
class FloorMod(Remainder):
    """The result has the divisor's sign."""

    function = np.mod

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return unknown() if b == 0 else a % b


@operator(v0="Mod")
class Mod(Remainder):
    """The result has the dividend's sign."""

    function = np.fmod

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a - _truncated_quotient(a, b) * b


@operator(v0="Maximum")
class Maximum(ShapeArithmetic):
    function = np.maximum
    kinds = NUMBERS_AND_BOOL

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return maximum(a, b)


@operator(v0="Minimum")
class Minimum(ShapeArithmetic):
    function = np.minimum
    kinds = NUMBERS_AND_BOOL

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return minimum(a, b)


@operator(v0="SquaredDifference")
class SquaredDifference(Binary):
    def run(self, a: Array, b: Array) -> Array:
        difference: Array = a - b
        difference *= difference
        return difference


@operator(v0="BiasAdd")
class BiasAdd(Binary):
    """The bias matches the trailing dimensions, whatever `format` says."""

    format: int = 0

    function = np.add

    def infer(self, a: Fact, b: Fact) -> Fact:
        return a.like(shape=same_shape(a.shape, super().infer(a, b).shape, "the shapes of the input and the sum"))


@operator()
class PowFusion(Binary):
    """`(scale * a + shift) ** b`, in the dtype of `a`."""

    scale: float = 1.0
    shift: float = 0.0

    def infer(self, a: Fact, b: Fact) -> Fact:
        require_kind(b, NUMBERS, "the exponent")
        return super().infer(a, b.like(dtype=a.dtype))

    def run(self, a: Array, b: Array) -> Array:
        base = widen(a) if (self.scale, self.shift) == (1, 0) else self.scale * widen(a) + self.shift
        if base.dtype.kind != "f" and (b.dtype.kind == "f" or (b < 0).any()):
            base = base.astype(FLOAT64)
        # Integer powers wrap as products do. The wide type keeps a large exponent from wrapping first.
        dtype = base.dtype if base.dtype.kind == "f" else np.uint64
        power: Array = base.astype(dtype, copy=False) ** b.astype(dtype, copy=False)
        return power.astype(a.dtype, copy=False)


@populates("v0", "Power", PowFusion)
def _v0_power(source: Source) -> Recipe:
    exponent = [np.array([source.table.power], np.float32)] if len(source.inputs) == 1 else []
    return Recipe(source.build(PowFusion), [*source.inputs, *exponent])


class EltwiseMode(IntEnum):
    PROD = 0
    SUM = 1
    MAXIMUM = 2


_ELTWISE: dict[EltwiseMode, np.ufunc] = {
    EltwiseMode.PROD: np.multiply,
    EltwiseMode.SUM: np.add,
    EltwiseMode.MAXIMUM: np.maximum,
}


class Fold(Operator):
    """Combines any number of inputs that broadcast, from the left."""

    def infer(self, first: Fact, *others: Fact) -> Fact:
        require_kind(first, NUMBERS, "the inputs")
        return Fact(same_dtype(first, *others), broadcast(first.shape, *(other.shape for other in others)))

    def elementwise_inputs(self, count: int) -> int:
        return count


@operator(v0="Eltwise")
class Eltwise(Fold):
    mode: EltwiseMode = EltwiseMode.PROD

    def run(self, *inputs: Array) -> Array:
        return functools.reduce(_ELTWISE[self.mode], inputs)


@operator(v0="AddN")
class AddN(Fold):
    def run(self, *inputs: Array) -> Array:
        return functools.reduce(np.add, inputs)
