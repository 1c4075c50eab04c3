"""Operators that reorder axes."""

from collections.abc import Sequence

from dotms._ir.dims import unknown_shape
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Rearrangement
from dotms._ir.tensor import Layout
from dotms._ops.array.movement import per_axis, with_fields
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import normalize_axes

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def permutation(perm: Sequence[int], rank: int) -> tuple[int, ...]:
    """The order of axes that a Transpose with this `perm` gives a tensor of this rank.

    Converters put 4-entry layout changes on tensors of any rank, so a `perm` of another length is no error.
    """
    if not perm:
        return tuple(reversed(range(rank)))
    if len(perm) == rank:
        return normalize_axes(perm, rank)
    return (0, 2, 1) if (len(perm), rank) == (4, 3) else tuple(range(rank))


def _transposed(x: Fact, perm: Sequence[int]) -> Fact:
    return x.like(shape=tuple(x.shape[axis] for axis in permutation(perm, x.rank)))


@operator()
class Transpose(Rearrangement):
    """Output axis `i` is input axis `perm[i]`."""

    value_inputs = (1,)

    def infer(self, x: Fact, perm: Fact) -> Fact:
        if perm.value is None:
            return x.like(shape=unknown_shape(x.rank))
        return _transposed(x, tuple(map(int, per_axis(perm, "the permutation"))))

    def run(self, x: Array, perm: Array) -> Array:
        return x.transpose(permutation(ints(perm), x.ndim))


@operator()
class FormatTranspose(Rearrangement):
    """Change between NCHW and NHWC."""

    src_format: Layout = Layout.NHWC
    dst_format: Layout = Layout.NHWC

    def infer(self, x: Fact) -> Fact:
        return _transposed(x, self._perm(x.rank))

    def run(self, x: Array) -> Array:
        return x.transpose(permutation(self._perm(x.ndim), x.ndim))

    def _perm(self, rank: int) -> Sequence[int]:
        if self.src_format == self.dst_format:
            return range(rank)
        return TO_NHWC if self.dst_format == Layout.NHWC else TO_NCHW


@populates("v0", "Transpose", Transpose)
def _transpose(source: Source) -> Recipe:
    return with_fields(Transpose(), source, source.table.perm)


@populates("v0", "Permute", Transpose)
def _permute(source: Source) -> Recipe:
    return with_fields(Transpose(), source, source.table.order)


@populates("v0", "Nchw2Nhwc", Transpose)
def _to_nhwc(source: Source) -> Recipe:
    return with_fields(Transpose(), source, TO_NHWC)


@populates("v0", "Nhwc2Nchw", Transpose)
def _to_nchw(source: Source) -> Recipe:
    return with_fields(Transpose(), source, TO_NCHW)
