"""Operators that sum rows into numbered segments."""

import numpy as np

from dotms._dims import unknown
from dotms._dtypes import Array
from dotms._facts import Fact
from dotms._ops.base import Operator
from dotms._ops.indices import checked
from dotms._ops.movement import output_shape, with_fields
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import INTEGERS, NUMBERS, require, require_kind, require_rank, require_sizes, same_shape
from dotms._ops.scatter import add_rows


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
