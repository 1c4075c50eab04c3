"""Dynamic quantization, and the int8 products that follow it."""

import math
from collections.abc import Sequence

from dotms._ir.dtypes import FLOAT32, INT8
from dotms._native.assembler import Assembler
from dotms._native.lowerings.codes import code_panels, column_sums, has_terms_along, hold_codes
from dotms._native.lowerings.epilogue import all_floats, suits, unfused
from dotms._native.lowerings.gemm import PAIRS, QUADS, cut_product
from dotms._native.lowerings.registry import lower, lowers
from dotms._native.machine import Scratch
from dotms._native.views import View, WeightBuffer
from dotms._ops.dynamic_quant import DynamicQuant, OnRounded, Rounded
from dotms._ops.nn.linear import FullConnection, MatMulFusion

_DEEPEST = 2**31 // (255 * 128)  # So that a sum fits int32.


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
def _product(asm: Assembler, op: OnRounded, x: View, *others: View) -> View | Sequence[View] | None:
    y = _integer_product(asm, op, x, *others)
    return y or lower(asm, op.op, [_rounded(asm, Rounded(op.quant), x), *others])


def _integer_product(asm: Assembler, op: OnRounded, *inputs: View) -> View | None:
    """For constant int8 weights with no zero point, and records that are the same along each row."""
    if (parts := unfused(asm, op.op, inputs)) is None:
        return None
    inner, (x, weight, *bias), epilogue = parts
    if not isinstance(inner, MatMulFusion | FullConnection) or not isinstance(weight.buffer, WeightBuffer):
        return None
    if len(weight.shape) != 2 or not weight.buffer.traits.is_symmetric_int8 or not all_floats(*bias):
        return None
    machine, kernel = asm.machine, QUADS if asm.machine.has_quads else PAIRS
    matrix = weight.swapped() if isinstance(inner, FullConnection) or inner.transpose_b else weight
    matrix = matrix.broadcast((1, *matrix.shape))
    (_, depth, columns), (shape,), rank = matrix.shape, asm.output_shapes, len(x.shape)
    reduced = op.quant.reduced_axes(rank)
    record_size = math.prod(x.shape[rank - len(reduced) :])
    if reduced != tuple(range(rank - len(reduced), rank)) or record_size % depth or vars(inner).get("transpose_a"):
        return None
    panels = code_panels(asm, matrix, kernel.per_word)
    if not panels or not has_terms_along(matrix, 2) or depth % kernel.per_word or depth > _DEEPEST:
        return None
    if not suits(epilogue, shape) or math.prod(shape) * depth != x.size * columns:
        return None
    q, scales, zero_points = map(asm.dense, _emit(asm, op.quant, x, is_real=False))
    weights, y = hold_codes(asm, matrix, panels, summary=column_sums), asm.new(FLOAT32, shape)
    rows, words = x.size // depth, depth // kernel.per_word
    cut, scratch = cut_product(machine, 1, rows, words, columns, panels.width), Scratch()
    scratch.take(4 * cut.block_rows * words)
    places = {"sums_at": scratch.take(4 * cut.block_rows * panels.width)}
    if kernel is PAIRS:
        places["panel_at"] = scratch.take(4 * words * panels.width)
    asm.emit(
        "DynamicGemm", cut.tasks, scratch=scratch.nbytes, x=q, scales=scales, zero_points=zero_points, y=y,
        weights=weights.view, weight_scales=weights.row(1), column_sums=weights.row(3),
        epilogue=epilogue.after(asm, bias[0] if bias else None, inner.activation_type).fields(),
        arithmetic=kernel.name, input_offset=kernel.input_offset, rows=rows, columns=columns, depth=words,
        record_rows=record_size // depth, task_rows=cut.task_rows, task_columns=cut.task_columns,
        block_rows=cut.block_rows, **places,
    ).may_overwrite(epilogue.residual, y)  # fmt: skip
    return y
