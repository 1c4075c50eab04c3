"""Arithmetic, logic, functions and activations."""

import functools
import math
import operator
from typing import Any

import numpy as np

from dotms._convert.emitter import Emitter, Value
from dotms._convert.operators.registry import translates
from dotms._convert.source import stored_dtype
from dotms._errors import UnsupportedError
from dotms._ir.dtypes import FLOAT32, FLOAT64, STRING

_SAME = {
    "Abs": "Abs", "Ceil": "Ceil", "Cos": "Cos", "Erf": "Erf", "Exp": "ExpFusion", "Floor": "Floor", "Log": "Log",
    "Neg": "Neg", "Not": "LogicalNot", "Reciprocal": "Reciprocal", "Round": "Round", "Sin": "Sin", "Sqrt": "Sqrt",
    "Add": "AddFusion", "Sub": "SubFusion", "Mul": "MulFusion", "And": "LogicalAnd", "Or": "LogicalOr",
    "Equal": "Equal", "Less": "Less", "LessOrEqual": "LessEqual", "Greater": "Greater",
    "GreaterOrEqual": "GreaterEqual", "Log1p": "Log1p", "Max": "Maximum", "Min": "Minimum", "Sum": "AddFusion",
}  # fmt: skip
_PLAIN_ACTIVATIONS = {"Sigmoid": "SIGMOID", "Tanh": "TANH", "Softplus": "SOFTPLUS", "HardSwish": "HSWISH"}
_HALVINGS = 3  # They bring an angle within 0.2, where five terms of the series are exact in float32.


def _same(name: str, is_variadic: bool, g: Emitter, *inputs: Value) -> Any:
    return functools.reduce(getattr(g, name), inputs) if is_variadic else getattr(g, name)(*inputs)


def _activation(name: str, g: Emitter, x: Value) -> Value:
    return x.through(name)


for _name, _own in _SAME.items():
    translates(_name)(functools.partial(_same, _own, _name in ("Max", "Min", "Sum")))
for _name, _own in _PLAIN_ACTIVATIONS.items():
    translates(_name)(functools.partial(_activation, _own))


@translates("Div")
def div(g: Emitter, a: Value, b: Value) -> Any:
    if a.dtype.kind == "f" or b.fact.size == 1:
        return a / b
    return (a - g.Mod(a, b)) // b  # The official runtime divides integers only by one number. This one is exact.


@translates("Mod")
def mod(g: Emitter, a: Value, b: Value, *, fmod: int) -> Any:
    return g.Mod(a, b) if fmod else a % b


@translates("Pow")
def power(g: Emitter, x: Value, exponent: Value) -> Any:
    if x.dtype.kind != "f":
        return power(g, x.cast(FLOAT64), exponent).cast(x.dtype)
    if exponent.fact.size != 1 and exponent.shape != x.shape:
        x = x.expand(g.Shape(exponent))
        exponent = exponent.expand(g.Shape(x))
    return g.PowFusion(x.unsqueeze(*range(exponent.rank - x.rank)), exponent.cast(x.dtype))


@translates("Mean")
def mean(g: Emitter, *inputs: Value) -> Value:
    return functools.reduce(operator.add, inputs) / len(inputs)


@translates("Xor")
def xor(g: Emitter, a: Value, b: Value) -> Any:
    return g.LogicalNot(a.equals(b))


@translates("Where")
def where(g: Emitter, condition: Value, a: Value, b: Value) -> Value:
    return g.where(condition, a, b)


@translates("Cast")
def cast(g: Emitter, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    """Not to or from strings."""
    return cast_like(g, x, g.value(np.empty(0, stored_dtype(to))))


@translates("CastLike")
def cast_like(g: Emitter, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "") -> Value:
    if (x.dtype == STRING) != (like.dtype == STRING):
        raise UnsupportedError("the format cannot convert between numbers and strings")
    return x.cast(like.dtype)


@translates("IsNaN")
def is_nan(g: Emitter, x: Value) -> Any:
    return g.LogicalNot(x.equals(x))


@translates("IsInf")
def is_inf(g: Emitter, x: Value, *, detect_negative: int, detect_positive: int) -> Value:
    above, below = (
        sign * np.inf if detects else np.nan for sign, detects in ((1, detect_positive), (-1, detect_negative))
    )
    return x.equals(above) | x.equals(below)


@translates("Sign")
def sign(g: Emitter, x: Value) -> Value:
    return g.where(x > 0, 1, x if x.dtype.kind == "u" else g.where(x < 0, -1, x))


@translates("Clip")
def clip(g: Emitter, x: Value, min: Any = None, max: Any = None) -> Value:
    bounds = [None if bound is None else g.value(bound, x.dtype) for bound in (min, max)]
    if x.dtype == FLOAT32 and all(bound is None or bound.is_constant for bound in bounds):
        low, high = (
            side * np.inf if b is None else float(b.array.item()) for side, b in zip((-1, 1), bounds, strict=True)
        )
        if low < high and low != np.finfo(FLOAT32).tiny:  # To HARD_TANH, that number means no bound.
            kind = {(0.0, np.inf): "RELU", (0.0, 6.0): "RELU6"}.get((low, high))
            return x.through(kind) if kind else x.through("HARD_TANH", min_val=low, max_val=high)
    x = x if bounds[0] is None else x.at_least(bounds[0])
    return x if bounds[1] is None else x.at_most(bounds[1])


@translates("Expm1")
def expm1(g: Emitter, x: Value) -> Any:
    return (x * 0.5).through("TANH") * (g.ExpFusion(x) + 1)  # Nothing cancels near zero.


@translates("Tan")
def tan(g: Emitter, x: Value) -> Any:
    return g.Sin(x) / g.Cos(x)


@translates("Atan")
def atan(g: Emitter, x: Value) -> Any:
    t = x.clip(-np.sqrt(np.finfo(x.dtype).max) / 2, np.sqrt(np.finfo(x.dtype).max) / 2)
    for _ in range(_HALVINGS):
        t = t / (1 + g.Sqrt(1 + t * t))
    square, series = t * t, g.value(0, x.dtype)
    for degree in range(23 if x.dtype == FLOAT64 else 9, 0, -2):
        series = 1 / degree - square * series
    return t * series * 2**_HALVINGS


@translates("Asin")
def asin(g: Emitter, x: Value) -> Any:
    return 2 * atan(g, x / (1 + g.Sqrt((1 - x) * (1 + x))))


@translates("Acos")
def acos(g: Emitter, x: Value) -> Any:
    return 2 * atan(g, g.Sqrt((1 - x) / (1 + x)))


@translates("Cosh")
def cosh(g: Emitter, x: Value) -> Any:
    return g.ExpFusion(x - math.log(2)) + g.ExpFusion(-x - math.log(2))


@translates("Sinh")
def sinh(g: Emitter, x: Value) -> Any:
    return x.through("TANH") * cosh(g, x)


@translates("Asinh")
def asinh(g: Emitter, x: Value) -> Any:
    size = g.Abs(x)
    return sign(g, x) * g.Log1p(size + size / (1 / size + g.Sqrt(1 + 1 / (size * size))))


@translates("Acosh")
def acosh(g: Emitter, x: Value) -> Any:
    return g.Log1p(x - 1 + g.Sqrt(x - 1) * g.Sqrt(x + 1))


@translates("Atanh")
def atanh(g: Emitter, x: Value) -> Any:
    return (g.Log1p(x) - g.Log1p(-x)) * 0.5


@translates("Relu")
def relu(g: Emitter, x: Value) -> Value:
    return x.through("RELU") if x.dtype.kind == "f" else x.at_least(0)


@translates("LeakyRelu")
def leaky_relu(g: Emitter, x: Value, *, alpha: float = 0.01) -> Value:
    return x.through("LEAKY_RELU", alpha=alpha)


@translates("PRelu")
def prelu(g: Emitter, x: Value, slope: Value) -> Any:
    long_axes = [axis - slope.rank for axis, size in enumerate(slope.shape) if size != 1]
    if x.dtype.kind != "f" or len(long_axes) > 1 or not x.rank:
        return g.where(x < 0, x * slope, x)
    if not long_axes and slope.is_constant:
        return leaky_relu(g, x, alpha=float(slope.array.item()))
    axis = long_axes[0] if long_axes else -1
    return g.PReLUFusion(x.move_axis(axis, -1), slope.reshape(-1), channel_shared=not long_axes).move_axis(-1, axis)


@translates("Elu")
def elu(g: Emitter, x: Value, *, alpha: float = 1.0) -> Value:
    return x.through("ELU", alpha=alpha)


@translates("Selu")
def selu(g: Emitter, x: Value, *, alpha: float, gamma: float) -> Value:
    return elu(g, x, alpha=alpha) * gamma


@translates("Celu")
def celu(g: Emitter, x: Value, *, alpha: float) -> Any:
    return relu(g, x) + (alpha * (g.ExpFusion(x / alpha) - 1)).at_most(0)


@translates("HardSigmoid")
def hard_sigmoid(g: Emitter, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    if np.float32(alpha) == np.float32(1 / 6) and beta == 0.5:  # The format's own has only that slope.
        return x.through("HSIGMOID")
    return clip(g, x * alpha + beta, 0.0, 1.0)


@translates("Gelu")
def gelu(g: Emitter, x: Value, *, approximate: str) -> Value:
    return x.through("GELU", approximate={"none": False, "tanh": True}[approximate])


@translates("Swish")
def swish(g: Emitter, x: Value, *, alpha: float) -> Value:
    return x.through("SWISH") if alpha == 1 else x * (x * alpha).through("SIGMOID")


@translates("Mish")
def mish(g: Emitter, x: Value) -> Value:
    return x * x.through("SOFTPLUS").through("TANH")


@translates("Softsign")
def softsign(g: Emitter, x: Value) -> Any:
    return x / (1 + g.Abs(x))


@translates("ThresholdedRelu")
def thresholded_relu(g: Emitter, x: Value, *, alpha: float = 1.0) -> Value:
    return g.where(x > alpha, x, 0)


@translates("Shrink")
def shrink(g: Emitter, x: Value, *, bias: float, lambd: float) -> Value:
    real = x if x.dtype.kind == "f" else x.cast(FLOAT64)
    return g.where(real < -lambd, real + bias, g.where(real > lambd, real - bias, 0)).cast(x.dtype)
