"""Elementwise operators."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from dotms._ir.dtypes import BOOL, FLOAT32, INT8, INT32, UINT8, DType, dtype_of
from dotms._ir.operator import Operator
from dotms._ir.tracing import lesser
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import PLAIN, Epilogue, epilogue_of
from dotms._native.lowerings.registry import lowers
from dotms._native.machine import divide_up
from dotms._native.views import Sizes, View, collapse
from dotms._ops.array.masking import Where
from dotms._ops.control.select import Select
from dotms._ops.math import arithmetic, comparison, unary
from dotms._ops.math.activation import Activation, PReLUFusion
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.cast import Cast
from dotms._ops.math.pointwise import Binary, Unary
from dotms._ops.nn.normalization import ScaleFusion
from dotms._ops.rules import broadcast

_RANK = 6
_SHORT_RUN = 256  # The kernel's cost per run shows below this many elements.
_TYPES = {FLOAT32: "FLOAT32", INT32: "INT32", INT8: "INT8", UINT8: "UINT8", BOOL: "UINT8"}
_FUNCTIONS: dict[type[Operator], str] = {
    unary.Abs: "ABS",
    unary.Neg: "NEG",
    unary.Square: "SQUARE",
    unary.Sqrt: "SQRT",
    unary.Rsqrt: "RSQRT",
    unary.Reciprocal: "RECIPROCAL",
    unary.ExpFusion: "EXP",
    unary.Erf: "ERF",
}
_NUMBERS = (FLOAT32, INT32)
# The operation, its dtypes, and whether the operands change places.
_OPERATIONS: dict[type[Operator], tuple[str, Sequence[DType], bool]] = {
    arithmetic.AddFusion: ("ADD", _NUMBERS, False),
    arithmetic.BiasAdd: ("ADD", _NUMBERS, False),
    arithmetic.SubFusion: ("SUBTRACT", _NUMBERS, False),
    arithmetic.MulFusion: ("MULTIPLY", _NUMBERS, False),
    arithmetic.DivFusion: ("DIVIDE", [FLOAT32], False),
    arithmetic.RealDiv: ("DIVIDE", [FLOAT32], False),
    arithmetic.Maximum: ("MAXIMUM", _NUMBERS, False),
    arithmetic.Minimum: ("MINIMUM", _NUMBERS, False),
    arithmetic.SquaredDifference: ("SQUARED_DIFFERENCE", [FLOAT32], False),
    comparison.Equal: ("EQUAL", list(_TYPES), False),
    comparison.NotEqual: ("NOT_EQUAL", list(_TYPES), False),
    comparison.Less: ("LESS", list(_TYPES), False),
    comparison.LessEqual: ("LESS_EQUAL", list(_TYPES), False),
    comparison.Greater: ("LESS", list(_TYPES), True),
    comparison.GreaterEqual: ("LESS_EQUAL", list(_TYPES), True),
    comparison.LogicalAnd: ("BOTH", [BOOL, INT32], False),
    comparison.LogicalOr: ("EITHER", [BOOL, INT32], False),
}


def emit_pointwise(
    asm: Assembler, operation: str, inputs: Sequence[View], dtype: DType, epilogue: Epilogue = PLAIN
) -> View:
    shape = cast("Sizes", broadcast(*(view.shape for view in inputs)))
    y = asm.new(dtype, shape)
    views, sizes, strides = _arrange(asm, inputs, shape)
    tasks, task_size = asm.machine.split(y.size, (2 if epilogue.function == "IDENTITY" else 8) / asm.machine.lanes, 64)
    operands = [{"data": v, "type": _TYPES[v.dtype], "strides": s} for v, s in zip(views, strides, strict=True)]
    instruction = asm.emit(
        "Pointwise", tasks, inputs=operands, y=y, operation=operation, input_count=len(views), y_type=_TYPES[dtype],
        rank=len(sizes), size=y.size, task_size=task_size, shape=sizes,
        function=epilogue.function, alpha=epilogue.alpha, low=epilogue.low, high=epilogue.high,
    )  # fmt: skip
    for view in reversed(views):
        instruction.may_overwrite(view, y)
    return y


def _arrange(asm: Assembler, inputs: Sequence[View], shape: Sizes) -> tuple[list[View], list[int], list[list[int]]]:
    """Operands whose last axis is dense or repeated, over few axes, the last of them as long as can be."""
    views = [view.broadcast(shape) for view in inputs]
    sizes, strides = collapse(shape, [view.strides for view in views])
    if not sizes:
        return views, [1], [[1] for _ in views]
    if len(sizes) > _RANK:
        return [asm.dense(view) for view in views], [math.prod(shape)], [[1] for _ in views]
    if any(steps[-1] not in (0, 1) for steps in strides):
        pairs = zip(inputs, strides, strict=True)
        return _arrange(asm, [view if steps[-1] in (0, 1) else asm.dense(view) for view, steps in pairs], shape)
    is_per_channel = len(sizes) > 1 and all(steps[-2:] in ([0, 1], [sizes[-1], 1]) for steps in strides)
    if is_per_channel and sizes[-1] < _SHORT_RUN and math.prod(sizes) > 16 * _SHORT_RUN:
        # Repeat per-channel operands, so that one run covers several pixels. Only the very last run may be cut short.
        repeats = lesser(2 * _SHORT_RUN // sizes[-1], sizes[-2])
        if len(sizes) > 2:
            repeats = max(count for count in range(1, repeats + 1) if sizes[-2] % count == 0)
        if repeats > 1:
            for i, steps in enumerate(strides):
                if steps[-2] == 0:
                    views[i] = asm.copied(views[i].strided((*sizes[:-2], repeats, sizes[-1]), tuple(steps)))
                    steps[:-2] = views[i].strides[:-2]
                steps[-2] *= repeats
            sizes[-2:] = [divide_up(sizes[-2], repeats), sizes[-1] * repeats]
    return views, sizes, strides


@lowers(Activation, dtypes=[FLOAT32])
def _activation(asm: Assembler, op: Activation, x: View) -> View | None:
    epilogue = epilogue_of(op)
    return epilogue and emit_pointwise(asm, "KEEP", [x], FLOAT32, epilogue)


@lowers(*_FUNCTIONS, dtypes=[FLOAT32])
def _function(asm: Assembler, op: Unary, x: View) -> View | None:
    if isinstance(op, unary.ExpFusion) and op != unary.ExpFusion():
        return None
    return emit_pointwise(asm, "KEEP", [x], FLOAT32, Epilogue(function=_FUNCTIONS[type(op)]))


@lowers(*_OPERATIONS)
def _binary(asm: Assembler, op: Binary, a: View, b: View, epilogue: Epilogue = PLAIN) -> View | None:
    operation, dtypes, swaps = _OPERATIONS[type(op)]
    activation = op.activation_type if isinstance(op, arithmetic.FusedArithmetic) else ActivationType.NO_ACTIVATION
    if a.dtype not in dtypes or (activation and a.dtype != FLOAT32):
        return None
    dtype = a.dtype if op.result_dtype is None else op.result_dtype
    return emit_pointwise(asm, operation, [b, a] if swaps else [a, b], dtype, epilogue.after(asm, None, activation))


@lowers(comparison.LogicalNot, dtypes=[BOOL, INT32])
def _logical_not(asm: Assembler, op: Operator, x: View) -> View:
    return emit_pointwise(asm, "EQUAL", [x, View.of(np.zeros((), x.dtype))], x.dtype)


@lowers(PReLUFusion, dtypes=[FLOAT32])
def _prelu(asm: Assembler, op: Operator, x: View, slope: View) -> View | None:
    if slope.dtype != FLOAT32 or not x.shape or slope.size not in (1, x.shape[-1]):
        return None
    return emit_pointwise(asm, "LEAKY", [x, asm.reshape(slope, slope.size)], FLOAT32)


@lowers(ScaleFusion, dtypes=[FLOAT32])
def _scale(asm: Assembler, op: ScaleFusion, x: View, *terms: View) -> View | None:
    if any(term.dtype != FLOAT32 for term in terms):
        return None
    for operation, term in zip(("MULTIPLY", "ADD"), terms, strict=False):
        epilogue = PLAIN.after(asm, None, op.activation_type) if operation == "ADD" or len(terms) == 1 else PLAIN
        aligned = asm.reshape(term, *op.aligned_shape(term.shape, len(x.shape)))
        x = emit_pointwise(asm, operation, [x, aligned], FLOAT32, epilogue)
    return x


@lowers(Cast)
def _cast(asm: Assembler, op: Operator, x: View, code: View) -> View | None:
    dtype = dtype_of(asm.input_facts[1].ints()[0])
    if dtype == x.dtype:
        return x
    if x.dtype not in _TYPES or dtype not in (FLOAT32, INT32, BOOL):
        return None
    if dtype == BOOL:
        return emit_pointwise(asm, "NOT_EQUAL", [x, View.of(np.zeros((), x.dtype))], BOOL)
    return emit_pointwise(asm, "CONVERT" if FLOAT32 in (dtype, x.dtype) else "KEEP", [x], dtype)


@lowers(Where, Select, dtypes=[BOOL])
def _choose(asm: Assembler, op: Operator, condition: View, *choices: View) -> View | None:
    if len(choices) != 2 or choices[0].dtype != choices[1].dtype or choices[0].dtype not in (FLOAT32, INT32, BOOL):
        return None
    if isinstance(op, Select) and condition.size == 1:
        condition = asm.reshape(condition)
    return emit_pointwise(asm, "CHOOSE", [condition, *choices], choices[0].dtype)
