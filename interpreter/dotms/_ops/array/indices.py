"""Indices that come from data, which only a kernel can check."""

from collections.abc import Sequence

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dims import Shape, is_negative
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ops.rules import INTEGERS, normalize_axis, require, require_kind, require_rank

_BEYOND = 2**62  # Outside every axis, yet safe to add a size to.


def as_indices(indices: Array) -> Array:
    """As int64. A value that has no such form, such as NaN, becomes one that is outside every axis."""
    if not np.can_cast(indices.dtype, np.int64):
        wide = indices.astype(np.float64)
        indices = np.where(np.abs(wide) < _BEYOND, wide, _BEYOND)
    return indices.astype(np.int64, copy=False)


def checked(indices: Array, size: int, *, wrap: bool = False) -> Array:
    """The indices as int64 in [0, size). With `wrap`, negative ones count from the end."""
    positions = as_indices(indices)
    outside = (positions < (-size if wrap else 0)) | (positions >= size)
    if outside.any():
        raise InvalidModelError(f"index {indices[outside][0]} is out of range for size {size}")
    return np.where(positions < 0, positions + size, positions) if wrap else positions


def flat_positions(coordinates: Array, shape: Sequence[int], *, wrap: bool = False) -> Array:
    """Row-major positions in `shape`, for the coordinates that lie along the last axis."""
    positions = np.zeros(coordinates.shape[:-1], np.int64)
    for axis, size in enumerate(shape):
        positions *= size
        positions += checked(coordinates[..., axis], size, wrap=wrap)
    return positions


def addressed_shape(shape: Shape, coordinates: Fact) -> Shape:
    """The shape of the slices that coordinates along the last axis pick from a tensor of this shape."""
    require_kind(coordinates, INTEGERS, "the indices")
    require(coordinates.rank > 0, "the indices must have rank 1 or more")
    depth = int(coordinates.shape[-1])
    require(depth <= len(shape), f"an index has {depth} coordinates, but the rank is {len(shape)}")
    return coordinates.shape[:-1] + shape[depth:]


def require_element_indices(x: Fact, indices: Fact, axis: int | None) -> None:
    """Check indices that give each element's position on `axis` (None: not known yet), keeping its others."""
    require_kind(indices, INTEGERS, "the indices")
    require_rank(indices, x.rank, "the indices")
    if axis is not None:
        for other in set(range(x.rank)) - {normalize_axis(axis, x.rank)}:
            require(not is_negative(x.shape[other] - indices.shape[other]), f"the indices are too long on axis {other}")


def element_index(indices: Array, shape: Sequence[int], axis: int) -> tuple[Array, ...]:
    """The NumPy index for such indices, which must not be empty."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = checked(indices, shape[axis], wrap=True)
    return tuple(index)
