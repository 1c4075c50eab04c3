"""Operators that divide by a norm: over whole axes, or over a window of channels."""

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.math.activation_type import ActivationType, apply_fused, fused_bounds
from dotms._ops.numerics import long_sum, widen
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, normalize_axes, normalize_axis, require, require_kind

_SMALLEST_EPSILON = 1e-6


@operator(v0="L2Norm")
class L2NormalizeFusion(Operator):
    """`x / sqrt(max(sum(x * x), epsilon))`. No axes means all of them."""

    axis: tuple[int, ...] = ()
    epsilon: float = 0.0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    @property
    def smallest_sum(self) -> float:
        return max(self.epsilon, _SMALLEST_EPSILON)

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        normalize_axes(self.axis, x.rank)
        fused_bounds(self.activation_type)
        return x.like()

    def run(self, x: Array) -> Array:
        if not x.size:
            return x
        squares = long_sum(np.square(widen(x)), self.axis or None)
        y = x / np.sqrt(np.maximum(squares, self.smallest_sum))
        return apply_fused(y.astype(x.dtype, copy=False), self.activation_type)


@operator(v0="LpNormalization")
class LpNormalization(Operator):
    """Divides by the 1-norm or 2-norm along `axis`. A vector of zeros stays so."""

    axis: int = 0
    p: int = 0

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        normalize_axis(self.axis, x.rank)
        require(self.p in (1, 2), f"p must be 1 or 2, but is {self.p}")
        return x.like()

    def run(self, x: Array) -> Array:
        if not x.size:
            return x
        norm = long_sum(np.abs(x), self.axis) if self.p == 1 else np.sqrt(long_sum(np.square(widen(x)), self.axis))
        y: Array = x / np.where(norm == 0, 1, norm)
        return y.astype(x.dtype, copy=False)


@operator(v0="LocalResponseNormalization")
class LRN(Operator):
    """`x * (bias + alpha * s) ** -beta`, where `s` sums the squares of the channels within `depth_radius`."""

    depth_radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0
    norm_region: str = ""

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        normalize_axis(-1, x.rank)
        require(self.depth_radius >= 0, f"depth_radius must not be negative, but is {self.depth_radius}")
        return x.like()

    def run(self, x: Array) -> Array:
        if not x.size:
            return x
        squares = _window_sums(np.square(widen(x)), min(self.depth_radius, x.shape[-1] - 1))
        y: Array = x * (self.bias + self.alpha * squares) ** -self.beta
        return y.astype(x.dtype, copy=False)


def _window_sums(x: Array, radius: int) -> Array:
    """Sums along the last axis. A window is put together from runs of 1, 2, 4... so that a wide one stays cheap."""
    runs = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(radius, radius)])
    total, width = np.zeros_like(x), 2 * radius + 1
    for length in (1 << bit for bit in range(width.bit_length())):
        if width & length:
            total += runs[..., : x.shape[-1]]
            runs = runs[..., length:]
        runs = runs[..., :-length] + runs[..., length:]
    return total


@populates("v0", "Lrn", LRN)
def _v0_lrn(source: Source) -> LRN:
    """The form of ONNX and Caffe: it gives the window's size, and `alpha` weighs the mean of the squares."""
    size = source.table.size
    if size < 1 or size % 2 == 0:
        raise UnsupportedError(f"size must be odd and positive, but is {size}")
    return source.build(LRN, depth_radius=size // 2, alpha=source.table.alpha / size)
