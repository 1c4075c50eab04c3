"""Operators that cut a tensor into parts along an axis."""

from itertools import accumulate, pairwise

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, Shape, ceil_divide, differ, is_negative, is_nonnegative, shape_text, unknown
from dotms._ir.facts import Fact, ints
from dotms._ops.array.slicing import Index, Slicing, require_inside, window
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import normalize_axis, require, with_dim


@operator()
class Split(Slicing):
    """Parts of the given sizes, of which one may be -1 for the rest. The second input overrides `size_splits`.

    Without sizes the parts are equal, except that the last is smaller if the dimension does not divide.
    """

    output_num: int = 0
    size_splits: tuple[int, ...] = ()
    axis: int = 0
    output_count: int = 0

    value_inputs = (1,)

    keeps_samples_apart = True

    def infer(self, x: Fact, sizes: Fact | None = None) -> tuple[Fact, ...]:
        require(
            self.output_num == self.output_count > 0,
            f"the number of parts is {self.output_num}, but it has {self.output_count} outputs",
        )
        axis = normalize_axis(self.axis, x.rank)
        parts = self._parts(x.shape[axis], None if sizes is None else self._sizes(sizes))
        return tuple(x.like(shape=with_dim(x.shape, axis, part)) for part in parts)

    def indices(self, x: Fact, sizes: Fact | None = None) -> list[Index]:
        parts = self._parts(x.shape[self.axis], None if sizes is None else self._sizes(sizes))
        borders = accumulate(parts, initial=0)
        return [window(x, [self.axis], [slice(start, stop)]) for start, stop in pairwise(borders)]

    def _parts(self, dim: Dim, sizes: Shape | None) -> Shape:
        if sizes is None:
            sizes = self.size_splits if len(self.size_splits) <= self.output_num else ()
        if sizes:
            return self._sized_parts(dim, sizes)
        part = ceil_divide(dim, self.output_num)
        last = dim - part * (self.output_num - 1)
        require(not is_negative(last), f"a size of {dim} cannot be split into {self.output_num} parts")
        return (part,) * (self.output_num - 1) + (last,)

    def _sizes(self, given: Fact) -> Shape:
        """One size per output may be more than `dims` is willing to read."""
        return ints(given.value) if given.value is not None and given.size == self.output_count else given.dims()

    def _sized_parts(self, dim: Dim, sizes: Shape) -> Shape:
        require(len(sizes) == self.output_num, f"there are {len(sizes)} sizes for {self.output_num} parts")
        rest = dim - sum(size for size in sizes if size != -1)
        if sizes.count(-1) > 1 or is_negative(rest) or any(is_negative(size + 1) for size in sizes):
            raise InvalidModelError(f"a size of {dim} cannot be split into {shape_text(sizes)}")
        if -1 in sizes:
            return tuple(rest if size == -1 else size for size in sizes)
        return tuple(size if is_nonnegative(size) else unknown() for size in sizes)  # One may turn out to be -1.


class StrictSplit(Split):
    """The Split of v0 files: it refuses surplus sizes, and equal parts must divide the dimension."""

    @property
    def name(self) -> str:
        return Split.__name__

    def _parts(self, dim: Dim, sizes: Shape | None) -> Shape:
        if self.size_splits:
            return self._sized_parts(dim, self.size_splits)
        require(not differ(dim % self.output_num, 0), f"a size of {dim} does not divide into {self.output_num} parts")
        return (dim // self.output_num,) * self.output_num


@operator()
class SplitWithOverlap(Slicing):
    """Parts in the given `ratio`, each extended before and after."""

    split_dim: int = 0
    number_split: int = 0
    ratio: tuple[int, ...] = ()
    extend_top: tuple[int, ...] = ()
    extend_bottom: tuple[int, ...] = ()

    def infer(self, x: Fact) -> tuple[Fact, ...]:
        require(
            self.number_split == len(self.ratio) == len(self.extend_top) == len(self.extend_bottom),
            f"ratio, extend_top and extend_bottom must each have {self.number_split} entries",
        )
        require(any(self.ratio) and min(self.ratio) >= 0, "the ratios must not be negative or all 0")
        axis = normalize_axis(self.split_dim, x.rank)
        spans = self._spans(x.shape[axis])
        for start, stop in spans:
            require_inside(start, stop - start, x.shape[axis], axis)
        return tuple(x.like(shape=with_dim(x.shape, axis, stop - start)) for start, stop in spans)

    def indices(self, x: Fact) -> list[Index]:
        return [window(x, [self.split_dim], [slice(*span)]) for span in self._spans(x.shape[self.split_dim])]

    def _spans(self, dim: Dim) -> list[tuple[Dim, Dim]]:
        total = sum(self.ratio)
        borders = (ceil_divide(dim * share, total) for share in accumulate(self.ratio, initial=0))
        parts = zip(pairwise(borders), self.extend_top, self.extend_bottom, strict=True)
        return [(start - top, stop + bottom) for (start, stop), top, bottom in parts]


@operator(v0="Unstack")
class Unstack(Slicing):
    """One output for each position on the axis, without that axis."""

    axis: int = 0
    output_count: int = 0

    def infer(self, x: Fact) -> tuple[Fact, ...]:
        axis = normalize_axis(self.axis, x.rank)
        dim = x.shape[axis]
        require(not differ(dim, self.output_count), f"it makes {dim} outputs, but has {self.output_count}")
        return tuple(x.like(shape=with_dim(x.shape, axis)) for _ in range(self.output_count))

    def indices(self, x: Fact) -> list[Index]:
        return [window(x, [self.axis], [position]) for position in range(self.output_count)]


@populates("v0", "Split", Split)
def _split(source: Source) -> Recipe:
    table = source.table
    count = table.number_split or len(source.outputs)
    op = source.build(StrictSplit, output_num=count, size_splits=table.size_splits, axis=table.split_dim)
    return Recipe(op, source.inputs[:1])
