"""Operators that the simplifier makes out of several nodes. No file holds them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dotms._ir.dims import Dim, Shape, differ, product, shape_text
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, Wrapper, parameters
from dotms._ops.array.reshape import Reshaping
from dotms._ops.math.activation import Activation, PReLUFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.nn.softmax import Softmax
from dotms._ops.rules import broadcast, require, same_shape

HEADS_AFTER_ROWS = (0, 2, 1, 3)


@parameters
class Fused(Wrapper):
    """An operator, then a residual added, then an activation or a PReLU.

    The inputs are the operator's own, then the residual and the slopes, where there are any.
    """

    has_residual: bool = False
    activation: Activation | None = None
    has_slopes: bool = False

    def own_input_count(self, total: int) -> int:
        return total - self.has_residual - self.has_slopes

    def infer(self, *inputs: Fact) -> Fact:
        count = self.own_input_count(len(inputs))
        y: Fact = self.op.infer(*inputs[:count])
        return y.like(shape=broadcast(y.shape, inputs[count].shape)) if self.has_residual else y

    def run(self, *inputs: Array) -> Array:
        count = self.own_input_count(len(inputs))
        y: Array = self.op.run(*inputs[:count])
        if self.has_residual:
            y = y + inputs[count]
        if self.has_slopes:
            return PReLUFusion().run(y, inputs[-1])
        return self.activation.run(y) if self.activation else y

    def scratch_bytes(self, *inputs: Fact) -> int:
        return self.op.scratch_bytes(*inputs[: self.own_input_count(len(inputs))]) + self.infer(*inputs).nbytes


class Mask(NamedTuple):
    """How one input changes the scores of attention."""

    kind: Literal["ADDED", "KEEPING", "DROPPING"]  # The last two are conditions.
    filler: float = 0.0  # The score where a condition does not keep it.

    def apply(self, scores: Array, mask: Array) -> Array:
        if self.kind == "ADDED":
            return scores + mask
        filler = np.float32(self.filler)
        return np.where(mask, scores, filler) if self.kind == "KEEPING" else np.where(mask, filler, scores)


@parameters
class ScaledAttention(Operator):
    """`softmax(masked(q @ keys * scale)) @ v`, where `keys` is already transposed and the scale is positive.

    As in MatMulFusion, neighbouring heads of `q` share a head of `keys` or `v` if those have fewer.
    """

    scale: float
    masks: tuple[Mask, ...] = ()  # One for each input after `v`.
    heads_after_rows: bool = False  # Whether the result is [batch, row, head, size], not [batch, head, row, size].

    def infer(self, q: Fact, keys: Fact, v: Fact, *masks: Fact) -> Fact:
        y = MatMulFusion().infer(self._scores(q, keys, *masks), v)
        return y.like(shape=tuple(y.shape[axis] for axis in HEADS_AFTER_ROWS)) if self.heads_after_rows else y

    def run(self, q: Array, keys: Array, v: Array, *masks: Array) -> Array:
        scores = MatMulFusion().run(q, keys) * np.float32(self.scale)
        for how, mask in zip(self.masks, masks, strict=True):
            scores = how.apply(scores, mask)
        y = MatMulFusion().run(Softmax((-1,)).run(scores), v)
        return y.transpose(HEADS_AFTER_ROWS) if self.heads_after_rows else y

    def scratch_bytes(self, q: Fact, keys: Fact, v: Fact, *masks: Fact) -> int:
        return 3 * self._scores(q, keys, *masks).nbytes + MatMulFusion().scratch_bytes(q, keys)

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        (q, keys, *_), (y,) = inputs, outputs
        return product(y.shape[:-1]) * keys.shape[-1] * (q.shape[-1] + y.shape[-1])

    def _scores(self, q: Fact, keys: Fact, *masks: Fact) -> Fact:
        scores = MatMulFusion().infer(q, keys)
        return scores.like(shape=broadcast(scores.shape, *(mask.shape for mask in masks)))


@parameters
class SelfAttention(Operator):
    """Multi-head attention from [batch, row, queries + keys + values] to [batch, row, values].

    It is no faster than its parts. But they are nine nodes, and a text encoder is planned many times.
    """

    attention: ScaledAttention  # With heads after rows.
    heads: int

    @property
    def name(self) -> str:
        return self.attention.name

    def infer(self, joint: Fact, *masks: Fact) -> Fact:
        batch, rows, width = joint.shape
        scores = (batch, self.heads, rows, rows)
        masked = broadcast(scores, *(mask.shape for mask in masks))
        same_shape(scores, masked, "the shapes of the scores and the masked scores")
        return joint.like(shape=(batch, rows, width // 3))

    def run(self, joint: Array, *masks: Array) -> Array:
        batch, rows, width = joint.shape
        q, k, v = joint.reshape(batch, rows, 3, self.heads, width // (3 * self.heads)).transpose(2, 0, 3, 1, 4)
        return self.attention.run(q, k.swapaxes(2, 3), v, *masks).reshape(batch, rows, width // 3)

    def scratch_bytes(self, joint: Fact, *masks: Fact) -> int:
        batch, rows, _ = joint.sizes
        return 3 * batch * self.heads * rows * rows * joint.dtype.itemsize

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return 2 * outputs[0].size * outputs[0].shape[1]


@parameters
class Regroup(Reshaping):
    """A reshape that needs no shape input. Each entry is a size and the input axes whose sizes multiply it."""

    entries: tuple[tuple[int, tuple[int, ...]], ...]

    @property
    def name(self) -> str:
        return "Reshape"

    def infer(self, x: Fact) -> Fact:
        shape: Shape = tuple(self._size(x, *entry) for entry in self.entries)
        require(not differ(product(shape), x.size), f"cannot reshape {shape_text(x.shape)} to {shape_text(shape)}")
        return x.like(shape=shape)

    @staticmethod
    def _size(x: Fact, factor: Dim, axes: tuple[int, ...]) -> Dim:
        for axis in axes:
            factor = factor * x.shape[axis]
        return factor
