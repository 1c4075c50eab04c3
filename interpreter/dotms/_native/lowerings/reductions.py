"""Pooling, reductions, softmax and normalisation."""

import math

import numpy as np

from dotms._ir.dtypes import FLOAT32
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import PLAIN, Epilogue, all_floats
from dotms._native.lowerings.pointwise import emit_pointwise
from dotms._native.lowerings.registry import lowers
from dotms._native.machine import divide_up, round_up
from dotms._native.views import View
from dotms._ops.math.activation_type import fused_bounds
from dotms._ops.math.reduction import ReduceFusion, ReduceMode
from dotms._ops.nn.normalization import GroupNormFusion, InstanceNorm, LayerNormFusion
from dotms._ops.nn.pooling import MaxPoolFusion, Pooling
from dotms._ops.nn.softmax import LogSoftmax, Softmax
from dotms._ops.nn.window import Axis

_REDUCTIONS = {ReduceMode.ReduceMean: "MEAN", ReduceMode.ReduceSum: "SUM", ReduceMode.ReduceMax: "LARGEST"}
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
    task_channels = round_up(divide_up(channels, divide_up(min(pieces, machine.threads), rows)), 4 * machine.lanes)
    asm.emit(
        "Pooling", divide_up(rows, task_rows) * divide_up(channels, task_channels), x=asm.dense(x), y=y,
        reduction=reduction, is_int8=x.dtype != FLOAT32, channels=channels, rows=rows, vertical=vertical,
        horizontal=horizontal, task_rows=task_rows, task_channels=task_channels, lowest=lowest,
        scale=epilogue.alpha, offset=epilogue.zero_point, low=epilogue.low, high=epilogue.high,
    )  # fmt: skip
    return y


def _window_size(axes: tuple[Axis, Axis]) -> int:
    return math.prod(min(axis.kernel, axis.size) for axis in axes)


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


@lowers(ReduceFusion, dtypes=[FLOAT32])
def reduce(
    asm: Assembler, op: ReduceFusion, x: View, given: View | None = None, epilogue: Epilogue = PLAIN
) -> View | None:
    axes = op.reduced_axes(asm.input_facts[1].ints() if given and given.size else (), len(x.shape))
    if op.mode not in _REDUCTIONS or op.factor != 1 or not axes:
        return None
    if axes[-1] - axes[0] >= len(axes):  # Not neighbours.
        x = x.transposed(*(axis for axis in range(len(x.shape)) if axis not in axes), *axes)
        axes = tuple(range(len(x.shape) - len(axes), len(x.shape)))
    outer, inner = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[-1] + 1 :])
    length = x.size // (outer * inner)
    if inner == 1 and x.dtype == FLOAT32:
        y = asm.new(FLOAT32, (outer,))
        tasks, task_rows = asm.machine.split(outer, 20 + length / asm.machine.lanes)
        reduction = _REDUCTIONS[op.mode]
        asm.emit(
            "ReduceRows",
            tasks,
            x=asm.dense(x),
            y=y,
            reduction=reduction,
            rows=outer,
            length=length,
            task_rows=task_rows,
        )
    else:
        height, width = length // x.shape[axes[-1]], x.shape[axes[-1]]
        window = (Axis(height, height, 1, 1, 0, 1), Axis(width, width, 1, 1, 0, 1))
        y = emit_pooling(asm, asm.reshape(x, outer, height, width, inner), _REDUCTIONS[op.mode], window, epilogue)
    return asm.reshape(y, *asm.output_shapes[0])


@lowers(Softmax, LogSoftmax, dtypes=[FLOAT32])
def _softmax(asm: Assembler, op: Softmax | LogSoftmax, x: View) -> View | None:
    is_log = isinstance(op, LogSoftmax)
    axis = (op.axis if isinstance(op, LogSoftmax) else op.axis[0]) % len(x.shape)
    rows, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    if is_log and inner > 1:
        return None
    y = asm.new(FLOAT32, x.shape)
    tasks, task_rows = asm.machine.split(rows, 50 + 8 * length * inner / asm.machine.lanes)
    asm.emit(
        "Softmax", tasks, x=asm.dense(x), y=y, rows=rows, length=length, inner=inner, task_rows=task_rows, is_log=is_log
    )
    return y


def _normalize(
    asm: Assembler, x: View, length: int, gamma: View, beta: View, epsilon: float, parameter_rows: int = 0
) -> View:
    x, y, rows = asm.dense(x), asm.new(FLOAT32, x.shape), x.size // length
    tasks, task_rows = asm.machine.split(rows, 60 + 4 * length / asm.machine.lanes)
    asm.emit(
        "LayerNorm", tasks, x=x, gamma=asm.dense(gamma), beta=asm.dense(beta), y=y, rows=rows, length=length,
        parameter_rows=parameter_rows, task_rows=task_rows, epsilon=epsilon,
    ).may_overwrite(x, y)  # fmt: skip
    return y


@lowers(LayerNormFusion, dtypes=[FLOAT32])
def _layer_norm(asm: Assembler, op: LayerNormFusion, x: View, gamma: View, beta: View) -> View | None:
    length = math.prod(x.shape[op.begin_norm_axis :])
    if op.output_count != 1 or gamma.size != length or not all_floats(gamma, beta):
        return None
    return _normalize(asm, x, length, gamma, beta, op.epsilon)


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
    for operation, term in (("MULTIPLY", gamma), ("ADD", beta)):
        y = emit_pointwise(asm, operation, [y, asm.reshape(term, term.size, *(1,) * (len(x.shape) - 2))], FLOAT32)
    return y
