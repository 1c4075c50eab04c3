"""MatMulFusion and FullConnection."""

import math

from dotms._ir.dtypes import FLOAT32
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import PLAIN, Epilogue, all_floats, suits
from dotms._native.lowerings.gemm import emit_gemm, pack
from dotms._native.lowerings.registry import lowers
from dotms._native.views import View
from dotms._ops.nn.linear import FullConnection, MatMulFusion


def as_rows(asm: Assembler, x: View, batches: int, depth: int) -> View:
    """[batches, rows, depth], with a dense last axis."""
    rows = asm.reshape(x, batches, x.size // (batches * depth), depth)
    return rows if rows.strides[2] == 1 or depth == 1 else asm.dense(rows)


def batch_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    """The broadcast of two batch shapes; None where MatMul would repeat entries instead."""
    a, b = (1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b
    return tuple(map(max, a, b)) if all(p == q or 1 in (p, q) for p, q in zip(a, b, strict=True)) else None


@lowers(MatMulFusion, dtypes=[FLOAT32])
def _matmul(
    asm: Assembler, op: MatMulFusion, a: View, b: View, bias: View | None = None, epilogue: Epilogue = PLAIN
) -> View | None:
    if not all_floats(b, bias) or min(len(a.shape), len(b.shape)) < 2:
        return None
    a, b = a.swapped() if op.transpose_a else a, b.swapped() if op.transpose_b else b
    if (batch := batch_shape(a.shape[:-2], b.shape[:-2])) is None:
        return None
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    if not suits(epilogue, shape := (*batch, rows, columns)):
        return None
    count = math.prod(batch) if b.size > depth * columns else 1
    if count > 1:
        a, b = a.broadcast((*batch, rows, depth)), b.broadcast((*batch, depth, columns))
    x, weights = as_rows(asm, a, count, depth), pack(asm, asm.reshape(b, count, depth, columns))
    y = asm.new(FLOAT32, (*x.shape[:2], columns))
    emit_gemm(asm, x, weights, y, epilogue.after(asm, bias, op.activation_type))
    return asm.reshape(y, *shape)


@lowers(FullConnection, dtypes=[FLOAT32])
def _full_connection(
    asm: Assembler, op: FullConnection, x: View, weight: View, bias: View | None = None, epilogue: Epilogue = PLAIN
) -> View | None:
    columns, depth = weight.shape
    rows = x.size // depth
    shape = (*x.shape[: op.axis], columns) if op.use_axis else (rows, columns)
    if not all_floats(weight, bias) or not suits(epilogue, shape):
        return None
    y = asm.new(FLOAT32, (1, rows, columns))
    weights = pack(asm, weight.swapped().broadcast((1, depth, columns)))
    emit_gemm(asm, as_rows(asm, x, 1, depth), weights, y, epilogue.after(asm, bias, op.activation_type))
    return asm.reshape(y, *shape)
