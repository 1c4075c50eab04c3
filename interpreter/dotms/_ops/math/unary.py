"""Mathematical functions of one tensor."""

import math

import numpy as np

from dotms._errors import InputError
from dotms._ir.dims import differ
from dotms._ir.dtypes import BOOL, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, parameters
from dotms._ops.math.pointwise import Unary, map_dims
from dotms._ops.numerics import clamp, erf, widen
from dotms._ops.registry import operator, populates
from dotms._ops.rules import NUMBERS, require, require_kind


@operator(v0="Abs")
class Abs(Unary):
    function = np.abs
    kinds = NUMBERS


@operator(v0="Neg")
class Neg(Unary):
    function = np.negative
    kinds = NUMBERS

    def run_on_dims(self, *inputs: Fact) -> Array:
        return map_dims(lambda dim: -dim, inputs[0].dtype, *inputs)


@operator(v0="Square")
class Square(Unary):
    function = np.square
    kinds = NUMBERS


class Rounding(Unary):
    kinds = NUMBERS

    def run(self, x: Array) -> Array:
        return super().run(x) if x.dtype.kind == "f" else x


@operator(v0="Ceil")
class Ceil(Rounding):
    function = np.ceil


@operator(v0="Floor")
class Floor(Rounding):
    function = np.floor


@operator(v0="Round")
class Round(Rounding):
    """Halves go to the even neighbour."""

    function = np.rint


@operator(v0="Sqrt")
class Sqrt(Unary):
    function = np.sqrt


@operator(v0="Rsqrt")
class Rsqrt(Unary):
    def run(self, x: Array) -> Array:
        y: Array = 1 / np.sqrt(widen(x))
        return y.astype(x.dtype, copy=False)


@operator(v0="Reciprocal")
class Reciprocal(Unary):
    function = np.reciprocal


@operator(v0="Log")
class Log(Unary):
    function = np.log


@operator()
class Log1p(Unary):
    function = np.log1p


@operator(v0="Exp")
class ExpFusion(Unary):
    """`base ** (scale * x + shift)`, where a base of -1 means e."""

    base: float = -1.0
    scale: float = 1.0
    shift: float = 0.0

    def infer(self, x: Fact) -> Fact:
        require(self.base == -1 or self.base > 0, f"base must be positive or -1, but is {self.base}")
        return super().infer(x)

    def run(self, x: Array) -> Array:
        exponent = widen(x) if (self.scale, self.shift) == (1, 0) else self.scale * widen(x) + self.shift
        y: Array = np.exp(exponent) if self.base == -1 else np.power(self.base, exponent)
        return y.astype(x.dtype, copy=False)


@operator()
class Erf(Unary):
    def run(self, x: Array) -> Array:
        return erf(widen(x)).astype(x.dtype, copy=False)


@operator(v0="Sin")
class Sin(Unary):
    function = np.sin


@operator(v0="Cos")
class Cos(Unary):
    function = np.cos


@parameters
class Tan(Unary):
    function = np.tan


@parameters
class Asin(Unary):
    function = np.arcsin


@parameters
class Atan(Unary):
    function = np.arctan


# The current schema has no name for these three.
populates("v0", "Tan", Tan)(lambda _: Tan())
populates("v0", "Asin", Asin)(lambda _: Asin())
populates("v0", "Atan", Atan)(lambda _: Atan())


@operator()
class IsFinite(Unary):
    function = np.isfinite
    kinds = NUMBERS
    result_dtype = BOOL


@operator(v0="Clip")
class Clip(Operator):
    """Bounds given as inputs override the attributes."""

    max: float = 0.0
    min: float = 0.0

    keeps_samples_apart = True

    def infer(self, x: Fact, low: Fact | None = None, high: Fact | None = None) -> Fact:
        require_kind(x, NUMBERS)
        for name, given, attribute in (("min", low, self.min), ("max", high, self.max)):
            if given is None:
                require(not math.isnan(attribute), f"{name} must not be NaN")
            else:
                require_kind(given, NUMBERS, name)
                require(not differ(given.size, 1), f"{name} must be a scalar")
        return x.like()

    def run(self, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
        bounds = self.min if low is None else low.item(), self.max if high is None else high.item()
        if any(map(math.isnan, bounds)):
            raise InputError("min and max must not be NaN")
        return clamp(x, *bounds)

    def elementwise_inputs(self, count: int) -> int:
        return 1
