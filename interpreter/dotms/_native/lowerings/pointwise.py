"""Elementwise operators, each defined as a term. A chain of them is one term, and so one pass over memory."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from dotms._ir.dtypes import BOOL, FLOAT32, INT32, DType
from dotms._ir.operator import Operator
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import epilogue_of
from dotms._native.lowerings.registry import lowers
from dotms._native.lowerings.terms import LANE_TYPES, Term, evaluate
from dotms._native.views import View
from dotms._ops.array.masking import Tril, Triu, Where
from dotms._ops.control.select import Select
from dotms._ops.fused import Chain
from dotms._ops.math import activation, arithmetic, comparison, unary
from dotms._ops.math.activation_type import ActivationType, fused_bounds
from dotms._ops.math.cast import Cast
from dotms._ops.math.pointwise import Binary, Unary
from dotms._ops.nn.normalization import ScaleFusion
from dotms._ops.special import RoundToFloat16

_MOST_INPUTS = 12  # As in steps.def.


def _absolute(x: Term) -> Term:
    return x.through("ABS") if x.dtype == FLOAT32 else x.apply("MAXIMUM", -x)


def _rounding(function: str) -> Callable[[Term], Term]:
    return lambda x: x.through(function) if x.dtype == FLOAT32 else x


def _quotient(a: Term, b: Term, operation: str = "DIVIDE") -> Term:
    return a.apply(operation, b) if a.dtype == FLOAT32 else a.apply(operation, b).given(b)


def _is_short(remainder: Term, b: Term) -> Term:
    """Whether a truncated quotient is above the floored one."""
    return remainder.is_true() & (remainder < 0).apply("XOR", b < 0)


def _floor_divide(a: Term, b: Term) -> Term:
    if a.dtype == FLOAT32:
        return (a / b).through("FLOOR")
    return _quotient(a, b) - _is_short(a.apply("REMAINDER", b), b)


def _floor_modulo(a: Term, b: Term) -> Term:
    remainder = _quotient(a, b, "REMAINDER")
    if a.dtype == FLOAT32:  # Even a zero has the divisor's sign.
        remainder = remainder.choose(remainder, (b < 0).choose(Term.constant(-0.0, FLOAT32), 0))
    return _is_short(remainder, b).choose(remainder + b, remainder)


def _squared(x: Term) -> Term:
    return x * x


def _logical(operation: str) -> Callable[[Term, Term], Term]:
    return lambda a, b: a.is_true().apply(operation, b.is_true()).cast(a.dtype)


def _on_numbers(operation: str, dtype: DType | None = None) -> Callable[[Term, Term], Term]:
    """Bools are made 0 or 1 first."""
    return lambda a, b: (
        a.is_true().apply(operation, b.is_true(), dtype=dtype)
        if a.dtype == BOOL
        else a.apply(operation, b, dtype=dtype)
    )


def _to_float16(x: Term) -> Term:
    """Exactly. A sum with 2**13 times its own power of two keeps 11 bits of a number, and rounds ties to even."""
    if x.dtype != FLOAT32:
        return x
    power = Term.constant(0x7F800000, INT32).apply("AND", x, dtype=FLOAT32)
    large = power.clamped(2.0**-14, 2.0**15) * 2.0**13
    size = (x.through("ABS") + large - large) * 2.0**112 * 2.0**-112  # From 2**16 up, the first product overflows.
    return (Term.constant(-(2**31), INT32) & x).apply("OR", size, dtype=FLOAT32)


_FUNCTIONS = (
    unary.Sqrt,
    unary.Rsqrt,
    unary.Log,
    unary.Log1p,
    unary.Erf,
    unary.Sin,
    unary.Cos,
    unary.Tan,
    unary.Asin,
    unary.Atan,
)
# Those whose fields, if they have any, are only a fused activation.
_PLAIN: dict[type[Operator], Callable[..., Term]] = {
    **{kind: operator.methodcaller("through", kind.__name__.upper()) for kind in _FUNCTIONS},
    **{kind: _rounding(kind.__name__.upper()) for kind in (unary.Floor, unary.Ceil, unary.Round)},
    RoundToFloat16: _to_float16,
    unary.Abs: _absolute,
    unary.Neg: operator.neg,
    unary.Square: _squared,
    unary.Reciprocal: lambda x: 1 / x,
    unary.IsFinite: lambda x: x.cast(FLOAT32).through("ABS") < math.inf,
    arithmetic.AddFusion: _on_numbers("ADD"),
    arithmetic.BiasAdd: operator.add,
    arithmetic.AddN: lambda *terms: functools.reduce(operator.add, terms),
    arithmetic.SubFusion: operator.sub,
    arithmetic.MulFusion: _on_numbers("MULTIPLY"),
    arithmetic.DivFusion: _quotient,
    arithmetic.RealDiv: _quotient,
    arithmetic.FloorDiv: _floor_divide,
    arithmetic.FloorMod: _floor_modulo,
    arithmetic.Mod: lambda a, b: _quotient(a, b, "REMAINDER"),
    arithmetic.Maximum: _on_numbers("MAXIMUM"),
    arithmetic.Minimum: _on_numbers("MINIMUM"),
    arithmetic.SquaredDifference: lambda a, b: _squared(a - b),
    comparison.Equal: _on_numbers("EQUAL", BOOL),
    comparison.NotEqual: _on_numbers("NOT_EQUAL", BOOL),
    comparison.Less: _on_numbers("LESS", BOOL),
    comparison.LessEqual: _on_numbers("LESS_EQUAL", BOOL),
    comparison.Greater: lambda a, b: _on_numbers("LESS", BOOL)(b, a),
    comparison.GreaterEqual: lambda a, b: _on_numbers("LESS_EQUAL", BOOL)(b, a),
    comparison.LogicalAnd: _logical("AND"),
    comparison.LogicalOr: _logical("OR"),
    comparison.LogicalXor: _logical("XOR"),
    comparison.LogicalNot: lambda x: x.apply("EQUAL", 0, dtype=BOOL).cast(x.dtype),
}
_WITH_FIELDS = (
    activation.Activation, activation.Elu, activation.LeakyRelu, arithmetic.PowFusion, arithmetic.Eltwise,
    unary.ExpFusion, unary.Clip, Cast,
)  # fmt: skip


def _clamped(x: Term, low: float, high: float) -> Term:
    """Bounds beyond an integer dtype's range count as its ends."""
    if x.dtype.kind in "iu":
        low, high = np.clip((low, high), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).tolist()
    return x.clamped(low, high)


def _activated(op: activation.Activation, x: Term) -> Term | None:
    if op.bounds:
        return _clamped(x, *op.bounds)
    match op.activation_type:
        case ActivationType.NO_ACTIVATION | ActivationType.LINEAR:
            return x
        case ActivationType.ABS:
            return _absolute(x)
        case ActivationType.SIGN:
            return (x > 0).choose(Term.constant(1, x.dtype), (x < 0).choose(Term.constant(-1, x.dtype), _absolute(x)))
        case ActivationType.THRESHOLDRELU:
            return (x <= op.alpha).choose(Term.constant(0, x.dtype), x) if x.dtype == FLOAT32 else None
        case ActivationType.SELU:
            return x.through("ELU", activation.SELU_ALPHA) * activation.SELU_SCALE
        case ActivationType.SOFTSIGN:
            return x / (x.through("ABS") + 1)
        case ActivationType.SOFTPLUS:
            return x.apply("MAXIMUM", 0) + (-x.through("ABS")).through("EXP").through("LOG1P")
        case ActivationType.FAST_GELU:
            return x * (x * 1.702).through("SIGMOID")
    epilogue = epilogue_of(op)
    return epilogue and x.through(epilogue.function, epilogue.alpha)


def _affine(x: Term, scale: float, shift: float) -> Term:
    return x if (scale, shift) == (1, 0) else x * scale + shift


def _define(op: Operator, dtype: DType, x: Term, *others: Term) -> Term | None:
    """`dtype` is the result's. None for the few cases that are left to NumPy."""
    match op:
        case activation.Activation():
            return _activated(op, x)
        case activation.Elu():
            return x.through("ELU", op.alpha)
        case activation.LeakyRelu():
            return x.through("LEAKY_RELU", op.negative_slope)
        case arithmetic.PowFusion():
            return _affine(x, op.scale, op.shift).apply("POWER", others[0].cast(FLOAT32)) if dtype == FLOAT32 else None
        case arithmetic.Eltwise():
            return functools.reduce(_on_numbers(("MULTIPLY", "ADD", "MAXIMUM")[op.mode]), others, x)
        case unary.ExpFusion():
            exponent = _affine(x, op.scale, op.shift)
            return (
                exponent.through("EXP") if op.base == -1 else Term.constant(op.base, FLOAT32).apply("POWER", exponent)
            )
        case unary.Clip():
            return _clip(op, x, *others)
        case Cast():
            return x.cast(dtype)
        case Where() | Select():
            return x.choose(*(other.is_true() if dtype == BOOL else other for other in others))
        case arithmetic.FusedArithmetic() if op.activation_type:
            return _PLAIN[type(op)](x, *others).wrapped().clamped(*fused_bounds(op.activation_type))
    return _PLAIN[type(op)](x, *others) if type(op) in _PLAIN else None


def _clip(op: unary.Clip, x: Term, *bounds: Term) -> Term | None:
    if any(bound.dtype != x.dtype for bound in bounds) or (len(bounds) == 1 and x.dtype != FLOAT32):
        return None
    if not bounds:
        return _clamped(x, op.min, op.max)
    for operation, bound in zip(("MAXIMUM", "MINIMUM"), (*bounds, Term.constant(op.max, FLOAT32)), strict=False):
        x = x.apply(operation, bound.given(bound <= bound))  # A NaN is an error.
    return x


def _term(op: Operator, dtype: DType, inputs: list[Term]) -> Term | None:
    if not all(kind in LANE_TYPES for kind in (dtype, *(term.dtype for term in inputs))):
        return None
    y = _define(op, dtype, *inputs)
    is_in_range = dtype == BOOL and (inputs[0].dtype != BOOL or not isinstance(op, arithmetic.AddFusion))
    return y if y is None or is_in_range else y.wrapped()


def _result_dtype(op: Operator, x: View) -> DType:
    return op.result_dtype if isinstance(op, Unary | Binary) and op.result_dtype is not None else x.dtype


@lowers(*_PLAIN, *_WITH_FIELDS)
def _elementwise(asm: Assembler, op: Operator, *inputs: View) -> View | None:
    count = op.elementwise_inputs(len(inputs))
    terms = [Term.of(view if position < count else asm.reshape(view)) for position, view in enumerate(inputs)]
    dtype = asm.output_dtypes[0] if isinstance(op, Cast) else _result_dtype(op, inputs[0])
    y = _term(op, dtype, terms) if len(inputs) <= _MOST_INPUTS else None
    return evaluate(asm, y) if y else None


@lowers(Chain)
def _chain(asm: Assembler, op: Chain, *inputs: View) -> View | None:
    terms = list(map(Term.of, inputs))
    for link in op.links:
        if (y := _term(link.op, link.dtype, [terms[source] for source in link.sources])) is None:
            return None
        terms.append(y)
    return evaluate(asm, terms[-1])


@lowers(Where, Select, dtypes=list(LANE_TYPES))
def _choose(asm: Assembler, op: Operator, condition: View, *choices: View) -> View | None:
    if len(choices) != 2 or choices[0].dtype != choices[1].dtype:
        return None
    if isinstance(op, Select) and condition.size == 1:
        condition = asm.reshape(condition)
    y = _term(op, choices[0].dtype, list(map(Term.of, (condition, *choices))))
    return evaluate(asm, y) if y else None


@lowers(activation.PReLUFusion, dtypes=[FLOAT32])
def _prelu(asm: Assembler, op: Operator, view: View, slope: View) -> View | None:
    if slope.dtype != FLOAT32:
        return None
    if slope.size == 1 or (slope.size,) == view.shape[-1:]:
        slope = asm.reshape(slope, *([] if slope.size == 1 else [slope.size]))
    x = Term.of(view)
    return evaluate(asm, (x > 0).choose(x, x * Term.of(slope)))


@lowers(ScaleFusion, dtypes=[FLOAT32])
def _scale(asm: Assembler, op: ScaleFusion, x: View, *given: View) -> View | None:
    if any(view.dtype != FLOAT32 for view in given):
        return None
    scale, *offset = (Term.of(asm.reshape(view, *op.aligned_shape(view.shape, len(x.shape)))) for view in given)
    return evaluate(asm, sum(offset, Term.of(x) * scale).clamped(*fused_bounds(op.activation_type)))


@lowers(Triu, Tril, dtypes=list(LANE_TYPES))
def _triangle(asm: Assembler, op: Triu | Tril, x: View, k: View | None = None) -> View | None:
    if k and k.dtype != INT32:
        return None
    diagonal, chosen = Term.positions(x.shape[-2:], (-1, 1)), Term.of(asm.reshape(k)) if k else Term.constant(0, INT32)
    return evaluate(asm, (chosen <= diagonal if isinstance(op, Triu) else diagonal <= chosen).choose(Term.of(x), 0))
