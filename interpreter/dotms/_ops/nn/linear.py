"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, Shape, differ, maximum, product, shape_text, stretch, unknown
from dotms._ir.dtypes import INT32, INT64, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.math.activation_type import ActivationType, fused_bounds
from dotms._ops.nn.epilogue import finish, require_bias, require_floats, working_dtype
from dotms._ops.registry import operator
from dotms._ops.rules import require, require_rank, same_dim, same_dtype


@operator(v0="MatMul")
class MatMulFusion(Operator):
    """NumPy's `matmul`, then a bias and an activation.

    Where one batch size divides the other, each entry of the smaller batch is repeated in place.
    """

    transpose_a: bool = False
    transpose_b: bool = False
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    takes_epilogue = True

    def infer(self, a: Fact, b: Fact, bias: Fact | None = None) -> Fact:
        _require_operands(a, b, bias)
        require(a.rank and b.rank, "the operands must not be scalars")
        fused_bounds(self.activation_type)
        *rows, depth = a.shape[-2:][:: -1 if self.transpose_a else 1]
        other_depth, *columns = b.shape[-2:][:: -1 if self.transpose_b else 1]
        same_dim(depth, other_depth, "the inner sizes")
        require_bias(bias, product(columns))
        return Fact(a.dtype, (*_batch_shape(a.shape[:-2], b.shape[:-2]), *rows, *columns))

    def run(self, a: Array, b: Array, bias: Array | None = None) -> Array:
        shape = self.infer(Fact(a.dtype, a.shape), Fact(b.dtype, b.shape)).sizes
        if 0 in shape:
            return np.zeros(shape, a.dtype)
        left = a[np.newaxis] if a.ndim == 1 else a.swapaxes(-1, -2) if self.transpose_a else a
        right = b[:, np.newaxis] if b.ndim == 1 else b.swapaxes(-1, -2) if self.transpose_b else b
        total = _multiply(_repeated(left, right.shape), _repeated(right, left.shape))
        return finish(total, bias, self.activation_type, a.dtype).reshape(shape)

    def scratch_bytes(self, a: Fact, b: Fact, bias: Fact | None = None) -> int:
        copies = (
            math.prod(count for _, count in _repeats(x.sizes, other.sizes)) * math.prod(x.sizes)
            for x, other in ((a, b), (b, a))
            if _repeats(x.sizes, other.sizes)
        )
        return 2 * sum(copies) * working_dtype(a.dtype).itemsize

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return outputs[0].size * inputs[0].shape[-2 if self.transpose_a and inputs[0].rank > 1 else -1]

    def weight_channel_axis(self, weight: Fact, output: Fact) -> int | None:
        return None if self.activation_type or weight.rank < 2 else -2 if self.transpose_b else -1

    def quantized_axis(
        self, position: int, values: Sequence[Any], release: tuple[int, ...], *, on_integers: bool
    ) -> int:
        """The rows of the first operand and the columns of the second. Before 1.6, weights counted from the front."""
        if position > 1:
            return 0
        is_first_axis = not self.transpose_a if position == 0 else self.transpose_b
        return (0 if is_first_axis else 1) - (2 if on_integers or release >= (1, 6) else 0)


@operator(v0="FullConnection")
class FullConnection(Operator):
    """Multiply the input, as rows of K elements, by the transpose of a weight [N, K].

    With `use_axis`, the dimensions before `axis` are kept. The bias is there if a third input is.
    """

    has_bias: bool = False
    use_axis: bool = False
    axis: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    takes_epilogue = True

    def infer(self, x: Fact, weight: Fact, bias: Fact | None = None) -> Fact:
        _require_operands(x, weight, bias)
        require_rank(weight, 2, "the weight")
        require_bias(bias, weight.shape[0])
        fused_bounds(self.activation_type)
        return Fact(x.dtype, (*self._rows(x.shape, weight.shape[1]), weight.shape[0]))

    def run(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        depth = weight.shape[1]
        rows = x.reshape(*map(int, self._rows(x.shape, depth)), depth)
        return finish(_multiply(rows, weight.T), bias, self.activation_type, x.dtype)

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return outputs[0].size * inputs[1].shape[1]

    def weight_channel_axis(self, weight: Fact, output: Fact) -> int | None:
        return None if self.activation_type else -2

    def _rows(self, shape: Shape, depth: Dim) -> Shape:
        if self.use_axis:
            require(1 <= self.axis <= len(shape), f"axis must be from 1 to {len(shape)}, not {self.axis}")
            same_dim(product(shape[self.axis :]), depth, "the size of a row and the weight's columns")
            return shape[: self.axis]
        size = product(shape)
        if depth == 0 or differ(size % depth, 0):
            raise InvalidModelError(f"the shape {shape_text(shape)} does not divide into rows of {depth}")
        return (size // depth,)


def _require_operands(a: Fact, b: Fact, bias: Fact | None) -> None:
    if a.dtype in (INT32, INT64):
        same_dtype(a, b, bias)
    else:
        require_floats(input=a, weight=b, bias=bias)


def _multiply(left: Array, right: Array) -> Array:
    dtype = working_dtype(left.dtype)
    left, right = left.astype(dtype, copy=False), right.astype(dtype, copy=False)
    if right.ndim > 2:
        batched: Array = left @ right
        return batched
    # One tall product is much faster than a batch of short ones.
    tall: Array = left.reshape(math.prod(left.shape[:-1]), len(right)) @ right
    return tall.reshape(*left.shape[:-1], right.shape[1])


def _batch_shape(a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    return tuple(map(_batch_size, (1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b))


def _batch_size(a: Dim, b: Dim) -> Dim:
    if a == b or 1 in (a, b):
        return stretch(a, b)
    if isinstance(a, int) and isinstance(b, int):
        require(a and b and max(a, b) % min(a, b) == 0, f"the batch sizes {a} and {b} do not broadcast")
    if isinstance(a, int) or isinstance(b, int):
        return 0 if 0 in (a, b) else maximum(a, b)
    # Unless one size already covers the other, the result need not be their broadcast.
    return size if (size := stretch(a, b)) in (a, b) else unknown()


def _repeats(shape: tuple[int, ...], other: tuple[int, ...]) -> list[tuple[int, int]]:
    """The batch axes that broadcasting alone cannot bring to the other operand's size, and by what factor."""
    axes = range(-min(len(shape), len(other)), -2)
    return [(axis, other[axis] // shape[axis]) for axis in axes if 1 < shape[axis] < other[axis]]


def _repeated(x: Array, other: tuple[int, ...]) -> Array:
    for axis, count in _repeats(x.shape, other):
        x = x.repeat(count, axis)
    return x
