"""Operators on sparse tensors, given as rows of coordinates, their values and a dense shape."""

import math

import numpy as np

from dotms._ir.dims import differ, shape_text, unknown
from dotms._ir.dtypes import BOOL, Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.array.indices import checked, flat_positions
from dotms._ops.array.movement import known, per_axis, require_scalar
from dotms._ops.array.reshape import Reshape
from dotms._ops.registry import operator
from dotms._ops.rules import (
    INTEGERS,
    require,
    require_kind,
    require_rank,
    require_sizes,
    same_dim,
    same_dtype,
    same_shape,
)


def _dense_shape(indices: Fact, shape: Fact) -> Fact:
    """Check `[count, rank]` indices against their shape, and describe a dense tensor of that shape."""
    require_kind(indices, INTEGERS, "the indices")
    require_rank(indices, 2, "the indices")
    dims = require_sizes(per_axis(shape, "the dense shape"), "the dense shape")
    same_dim(indices.shape[1], len(dims), "the length of an index and the dense rank")
    return indices.like(shape=dims)


@operator(v0="SparseToDense")
class SparseToDense(Operator):
    """Write the values, or the one value, over a default. Indices of rank 0 or 1 are positions in a vector."""

    value_inputs = (1,)

    def infer(self, indices: Fact, shape: Fact, values: Fact, default: Fact) -> Fact:
        rows = indices if indices.rank > 1 else indices.like(shape=(indices.size, 1))
        dense = _dense_shape(rows, shape)
        count = rows.shape[0]
        require(not (differ(values.size, 1) and differ(values.size, count)), f"there must be 1 or {count} values")
        require_scalar(default, "the default")
        return dense.like(dtype=same_dtype(values, default))

    def run(self, indices: Array, shape: Array, values: Array, default: Array) -> Array:
        dims = ints(shape)
        dense = np.repeat(default, math.prod(dims))
        dense[flat_positions(indices if indices.ndim > 1 else indices.reshape(-1, 1), dims)] = values.ravel()
        return dense.reshape(dims)

    def scratch_bytes(self, indices: Fact, *others: Fact) -> int:
        return 8 * math.prod(indices.sizes[:1])  # Indices with no coordinates are empty, however many there are.


@operator()
class SparseReshape(Operator):
    """The same row-major positions as coordinates in the new shape, and that shape with its -1 resolved."""

    value_inputs = (1, 2)

    def infer(self, indices: Fact, shape: Fact, new_shape: Fact) -> tuple[Fact, Fact]:
        dense = _dense_shape(indices, shape)
        rank = len(per_axis(new_shape, "the new shape"))
        if dense.is_static and new_shape.value is not None:
            _resolve(dense, new_shape)
        return indices.like(shape=(indices.shape[0], rank)), indices.like(shape=(rank,))

    def run(self, indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
        old = ints(shape)
        new = _resolve(Fact(indices.dtype, old), known(new_shape))
        positions = flat_positions(indices, old)
        coordinates = np.empty((len(indices), len(new)), indices.dtype)
        for axis in reversed(range(len(new))):
            positions, coordinates[:, axis] = np.divmod(positions, new[axis])
        return coordinates, np.array(new, indices.dtype)

    def scratch_bytes(self, indices: Fact, *shapes: Fact) -> int:
        return 24 * indices.sizes[0]  # The positions, their quotients and their remainders.


def _resolve(dense: Fact, new_shape: Fact) -> tuple[int, ...]:
    require(0 not in new_shape.ints() or dense.size == 0, f"cannot reshape {shape_text(dense.shape)} to a size of 0")
    new = Reshape().infer(dense, new_shape).sizes
    require(math.prod(size or 1 for size in dense.sizes) < 2**62, "the dense shape is too large for int64 positions")
    require(max(new, default=0) <= np.iinfo(dense.dtype).max, f"the new shape is too large for {dense.dtype}")
    return new


@operator()
class SparseFillEmptyRows(Operator):
    """Group the entries by row, giving each empty row the default at `(row, 0, ...)`.

    The outputs are the indices, the values, which rows were empty and, optionally, where each old entry went.
    """

    output_count: int = 0

    value_inputs = (0, 2)

    def infer(self, indices: Fact, values: Fact, shape: Fact, default: Fact) -> tuple[Fact, ...]:
        dense = _dense_shape(indices, shape)
        require(dense.rank > 0, "the dense shape must have rank 1 or more")
        same_shape(values.shape, indices.shape[:1], "the shapes of the values and the list of indices")
        require_scalar(default, "the default")
        height, count = dense.shape[0], unknown()
        if isinstance(height, int):
            require(height <= min(np.iinfo(indices.dtype).max, 2**62), f"{height} rows are too many for the indices")
            if indices.value is not None:
                count = indices.shape[0] + height - len(np.unique(checked(indices.value[:, 0], height)))
        outputs = (
            indices.like(shape=(count, dense.rank)),
            Fact(same_dtype(values, default), (count,)),
            Fact(BOOL, (height,)),
            indices.like(shape=values.shape),
        )
        return outputs[: max(self.output_count, 3)]

    def run(self, indices: Array, values: Array, shape: Array, default: Array) -> tuple[Array, ...]:
        is_empty = np.ones(ints(shape)[0], BOOL)
        is_empty[indices[:, 0]] = False
        added = np.zeros((np.count_nonzero(is_empty), indices.shape[1]), indices.dtype)
        added[:, 0] = np.flatnonzero(is_empty)
        all_indices = np.concatenate([indices, added])
        all_values = np.concatenate([values, np.repeat(default, len(added))])
        order = np.argsort(all_indices[:, 0], kind="stable")
        moved_to = np.argsort(order)[: len(indices)].astype(indices.dtype)
        return (all_indices[order], all_values[order], is_empty, moved_to)[: self.output_count]
