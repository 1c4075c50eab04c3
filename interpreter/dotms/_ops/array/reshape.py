"""Operators that keep the elements in order and change at most the shape."""

from dotms._errors import InvalidModelError
from dotms._ir.dims import (
    Dim,
    Expression,
    Shape,
    differ,
    is_negative,
    is_nonnegative,
    product,
    shape_text,
    unknown,
    unknown_shape,
)
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Rearrangement
from dotms._ops.array.movement import integer_input, output_shape, per_axis, require_scalar, with_fields
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import normalize_axes, normalize_axis, require


class Reshaping(Rearrangement):
    """An operator whose output is input 0, read in the shape that `infer` gives."""

    def run(self, x: Array, *others: Array) -> Array:
        return x.reshape(output_shape(self, x, *others))


@operator()
class Reshape(Reshaping):
    """One -1 takes what remains. A 0 copies the input's dimension, unless the input has no elements."""

    value_inputs = (1,)

    def infer(self, x: Fact, shape: Fact) -> Fact:
        entries = per_axis(shape, "the shape")
        if entries.count(-1) > 1 or any(is_negative(entry + 1) for entry in entries):
            raise InvalidModelError(f"the shape {shape_text(entries)} may have one -1 and no other negative size")
        dims = [_meaning(entries, axis, x) for axis in range(len(entries))]
        rest = product(dim for dim in dims if dim is not None)
        if dims.count(None) == 1 and rest != 0 and (-1 in entries or isinstance(rest, int)):
            dims[dims.index(None)] = x.size // rest
        result = tuple(unknown() if dim is None else dim for dim in dims)
        if differ(product(result), x.size) or (rest == 0 and -1 in entries):
            raise InvalidModelError(f"cannot reshape {shape_text(x.shape)} to {shape_text(entries)}")
        return x.like(shape=result)


def _meaning(entries: Shape, axis: int, x: Fact) -> Dim | None:
    """The size that an entry stands for on every run that succeeds, or None if the entry alone does not say."""
    entry = entries[axis]
    if isinstance(entry, Expression):
        return entry if x.shape[axis : axis + 1] == (entry,) or _is_literal(entry, x) else None
    if entry != 0 or x.size == 0:
        return None if entry == -1 else entry
    if axis >= x.rank:
        require(not x.is_static, f"entry {axis} of the shape is 0, but the input has no such dimension to copy")
        return 0
    # Beside a -1, an empty input fails. Otherwise it makes this size 0, which the copy must then be too.
    others = (dim for dim in x.shape if dim != x.shape[axis])
    return x.shape[axis] if -1 in entries or all(is_nonnegative(dim - 1) for dim in others) else None


def _is_literal(entry: Dim, x: Fact) -> bool:
    """Whether a symbolic entry is never -1, and is 0 only when the input is empty."""
    if is_nonnegative(entry - 1):
        return True
    factor = entry
    for dim in x.shape:  # Dimensions are never negative, whatever their expressions.
        if isinstance(dim, Expression) and _divides(dim, factor):
            factor //= dim
    return is_nonnegative(factor) and (isinstance(factor, int) or _divides(entry, x.size))


def _divides(part: Dim, whole: Dim) -> bool:
    return whole // part * part == whole


@operator(v0="Flatten")
class Flatten(Reshaping):
    """To a matrix whose rows are the axes before `axis`."""

    axis: int = 1

    def infer(self, x: Fact) -> Fact:
        axis = x.rank if self.axis == x.rank else normalize_axis(self.axis, x.rank)
        return x.like(shape=(product(x.shape[:axis]), product(x.shape[axis:])))


@operator()
class ExpandDims(Reshaping):
    """Insert one axis of size 1."""

    value_inputs = (1,)

    def infer(self, x: Fact, axis: Fact) -> Fact:
        require_scalar(axis, "the axis")
        if axis.value is None:
            return x.like(shape=unknown_shape(x.rank + 1))
        return Unsqueeze(axis.ints()).infer(x)


@operator(v0="Unsqueeze")
class Unsqueeze(Reshaping):
    """Insert axes of size 1 at these positions of the output."""

    axis: tuple[int, ...] = ()

    def infer(self, x: Fact) -> Fact:
        rank = x.rank + len(self.axis)
        added, kept = set(normalize_axes(self.axis, rank)), iter(x.shape)
        return x.like(shape=tuple(1 if axis in added else next(kept) for axis in range(rank)))


@operator(v0="Squeeze")
class Squeeze(Reshaping):
    """Drop axes of size 1: those of the second input, else those of `axis`, else all."""

    axis: tuple[int, ...] = ()

    value_inputs = (1,)

    def infer(self, x: Fact, axes: Fact | None = None) -> Fact:
        listed = self.axis if axes is None else per_axis(axes, "the list of axes")
        if not listed:
            return x.like(shape=tuple(size for size in x.sizes if size != 1))
        require(len(listed) <= x.rank, f"cannot drop {len(listed)} axes from rank {x.rank}")
        if axes is not None and axes.value is None:
            return x.like(shape=unknown_shape(x.rank - len(listed)))
        dropped = normalize_axes(map(int, listed), x.rank)
        for axis in dropped:
            require(not differ(x.shape[axis], 1), f"axis {axis} has size {x.shape[axis]}, not 1")
        return x.like(shape=tuple(dim for axis, dim in enumerate(x.shape) if axis not in dropped))


@operator(v0="Depend")
class Depend(Reshaping):
    """Pass input 0 through. The other inputs only order the graph."""

    def infer(self, x: Fact, *others: Fact) -> Fact:
        return x.like()


@operator(v0="Dropout")
class Dropout(Reshaping):
    """The identity, as always outside training."""

    keep_prob: float = 0.5

    def infer(self, x: Fact, *settings: Fact) -> Fact:
        return x.like()


@populates("v0", "Reshape", Reshape)
def _reshape(source: Source) -> Recipe:
    return with_fields(Reshape(), source, source.table.shape)


@populates("v0", "ExpandDims", ExpandDims)
def _expand_dims(source: Source) -> Recipe:
    return Recipe(ExpandDims(), [*source.inputs[:1], integer_input([source.table.dim])])


@populates("v0", "Identity", Depend)
def _identity(source: Source) -> Depend:
    return Depend()
