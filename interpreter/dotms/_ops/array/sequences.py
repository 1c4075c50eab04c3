"""Operators on the order and repetition of elements."""

import numpy as np

from dotms._ir.dims import unknown
from dotms._ir.dtypes import INT32, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, Rearrangement
from dotms._ops.array.indices import as_indices, checked
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import INTEGERS, normalize_axes, require, require_kind, require_rank, same_shape


@operator()
class ReverseSequence(Rearrangement):
    """For each `b` on `batch_dim`, reverse the first `lengths[b]` entries on `seq_dim`."""

    seq_dim: int = 0
    batch_dim: int = 0

    def infer(self, x: Fact, lengths: Fact) -> Fact:
        batch_axis, _ = normalize_axes((self.batch_dim, self.seq_dim), x.rank)
        require_kind(lengths, INTEGERS, "the lengths")
        same_shape(lengths.shape, (x.shape[batch_axis],), "the shapes of the lengths and the batch")
        return x.like()

    def run(self, x: Array, lengths: Array) -> Array:
        axes = (self.batch_dim, self.seq_dim)
        batch, longest = (x.shape[axis] for axis in axes)
        ends = as_indices(lengths)[:, np.newaxis]
        require(((ends >= 0) & (ends <= longest)).all(), f"the lengths must be from 0 to {longest}")
        if not x.size:
            return x
        steps = np.arange(longest)
        sources = np.where(steps < ends, ends - 1 - steps, steps)
        return np.moveaxis(np.moveaxis(x, axes, (0, 1))[np.arange(batch)[:, np.newaxis], sources], (0, 1), axes)


@operator(v0="Unique")
class Unique(Operator):
    """The distinct values in order of first appearance, and each element's position among them."""

    def infer(self, x: Fact) -> tuple[Fact, Fact]:
        require_rank(x, 1)
        return x.like(shape=(unknown(),)), x.like(dtype=INT32)

    def run(self, x: Array) -> tuple[Array, Array]:
        _, firsts, groups = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
        order = np.argsort(firsts)
        return x[firsts[order]], np.argsort(order).astype(INT32)[groups]

    def scratch_bytes(self, x: Fact) -> int:
        return 3 * x.nbytes + 40 * int(x.size)  # Copies of the values, and five int64 index arrays.


@operator()
class InvertPermutation(Operator):
    """`out[x[i]] = i`."""

    def infer(self, x: Fact) -> Fact:
        require_kind(x, INTEGERS)
        require_rank(x, 1)
        return x.like()

    def run(self, x: Array) -> Array:
        inverse = np.full(len(x), -1)
        inverse[checked(x, len(x))] = np.arange(len(x))
        require((inverse >= 0).all(), "the input is not a permutation: it repeats an entry")
        return inverse.astype(x.dtype)


@populates("v0", "ReverseSequence", ReverseSequence)
def _reverse_sequence(source: Source) -> ReverseSequence:
    return ReverseSequence(seq_dim=source.table.seq_axis, batch_dim=source.table.batch_axis)
