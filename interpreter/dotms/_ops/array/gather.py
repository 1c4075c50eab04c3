"""Operators that read elements by index."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import unknown_shape
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator, Rearrangement
from dotms._ops.array.indices import (
    addressed_shape,
    as_indices,
    checked,
    element_index,
    flat_positions,
    require_element_indices,
)
from dotms._ops.array.joining import Concat
from dotms._ops.array.movement import integer_input, output_shape, require_scalar, zeros
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import FLOATS, INTEGERS, NUMBERS_AND_BOOL, normalize_axis, require, require_kind, with_dim


@operator()
class Gather(Rearrangement):
    """As `np.take`, except that an index out of range gives zeros."""

    value_inputs = (2,)

    def infer(self, x: Fact, indices: Fact, axis: Fact) -> Fact:
        require_kind(indices, NUMBERS_AND_BOOL, "the indices")
        require_scalar(axis, "the axis")
        require(x.rank > 0, "the input must have rank 1 or more")
        if axis.value is None:
            return x.like(shape=unknown_shape(x.rank + indices.rank - 1))
        return x.like(shape=with_dim(x.shape, normalize_axis(axis.integer("the axis"), x.rank), *indices.shape))

    def run(self, x: Array, indices: Array, axis: Array) -> Array:
        if not (x.size and indices.size):
            return zeros(output_shape(self, x, indices, axis), x.dtype)
        along = ints(axis)[0] % x.ndim
        positions = as_indices(indices).ravel()
        inside = (positions >= -x.shape[along]) & (positions < x.shape[along])
        taken = x.take(np.where(inside, positions, 0), along)
        if not inside.all():
            np.moveaxis(taken, along, 0)[~inside] = zeros([1], x.dtype)
        return taken.reshape(x.shape[:along] + indices.shape + x.shape[along + 1 :])

    def run_on_dims(self, *inputs: Fact) -> Array:
        dims = super().run_on_dims(*inputs)
        return np.where(dims == b"", 0, dims)  # The kernel takes an object array for strings.

    def quantized_axis(
        self, position: int, values: Sequence[Any], release: tuple[int, ...], *, on_integers: bool
    ) -> int:
        if position != 0 or release < (1, 6) or len(values) < 3:
            return 0
        is_known = isinstance(values[2], np.ndarray) and values[2].size
        require(is_known, "a table that is quantized per channel needs a constant axis to gather along")
        return ints(values[2].flat[:1])[0]


@operator()
class GatherD(Rearrangement):
    """Each element of `index` replaces its own coordinate on the axis."""

    value_inputs = (1,)

    def infer(self, x: Fact, axis: Fact, index: Fact) -> Fact:
        require_scalar(axis, "the axis")
        require_element_indices(x, index, None if axis.value is None else axis.integer("the axis"))
        return x.like(shape=index.shape)

    def run(self, x: Array, axis: Array, index: Array) -> Array:
        if not index.size:
            return np.empty(index.shape, x.dtype)
        return x[element_index(index, x.shape, *ints(axis))]


@operator(v0="GatherNd")
class GatherNd(Rearrangement):
    """The last axis of `indices` holds coordinates on the input's first axes."""

    def infer(self, x: Fact, indices: Fact) -> Fact:
        return x.like(shape=addressed_shape(x.shape, indices))

    def run(self, x: Array, indices: Array) -> Array:
        shape, depth = output_shape(self, x, indices), indices.shape[-1]
        if 0 in shape:
            return np.empty(shape, x.dtype)
        positions = flat_positions(indices, x.shape[:depth], wrap=True).ravel()
        return x.reshape(-1, *x.shape[depth:])[positions].reshape(shape)


@operator(v0="EmbeddingLookup")
class EmbeddingLookupFusion(Operator):
    """`table..., ids`: rows of the joined tables, scaled down to an L2 norm of `max_norm` unless that is 0."""

    max_norm: float = 0.0

    def infer(self, first: Fact, second: Fact, *others: Fact) -> Fact:
        inputs = [first, second, *others]
        tables, ids = inputs[:-1], inputs[-1]
        require_kind(ids, INTEGERS, "the ids")
        require(self.max_norm >= 0, f"max_norm must be 0 or more, not {self.max_norm}")
        if self.max_norm:
            require_kind(first, FLOATS, "with max_norm, a table")
        table = Concat().infer(*tables)
        return table.like(shape=ids.shape + table.shape[1:])

    def run(self, *inputs: Array) -> Array:
        *tables, ids = inputs
        table = np.concatenate(tables) if len(tables) > 1 else tables[0]
        rows = table[checked(ids, len(table)).ravel()]
        if self.max_norm and rows.size:
            wide = rows.astype(np.float64)
            norms = np.sqrt(np.square(wide).sum(tuple(range(1, rows.ndim)), keepdims=True))
            rows = np.where(norms > self.max_norm, wide * self.max_norm / norms, wide).astype(table.dtype)
        return rows.reshape(ids.shape + table.shape[1:])


@populates("v0", "Gather", Gather)
def _gather(source: Source) -> Recipe:
    if source.table.batch_dims:
        raise UnsupportedError("batch dimensions are not supported")
    return Recipe(Gather(), [*source.inputs[:2], integer_input([source.table.axis])])
