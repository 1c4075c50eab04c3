"""Operators that join tensors along an axis."""

import numpy as np

from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Rearrangement
from dotms._ops.registry import operator
from dotms._ops.rules import normalize_axis, require, same_dtype, same_shape, with_dim


@operator(v0="Concat")
class Concat(Rearrangement):
    """Join along an existing axis."""

    axis: int = 0

    data_inputs = slice(None)

    keeps_samples_apart = True

    def infer(self, first: Fact, *others: Fact) -> Fact:
        axis = normalize_axis(self.axis, first.rank)
        across, length = with_dim(first.shape, axis), first.shape[axis]
        for other in others:
            require(other.rank == first.rank, "the inputs must have one rank")
            across = same_shape(across, with_dim(other.shape, axis), "the shapes apart from the axis")
            length += other.shape[axis]
        return Fact(same_dtype(first, *others), (*across[:axis], length, *across[axis:]))

    def run(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@operator(v0="Stack")
class Stack(Rearrangement):
    """Join along a new axis."""

    axis: int = 0

    data_inputs = slice(None)

    def infer(self, first: Fact, *others: Fact) -> Fact:
        axis = normalize_axis(self.axis, first.rank + 1)
        shape = first.shape
        for other in others:
            shape = same_shape(shape, other.shape)
        return Fact(same_dtype(first, *others), (*shape[:axis], 1 + len(others), *shape[axis:]))

    def run(self, *parts: Array) -> Array:
        return np.stack(parts, self.axis)
