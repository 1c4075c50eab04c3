"""Operators that the simplifier makes out of several nodes. No file holds them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dotms._errors import DataFault
from dotms._ir.dims import Dim, Shape, differ, minimum, product, shape_text
from dotms._ir.dtypes import INT32, Array, DType
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, Wrapper, parameters
from dotms._ops.array.masking import NonZero
from dotms._ops.array.reshape import Reshaping
from dotms._ops.detection.boxes import NonMaxSuppression
from dotms._ops.math.activation import Activation, PReLUFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.nn.normalization import LayerNormFusion
from dotms._ops.nn.softmax import Softmax
from dotms._ops.numerics import long_sum
from dotms._ops.rules import broadcast, require, same_shape, with_dim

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


@parameters
class RmsNorm(LayerNormFusion):
    """A layer norm of the last axis that subtracts no mean."""

    def run(self, x: Array, gamma: Array, beta: Array) -> Array:
        y: Array = x / np.sqrt(long_sum(np.square(x), -1) / np.float32(x.shape[-1]) + np.float32(self.epsilon))
        y *= gamma
        y += beta
        return y


class Link(NamedTuple):
    op: Operator
    sources: tuple[int, ...]  # Among the chain's inputs, followed by the results of its links.
    dtype: DType


@parameters
class Chain(Operator):
    """Elementwise operators that run as one pass. The result is the last one's."""

    links: tuple[Link, ...]

    keeps_samples_apart = True

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(link.op.name for link in self.links))

    def infer(self, *inputs: Fact) -> Fact:
        return self._results("infer", inputs)[-1]  # type: ignore[no-any-return]

    def run(self, *inputs: Array) -> Array:
        return self._results("run", inputs)[-1]  # type: ignore[no-any-return]

    def scratch_bytes(self, *inputs: Fact) -> int:
        return sum(fact.nbytes for fact in self._results("infer", inputs)[len(inputs) : -1])

    def _results(self, method: str, inputs: Sequence[Any]) -> list[Any]:
        values = list(inputs)
        for op, sources, _ in self.links:
            result = getattr(op, method)(*(values[source] for source in sources))
            values.append(np.asarray(result) if isinstance(result, np.generic) else result)
        return values


@parameters
class Padded(Operator):
    """The rows that NonZero or NonMaxSuppression finds, in room for as many as there can be; and their number."""

    op: NonZero | NonMaxSuppression
    most: int = 0  # Boxes per class.

    @property
    def name(self) -> str:
        return self.op.name

    def infer(self, *inputs: Fact) -> tuple[Fact, Fact]:
        self.op.infer(*inputs)
        if isinstance(self.op, NonZero):
            return Fact(INT32, (inputs[0].size, inputs[0].rank)), Fact(INT32, (1,))
        images, classes, boxes = inputs[1].shape
        return Fact(INT32, (images * classes * minimum(boxes, self.most), 3)), Fact(INT32, (1,))

    def run(self, *inputs: Array) -> tuple[Array, Array]:
        rows = np.empty(self.infer(*(Fact(x.dtype, x.shape) for x in inputs))[0].sizes, INT32)
        found = self.op.run(*inputs).T if isinstance(self.op, NonZero) else self.op.run(*inputs)
        rows[: len(found)] = found
        return rows, np.array([len(found)], INT32)

    def scratch_bytes(self, *inputs: Fact) -> int:
        return self.op.scratch_bytes(*inputs)


@parameters
class Window(Operator):
    """`length` elements of an axis, from a start that is data. Its shape does not depend on that."""

    axis: int
    length: int
    wraps: bool = False  # Whether a negative start counts from the end. Then the length is 1.

    def infer(self, x: Fact, start: Fact) -> Fact:
        return x.like(shape=with_dim(x.shape, self.axis, self.length))

    def run(self, x: Array, start: Array) -> Array:
        size, first = x.shape[self.axis], start.item()
        return x[_span(self.axis, first + size * (self.wraps and first < 0), self.length, size)]


@parameters
class Overwrite(Operator):
    """A copy of `x` in which `part` replaces some elements of an axis, from a start that is data."""

    axis: int

    def infer(self, x: Fact, part: Fact, start: Fact) -> Fact:
        same_shape(with_dim(x.shape, self.axis), with_dim(part.shape, self.axis), "the shapes apart from the axis")
        return x.like()

    def run(self, x: Array, part: Array, start: Array) -> Array:
        y = x.copy()
        y[_span(self.axis, start.item(), part.shape[self.axis], x.shape[self.axis])] = part
        return y


def _span(axis: int, start: int, length: int, size: int) -> tuple[slice, ...]:
    if not 0 <= start <= size - length:
        raise DataFault("a slice is out of range")
    return *[slice(None)] * axis, slice(start, start + length)
