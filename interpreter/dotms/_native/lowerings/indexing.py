"""Operators that read or write by indices that come from data. A term turns coordinates into checked positions."""

import math
from collections.abc import Sequence

import numpy as np

from dotms._ir.dtypes import BOOL, FLOAT32, FLOAT64, INT32
from dotms._ir.operator import Operator
from dotms._native.assembler import Assembler
from dotms._native.lowerings.codes import code_panels, has_terms_along, hold_codes
from dotms._native.lowerings.registry import lower, lowers
from dotms._native.lowerings.terms import LANE_TYPES, Term, evaluate
from dotms._native.views import Sizes, View, WeightBuffer, dense_strides
from dotms._ops.array.gather import Gather, GatherD, GatherNd
from dotms._ops.array.masking import NonZero
from dotms._ops.array.one_hot import OneHot
from dotms._ops.array.scatter import ScatterElements, ScatterNd, ScatterNdUpdate, TensorScatterAdd
from dotms._ops.fused import Overwrite, Padded, Window

_MOST_COORDINATES = 4  # Each takes three of the pointwise kernel's inputs.


def gather(asm: Assembler, x: View, indices: View, axis: int, *, checks: bool = True, wraps: bool = False) -> View:
    """As `np.take`. An index out of range is a fault if it `checks`, and otherwise gives zeros."""
    y, limit = asm.new(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])), x.shape[axis]
    items, item_bytes = math.prod(x.shape[:axis]) * indices.size, math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize
    tasks, task_items = asm.machine.split(items, 8 + item_bytes / 8)
    asm.emit(
        "Gather", tasks, x=asm.dense(x), indices=asm.dense(indices), y=y, items=items, count=indices.size,
        lowest=-limit if wraps else 0, limit=limit, checks=checks, item_bytes=item_bytes, task_items=task_items,
    )  # fmt: skip
    return y


def _scatter(asm: Assembler, x: View, indices: View, rows: View, axis: int = 0, *, adds: bool = False) -> View:
    """A copy of `x`, into which `rows` go where `gather` would take them from."""
    y, sums = asm.copied(x), asm.new(FLOAT64, x.shape) if adds and x.dtype == FLOAT32 else None
    asm.instructions[-1].may_overwrite(x, y)
    asm.emit(
        "Scatter", 1, rounds=3 if sums else 1, x=asm.dense(rows), indices=asm.dense(indices), y=y, sums=sums, adds=adds,
        outer=math.prod(x.shape[:axis]), count=indices.size, limit=x.shape[axis],
        item_bytes=math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize,
    )  # fmt: skip
    return y


def _checked(asm: Assembler, given: View, size: int) -> Term:
    """Indices into an axis of this size. Negative ones count from the end."""
    index, limit = Term.of(given), Term.size(asm, size)
    index = (index < 0).choose(index + limit, index)
    return index.given((index > -1) & (index < limit))


def _can_index(x: View, indices: View) -> bool:
    return indices.dtype == INT32 and x.size < 2**31


def _rows_of(asm: Assembler, x: View, coordinates: View) -> tuple[View, View] | None:
    """`x` as rows, and the row that each list of coordinates names."""
    depth = int(coordinates.shape[-1])
    if not _can_index(x, coordinates) or depth > _MOST_COORDINATES:
        return None
    parts = [coordinates.indexed([*[slice(None)] * (len(coordinates.shape) - 1), axis]) for axis in range(depth)]
    positions = _checked(asm, parts[0], x.shape[0])
    for part, size in zip(parts[1:], x.shape[1:], strict=False):
        positions = positions * Term.size(asm, size) + _checked(asm, part, size)
    return asm.reshape(x, math.prod(x.shape[:depth]), *x.shape[depth:]), evaluate(asm, positions)


def _elements_of(asm: Assembler, x: View, indices: View, axis: int) -> tuple[View, View]:
    """`x` as a line, and the position of each element whose coordinate on the axis an index replaces."""
    strides = list(dense_strides(x.shape))
    stride, strides[axis] = strides[axis], 0
    along = _checked(asm, indices, x.shape[axis]) * Term.size(asm, stride)
    return asm.reshape(x, x.size), evaluate(asm, along + Term.positions(indices.shape, tuple(strides)))


@lowers(Gather)
def _gather(asm: Assembler, op: Operator, x: View, indices: View, axis: View) -> View | None:
    if indices.dtype not in LANE_TYPES or indices.dtype == FLOAT32:
        return None
    along = asm.input_facts[2].ints()[0] % len(x.shape)
    if indices.is_constant and indices.size == 1:
        index, limit = int(asm.value_of(indices).item()), x.shape[along]
        if -limit <= index < limit:
            return asm.reshape(x.sliced(along, index + limit * (index < 0), 1), *asm.output_shapes[0])
    indices = evaluate(asm, Term.of(indices).cast(INT32))
    return (_gather_codes(asm, x, indices) if along == 0 else None) or gather(
        asm, x, indices, along, checks=False, wraps=True
    )


def _gather_codes(asm: Assembler, table: View, indices: View) -> View | None:
    """Decodes only the rows that it reads. Plain floats are read where they lie."""
    if not isinstance(table.buffer, WeightBuffer) or table.buffer.traits.is_stored or not table.is_whole:
        return None
    matrix = asm.reshape(table, 1, table.shape[0], table.size // table.shape[0])
    axis = next((axis for axis in (2, 1) if has_terms_along(matrix, axis)), None)
    if axis is None or (panels := code_panels(asm, matrix)) is None:
        return None
    codes, y = hold_codes(asm, matrix, panels, axis), asm.new(FLOAT32, (*indices.shape, *table.shape[1:]))
    tasks, task_items = asm.machine.split(indices.size, 8 + panels.columns)
    asm.emit(
        "GatherCodes", tasks, weights=codes.view, codes=codes.fields(), indices=asm.dense(indices), y=y,
        depth=panels.depth, columns=panels.columns, is_by_row=axis == 1, count=indices.size, task_items=task_items,
    )  # fmt: skip
    return y


@lowers(GatherNd)
def _gather_nd(asm: Assembler, op: Operator, x: View, coordinates: View) -> View | None:
    found = _rows_of(asm, x, coordinates)
    return found and gather(asm, *found, 0)


@lowers(GatherD)
def _gather_elements(asm: Assembler, op: Operator, x: View, axis: View, indices: View) -> View | None:
    along = asm.input_facts[1].ints()[0]
    return gather(asm, *_elements_of(asm, x, indices, along), 0) if _can_index(x, indices) else None


@lowers(ScatterNdUpdate, TensorScatterAdd)
def _scatter_nd(asm: Assembler, op: Operator, x: View, coordinates: View, updates: View) -> View | None:
    adds = isinstance(op, TensorScatterAdd)
    found = None if adds and x.dtype not in (FLOAT32, INT32) else _rows_of(asm, x, coordinates)
    return found and asm.reshape(_scatter(asm, *found, updates, adds=adds), *x.shape)


@lowers(ScatterNd)
def _scatter_on_zeros(asm: Assembler, op: Operator, coordinates: View, updates: View, shape: View) -> View | None:
    zeros = View.of(np.zeros((), updates.dtype)).broadcast(asm.output_shapes[0])
    return _scatter_nd(asm, op, zeros, coordinates, updates)


@lowers(ScatterElements)
def _scatter_elements(asm: Assembler, op: ScatterElements, x: View, indices: View, updates: View) -> View | None:
    if not _can_index(x, indices):
        return None
    return asm.reshape(_scatter(asm, *_elements_of(asm, x, indices, op.axis), updates), *x.shape)


def _span(asm: Assembler, start: View, length: int) -> View:
    """Indices from `start` on."""
    return (
        asm.reshape(start, 1)
        if length == 1
        else evaluate(asm, Term.of(asm.reshape(start)) + Term.positions((length,), (1,)))
    )


@lowers(Window)
def _window(asm: Assembler, op: Window, x: View, start: View) -> View:
    return gather(asm, x, _span(asm, start, op.length), op.axis, wraps=op.wraps)


@lowers(Overwrite)
def _overwrite(asm: Assembler, op: Overwrite, x: View, part: View, start: View) -> View:
    return _scatter(asm, x, _span(asm, start, part.shape[op.axis]), part, op.axis)


@lowers(OneHot, dtypes=[INT32])
def _one_hot(asm: Assembler, op: OneHot, given: View, depth: View, *values: View) -> View | None:
    if values[0].dtype not in LANE_TYPES:
        return None
    (shape,) = asm.output_shapes
    axis = op.axis % len(shape)
    indices = Term.of(asm.reshape(given, *shape[:axis], 1, *shape[axis + 1 :]))
    if len(values) == 1:  # Only this form counts negative indices from the end.
        values = tuple(asm.reshape(values[0], 2).sliced(0, position, 1) for position in (1, 0))
        indices = (indices < 0).choose(indices + Term.size(asm, shape[axis]), indices)
    along: Sizes = (shape[axis], *[1] * (len(shape) - axis - 1))
    is_hot = indices.apply("EQUAL", Term.positions(along, dense_strides(along)), dtype=BOOL)
    return evaluate(asm, is_hot.choose(*(Term.of(asm.reshape(value)) for value in values)))


@lowers(Padded)
def _padded(asm: Assembler, op: Padded, *inputs: View) -> Sequence[View] | None:
    """The inner operator's lowering gets the rows to fill and the place for their number."""
    outputs = [asm.new(INT32, shape) for shape in asm.output_shapes]
    return outputs if lower(asm, op.op, inputs, outputs=outputs) else None


@lowers(NonZero, dtypes=list(LANE_TYPES))
def _nonzero(asm: Assembler, op: Operator, x: View, outputs: Sequence[View] = ()) -> Sequence[View] | None:
    if not outputs:
        return None
    truths = asm.dense(x if x.dtype.itemsize == 1 else evaluate(asm, Term.of(x).is_true()))
    asm.emit("Find", 1, x=truths, y=outputs[0], count=outputs[1], size=x.size, rank=len(x.shape), shape=x.shape)
    return outputs
