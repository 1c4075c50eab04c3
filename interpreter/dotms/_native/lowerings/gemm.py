"""Pack weights, and cut matrix products into blocks and tasks."""

import math
from typing import Any, NamedTuple

from dotms._ir.dtypes import FLOAT32
from dotms._ir.tracing import at_least, greater, lesser, roughly, select, traced_call
from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.lowerings.epilogue import Epilogue
from dotms._native.machine import ALIGNMENT, Machine, divide_up, even_piece, round_up
from dotms._native.views import View
from dotms._ops.nn.window import Axis

_BLOCK_WORDS = 32 * 1024  # A block of rows stays in L2 while every panel passes over it, and so does the next.
_RESIDENT_WORDS = 32 * 1024  # Weights this small stay in cache, so blocks of rows can be short.
_TILE_ROWS = 6
_SHORT_BLOCK = 60
_DEEPEST_SLICE = 1024
_SHALLOWEST_SPARSE = 32
_DEEPEST_SPARSE = 8192  # Its sums never restart: see LONGEST_SUM in multiply.h.


class Packed(NamedTuple):
    """Matrices of 32-bit words, in panels."""

    view: View
    matrices: int
    depth: int
    columns: int
    vectors: int
    arithmetic: str = "FLOATS"
    total: View | None = None  # The sum of the weights, if the kernel may skip zeros.


class Patches(NamedTuple):
    """How to gather the rows of a convolution. `padding` is the byte that stands for zero."""

    channels: int
    vertical: Axis
    horizontal: Axis
    padding: int = 0


def _usual_vectors(machine: Machine) -> int:
    return 4 if machine.most_vectors == 4 else 2


def panel_vectors(machine: Machine, columns: int) -> int:
    """The width of a panel: the one that runs fastest, unless another avoids a last panel of one slow vector."""
    needed = divide_up(roughly(columns), machine.lanes)
    usual = _usual_vectors(machine)
    if needed <= machine.most_vectors:
        return needed
    return 3 if machine.most_vectors >= 3 and needed % usual == 1 and needed % 3 != 1 else usual


def pack(asm: Assembler, matrices: View, vectors: int | None = None, arithmetic: str = "FLOATS") -> Packed:
    """From [count, depth, columns], with any strides."""
    machine = asm.machine
    count, depth, columns = matrices.shape
    vectors = vectors or panel_vectors(machine, columns)
    words = count * depth * round_up(columns, machine.lanes)
    is_large = matrices.is_lasting and _SHALLOWEST_SPARSE <= depth <= _DEEPEST_SPARSE and columns >= 4 * machine.lanes
    may_skip = is_large and arithmetic == "FLOATS" and vectors == _usual_vectors(machine)

    def total_in(packed: View) -> View:
        return View(packed.buffer, FLOAT32, (), (), words)

    def fill(asm: Assembler, source: View, result: View) -> None:
        x = source if 1 in source.strides[1:] else asm.copied(source)
        panels = divide_up(columns, vectors * machine.lanes)
        pieces, task_panels = (1, panels) if count > 1 else machine.split(panels, depth * vectors * machine.lanes)
        asm.emit(
            "Pack", count * pieces, x=x, y=result, depth=depth, columns=columns, x_batch=x.strides[0],
            depth_stride=x.strides[1], column_stride=x.strides[2], vectors=vectors, task_panels=task_panels,
        )  # fmt: skip
        if may_skip:
            asm.emit("ReduceRows", 1, x=result, y=total_in(result), reduction="SUM", rows=1, length=words, task_rows=1)

    packed = asm.prepared(matrices, ("packed", vectors, may_skip), 4 * (words + may_skip), fill)
    return Packed(packed, count, depth, columns, vectors, arithmetic, total_in(packed) if may_skip else None)


def emit_gemm(
    asm: Assembler, x: View, weights: Packed, y: View, epilogue: Epilogue, patches: Patches | None = None, *,
    per_batch_epilogue: bool = False,
) -> Instruction:  # fmt: skip
    """`x` and `y` are [batch, rows, columns], with dense last axes. With `patches`, the rows of `x` are pixels."""
    machine = asm.machine
    batches, rows, columns = y.shape
    depth = weights.depth
    task_rows, task_columns = _task_shape(machine, batches, rows, weights)
    is_resident = at_least(_RESIDENT_WORDS, depth * task_columns)
    tallest = machine.cache_scale * select(is_resident, _SHORT_BLOCK, greater(_SHORT_BLOCK, _BLOCK_WORDS // depth))
    block_rows = lesser(task_rows, even_piece(task_rows, tallest, _TILE_ROWS))
    is_float = weights.arithmetic == "FLOATS"
    fields: dict[str, Any] = {}
    if patches:
        x_bytes = x.buffer.nbytes - x.offset * x.dtype.itemsize
        fields = {"gathers": 1, "x_bytes": x_bytes, **patches._asdict()}
    scratch = 4 * block_rows * depth * (bool(patches) + (not is_float))
    if weights.total:
        fields |= {"weight_sum": weights.total, "sparse_offset": (offset := round_up(scratch, ALIGNMENT))}
        scratch = offset + _sparse_scratch(machine, block_rows, depth)
    instruction = asm.emit(
        "Gemm", batches * divide_up(rows, task_rows) * divide_up(columns, task_columns), scratch=scratch,
        x=x, weights=weights.view, y=y, epilogue=epilogue.fields(), arithmetic=weights.arithmetic,
        rows=rows, columns=columns, depth=depth, vectors=weights.vectors,
        x_stride=x.strides[1], y_stride=y.strides[1], x_batch=x.strides[0], y_batch=y.strides[0],
        weights_batch=depth * round_up(columns, machine.lanes) if weights.matrices > 1 else 0,
        epilogue_batch=columns if per_batch_epilogue else 0,
        task_rows=task_rows, task_columns=task_columns, block_rows=block_rows,
        block_depth=even_piece(depth, _DEEPEST_SLICE, 4) if is_float else 0, **fields,
    )  # fmt: skip
    instruction.may_overwrite(epilogue.residual, y)
    return instruction


def _sparse_scratch(machine: Machine, block_rows: int, depth: int) -> int:
    """For each row at most 8 vectors of waiting sums, and a mask per 64 of depth; tiles round the rows up."""
    return (block_rows + 2) * (32 * machine.lanes + 8 * divide_up(depth, 64))


def _task_shape(machine: Machine, batches: int, rows: int, weights: Packed) -> tuple[int, int]:
    """Cut along the longer side, so that what every thread must read whole is the smaller operand."""
    width = weights.vectors * machine.lanes
    panels = divide_up(weights.columns, width)
    if machine.threads == 1:
        return rows, panels * width
    cycles = batches * greater(rows, 4) * (weights.depth + 8) * weights.columns / (2 * machine.lanes)
    pieces = divide_up(machine.task_count(cycles), batches)
    by_rows = greater(at_least(2 * rows, weights.columns), at_least(1, lesser(pieces, panels)))
    column_pieces = select(by_rows, 1, lesser(panels, machine.threads))
    beside_columns = machine.threads // traced_call(math.gcd, column_pieces, machine.threads)
    row_pieces = select(
        by_rows, lesser(pieces, greater(machine.threads, round_up(rows // 48, machine.threads))), beside_columns
    )
    return divide_up(rows, lesser(row_pieces, divide_up(rows, 4))), divide_up(panels, column_pieces) * width
