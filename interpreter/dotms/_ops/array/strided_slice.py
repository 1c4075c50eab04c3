"""StridedSlice, in its TensorFlow and ONNX forms."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from dotms._ir.dims import (
    Dim,
    Shape,
    ceil_divide,
    is_negative,
    is_nonnegative,
    maximum,
    minimum,
    unknown,
    unknown_shape,
)
from dotms._ir.facts import Fact
from dotms._ops.array.movement import per_axis, with_fields
from dotms._ops.array.slicing import Index, Slicing, span_of
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import normalize_axes, require

_FAR = 2**31 - 2  # Exporters write "to the end" as a bound at least this far from 0.


class _Range(NamedTuple):
    """A Python slice of an axis of `size` elements."""

    size: Dim
    begin: Dim | None = None
    end: Dim | None = None
    step: Dim = 1

    def as_slice(self) -> slice:
        longest = maximum(self.size, 1)  # A longer step picks the same, but could overflow the view's stride.
        return slice(self.begin, self.end, maximum(-longest, minimum(self.step, longest)))

    def length(self) -> Dim:
        size, begin, end, step = self
        if not isinstance(step, int):
            return unknown()
        if isinstance(size, int) and isinstance(begin, int | None) and isinstance(end, int | None):
            return span_of(size, slice(begin, end, step))[1]
        if step < 0:  # The same elements, counted from the other end.
            begin, end = (None if bound is None else -1 - bound for bound in (begin, end))
            step = -step
        start, stop = 0 if begin is None else self._position(begin), self._stop(end)
        if start is None or stop is None:
            return unknown()
        if start == 0:
            return ceil_divide(stop, step)
        if stop == size and isinstance(begin, int) and begin < 0:
            return ceil_divide(minimum(size, -begin), step)
        return ceil_divide(maximum(stop - start, 0), step)

    def _stop(self, end: Dim | None) -> Dim | None:
        position = self.size if end is None else self._position(end)
        if position is None or position == 0 or (end is not None and is_negative(end)):
            return position
        return minimum(position, self.size)

    def _position(self, bound: Dim) -> Dim | None:
        """Where a bound points, not clamped from above. None if its sign is unknown."""
        if isinstance(bound, int) and abs(bound) >= _FAR:
            return self.size if bound > 0 else 0
        if bound == self.size or is_nonnegative(bound):
            return bound
        return maximum(self.size + bound, 0) if is_nonnegative(-1 - bound) else None


_Entry: TypeAlias = _Range | Dim | None
"""As in a NumPy index: a range, one position whose axis is dropped, or a new axis."""


@operator()
class StridedSlice(Slicing):
    """`x, begin, end, strides?` follows TensorFlow, with masks; `x, begin, end, axes, strides` follows ONNX."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    value_inputs = (1, 2, 3, 4)

    def infer(self, x: Fact, begin: Fact, end: Fact, fourth: Fact | None = None, fifth: Fact | None = None) -> Fact:
        if fourth is not None and fifth is not None and fourth.value is None and fourth.size != 0:
            return x.like(shape=unknown_shape(x.rank))
        index = self._index(x.shape, begin, end, fourth, fifth)
        kept = (entry for entry in index if entry is None or isinstance(entry, _Range))
        return x.like(shape=tuple(1 if entry is None else entry.length() for entry in kept))

    def indices(self, x: Fact, *bounds: Fact) -> list[Index]:
        return [[entry.as_slice() if isinstance(entry, _Range) else entry for entry in self._index(x.shape, *bounds)]]

    def _index(
        self, shape: Shape, begin: Fact, end: Fact, fourth: Fact | None = None, fifth: Fact | None = None
    ) -> list[_Entry]:
        axes, strides = (None, fourth) if fifth is None else (fourth, fifth)
        begins, ends = per_axis(begin, "begin"), per_axis(end, "end")
        steps = (() if strides is None else per_axis(strides, "strides")) or (1,) * len(begins)
        require(len(begins) == len(ends) == len(steps), "begin, end and strides must have one length")
        bounds = list(zip(begins, ends, steps, strict=True))
        if axes is None:
            return list(self._masked_index(shape, bounds))
        return _index_on_axes(shape, bounds, per_axis(axes, "axes"))

    def _masked_index(self, shape: Shape, bounds: list[tuple[Dim, Dim, Dim]]) -> Iterator[_Entry]:
        entries = range(len(bounds))
        require(sum(self.ellipsis_mask >> i & 1 for i in entries) <= 1, "there is more than one ellipsis")
        unlisted = len(shape) - sum(~(self.ellipsis_mask | self.new_axis_mask) >> i & 1 for i in entries)
        require(unlisted >= 0, f"there are more entries than the input's {len(shape)} axes")
        sizes = iter(shape)
        for i, (begin, end, step) in enumerate(bounds):
            if self.ellipsis_mask >> i & 1:
                yield from [_Range(next(sizes)) for _ in range(unlisted)]
            elif self.new_axis_mask >> i & 1:
                yield None
            elif self.shrink_axis_mask >> i & 1:
                yield _pick(next(sizes), 0 if self.begin_mask >> i & 1 else begin)
            else:
                first, last = None if self.begin_mask >> i & 1 else begin, None if self.end_mask >> i & 1 else end
                yield _range(next(sizes), first, last, step)
        yield from map(_Range, sizes)


def _index_on_axes(shape: Shape, bounds: list[tuple[Dim, Dim, Dim]], listed: Shape) -> list[_Entry]:
    axes = normalize_axes(map(int, listed or range(len(bounds))), len(shape))
    require(len(axes) == len(bounds), "axes and begin must have one length")
    index: list[_Entry] = [_Range(size) for size in shape]
    for axis, (begin, end, step) in zip(axes, bounds, strict=True):
        if is_negative(step) and not is_nonnegative(begin + 1):
            begin = maximum(begin, -shape[axis])  # Unlike Python, ONNX then starts at element 0 at the least.
        index[axis] = _range(shape[axis], begin, end, step)
    return index


def _range(size: Dim, begin: Dim | None, end: Dim | None, step: Dim) -> _Range:
    require(step != 0, "a stride is 0")
    return _Range(size, begin, end, step)


def _pick(size: Dim, position: Dim) -> Dim:
    outside = is_negative(size + position) or is_negative(size - 1 - position)
    require(not outside, f"index {position} is out of range for size {size}")
    return position


@populates("v0", "StridedSlice", StridedSlice)
def _strided_slice(source: Source) -> Recipe:
    table = source.table
    return with_fields(source.build(StridedSlice), source, table.begin, table.end, table.stride)
