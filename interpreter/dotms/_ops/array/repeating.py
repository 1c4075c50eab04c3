"""Operators that repeat their input."""

from collections.abc import Sequence

import numpy as np

from dotms._ir.dims import Dim, is_nonnegative, unknown
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Rearrangement
from dotms._ops.array.movement import output_shape, per_axis, with_fields
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import broadcast, normalize_axes, require, require_sizes


@operator()
class BroadcastTo(Rearrangement):
    """Broadcast both ways with a shape, in which -1 keeps the input's dimension. An input overrides the attribute."""

    shape: tuple[int, ...] = ()

    value_inputs = (1,)

    def infer(self, x: Fact, shape: Fact | None = None) -> Fact:
        entries = self.shape if shape is None else per_axis(shape, "the shape")
        added = max(len(entries) - x.rank, 0)
        paired = zip(entries[added:], x.shape[x.rank - len(entries) + added :], strict=True)
        target = require_sizes((*entries[:added], *(_target(entry, dim) for entry, dim in paired)))
        return x.like(shape=broadcast(x.shape, target))

    def run(self, x: Array, shape: Array | None = None) -> Array:
        return np.broadcast_to(x, output_shape(self, x, shape))


def _target(entry: Dim, dim: Dim) -> Dim:
    if entry == -1:
        return dim
    return entry if isinstance(entry, int) or entry == dim or is_nonnegative(entry) else unknown()  # It may be -1.


@operator()
class TileFusion(Rearrangement):
    """Repeat axis `dims[i]` (by default axis `i`) `multiples[i]` times."""

    dims: tuple[int, ...] = ()

    value_inputs = (1,)

    def infer(self, x: Fact, multiples: Fact) -> Fact:
        counts = self._counts(require_sizes(per_axis(multiples, "multiples"), "multiples"), x.rank)
        return x.like(shape=tuple(dim * count for dim, count in zip(x.shape, counts, strict=True)))

    def run(self, x: Array, multiples: Array) -> Array:
        if 0 in (shape := output_shape(self, x, multiples)):
            return np.empty(shape, x.dtype)
        return np.tile(x, tuple(map(int, self._counts(ints(multiples), x.ndim))))

    def _counts(self, multiples: Sequence[Dim], rank: int) -> list[Dim]:
        axes = normalize_axes(self.dims or range(len(multiples)), rank)
        require(len(axes) == len(multiples), f"there are {len(multiples)} multiples for {len(axes)} axes")
        counts = dict(zip(axes, multiples, strict=True))
        return [counts.get(axis, 1) for axis in range(rank)]


@populates("v0", "BroadcastTo", BroadcastTo)
def _broadcast_to(source: Source) -> Recipe:
    return with_fields(BroadcastTo(), source, source.table.dst_shape)


@populates("v0", "Tile", TileFusion)
def _tile(source: Source) -> Recipe:
    return with_fields(source.build(TileFusion), source, source.table.multiples)
