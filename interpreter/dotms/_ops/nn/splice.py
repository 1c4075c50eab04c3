"""Join neighbouring frames of a sequence [B, T, F], as time-delay networks do."""

from collections.abc import Sequence

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import Dim, is_negative
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, parameters
from dotms._ops.math.activation import activate
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.nn.epilogue import working_dtype
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.numerics import widen
from dotms._ops.registry import operator
from dotms._ops.rules import FLOATS, require, require_kind, require_rank, same_dim

_AFFINE_ACTIVATIONS = {"NO_ACTIVATION", "RELU", "RELU6", "SIGMOID", "TANH", "SWISH", "HSWISH", "HSIGMOID", "SOFTPLUS"}


@parameters
class _Joiner(Operator):
    context: tuple[int, ...] = ()
    output_dim: int = 0

    def _joined_width(self, x: Fact) -> Dim:
        require_rank(x, 3)
        require(self.context, "context must not be empty")
        return same_dim(x.shape[2] * len(self.context), self.output_dim, "the joined frames' width and output_dim")


@operator()
class Splice(_Joiner):
    """Gather the frames `forward_indexes`, and join each `len(context)` of them into a row."""

    forward_indexes: tuple[int, ...] = ()

    def infer(self, x: Fact) -> Fact:
        width = self._joined_width(x)
        rows, extra = divmod(len(self.forward_indexes), len(self.context))
        require(not extra, f"forward_indexes must make whole rows of {len(self.context)} frames")
        first, last = min(self.forward_indexes, default=0), max(self.forward_indexes, default=-1)
        require(first >= 0 and not is_negative(x.shape[1] - 1 - last), "forward_indexes has an entry out of range")
        return x.like(shape=(x.shape[0], rows, width))

    def run(self, x: Array) -> Array:
        indices = np.array(self.forward_indexes, np.int64).reshape(-1, len(self.context))
        return x[:, indices].reshape(len(x), len(indices), self.output_dim)


@operator()
class Affine(_Joiner):
    """Join each frame's context, wherever all of it exists; then a matrix product, a bias and an activation."""

    activation_type: ActivationType = ActivationType.NO_ACTIVATION
    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, x: Fact, weight: Fact, bias: Fact | None = None) -> Fact:
        if self.transpose_a:
            raise UnsupportedError("transpose_a is not supported")
        if self.activation_type.name not in _AFFINE_ACTIVATIONS:
            raise UnsupportedError(f"{self.activation_type.name} cannot be a fused activation")
        require_kind(x, FLOATS)
        require_rank(weight, 2, "the weight")
        return self._product.infer(self._joined(x), weight, bias)

    def run(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        first, last = self.context[0], self.context[-1]
        frames = [x[:, offset - first : x.shape[1] + offset - last] for offset in self.context]
        total = self._product.run(widen(np.concatenate(frames, 2)), weight, bias)
        return activate(total, self.activation_type).astype(x.dtype, copy=False)

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return outputs[0].size * inputs[1].shape[1 if self.transpose_b else 0]

    def scratch_bytes(self, x: Fact, weight: Fact, bias: Fact | None = None) -> int:
        return 2 * self._joined(x).like(dtype=working_dtype(x.dtype)).nbytes

    @property
    def _product(self) -> MatMulFusion:
        return MatMulFusion(transpose_b=self.transpose_b)

    def _joined(self, x: Fact) -> Fact:
        width = self._joined_width(x)
        first, last = self.context[0], self.context[-1]
        is_bounded = (first, last) == (min(self.context), max(self.context))
        require(is_bounded, "context must start with its least entry and end with its greatest")
        rows = x.shape[1] - (last - first)
        require(not is_negative(rows), f"the context needs more than {x.shape[1]} frames")
        return x.like(shape=(x.shape[0], rows, width))
