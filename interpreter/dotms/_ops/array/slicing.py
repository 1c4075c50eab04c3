"""Operators whose output is a strided window of their input."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, is_negative, is_nonnegative, unknown
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Rearrangement
from dotms._ir.tracing import greater, lesser
from dotms._ops.array.movement import known, per_axis, with_fields
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import normalize_axes, normalize_axis, require, require_rank

Index: TypeAlias = Sequence[slice | Dim | None]
"""As in NumPy: for each axis a range or one position, and None for a new axis."""


class Slicing(Rearrangement):
    """An operator whose every output is a view of input 0, made by basic indexing."""

    def indices(self, *inputs: Any, **_: Any) -> Sequence[Index]:
        """One for each output, from facts that `infer` accepted and whose value inputs have values."""
        raise NotImplementedError

    def run(self, *inputs: Array) -> tuple[Array, ...]:
        return tuple(inputs[0][(*index, ...)] for index in self.indices(*map(known, inputs)))


def span_of(size: int, chosen: slice) -> tuple[int, int, int]:
    """The start, count and step that a slice takes. `slice.indices` would specialize traced sizes."""
    step = 1 if chosen.step is None else chosen.step
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        default if bound is None else lesser(greater(bound + size if bound < 0 else bound, low), high)
        for bound, default in zip((chosen.start, chosen.stop), (low, high) if step > 0 else (high, low), strict=True)
    )
    return start, greater(-((start - stop) // step), 0), step


def require_inside(start: Dim, size: Dim, dim: Dim, axis: int) -> None:
    if is_negative(start) or is_negative(size) or is_negative(dim - start - size):
        raise InvalidModelError(f"the range {start} to {start + size} does not fit axis {axis}, of size {dim}")


def window(x: Fact, axes: Sequence[int], slices: Sequence[slice | int]) -> Index:
    """Index some axes and keep the others whole."""
    index: list[slice | int] = [slice(None)] * x.rank
    for axis, chosen in zip(axes, slices, strict=True):
        index[axis] = chosen
    return index


@operator()
class SliceFusion(Slicing):
    """Take `size[i]` elements (-1: all that remain) from `begin[i]` on axis `axes[i]`. Nothing is clamped."""

    axes: tuple[int, ...] = ()

    value_inputs = (1, 2)

    def infer(self, x: Fact, begin: Fact, size: Fact) -> Fact:
        starts, lengths = per_axis(begin, "begin"), per_axis(size, "size")
        axes = normalize_axes(self.axes or range(len(starts)), x.rank)
        require(len(starts) == len(lengths) == len(axes), "begin, size and axes must have one length")
        shape = list(x.shape)
        for axis, start, length in zip(axes, starts, lengths, strict=True):
            if length == -1:
                length = shape[axis] - start
            elif not (isinstance(length, int) or is_nonnegative(length) or length in x.shape):
                length = unknown()  # It may turn out to be -1.
            require_inside(start, length, shape[axis], axis)
            shape[axis] = length
        return x.like(shape=tuple(shape))

    def indices(self, x: Fact, begin: Fact, size: Fact) -> list[Index]:
        spans = zip(begin.dims(), size.dims(), strict=True)
        slices = [slice(start, None if length == -1 else start + length) for start, length in spans]
        return [window(x, self.axes or range(len(slices)), slices)]


@operator(v0="Crop")
class Crop(Slicing):
    """Cut out the reference's shape, from `offsets` on the axes from `axis` on. One offset serves them all."""

    axis: int = 0
    offsets: tuple[int, ...] = ()

    def infer(self, x: Fact, reference: Fact) -> Fact:
        require_rank(reference, x.rank, "the reference")
        for axis, start in enumerate(self._starts(x.rank)):
            require_inside(start, reference.shape[axis], x.shape[axis], axis)
        return x.like(shape=reference.shape)

    def indices(self, x: Fact, reference: Fact) -> list[Index]:
        spans = zip(self._starts(x.rank), reference.shape, strict=True)
        return [[slice(start, start + length) for start, length in spans]]

    def _starts(self, rank: int) -> tuple[int, ...]:
        axis = normalize_axis(self.axis, rank)
        offsets = self.offsets * (rank - axis) if len(self.offsets) == 1 else self.offsets
        require(axis + len(offsets) <= rank, f"there are {len(offsets)} offsets for {rank - axis} axes")
        return (0,) * axis + offsets + (0,) * (rank - axis - len(offsets))


@operator(v0="Reverse")
class ReverseV2(Slicing):
    """Flip the listed axes. Converters may leave a copy of the list as a second input."""

    axis: tuple[int, ...] = ()

    def infer(self, x: Fact, unused: Fact | None = None) -> Fact:
        normalize_axes(self.axis, x.rank)
        return x.like()

    def indices(self, x: Fact, unused: Fact | None = None) -> list[Index]:
        return [window(x, self.axis, [slice(None, None, -1)] * len(self.axis))]


@populates("v0", "Slice", SliceFusion)
def _slice(source: Source) -> Recipe:
    return with_fields(source.build(SliceFusion), source, source.table.begin, source.table.size)
