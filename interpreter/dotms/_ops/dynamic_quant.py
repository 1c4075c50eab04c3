"""Dynamic quantization, where each run computes the scale and zero point from the data."""

from typing import Any

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dtypes import FLOAT32, INT8, Array, code_of
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, Wrapper, parameters
from dotms._ir.quantization import quantize, round_half_away
from dotms._ops.registry import operator
from dotms._ops.rules import FLOATS, normalize_axis, require_kind

_FLAT_RANGE = np.float32(0.01)  # Stands in for the range of values that are all equal.


@operator()
class DynamicQuant(Operator):
    """Quantize to int8 by the extremes of the tensor, or of each slice.

    The file's node has one output. Once prepared it has two more: the scale and the zero point, which broadcast to it.
    """

    symmetric: bool = False
    dst_type: int = 32
    activation_channel: bool = False
    prefer_axis: int = 0
    transpose: bool = False
    prefer_axes: tuple[int, ...] = ()

    def infer(self, x: Fact) -> tuple[Fact, Fact, Fact]:
        require_kind(x, FLOATS)
        if self.dst_type != code_of(INT8):
            raise UnsupportedError(f"it can only make int8, not data type {self.dst_type}")
        reduced = self.reduced_axes(x.rank)
        records = Fact(FLOAT32, tuple(1 if axis in reduced else dim for axis, dim in enumerate(x.shape)))
        return x.like(dtype=INT8), records, records

    def run(self, x: Array) -> tuple[Array, Array, Array]:
        x, axes = x.astype(FLOAT32, copy=False), self.reduced_axes(x.ndim)
        low, high = x.min(axes, keepdims=True, initial=np.inf), x.max(axes, keepdims=True, initial=-np.inf)
        if self.symmetric:
            extent, steps = np.maximum(np.abs(low), np.abs(high)), np.float32(127)
        else:
            extent, steps = high - low, np.float32(255)
        scale = np.asarray(np.where(extent == 0, _FLAT_RANGE, extent) / steps)
        zero_point = np.asarray(np.zeros_like(scale) if self.symmetric else round_half_away(-128 - low / scale))
        return quantize(x, scale, zero_point, INT8), scale, zero_point

    def reduced_axes(self, rank: int) -> tuple[int, ...]:
        sliced = self.prefer_axes or ((self.prefer_axis,) if self.activation_channel else ())
        kept = {normalize_axis(axis, rank) for axis in sliced}
        return tuple(axis for axis in range(rank) if axis not in kept)


@parameters
class DynamicDequantize(Operator):
    """The real values of DynamicQuant's three outputs."""

    def infer(self, q: Fact, scale: Fact, zero_point: Fact) -> Fact:
        return q.like(dtype=FLOAT32)

    def run(self, q: Array, scale: Array, zero_point: Array) -> Array:
        real: Array = (q - zero_point) * scale
        return real


@parameters
class Rounded(Operator):
    """The floats that dynamic quantization leaves of its input."""

    quant: DynamicQuant

    @property
    def name(self) -> str:
        return self.quant.name

    def infer(self, x: Fact) -> Fact:
        return DynamicDequantize().infer(*self.quant.infer(x))

    def run(self, x: Array) -> Array:
        return DynamicDequantize().run(*self.quant.run(x))


@parameters
class OnRounded(Wrapper):
    """A product whose first inputs are `Rounded` first, so that a kernel may multiply the integers."""

    quants: tuple[DynamicQuant, ...]

    keeps_samples_apart = False

    def infer(self, *inputs: Fact) -> Any:
        rounded = [Rounded(quant).infer(x) for quant, x in zip(self.quants, inputs, strict=False)]
        return self.op.infer(*rounded, *inputs[len(rounded) :])

    def run(self, *inputs: Array) -> Any:
        rounded = [Rounded(quant).run(x) for quant, x in zip(self.quants, inputs, strict=False)]
        return self.op.run(*rounded, *inputs[len(rounded) :])

    def scratch_bytes(self, *inputs: Fact) -> int:
        return self.op.scratch_bytes(*inputs) + 4 * sum(x.nbytes for x in inputs[: len(self.quants)])
