"""Operators that write elements by index. Where indices repeat, the last write stays."""

import numpy as np

from dotms._dtypes import FLOAT16, FLOAT32, Array
from dotms._facts import Fact, ints
from dotms._ops.base import Operator
from dotms._ops.indices import addressed_shape, element_index, flat_positions, require_element_indices
from dotms._ops.movement import per_axis, zeros
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import NUMBERS, require_kind, require_sizes, same_dtype, same_shape


def add_rows(x: Array, positions: Array, rows: Array) -> Array:
    """A copy of `x` with `rows[i]` added to row `positions[i]`."""
    sums = x.astype(FLOAT32 if x.dtype == FLOAT16 else x.dtype)
    if rows.size:
        np.add.at(sums, positions, rows)
    return sums.astype(x.dtype, copy=False)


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
