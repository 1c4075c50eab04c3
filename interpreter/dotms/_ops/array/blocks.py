"""Operators that move blocks of pixels to and from the channel or batch axis, on NHWC."""

from dataclasses import astuple
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, Shape, differ, is_negative, product
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, Rearrangement
from dotms._ops.array.movement import known, output_shape, pairs, per_axis
from dotms._ops.array.padding import padded
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import require, require_rank, require_sizes

_Rows: TypeAlias = tuple[tuple[int, ...], ...]


def _divide(dim: Dim, parts: Dim, role: str) -> Dim:
    if differ(dim % parts, 0):
        raise InvalidModelError(f"{role} is {dim}, which is not a multiple of {parts}")
    return dim // parts


def _require_blocks(*sizes: Dim) -> None:
    require(not any(is_negative(size - 1) for size in sizes), "block sizes must be 1 or more")


@operator(v0="DepthToSpace")
class DepthToSpace(Rearrangement):
    """The channels split as (block row, block column, channel); in mode "CRD" the channel comes first."""

    block_size: int = 0
    mode: str = ""

    def infer(self, x: Fact) -> Fact:
        require_rank(x, 4)
        _require_blocks(block := self.block_size)
        batch, height, width, channels = x.shape
        return x.like(shape=(batch, height * block, width * block, _divide(channels, block**2, "the depth")))

    def run(self, x: Array) -> Array:
        shape, block = output_shape(self, x), self.block_size
        if not x.size:
            return x.reshape(shape)
        if self.mode == "CRD":
            return x.reshape(*x.shape[:3], -1, block, block).transpose(0, 1, 4, 2, 5, 3).reshape(shape)
        return x.reshape(*x.shape[:3], block, block, -1).swapaxes(2, 3).reshape(shape)


@operator(v0="SpaceToDepth")
class SpaceToDepth(Rearrangement):
    """The inverse of the default DepthToSpace."""

    block_size: int = 0

    def infer(self, x: Fact) -> Fact:
        require_rank(x, 4)
        _require_blocks(block := self.block_size)
        batch, height, width, channels = x.shape
        rows, columns = _divide(height, block, "the height"), _divide(width, block, "the width")
        return x.like(shape=(batch, rows, columns, channels * block**2))

    def run(self, x: Array) -> Array:
        shape, block = output_shape(self, x), self.block_size
        if not x.size:
            return x.reshape(shape)
        return x.reshape(shape[0], shape[1], block, shape[2], block, -1).swapaxes(2, 3).reshape(shape)


class _BatchBlocks(Operator):
    """Takes a block size and a (before, after) margin for each spatial axis, as two inputs or as attributes.

    The large batch axis is ordered (block row, block column, batch).
    """

    value_inputs = (1, 2)

    def _spatial(self, x: Fact, block: Fact | None, margins: Fact | None) -> list[tuple[Dim, Dim, Dim, Dim]]:
        """The size, block size and two margins of each spatial axis."""
        require((block is None) == (margins is None), "it takes 1 or 3 inputs, but has 2")
        own_block, own_margins = astuple(self)  # The four operators have these two fields, under different names.
        sizes: Shape = own_block if block is None else per_axis(block, "the block")
        flat: Shape = tuple(chain(*own_margins)) if margins is None else margins.dims()
        count = max(len(sizes), len(flat) // 2)
        require(sizes and count < x.rank, f"the block has {len(sizes)} sizes, which does not suit rank {x.rank}")
        require(len(flat) in (0, 2 * count), "each axis of the block needs two margins")
        _require_blocks(*sizes)
        sizes += (1,) * (count - len(sizes))
        sides = pairs(require_sizes(flat, "the list of margins") or (0, 0) * count)
        return [(x.shape[1 + axis], sizes[axis], *sides[axis]) for axis in range(count)]

    def _static_spatial(self, x: Array, *others: Array) -> list[tuple[int, ...]]:
        block, margins = map(known, others) if others else (None, None)
        return [tuple(map(int, axis)) for axis in self._spatial(known(x), block, margins)]


class _ToBatch(_BatchBlocks):
    def infer(self, x: Fact, block: Fact | None = None, paddings: Fact | None = None) -> Fact:
        spatial = self._spatial(x, block, paddings)
        batch = x.shape[0] * product(step for _, step, _, _ in spatial)
        sizes = [_divide(before + dim + after, step, "a padded size") for dim, step, before, after in spatial]
        return x.like(shape=(batch, *sizes, *x.shape[1 + len(sizes) :]))

    def run(self, x: Array, *others: Array) -> Array:
        if 0 in (shape := output_shape(self, x, *others)):
            return np.empty(shape, x.dtype)
        _, steps, befores, afters = zip(*self._static_spatial(x, *others), strict=True)
        count = len(steps)
        whole = padded(x, [(0, 0), *zip(befores, afters, strict=True), *[(0, 0)] * (x.ndim - count - 1)])
        split = whole.reshape(len(x), *chain(*zip(shape[1 : 1 + count], steps, strict=True)), -1)
        return np.moveaxis(split, range(2, 2 * count + 1, 2), range(count)).reshape(shape)


class _ToSpace(_BatchBlocks):
    def infer(self, x: Fact, block: Fact | None = None, crops: Fact | None = None) -> Fact:
        spatial = self._spatial(x, block, crops)
        batch = _divide(x.shape[0], product(step for _, step, _, _ in spatial), "the batch size")
        sizes = tuple(dim * step - before - after for dim, step, before, after in spatial)
        return x.like(shape=(batch, *require_sizes(sizes, "the cropped shape"), *x.shape[1 + len(sizes) :]))

    def run(self, x: Array, *others: Array) -> Array:
        if 0 in (shape := output_shape(self, x, *others)):
            return np.empty(shape, x.dtype)
        spatial = self._static_spatial(x, *others)
        dims, steps, _, _ = zip(*spatial, strict=True)
        count = len(steps)
        split = np.moveaxis(x.reshape(*steps, shape[0], *dims, -1), range(count), range(2, 2 * count + 1, 2))
        whole = split.reshape(shape[0], *(dim * step for dim, step, _, _ in spatial), *shape[1 + count :])
        return whole[:, *(slice(before, dim * step - after) for dim, step, before, after in spatial)]


@operator()
class SpaceToBatch(_ToBatch):
    """Pad with zeros, then give each position in a block its own image."""

    block_size: tuple[int, ...] = ()
    paddings: _Rows = ()


@operator()
class SpaceToBatchND(_ToBatch):
    """The same as SpaceToBatch."""

    block_shape: tuple[int, ...] = ()
    paddings: _Rows = ()


@operator()
class BatchToSpace(_ToSpace):
    """Interleave images into blocks, then crop."""

    block_size: tuple[int, ...] = ()
    crops: _Rows = ()


@operator()
class BatchToSpaceND(_ToSpace):
    """The same as BatchToSpace."""

    block_shape: tuple[int, ...] = ()
    crops: _Rows = ()


def _from_v0(kind: type[_BatchBlocks], source: Source) -> Recipe:
    block, margins = (vector.tolist() for vector in source.table.fields.values())
    rows = [margins[start : start + 2] for start in range(0, len(margins), 2)]
    op = source.build(kind, block_size=block, paddings=rows, crops=rows)
    return Recipe(op, source.inputs if len(source.inputs) == 3 else source.inputs[:1])


for _kind in (SpaceToBatch, SpaceToBatchND, BatchToSpace, BatchToSpaceND):
    populates("v0", _kind.__name__, _kind)(partial(_from_v0, _kind))
