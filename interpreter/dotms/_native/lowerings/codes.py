"""Hold a weight in the kernels' panels, at the width of its stored codes. See codes.h for the layout."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dotms._ir.dtypes import FLOAT16, FLOAT32, INT8, INT32, Array, DType
from dotms._ir.weights import Format, Stored, Weight, parts_of
from dotms._native.assembler import Assembler
from dotms._native.machine import divide_up, round_up
from dotms._native.views import View, WeightBuffer

_BITS: dict[Format, int] = {"float32": 32, "bfloat16": 16, "float16": 16, "int16": 16, "int8": 8, "int4": 4}
_ITEMS: dict[Format, DType] = {"float32": FLOAT32, "float16": FLOAT16, "int8": INT8, "int4": INT8}
_INT16 = np.dtype(np.int16)


class Panels(NamedTuple):
    """Where the elements of a stored matrix lie once it is packed."""

    depth: int
    columns: int
    is_transposed: bool  # Whether it is stored as [columns, depth].
    format: Format
    width: int
    last_width: int
    together: int = 1  # The steps of depth that lie next to each other in a column.

    @property
    def panel_count(self) -> int:
        return divide_up(self.columns, self.width)

    @property
    def padded_depth(self) -> int:
        return self.depth if self.format == "float32" else round_up(self.depth, max(self.together, 2))

    @property
    def nbytes(self) -> int:
        return self.padded_depth * ((self.panel_count - 1) * self.width + self.last_width) * _BITS[self.format] // 8

    def write(self, stored: Stored, memory: Array) -> None:
        """For panels of equal width."""
        step = 2 if self.format == "int4" else self.together  # Of depth, in one line of a panel.
        panels = self._items(memory).reshape(self.panel_count, -1, self.width, self.together)
        if self.is_transposed:
            for first, block in stored.pieces(self.depth, self.width):
                lines = self._lines(block.T, self.padded_depth, round_up(len(block), self.width))
                panels[first // self.width :][: len(lines)] = lines
        else:
            for first, block in stored.pieces(self.columns, 2 * step):
                depth = min(round_up(len(block), 2 * step), self.padded_depth - first)
                panels[:, first // step : (first + depth) // step] = self._lines(
                    block, depth, self.panel_count * self.width
                )

    def _lines(self, block: Array, depth: int, columns: int) -> Array:
        """From part of the matrix, which is padded to this size."""
        if block.shape != (depth, columns):
            block = np.pad(block, [(0, depth - len(block)), (0, columns - block.shape[1])])
        if self.format == "int4":
            block = block[1::2] * np.int8(16) + (block[::2] + np.int8(8))
        elif self.format == "bfloat16":
            block = block.view(INT32) >> 16
        return block.reshape(-1, self.together, columns // self.width, self.width).transpose(2, 0, 3, 1)

    def read(self, memory: Array, dtype: DType, start: int, stop: int) -> Array:
        """Some of the stored elements, flat."""
        line = self.depth if self.is_transposed else self.columns
        first, end = start // line, divide_up(stop, line)
        result = np.empty((end - first, line), dtype)
        matrix = result.T if self.is_transposed else result
        steps, columns = (range(line), range(first, end))[:: 1 if self.is_transposed else -1]
        for left in range(columns.start - columns.start % self.width, columns.stop, self.width):
            low, high = max(left, columns.start), min(left + self.width, columns.stop)
            part = self._panel(memory, left // self.width, steps)[:, low - left : high - left]
            matrix[:, low - columns.start : high - columns.start] = part
        return result.ravel()[start - first * line : stop - first * line]

    def _panel(self, memory: Array, index: int, steps: range) -> Array:
        step, width = 2 if self.format == "int4" else self.together, self.width
        count = self.padded_depth // step
        items = self._items(memory)[index * count * width * self.together :]
        width = self.last_width if index == self.panel_count - 1 else width
        lines = items[: count * width * self.together].reshape(count, width, self.together)
        lines = lines[steps.start // step : divide_up(steps.stop, step)].transpose(0, 2, 1)
        if self.format == "int4":
            lines = np.concatenate([(lines & 15) - np.int8(8), lines >> 4], axis=1)
        elif self.format == "bfloat16":
            lines = (lines.astype(INT32) << 16).view(FLOAT32)
        return lines.reshape(-1, width)[steps.start % step :][: len(steps)]

    def _items(self, memory: Array) -> Array:
        return memory[: self.nbytes].view(_ITEMS.get(self.format, _INT16))


class Coded(NamedTuple):
    """A matrix of codes, with the terms of `Codes` in steps.def and one more row of floats that sums it up."""

    view: View
    format: Format
    terms: View

    def row(self, index: int) -> View:
        return self.terms.sliced(0, index, 1)

    def fields(self) -> dict[str, Any]:
        rows = {name: self.row(index) for index, name in enumerate(("zero_points", "scales", "offsets"))}
        return {"format": f"{self.format.upper()}_CODES", **rows}


def stored_as_transpose(matrix: View) -> bool | None:
    """For [1, depth, columns]. None unless it is all of a weight, in its stored order or the transposed one."""
    if not isinstance(matrix.buffer, WeightBuffer) or matrix.shape[0] != 1 or min(matrix.shape[1:]) == 1:
        return None
    return False if matrix.is_whole else True if matrix.swapped().is_whole else None


def has_terms_along(matrix: View, axis: int) -> bool:
    """Whether the weight's terms are the same everywhere else."""
    assert isinstance(matrix.buffer, WeightBuffer)
    return matrix.buffer.traits.channels in (None, (matrix.shape[axis], matrix.strides[axis]))


def code_panels(asm: Assembler, matrix: View, together: int = 1) -> Panels | None:
    """None unless its codes take less room than floats would, and float32 arithmetic suits their terms."""
    if (is_transposed := stored_as_transpose(matrix)) is None:
        return None
    assert isinstance(matrix.buffer, WeightBuffer)
    traits, (_, depth, columns) = matrix.buffer.traits, map(int, matrix.shape)
    format, width = traits.format, asm.machine.usual_vectors * asm.machine.lanes
    if together > 1:  # Integer kernels read whole bytes.
        format = "int8"
    panels = Panels(depth, columns, is_transposed, format, width, width, together)
    is_smaller = panels.nbytes < 4 * depth * round_up(columns, asm.machine.lanes)
    return panels if is_smaller and traits.is_tame else None


def hold_codes(
    asm: Assembler, matrix: View, panels: Panels, axis: int = 2, summary: Callable[[Stored, Panels], Any] | None = None
) -> Coded:
    """The terms run along `axis` of the matrix."""
    length = panels.panel_count * panels.width if axis == 2 else panels.depth

    def write_terms(asm: Assembler, source: View, result: View) -> None:
        codes, terms = parts_of(_weight_of(source))
        table = _memory_of(result).view(FLOAT32).reshape(4, length)
        table[:] = 0
        used = table[:, : panels.columns if axis == 2 else length]
        used[0], used[1], used[2] = terms.zero_point, terms.scale, terms.offset
        used[3] = summary(codes, panels) if summary else 0

    def write_codes(asm: Assembler, source: View, result: View) -> None:
        panels.write(parts_of(_weight_of(source))[0], _memory_of(result))

    terms = asm.prepared(matrix, ("terms", axis, summary), 16 * length, write_terms)
    view = asm.prepared(matrix, panels, panels.nbytes, write_codes, panels.read)
    return Coded(view, panels.format, View.whole(terms.buffer, FLOAT32, (4, length)))


def column_sums(codes: Stored, panels: Panels) -> Array:
    if panels.is_transposed:
        return np.concatenate([block.sum(1, INT32) for _, block in codes.pieces(panels.depth)])
    return sum((block.sum(0, INT32) for _, block in codes.pieces(panels.columns)), np.zeros(panels.columns, INT32))


def nan_unless_finite(codes: Stored, panels: Panels) -> float:
    if codes.dtype == FLOAT16:  # NumPy is slow at float16.
        return 0 if codes.all(lambda x: (x.view(_INT16) & 0x7FFF).max() < 0x7C00) else math.nan
    return 0 if codes.dtype != FLOAT32 or codes.all(lambda x: np.isfinite(x).all()) else math.nan


def _weight_of(view: View) -> Weight:
    assert isinstance(view.buffer, WeightBuffer)
    return view.buffer.weight


def _memory_of(view: View) -> Array:
    assert view.buffer.constant is not None
    return view.buffer.constant
