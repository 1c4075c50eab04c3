"""Pooling, reductions, softmax and normalisation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT32
from dotms._ir.tracing import lesser
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import PLAIN, Epilogue, all_floats
from dotms._native.lowerings.registry import lowers
from dotms._native.lowerings.terms import LANE_TYPES, Term, evaluate
from dotms._native.machine import divide_up, round_up
from dotms._native.views import Sizes, View
from dotms._ops.fused import RmsNorm
from dotms._ops.math.activation_type import fused_bounds
from dotms._ops.math.reduction import All, CumSum, ReduceFusion, ReduceMode
from dotms._ops.nn.normalization import GroupNormFusion, InstanceNorm, LayerNormFusion
from dotms._ops.nn.norms import L2NormalizeFusion, LpNormalization
from dotms._ops.nn.pooling import MaxPoolFusion, Pooling
from dotms._ops.nn.softmax import LogSoftmax, Softmax
from dotms._ops.nn.window import Axis

_REDUCTIONS = {  # The other modes are sums.
    ReduceMode.ReduceMean: "MEAN",
    ReduceMode.ReduceMax: "LARGEST",
    ReduceMode.ReduceMin: "SMALLEST",
    ReduceMode.ReduceAll: "SMALLEST",
    ReduceMode.ReduceProd: "PRODUCT",
}
_LARGEST_FLOAT = float(np.finfo(FLOAT32).max)
_LARGEST_OVERLAP = 256  # Beyond this many reads of each element, the NumPy kernel's method is the faster one.


def emit_pooling(
    asm: Assembler, x: View, reduction: str, axes: tuple[Axis, Axis], epilogue: Epilogue, lowest: float = -math.inf
) -> View:
    """For int8, the epilogue's `alpha` and `zero_point` are the scale and offset of the result."""
    machine, (vertical, horizontal), (images, *_, channels) = asm.machine, axes, x.shape
    y = asm.new(x.dtype, (images, vertical.output, horizontal.output, channels))
    rows = images * vertical.output
    pieces = machine.task_count(y.size * _window_size(axes) / machine.lanes)
    task_rows = divide_up(rows, pieces)
    task_channels = round_up(divide_up(channels, divide_up(lesser(pieces, machine.threads), rows)), 4 * machine.lanes)
    asm.emit(
        "Pooling", divide_up(rows, task_rows) * divide_up(channels, task_channels), x=asm.dense(x), y=y,
        reduction=reduction, is_int8=x.dtype != FLOAT32, channels=channels, rows=rows, vertical=vertical,
        horizontal=horizontal, task_rows=task_rows, task_channels=task_channels, lowest=lowest,
        scale=epilogue.alpha, offset=epilogue.zero_point, low=epilogue.low, high=epilogue.high,
    )  # fmt: skip
    return y


def _window_size(axes: tuple[Axis, Axis]) -> int:
    return math.prod(lesser(axis.kernel, axis.size) for axis in axes)


def pool(asm: Assembler, op: Pooling, x: View, epilogue: Epilogue) -> View | None:
    axes = op.axes(x.shape)
    if _window_size(axes) * axes[0].output * axes[1].output > _LARGEST_OVERLAP * x.shape[1] * x.shape[2]:
        return None
    reduction = "LARGEST" if isinstance(op, MaxPoolFusion) else "MEAN"
    return emit_pooling(asm, x, reduction, axes, epilogue, lowest=float(np.finfo(FLOAT32).min))


@lowers(Pooling, dtypes=[FLOAT32])
def _pooling(asm: Assembler, op: Pooling, x: View) -> View | None:
    low, high = fused_bounds(op.activation_type)
    return pool(asm, op, x, Epilogue(low=low, high=high))


class Lines(NamedTuple):
    """A tensor as dense [rows, length, inner], where the length runs over some of its axes."""

    view: View
    order: Sizes  # Of the tensor's axes in the view.
    before: Sizes
    after: Sizes

    @classmethod
    def of(cls, asm: Assembler, x: View, axes: Sequence[int], *, needs_rows: bool = False) -> "Lines":
        """In the order of memory where it can, which saves a copy. With `needs_rows`, `inner` is 1."""
        order = x.memory_order
        places = sorted(map(order.index, axes))
        if needs_rows or places[-1] - places[0] >= len(axes):
            order = tuple(sorted(order, key=axes.__contains__))
            places = list(range(len(order) - len(axes), len(order)))
        x = asm.dense(x.transposed(*order))
        before, after = x.shape[: places[0]], x.shape[places[-1] + 1 :]
        length = math.prod(x.shape[places[0] : places[-1] + 1])
        return cls(asm.reshape(x, math.prod(before), length, math.prod(after)), order, before, after)

    def restored(self, asm: Assembler, y: View) -> View:
        """A result, whose lines may have another length, with the tensor's own axes."""
        ones = [1] * (len(self.order) - len(self.before) - len(self.after) - 1)
        return asm.reshape(y, *self.before, *ones, y.shape[1], *self.after).transposed(*np.argsort(self.order).tolist())


def reduce_lines(asm: Assembler, x: View, axes: Sequence[int], reduction: str, epilogue: Epilogue = PLAIN) -> View:
    """Of float32 or int32, or of int8 with an epilogue. The axes stay, with size 1."""
    if x.dtype == FLOAT32 and reduction == "SMALLEST":
        return evaluate(asm, -Term.of(reduce_lines(asm, evaluate(asm, -Term.of(x)), axes, "LARGEST")))
    lines = Lines.of(asm, x, axes)
    rows, length, inner = lines.view.shape
    if x.dtype == INT32 or reduction == "PRODUCT":
        return lines.restored(asm, _scan(asm, lines.view, reduction, keeps_all=False))
    if inner == 1 and x.dtype == FLOAT32:
        y = asm.new(FLOAT32, (rows, 1, 1))
        tasks, task_rows = asm.machine.split(rows, 20 + length / asm.machine.lanes)
        asm.emit(
            "ReduceRows", tasks, x=lines.view, y=y, reduction=reduction, rows=rows, length=length, task_rows=task_rows
        )
        return lines.restored(asm, y)
    window = (Axis(1, 1, 1, 1, 0, 1), Axis(length, length, 1, 1, 0, 1))
    return lines.restored(
        asm, emit_pooling(asm, asm.reshape(lines.view, rows, 1, length, inner), reduction, window, epilogue)
    )


def _scan(asm: Assembler, x: View, reduction: str, *, keeps_all: bool, **options: bool) -> View:
    rows, length, inner = x.shape
    y = asm.new(x.dtype, (rows, length if keeps_all else 1, inner))
    tasks, task_rows = asm.machine.split(rows, 4 * length * inner)
    asm.emit(
        "Scan", tasks, x=x, y=y, reduction=reduction, is_float=x.dtype == FLOAT32, rows=rows, length=length,
        inner=inner, keeps_all=keeps_all, task_rows=task_rows, **options,
    )  # fmt: skip
    return y


def reduced_axes(asm: Assembler, op: ReduceFusion, x: View) -> Sizes:
    given = asm.input_facts[1:]
    return op.reduced_axes(given[0].ints() if given and given[0].size else (), len(x.shape))


@lowers(ReduceFusion, All, dtypes=list(LANE_TYPES))
def _reduce(asm: Assembler, op: ReduceFusion | All, x: View, *_: View) -> View | None:
    op = op.reduction if isinstance(op, All) else op
    if not (axes := reduced_axes(asm, op, x)) or (x.dtype != FLOAT32 and op.factor != 1):
        return None
    terms = Term.of(x)
    match op.mode:
        case ReduceMode.ReduceL2 if x.dtype != FLOAT32:
            return None
        case ReduceMode.ReduceSumSquare | ReduceMode.ReduceL2:
            terms = (terms * terms).wrapped()
        case ReduceMode.ReduceASum | ReduceMode.ReduceL1:
            terms = terms.apply("MAXIMUM", -terms).wrapped()
        case ReduceMode.ReduceAll:
            terms = terms.is_true()
        case ReduceMode.ReduceLogSumExp:
            peak = Term.of(reduce_lines(asm, x, axes, "LARGEST")).clamped(-_LARGEST_FLOAT, _LARGEST_FLOAT)
            terms = (terms - peak).through("EXP")
    words = evaluate(asm, terms if terms.dtype == FLOAT32 else terms.cast(INT32))
    y = Term.of(reduce_lines(asm, words, axes, _REDUCTIONS.get(op.mode, "SUM")))
    match op.mode:
        case ReduceMode.ReduceL2:
            y = y.through("SQRT")
        case ReduceMode.ReduceLogSum:
            y = y.through("LOG")
        case ReduceMode.ReduceLogSumExp:
            y = y.through("LOG") + peak
        case _:
            y = y.cast(x.dtype)
    return asm.reshape(evaluate(asm, y if op.factor == 1 else y * op.factor), *asm.output_shapes[0])


@lowers(CumSum, dtypes=[FLOAT32, INT32])
def _running_sum(asm: Assembler, op: CumSum, x: View, axis: View) -> View:
    lines = Lines.of(asm, x, [asm.input_facts[1].ints()[0] % len(x.shape)])
    return lines.restored(
        asm, _scan(asm, lines.view, "SUM", keeps_all=True, is_exclusive=op.exclusive, is_reversed=op.reverse)
    )


@lowers(L2NormalizeFusion, dtypes=[FLOAT32])
def _l2_normalize(asm: Assembler, op: L2NormalizeFusion, view: View) -> View | None:
    if not (rank := len(view.shape)):
        return None
    x = Term.of(view)
    squares = Term.of(reduce_lines(asm, evaluate(asm, x * x), [axis % rank for axis in op.axis] or range(rank), "SUM"))
    norm = evaluate(asm, squares.apply("MAXIMUM", op.smallest_sum).through("SQRT"))
    return evaluate(asm, (x / Term.of(norm)).clamped(*fused_bounds(op.activation_type)))


@lowers(LpNormalization, dtypes=[FLOAT32])
def _lp_normalize(asm: Assembler, op: LpNormalization, view: View) -> View:
    x = Term.of(view)
    sizes = evaluate(asm, x.through("ABS") if op.p == 1 else x * x)
    total = Term.of(reduce_lines(asm, sizes, [op.axis % len(view.shape)], "SUM"))
    norm = evaluate(asm, total.choose(total if op.p == 1 else total.through("SQRT"), 1))
    return evaluate(asm, x / Term.of(norm))


@lowers(Softmax, LogSoftmax, dtypes=[FLOAT32])
def _softmax(asm: Assembler, op: Softmax | LogSoftmax, x: View) -> View | None:
    is_log = isinstance(op, LogSoftmax)
    axis = op.axis if isinstance(op, LogSoftmax) else op.axis[0]
    lines = Lines.of(asm, x, [axis % len(x.shape)], needs_rows=is_log)
    (rows, length, inner), y = lines.view.shape, asm.new(FLOAT32, lines.view.shape)
    tasks, task_rows = asm.machine.split(rows, 50 + 8 * length * inner / asm.machine.lanes)
    asm.emit(
        "Softmax", tasks, x=lines.view, y=y, rows=rows, length=length, inner=inner, task_rows=task_rows, is_log=is_log
    )
    return lines.restored(asm, y)


def _normalize(
    asm: Assembler,
    x: View,
    length: int,
    gamma: View,
    beta: View,
    epsilon: float,
    parameter_rows: int = 0,
    *,
    centres: bool = True,
) -> View:
    x, y, rows = asm.dense(x), asm.new(FLOAT32, x.shape), x.size // length
    tasks, task_rows = asm.machine.split(rows, 60 + 4 * length / asm.machine.lanes)
    asm.emit(
        "LayerNorm", tasks, x=x, gamma=asm.dense(gamma), beta=asm.dense(beta), y=y, rows=rows, length=length,
        centres=centres, parameter_rows=parameter_rows, task_rows=task_rows, epsilon=epsilon,
    ).may_overwrite(x, y)  # fmt: skip
    return y


@lowers(LayerNormFusion, dtypes=[FLOAT32])
def _layer_norm(asm: Assembler, op: LayerNormFusion, x: View, gamma: View, beta: View) -> View | None:
    length = math.prod(x.shape[op.begin_norm_axis :])
    if op.output_count != 1 or gamma.size != length or not all_floats(gamma, beta):
        return None
    return _normalize(asm, x, length, gamma, beta, op.epsilon, centres=not isinstance(op, RmsNorm))


@lowers(InstanceNorm, dtypes=[FLOAT32])
def _instance_norm(asm: Assembler, op: InstanceNorm, x: View, gamma: View, beta: View) -> View | None:
    if not all_floats(gamma, beta):
        return None
    rank, is_last = len(x.shape), op.channel_axis(len(x.shape)) != 1
    planes = x.transposed(0, -1, *range(1, rank - 1)) if is_last else x
    y = _normalize(asm, planes, math.prod(planes.shape[2:]), gamma, beta, op.epsilon, parameter_rows=gamma.size)
    return y.transposed(0, *range(2, rank), 1) if is_last else y


@lowers(GroupNormFusion, dtypes=[FLOAT32])
def _group_norm(asm: Assembler, op: GroupNormFusion, x: View, gamma: View, beta: View) -> View | None:
    if not all_floats(gamma, beta):
        return None
    one, zero = (View.of(np.full(1, value, FLOAT32)) for value in (1, 0))
    y = _normalize(asm, x, x.size // (x.shape[0] * op.num_groups), one, zero, op.epsilon, parameter_rows=1)
    scale, shift = (Term.of(asm.reshape(view, view.size, *(1,) * (len(x.shape) - 2))) for view in (gamma, beta))
    return evaluate(asm, Term.of(y) * scale + shift)
