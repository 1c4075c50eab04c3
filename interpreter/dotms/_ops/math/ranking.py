"""Operators that find the largest or smallest elements along an axis. Ties go to the lowest index."""

from typing import ClassVar

import numpy as np

from dotms._ir.dims import Dim, Shape, is_negative
from dotms._ir.dtypes import INT32, Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator, parameters
from dotms._ops.math.cast import float_where_declared
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import NUMBERS_AND_BOOL, normalize_axis, require, require_kind, with_dim


@parameters
class ArgExtreme(Operator):
    """One output holds the indices, or the values if `out_max_value`. Two hold the indices, then the values."""

    axis: int = 0
    top_k: int = 1
    keep_dims: bool = False
    out_max_value: bool = False
    output_count: int = 1

    finds_largest: ClassVar[bool]

    def infer(self, x: Fact) -> tuple[Fact, ...]:
        shape = _ranked_shape(x, self.axis, self.top_k or 1)
        if self._drops_axis:
            shape = with_dim(shape, self.axis % x.rank)
        indices, values = Fact(INT32, shape), Fact(x.dtype, shape)
        return (indices, values) if self.output_count == 2 else (values if self.out_max_value else indices,)

    def run(self, x: Array) -> tuple[Array, ...]:
        indices = _best(x, self.axis, self.top_k or 1, largest=self.finds_largest)
        results = [indices] if self.output_count == 2 or not self.out_max_value else []
        if len(results) < self.output_count:
            results.append(_take(x, indices, self.axis))
        return tuple(result.squeeze(self.axis) if self._drops_axis else result for result in results)

    @property
    def _drops_axis(self) -> bool:
        return self.top_k <= 1 and not self.keep_dims


@operator()
class ArgMaxFusion(ArgExtreme):
    finds_largest = True


@operator()
class ArgMinFusion(ArgExtreme):
    top_k: int = 0  # Means 1.

    finds_largest = False


@populates("v0", "ArgMax", ArgMaxFusion)
@populates("v0", "ArgMin", ArgMinFusion)
def _v0_arg_extreme(source: Source) -> Operator | Recipe:
    op = source.build(ArgMaxFusion if source.table.table == "ArgMax" else ArgMinFusion)
    return op if op.out_max_value and op.output_count == 1 else float_where_declared(op, source)


@operator()
class TopKFusion(Operator):
    """The `k` largest values and their indices, best first if `sorted` and otherwise in the input's order."""

    sorted: bool = True
    axis: int = 0
    largest: int = 0  # Has no effect: converters leave it 0 where they mean the largest.

    value_inputs = (1,)

    def infer(self, x: Fact, k: Fact) -> tuple[Fact, Fact]:
        shape = _ranked_shape(x, self.axis, k.dim("k"))
        return Fact(x.dtype, shape), Fact(INT32, shape)

    def run(self, x: Array, k: Array) -> tuple[Array, Array]:
        indices = _best(x, self.axis, ints(k)[0], largest=True)
        if not self.sorted and indices.size:
            indices.sort(self.axis)
        return _take(x, indices, self.axis), indices


@populates("current", "TopKFusion", TopKFusion)
def _top_k(source: Source) -> TopKFusion:
    return source.build(TopKFusion, axis=source.table.axis or (-1 if _zero_means_last_axis(source) else 0))


def _zero_means_last_axis(source: Source) -> bool:
    """Releases 1.x left `axis` unset. The declared shapes show which axis shrinks; failing that, the version tells."""
    if (
        source.inputs
        and source.outputs
        and len(before := source.inputs[0].dims) == len(after := source.outputs[0].dims)
    ):
        changed = [axis for axis, (p, q) in enumerate(zip(before, after, strict=True)) if p != q]
        if changed in ([0], [len(before) - 1]):
            return changed != [0]
    return source.origin.release[:1] == (1,)


@populates("v0", "TopK", TopKFusion)
def _v0_top_k(source: Source) -> Recipe:
    k = [np.array([source.table.k], np.int32)] if len(source.inputs) == 1 else []
    return Recipe(source.build(TopKFusion, axis=-1, largest=1), [*source.inputs, *k])


def _ranked_shape(x: Fact, axis: int, k: Dim) -> Shape:
    require_kind(x, NUMBERS_AND_BOOL)
    axis = normalize_axis(axis, x.rank)
    require(not is_negative(k) and not is_negative(x.shape[axis] - k), f"cannot pick {k} of {x.shape[axis]} elements")
    return with_dim(x.shape, axis, k)


def _best(x: Array, axis: int, k: int, *, largest: bool) -> Array:
    """The indices of the best `k` elements along the axis, best first."""
    first_k = (*[slice(None)] * (axis % x.ndim), slice(k))
    order: Array
    if not x.size:
        order = x[first_k]
    elif k == 1:
        order = x.argmax(axis, keepdims=True) if largest else x.argmin(axis, keepdims=True)
    elif largest:  # Sorting the reversed input keeps ties in order; negating it would overflow integers.
        order = x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)[first_k]
    else:
        order = x.argsort(axis, kind="stable")[first_k]
    return order.astype(INT32)


def _take(x: Array, indices: Array, axis: int) -> Array:
    # NumPy would build an index for each axis, however long, even of an empty array.
    return np.take_along_axis(x, indices, axis) if indices.size else indices.astype(x.dtype)
