"""Dynamic quantization, and int8 products whose records are data or whose operands are both computed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dotms._ir.dtypes import FLOAT32, INT8, INT32
from dotms._native.assembler import Assembler
from dotms._native.lowerings.codes import code_panels, column_sums, has_terms_along, hold_codes
from dotms._native.lowerings.epilogue import Epilogue, all_floats, suits, unfused
from dotms._native.lowerings.gemm import PAIRS, byte_kernel, cut_product
from dotms._native.lowerings.registry import lower, lowers
from dotms._native.machine import Scratch, divide_up, round_up
from dotms._native.views import Sizes, View, WeightBuffer
from dotms._ops.dynamic_quant import DynamicQuant, OnRounded, Rounded
from dotms._ops.nn.linear import FullConnection, MatMulFusion

_DEEPEST = 2**31 // (255 * 128)  # So that a sum fits int32.
_PER_WORD = 4


@lowers(DynamicQuant, dtypes=[FLOAT32])
def _dynamic_quant(asm: Assembler, op: DynamicQuant, x: View) -> list[View]:
    return _emit(asm, op, x, is_real=False)


@lowers(Rounded, dtypes=[FLOAT32])
def _rounded(asm: Assembler, op: Rounded, x: View) -> View:
    return _emit(asm, op.quant, x, is_real=True)[0]


def _emit(asm: Assembler, op: DynamicQuant, x: View, *, is_real: bool) -> list[View]:
    """The real values; or else the integers, the scales and the zero points."""
    rank, reduced = len(x.shape), op.reduced_axes(len(x.shape))
    order = sorted(x.memory_order, key=reduced.__contains__)
    inverse = [order.index(axis) for axis in range(rank)]
    x, length = asm.dense(x.transposed(*order)), math.prod(x.shape[axis] for axis in reduced)
    results = {"real": asm.new(FLOAT32, x.shape)} if is_real else {"y": asm.new(INT8, x.shape)}
    if not is_real:
        shape = (*x.shape[: rank - len(reduced)], *[1] * len(reduced))
        results |= {"scales": asm.new(FLOAT32, shape), "zero_points": asm.new(FLOAT32, shape)}
    tasks, task_slices = asm.machine.split(x.size // length, 30 + 6 * length / asm.machine.lanes)
    asm.emit(
        "DynamicQuantize", tasks, x=x, slices=x.size // length, length=length, is_symmetric=op.symmetric,
        task_slices=task_slices, **results,  # type: ignore[arg-type]
    )  # fmt: skip
    return [view.transposed(*inverse) for view in results.values()]


@lowers(OnRounded, dtypes=[FLOAT32])
def _product(asm: Assembler, op: OnRounded, *inputs: View) -> View | Sequence[View] | None:
    if y := _integer_product(asm, op, inputs):
        return y
    rounded = [_rounded(asm, Rounded(quant), x) for quant, x in zip(op.quants, inputs, strict=False)]
    return lower(asm, op.op, [*rounded, *inputs[len(rounded) :]])


def _integer_product(asm: Assembler, op: OnRounded, inputs: Sequence[View]) -> View | None:
    """For records that are the same all along the depth."""
    if (parts := unfused(asm, op.op, inputs)) is None:
        return None
    inner, (a, b, *bias), epilogue = parts
    assert isinstance(inner, MatMulFusion | FullConnection)
    if not all_floats(b, *bias) or not suits(epilogue, shape := asm.output_shapes[0]):
        return None
    if (matrix := as_matrices(inner, a, b)) is None:
        return None
    depth_axes = (len(a.shape) - 1, len(b.shape) - (2 if matrix is b else 1))
    for quant, x, axis in zip(op.quants, (a, b), depth_axes, strict=False):
        if axis not in quant.reduced_axes(len(x.shape)):
            return None
    if len(op.quants) == 1:
        weights = _held(asm, matrix)
    else:
        parts_of_b = _emit(asm, op.quants[1], asm.dense(b), is_real=False)
        weights = packed_bytes(asm, *(view if matrix is b else view.swapped() for view in parts_of_b))
    if weights is None:
        return None
    epilogue = epilogue.after(asm, bias[0] if bias else None, inner.activation_type)
    return multiply_bytes(asm, _emit(asm, op.quants[0], a, is_real=False), weights, epilogue, shape)


def as_matrices(op: MatMulFusion | FullConnection, a: View, b: View) -> View | None:
    """`b` as [..., depth, columns], if the rows of `a` lie along its last axis and meet one matrix or one each."""
    if min(len(a.shape), len(b.shape)) < 2 or (isinstance(op, MatMulFusion) and op.transpose_a):
        return None
    matrix = b.swapped() if isinstance(op, FullConnection) or op.transpose_b else b
    is_matched = matrix.shape[-2] == a.shape[-1] and (len(b.shape) == 2 or a.shape[:-2] == b.shape[:-2])
    return matrix if is_matched and a.shape[-1] <= _DEEPEST else None


class Bytes(NamedTuple):
    """int8 matrices as DynamicGemm reads them."""

    view: View
    terms: View
    matrices: int


def _held(asm: Assembler, matrix: View) -> Bytes | None:
    """For a weight."""
    if not isinstance(matrix.buffer, WeightBuffer) or len(matrix.shape) != 2 or not matrix.buffer.traits.is_plain_int8:
        return None
    matrix = matrix.broadcast((1, *matrix.shape))
    if not (panels := code_panels(asm, matrix, _PER_WORD)) or not has_terms_along(matrix, 2):
        return None
    codes = hold_codes(asm, matrix, panels, summary=column_sums)
    return Bytes(codes.view, codes.terms, 1)


def packed_bytes(asm: Assembler, q: View, scales: View, zero_points: View) -> Bytes:
    """For computed matrices, whose records broadcast to their columns."""
    *batch, depth, columns = q.shape
    count, pitch = math.prod(batch), round_up(columns, asm.machine.usual_vectors * asm.machine.lanes)
    scales, zero_points = (
        asm.reshape(v.broadcast((*batch, 1, columns)), count, columns) for v in (scales, zero_points)
    )
    y, terms = asm.new(INT32, (count, divide_up(depth, _PER_WORD), pitch)), asm.new(FLOAT32, (count, 4, pitch))
    asm.emit(
        "PackBytes", count, x=asm.dense(q), scales=scales, zero_points=zero_points, y=y, terms=terms, depth=depth,
        columns=columns, record_batch=scales.strides[0], record_stride=scales.strides[1],
    )  # fmt: skip
    return Bytes(y, terms, count)


def multiply_bytes(asm: Assembler, operand: Sequence[View], weights: Bytes, epilogue: Epilogue, shape: Sizes) -> View:
    """`operand` has the integers, and scales and zero points that broadcast to their rows."""
    q, *records = operand
    machine, kernel, depth, columns = asm.machine, byte_kernel(asm.machine), q.shape[-1], shape[-1]
    scales, zero_points = (asm.reshape(view.broadcast((*q.shape[:-1], 1)), q.size // depth) for view in records)
    rows, words = q.size // (depth * weights.matrices), divide_up(depth, _PER_WORD)
    width, y = machine.usual_vectors * machine.lanes, asm.new(FLOAT32, shape)
    widest, is_split = words * _PER_WORD // kernel.per_word, kernel is PAIRS
    cut, scratch = cut_product(machine, weights.matrices, rows, widest, columns, width), Scratch()
    # An outlier costs what small quads save on five words of a row, and splitting a panel what they save on four rows.
    most_outliers = is_split * words * (cut.block_rows + 4) // 5
    scratch.take(4 * cut.block_rows * widest)
    sums_at, rows_at = scratch.take(4 * cut.block_rows * width), scratch.take(20 * cut.block_rows)
    outliers_at, panel_at = scratch.take(12 * most_outliers), scratch.take(4 * widest * width * is_split)
    asm.emit(
        "DynamicGemm", cut.tasks, scratch=scratch.nbytes, x=asm.dense(q), scales=scales, zero_points=zero_points, y=y,
        weights=weights.view, terms=weights.terms, epilogue=epilogue.fields(), arithmetic=kernel.name, rows=rows,
        columns=columns, depth=depth, words=words, record_stride=scales.strides[0], task_rows=cut.task_rows,
        task_columns=cut.task_columns, block_rows=cut.block_rows, most_outliers=most_outliers, sums_at=sums_at,
        rows_at=rows_at, outliers_at=outliers_at, panel_at=panel_at,
    ).may_overwrite(epilogue.residual, y)  # fmt: skip
    return y
