"""Pack weights, and cut matrix products into blocks and tasks."""

import math
from typing import Any, NamedTuple

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT8, DType
from dotms._ir.tracing import at_least, greater, lesser, roughly, select, traced_call
from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.lowerings.codes import (
    Coded,
    Panels,
    code_panels,
    has_terms_along,
    hold_codes,
    nan_unless_finite,
    stored_as_transpose,
)
from dotms._native.lowerings.epilogue import Epilogue
from dotms._native.machine import Machine, Scratch, divide_up, even_piece, round_up
from dotms._native.views import View, WeightBuffer
from dotms._ops.nn.window import Axis

_BLOCK_WORDS = 32 * 1024  # A block of rows stays in L2 while every panel passes over it, and so does the next.
_RESIDENT_WORDS = 32 * 1024  # Weights this small stay in cache, so blocks of rows can be short.
_STREAMED_WORDS = 64 * 1024  # Weights this large are taken to come from memory.
_EXPANDED_WORDS = 64 * 1024
_TILE_ROWS = 6
_FEW_ROWS = 4  # As in codes.h.
_SHORT_BLOCK = 60
_DEEPEST_SLICE = 1024
_SHALLOWEST_SPARSE = 32
_DEEPEST_SPARSE = 8192  # Its sums never restart: see LONGEST_SUM in multiply.h.


class Microkernel(NamedTuple):
    """One kind of multiply-add on 32-bit words, as tile.h has them."""

    name: str  # Its `Arithmetic` in steps.def.
    item: DType  # Of the weights in a word.
    input_offset: int = 0  # What it adds to each input.

    @property
    def per_word(self) -> int:
        """The steps of depth in one word."""
        return 4 // self.item.itemsize


FLOATS = Microkernel("FLOATS", FLOAT32)
PAIRS = Microkernel("PAIRS", np.dtype(np.int16))


def byte_kernel(machine: Machine) -> Microkernel:
    """The fastest for int8 operands."""
    return Microkernel("QUADS", INT8, machine.quad_offset) if machine.has_quads else PAIRS


class Packed(NamedTuple):
    """Matrices of 32-bit words in panels, or one matrix of codes that expand to floats."""

    view: View
    matrices: int
    depth: int
    columns: int
    vectors: int
    kernel: Microkernel = FLOATS
    total: View | None = None  # If the kernel may skip zeros: a number that is finite only if all the weights are.
    codes: Coded | None = None


class Patches(NamedTuple):
    """How to gather the rows of a convolution. `padding` is the byte that stands for zero."""

    channels: int
    vertical: Axis
    horizontal: Axis
    padding: int = 0


def panel_vectors(machine: Machine, columns: int) -> int:
    """The width of a panel: the one that runs fastest, unless another avoids a last panel of one slow vector."""
    needed = divide_up(roughly(columns), machine.lanes)
    usual = machine.usual_vectors
    if needed <= machine.most_vectors:
        return needed
    return 3 if machine.most_vectors >= 3 and needed % usual == 1 and needed % 3 != 1 else usual


def pack(asm: Assembler, matrices: View, vectors: int | None = None, kernel: Microkernel = FLOATS) -> Packed:
    """From [count, depth, columns], with any strides. Without `vectors`, it is for `emit_gemm` and may stay narrow."""
    machine = asm.machine
    count, depth, columns = matrices.shape
    is_large = matrices.is_lasting and _SHALLOWEST_SPARSE <= depth <= _DEEPEST_SPARSE and columns >= 4 * machine.lanes
    if not vectors and (layout := code_panels(asm, matrices)) and has_terms_along(matrices, 2):
        codes = hold_codes(asm, matrices, layout, summary=nan_unless_finite if is_large else None)
        total = codes.row(3) if is_large else None
        return Packed(codes.view, 1, depth, columns, machine.usual_vectors, FLOATS, total, codes)
    vectors = vectors or panel_vectors(machine, columns)
    width, words = vectors * machine.lanes, count * depth * round_up(columns, machine.lanes)
    may_skip = is_large and kernel is FLOATS and vectors == machine.usual_vectors

    def total_in(packed: View) -> View:
        return View(packed.buffer, FLOAT32, (), (), words)

    def fill(asm: Assembler, source: View, result: View) -> None:
        x = source if 1 in source.strides[1:] else asm.copied(source)
        panels = divide_up(columns, width)
        pieces, task_panels = (1, panels) if count > 1 else machine.split(panels, depth * width)
        asm.emit(
            "Pack", count * pieces, x=x, y=result, depth=depth, columns=columns, x_batch=x.strides[0],
            depth_stride=x.strides[1], column_stride=x.strides[2], vectors=vectors, task_panels=task_panels,
        )  # fmt: skip
        if may_skip:
            asm.emit("ReduceRows", 1, x=result, y=total_in(result), reduction="SUM", rows=1, length=words, task_rows=1)

    read, is_transposed = None, stored_as_transpose(matrices)
    if is_transposed is not None and isinstance(matrices.buffer, WeightBuffer) and matrices.buffer.traits.is_stored:
        last_width = round_up((columns - 1) % width + 1, machine.lanes)
        read = Panels(int(depth), int(columns), is_transposed, "float32", width, int(last_width)).read
    how = ("packed", machine.lanes, vectors, may_skip)
    packed = asm.prepared(matrices, how, 4 * (words + may_skip), fill, read)
    return Packed(packed, count, depth, columns, vectors, kernel, total_in(packed) if may_skip else None)


def emit_gemm(
    asm: Assembler, x: View, weights: Packed, y: View, epilogue: Epilogue, patches: Patches | None = None, *,
    per_batch_epilogue: bool = False,
) -> Instruction:  # fmt: skip
    """`x` and `y` are [batch, rows, columns], with dense last axes. With `patches`, the rows of `x` are pixels."""
    machine, depth, is_float = asm.machine, weights.depth, weights.kernel is FLOATS
    batches, rows, columns = y.shape
    width = weights.vectors * machine.lanes
    cut = cut_product(machine, batches, rows, depth, columns, width, expands=bool(weights.codes))
    fields: dict[str, Any] = {}
    scratch = Scratch()
    if patches or not is_float:
        scratch.take(4 * cut.block_rows * depth)  # The rows, as words.
    if patches:
        x_bytes = x.buffer.nbytes - x.offset * x.dtype.itemsize
        fields = {"gathers": 1, "x_bytes": x_bytes, **patches._asdict()}
        fields["patches_at"] = 0 if is_float else scratch.take(cut.block_rows * depth * weights.kernel.per_word)
    if weights.total:
        tiles = cut.block_rows // 2 + 2  # See sparse.h.
        waiting, masks = scratch.take(tiles * 64 * machine.lanes), scratch.take(tiles * 8 * divide_up(depth, 64))
        fields |= {"weight_sum": weights.total, "waiting_at": waiting, "masks_at": masks}
    if weights.codes:
        # Tiles that skip zeros are several panels wide.
        panels = min(max(machine.cache_scale * _EXPANDED_WORDS // (depth * width), 1), 2 if machine.lanes == 16 else 6)
        fields |= {"codes": weights.codes.fields(), "expanded_columns": panels * width}
        fields["panels_at"] = scratch.take(4 * (depth + 1) * panels * width)
    instruction = asm.emit(
        "Gemm", cut.tasks, scratch=scratch.nbytes,
        x=x, weights=weights.view, y=y, epilogue=epilogue.fields(), arithmetic=weights.kernel.name,
        rows=rows, columns=columns, depth=depth, vectors=weights.vectors,
        x_stride=x.strides[1], y_stride=y.strides[1], x_batch=x.strides[0], y_batch=y.strides[0],
        weights_batch=depth * round_up(columns, machine.lanes) if weights.matrices > 1 else 0,
        epilogue_batch=columns if per_batch_epilogue else 0, streams=at_least(depth * columns, _STREAMED_WORDS),
        task_rows=cut.task_rows, task_columns=cut.task_columns, block_rows=cut.block_rows,
        block_depth=even_piece(depth, _DEEPEST_SLICE, 4) if is_float else 0, **fields,
    )  # fmt: skip
    instruction.may_overwrite(epilogue.residual, y)
    return instruction


class Cut(NamedTuple):
    tasks: int
    task_rows: int
    task_columns: int
    block_rows: int


def cut_product(
    machine: Machine, batches: int, rows: int, depth: int, columns: int, width: int, *, expands: bool = False
) -> Cut:
    """`depth` counts words, and `width` is that of a panel. Blocks are taller if each expands the weights anew."""
    task_rows, task_columns = _task_shape(machine, batches, rows, depth, columns, width)
    is_resident = at_least(_RESIDENT_WORDS, depth * task_columns)
    tallest = machine.cache_scale * select(is_resident, _SHORT_BLOCK, greater(_SHORT_BLOCK, _BLOCK_WORDS // depth))
    block_rows = lesser(task_rows, even_piece(task_rows, tallest * (1 + expands), _TILE_ROWS))
    return Cut(
        batches * divide_up(rows, task_rows) * divide_up(columns, task_columns), task_rows, task_columns, block_rows
    )


def _task_shape(machine: Machine, batches: int, rows: int, depth: int, columns: int, width: int) -> tuple[int, int]:
    """Cut along the longer side, so that what every thread must read whole is the smaller operand."""
    panels = divide_up(columns, width)
    if machine.threads == 1:
        return rows, panels * width
    cycles = batches * greater(rows, _FEW_ROWS) * (depth + 8) * columns / (2 * machine.lanes)
    tasks = machine.task_count(cycles)
    pieces, team = divide_up(tasks, batches), lesser(tasks, machine.threads)
    by_rows = greater(at_least(2 * rows, columns), at_least(1, lesser(pieces, panels)))
    # Memory serves threads unevenly, so those that wait for it get pieces to steal.
    waits = at_least(_FEW_ROWS, rows) * at_least(depth * columns, _STREAMED_WORDS)
    column_pieces = select(by_rows, 1, lesser(panels, select(waits, pieces, team)))
    beside_columns = team // traced_call(math.gcd, column_pieces, team)
    row_pieces = select(by_rows, lesser(pieces, greater(team, round_up(rows // 48, team))), beside_columns)
    return divide_up(rows, lesser(row_pieces, divide_up(rows, 4))), divide_up(panels, column_pieces) * width
