"""Activation functions."""

import math
from collections.abc import Callable

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import differ, shape_text
from dotms._ir.dtypes import FLOAT16, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.pointwise import Unary
from dotms._ops.numerics import clamp, erf, leaky, sigmoid, widen
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, NUMBERS, broadcast, normalize_axis, require, require_kind, same_shape, with_dim

_NO_LOWER_BOUND = 2.0**-126  # Converters write C's FLT_MIN where they mean the lowest float.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_CLAMPS = {ActivationType.RELU: (0.0, math.inf), ActivationType.RELU6: (0.0, 6.0), ActivationType.RELU1: (-1.0, 1.0)}


@operator()
class Activation(Unary):
    activation_type: ActivationType = ActivationType.NO_ACTIVATION
    alpha: float = 0.0
    min_val: float = 0.0
    max_val: float = 0.0
    approximate: bool = False

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The two limits, if this activation is a clamp."""
        if self.activation_type is ActivationType.HARD_TANH:
            return -math.inf if self.min_val == _NO_LOWER_BOUND else self.min_val, self.max_val
        return _CLAMPS.get(self.activation_type)

    def infer(self, x: Fact) -> Fact:
        require_kind(x, NUMBERS if self.activation_type in _FOR_NUMBERS else FLOATS)
        require(not any(map(math.isnan, self.bounds or ())), "min_val and max_val must not be NaN")
        return x.like()

    def run(self, x: Array) -> Array:
        function = _FUNCTIONS[self.activation_type]
        return function(widen(x), self).astype(FLOAT16) if x.dtype == FLOAT16 else function(x, self)


def activate(x: Array, activation_type: ActivationType) -> Array:
    """Apply an activation with its attributes at their defaults."""
    return Activation(activation_type).run(x)


def _clamp(x: Array, op: Activation) -> Array:
    assert op.bounds is not None
    return clamp(x, *op.bounds)


def _elu(x: Array, alpha: float) -> Array:
    y: Array = np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))
    return y


def _hard_sigmoid(x: Array) -> Array:
    return clamp(x + 3, 0, 6) / 6


def _gelu(x: Array, op: Activation) -> Array:
    y: Array
    y = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)) if op.approximate else erf(x * math.sqrt(0.5))
    y += 1
    y *= 0.5
    y *= x
    return y


_FOR_NUMBERS: dict[ActivationType, Callable[[Array, Activation], Array]] = {
    ActivationType.NO_ACTIVATION: lambda x, _: x,
    ActivationType.LINEAR: lambda x, _: x,
    ActivationType.RELU: lambda x, _: np.maximum(x, 0),
    ActivationType.RELU6: _clamp,
    ActivationType.RELU1: _clamp,
    ActivationType.HARD_TANH: _clamp,
    ActivationType.ABS: lambda x, _: np.abs(x),
    ActivationType.SIGN: lambda x, _: np.sign(x),
    ActivationType.THRESHOLDRELU: lambda x, op: np.where(x <= op.alpha, 0, x),
}
_FUNCTIONS: dict[ActivationType, Callable[[Array, Activation], Array]] = {
    **_FOR_NUMBERS,
    ActivationType.LEAKY_RELU: lambda x, op: leaky(x, op.alpha),
    ActivationType.ELU: lambda x, op: _elu(x, op.alpha),
    ActivationType.SELU: lambda x, _: SELU_SCALE * _elu(x, SELU_ALPHA),
    ActivationType.SIGMOID: lambda x, _: sigmoid(x),
    ActivationType.SWISH: lambda x, _: x * sigmoid(x),
    ActivationType.HSIGMOID: lambda x, _: _hard_sigmoid(x),
    ActivationType.HSWISH: lambda x, _: x * _hard_sigmoid(x),
    ActivationType.TANH: lambda x, _: np.tanh(x),
    ActivationType.SOFTSIGN: lambda x, _: x / (1 + np.abs(x)),
    ActivationType.SOFTPLUS: lambda x, _: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ActivationType.GELU: _gelu,
    ActivationType.FAST_GELU: lambda x, _: x * sigmoid(1.702 * x),
}


@populates("v0", "Activation", Activation)
def _v0_activation(source: Source) -> Activation:
    if source.table.type >= ActivationType.GELU:  # v0's list ends before it.
        raise UnsupportedError(f"type has the unknown value {source.table.type}")
    return source.build(Activation, activation_type=source.table.type)


@populates("v0", "GeLU", Activation)
def _v0_gelu(source: Source) -> Activation:
    return source.build(Activation, activation_type=ActivationType.GELU)


@populates("v0", "Elu", Activation)
def _v0_elu(source: Source) -> Activation:
    return source.build(Activation, activation_type=ActivationType.ELU)


@populates("v0", "LeakyReLU", Activation)
def _v0_leaky_relu(source: Source) -> Activation:
    return Activation(ActivationType.LEAKY_RELU, source.table.negative_slope)


@operator()
class Elu(Unary):
    alpha: float = 0.0

    def run(self, x: Array) -> Array:
        return Activation(ActivationType.ELU, self.alpha).run(x)


@operator()
class LeakyRelu(Unary):
    negative_slope: float = 0.0

    def run(self, x: Array) -> Array:
        return leaky(x, self.negative_slope)


@operator(v0="PReLU")
class PReLUFusion(Operator):
    """A leaky ReLU with one slope, or one per channel whatever their shape. Any other slopes broadcast."""

    channel_shared: bool = False

    keeps_samples_apart = True

    def infer(self, x: Fact, slope: Fact) -> Fact:
        require_kind(x, FLOATS)
        require_kind(slope, FLOATS, "the slope")
        if all(differ(slope.size, size) for size in (1, *x.shape[-1:])):
            same_shape(x.shape, broadcast(x.shape, slope.shape), "the shapes of the input and the result")
        return x.like()

    def run(self, x: Array, slope: Array) -> Array:
        if slope.size == 1:
            slope = slope.reshape(())
        elif (slope.size,) == x.shape[-1:]:
            slope = slope.ravel()
        return leaky(x, slope.astype(x.dtype, copy=False))


@operator()
class GLU(Operator):
    """The first half along `axis`, gated by the sigmoid of the second."""

    axis: int = -1

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        axis = normalize_axis(self.axis, x.rank)
        require(not differ(x.shape[axis] % 2, 0), f"axis {axis} of {shape_text(x.shape)} cannot be halved")
        return x.like(shape=with_dim(x.shape, axis, x.shape[axis] // 2))

    def run(self, x: Array) -> Array:
        values, gates = np.split(widen(x), 2, self.axis)
        y: Array = values * sigmoid(gates)
        return y.astype(x.dtype, copy=False)
