"""Operators that write or sum elements by index. Where written indices repeat, the last write stays."""

import numpy as np

from dotms._ir.dims import unknown
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.array.indices import addressed_shape, checked, element_index, flat_positions, require_element_indices
from dotms._ops.array.movement import output_shape, per_axis, with_fields, zeros
from dotms._ops.numerics import add_rows
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import (
    INTEGERS,
    NUMBERS,
    require,
    require_kind,
    require_rank,
    require_sizes,
    same_dtype,
    same_shape,
)


@operator()
class ScatterNdUpdate(Operator):
    """A copy of `x` in which `updates` replace the slices that GatherNd would read."""

    def infer(self, x: Fact, indices: Fact, updates: Fact) -> Fact:
        same_shape(updates.shape, addressed_shape(x.shape, indices), "the shapes of the updates and their places")
        return x.like(dtype=same_dtype(x, updates))

    def run(self, x: Array, indices: Array, updates: Array) -> Array:
        if not updates.size:
            return x
        addressed, row = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
        positions = flat_positions(indices, addressed, wrap=True).ravel()
        return self.write_rows(x.reshape(-1, *row), positions, updates.reshape(-1, *row)).reshape(x.shape)

    def write_rows(self, x: Array, positions: Array, rows: Array) -> Array:
        result = x.copy()
        result[positions] = rows
        return result


@operator()
class TensorScatterAdd(ScatterNdUpdate):
    """Adds instead of replacing, so repeated indices accumulate."""

    def infer(self, x: Fact, indices: Fact, updates: Fact) -> Fact:
        require_kind(x, NUMBERS)
        return super().infer(x, indices, updates)

    def write_rows(self, x: Array, positions: Array, rows: Array) -> Array:
        return add_rows(x, positions, rows)


@operator()
class ScatterNd(Operator):
    """ScatterNdUpdate on zeros of the given shape."""

    value_inputs = (2,)

    def infer(self, indices: Fact, updates: Fact, shape: Fact) -> Fact:
        blank = updates.like(shape=require_sizes(per_axis(shape, "the shape")))
        return ScatterNdUpdate().infer(blank, indices, updates)

    def run(self, indices: Array, updates: Array, shape: Array) -> Array:
        return ScatterNdUpdate().run(zeros(ints(shape), updates.dtype), indices, updates)


@operator()
class ScatterElements(Operator):
    """A copy of `x` in which `updates` replace the elements that GatherD would read."""

    axis: int = 0

    def infer(self, x: Fact, indices: Fact, updates: Fact) -> Fact:
        require_element_indices(x, indices, self.axis)
        same_shape(indices.shape, updates.shape, "the shapes of the indices and the updates")
        return x.like(dtype=same_dtype(x, updates))

    def run(self, x: Array, indices: Array, updates: Array) -> Array:
        result = x.copy()
        if updates.size:
            result[element_index(indices, x.shape, self.axis)] = updates
        return result


@populates("v0", "ScatterND", ScatterNd)
def _scatter_nd(source: Source) -> Recipe:
    return Recipe(ScatterNd(), source.inputs[1:] + source.inputs[:1])  # The shape comes first in v0.


@operator()
class UnsortedSegmentSum(Operator):
    """`out[ids[i...]] += x[i...]`, skipping negative ids."""

    value_inputs = (2,)

    def infer(self, x: Fact, ids: Fact, count: Fact) -> Fact:
        require_kind(x, NUMBERS)
        require_kind(ids, INTEGERS, "the segment ids")
        same_shape(ids.shape, x.shape[: ids.rank], "the shapes of the segment ids and the input's first axes")
        return x.like(shape=require_sizes((count.dim("the number of segments"), *x.shape[ids.rank :])))

    def run(self, x: Array, ids: Array, count: Array) -> Array:
        blank, kept = np.zeros(output_shape(self, x, ids, count), x.dtype), ids >= 0
        return add_rows(blank, checked(ids[kept], len(blank)), x[kept])


@operator()
class SparseSegmentSum(Operator):
    """`out[ids[i]] += x[indices[i]]`. The ids are sorted, and the last gives the last row."""

    value_inputs = (2,)

    def infer(self, x: Fact, indices: Fact, ids: Fact) -> Fact:
        require_kind(x, NUMBERS)
        require(x.rank > 0, "the input must have rank 1 or more")
        for fact, role in ((indices, "the indices"), (ids, "the segment ids")):
            require_kind(fact, INTEGERS, role)
            require_rank(fact, 1, role)
        same_shape(indices.shape, ids.shape, "the shapes of the indices and the segment ids")
        return x.like(shape=(unknown() if ids.value is None else _segment_count(ids.value), *x.shape[1:]))

    def run(self, x: Array, indices: Array, ids: Array) -> Array:
        blank = np.zeros(output_shape(self, x, indices, ids), x.dtype)
        return add_rows(blank, ids, x[checked(indices, len(x))])

    def scratch_bytes(self, x: Fact, indices: Fact, ids: Fact) -> int:
        return x.like(shape=indices.shape + x.shape[1:]).nbytes


def _segment_count(ids: Array) -> int:
    require((ids >= 0).all() and (ids[:-1] <= ids[1:]).all(), "the segment ids must be sorted and not negative")
    return int(ids[-1]) + 1 if ids.size else 0


@populates("v0", "UnsortedSegmentSum", UnsortedSegmentSum)
def _unsorted_segment_sum(source: Source) -> Recipe:
    return with_fields(UnsortedSegmentSum(), source, [source.table.num_segments], after=2)
