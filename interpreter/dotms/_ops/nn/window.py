"""The geometry of a window that slides over an image, shared by convolutions and pools."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dims import Dim
from dotms._ir.record import Record

_LARGEST = 2**31 - 1  # Keeps every position within int64.


class PadMode(IntEnum):
    PAD = 0
    SAME = 1
    VALID = 2


_V0_PAD_MODES = {0: PadMode.PAD, 1: PadMode.SAME, 2: PadMode.VALID, 4: PadMode.PAD, 5: PadMode.PAD}


class Tap(NamedTuple):
    """One position in the kernel, the outputs for which it falls inside the input, and what it reads for them."""

    position: int
    outputs: slice
    inputs: slice


class Axis(NamedTuple):
    """One spatial axis: tap `j` of output `o` reads input `o*stride + j*dilation - before`, if that is inside `size`.

    In a transposed convolution, tap `j` of input `i` adds to output `i*stride + j*dilation - before`.
    """

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    output: int

    def taps(self) -> Iterator[Tap]:
        """Every tap. Slices take the place of a padded copy; they are empty for a tap that only meets padding."""
        for position in range(self.kernel):
            offset = position * self.dilation - self.before
            first = max(0, -(offset // self.stride))
            count = max(0, min(self.output, (self.size - 1 - offset) // self.stride + 1) - first)
            start = first * self.stride + offset
            yield Tap(position, slice(first, first + count), slice(start, start + count * self.stride, self.stride))

    def live_taps(self) -> list[Tap]:
        """The taps that meet more than padding."""
        return [tap for tap in self.taps() if tap.outputs.start < tap.outputs.stop]

    def reversed(self) -> "Axis":
        """The axis with input and output swapped: a transposed convolution runs an ordinary one backward."""
        return self._replace(size=self.output, output=self.size)


def extent(kernel: Dim, dilation: int) -> Dim:
    """How many positions a dilated kernel spans."""
    return (kernel - 1) * dilation + 1


def same_padding(size: int, span: int, stride: int, windows: int) -> int:
    """The padding before `size` positions that centres the windows on them; an odd one goes after."""
    return max(0, (windows - 1) * stride + span - size) // 2


def positive_pair(values: tuple[int, ...], name: str) -> tuple[int, ...]:
    """An attribute's entries for H and W, which are 1 if it is absent."""
    if len(values) == 1:
        raise InvalidModelError(f"{name} must have an entry for H and one for W, not {list(values)}")
    return _within(values[:2] or (1, 1), 1, name)


def paddings(values: tuple[int, ...], count: int, name: str) -> tuple[int, ...]:
    """An attribute's `count` entries, which are 0 if it has fewer."""
    return _within(values[:count], 0, name) if len(values) >= count else (0,) * count


def v0_padding(table: Record, field: str) -> dict[str, Any]:
    """The current `pad_mode` and list of pads, under the name `field`, for a v0 table."""
    if table.pad_mode not in _V0_PAD_MODES:
        raise UnsupportedError(f"pad_mode has the unknown value {table.pad_mode}")
    mode = _V0_PAD_MODES[table.pad_mode]
    pads = (table.pad_up, table.pad_down, table.pad_left, table.pad_right)
    return {"pad_mode": mode, field: pads if mode is PadMode.PAD else (0, 0, 0, 0)}


def _within(values: tuple[int, ...], least: int, name: str) -> tuple[int, ...]:
    if min(values) < least or max(values) > _LARGEST:
        raise InvalidModelError(f"{name} must be from {least} to {_LARGEST}, not {list(values)}")
    return values
