"""Max and average pooling of NHWC images."""

from enum import IntEnum
from typing import cast

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import Dim, ceil_divide, maximum
from dotms._ir.dtypes import Array, DType
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, parameters
from dotms._ops.math.activation_type import ActivationType, apply_fused, fused_bounds
from dotms._ops.nn.epilogue import finish, working_dtype
from dotms._ops.nn.window import Axis, PadMode, paddings, positive_pair, same_padding, v0_padding
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, NUMBERS, require, require_kind, require_rank

_INDEX_BYTES = 48  # What `reduce_ranges` and its caller hold for each range.


class RoundMode(IntEnum):
    FLOOR = 0
    CEIL = 1


@parameters
class Pooling(Operator):
    """Padding takes no part in a window's result."""

    kernel_size: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    pad: tuple[int, ...] = ()
    pad_mode: PadMode = PadMode.PAD
    round_mode: RoundMode = RoundMode.FLOOR
    global_: bool = False
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    keeps_samples_apart = True

    def infer(self, x: Fact) -> Fact:
        require_kind(x, NUMBERS)
        require_rank(x, 4)
        require(self.global_ or self.kernel_size, "kernel_size is missing")
        fused_bounds(self.activation_type)
        batch, height, width, channels = x.shape
        return Fact(x.dtype, (batch, self._output_size(0, height), self._output_size(1, width), channels))

    def scratch_bytes(self, x: Fact) -> int:
        rows, columns = self.axes(x.sizes)
        return ranges_scratch_bytes(x, rows.output, columns.output)

    def axes(self, x_shape: tuple[int, ...]) -> tuple[Axis, Axis]:
        """The geometry of H and of W, for a shape that `infer` accepted."""
        return self._axis(0, x_shape[1]), self._axis(1, x_shape[2])

    def _window(self, axis: int) -> tuple[int, int]:
        return positive_pair(self.kernel_size, "kernel_size")[axis], positive_pair(self.strides, "strides")[axis]

    def _pads(self, axis: int) -> tuple[int, ...]:
        return paddings(self.pad, 4, "pad")[2 * axis : 2 * axis + 2]

    def _output_size(self, axis: int, size: Dim) -> Dim:
        if self.global_:
            return 1
        kernel, stride = self._window(axis)
        if self.pad_mode is PadMode.SAME:
            return ceil_divide(size, stride)
        room = size + sum(self._pads(axis)) - kernel
        steps = ceil_divide(room, stride) if self.round_mode is RoundMode.CEIL else room // stride
        return maximum(steps + 1, 1)

    def _axis(self, axis: int, size: int) -> Axis:
        if self.global_:
            return Axis(size, size, 1, 1, 0, 1)
        kernel, stride = self._window(axis)
        output = cast("int", self._output_size(axis, size))
        before = same_padding(size, kernel, stride, output) if self.pad_mode is PadMode.SAME else self._pads(axis)[0]
        return Axis(size, kernel, stride, 1, before, output)

    def _reduce(self, x: Array, combine: np.ufunc, initial: float) -> Array:
        rows, columns = self.axes(x.shape)
        shape = (len(x), rows.output, columns.output, x.shape[3])
        if not x.size:
            return np.full(shape, initial, x.dtype)
        pooled_rows = reduce_ranges(x, 1, *_ranges(rows), combine, initial)
        return reduce_ranges(pooled_rows, 2, *_ranges(columns), combine, initial)


@operator()
class MaxPoolFusion(Pooling):
    """The largest element of each window, and at least the dtype's lowest finite value."""

    def run(self, x: Array) -> Array:
        return apply_fused(self._reduce(x, np.maximum, lowest(x.dtype)), self.activation_type)


@operator()
class AvgPoolFusion(Pooling):
    """The mean of the real elements of each window."""

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        output = super().infer(x)
        for position, size in enumerate(x.shape[1:3]):
            if isinstance(size, int) and (axis := self._axis(position, size)).output:
                last = (axis.output - 1) * axis.stride - axis.before
                require(size and axis.before < axis.kernel and last < size, "a window holds nothing but padding")
        return output

    def run(self, x: Array) -> Array:
        total = self._reduce(x.astype(working_dtype(x.dtype), copy=False), np.add, 0)
        if total.size:
            heights, widths = (
                (stops - starts).astype(total.dtype) for starts, stops in map(_ranges, self.axes(x.shape))
            )
            total /= np.outer(heights, widths)[..., np.newaxis]
        return finish(total, None, self.activation_type, x.dtype)


def lowest(dtype: DType) -> float:
    return float(np.finfo(dtype).min) if dtype.kind == "f" else np.iinfo(dtype).min


def reduce_ranges(x: Array, axis: int, starts: Array, stops: Array, combine: np.ufunc, initial: float) -> Array:
    """Combine `x[start:stop]` along an axis, for each range.

    A range is put together from runs of 1, 2, 4... elements, so the time grows with the logarithm of its length.
    """
    runs = x.swapaxes(0, axis)
    result = np.full((*x.shape[:axis], len(starts), *x.shape[axis + 1 :]), initial, x.dtype)
    ranges, lengths = result.swapaxes(0, axis), stops - starts
    for bit in range(int(lengths.max(initial=0)).bit_length()):
        run = 1 << bit
        if bit:
            runs = combine(runs[: -run // 2], runs[run // 2 :])
        if (needed := lengths & run != 0).any():
            chosen = slice(None) if needed.all() else needed
            ranges[chosen] = combine(ranges[chosen], runs[(starts + lengths % run)[chosen]])
    return result


def ranges_scratch_bytes(x: Fact, height: int, width: int) -> int:
    """The working memory for reducing images to this size by `reduce_ranges`, rows first."""
    batch, _, columns, channels = x.sizes
    if not x.size:
        return 0
    elements = batch * height * max(columns, width) * channels
    return 4 * elements * working_dtype(x.dtype).itemsize + _INDEX_BYTES * (height + width)


def _ranges(axis: Axis) -> tuple[Array, Array]:
    """Where each window starts and stops inside the input."""
    starts = np.arange(axis.output) * axis.stride - axis.before
    return starts.clip(0, axis.size), (starts + axis.kernel).clip(0, axis.size)


@populates("v0", "Pooling", MaxPoolFusion, AvgPoolFusion)
def _v0_pooling(source: Source) -> Pooling:
    table = source.table
    kinds: dict[int, type[Pooling]] = {0: MaxPoolFusion, 1: AvgPoolFusion}
    if table.pooling_mode not in kinds:
        raise UnsupportedError(f"pooling_mode has the unknown value {table.pooling_mode}")
    return source.build(
        kinds[table.pooling_mode],
        kernel_size=(table.window_h, table.window_w),
        strides=(table.stride_h, table.stride_w),
        **v0_padding(table, "pad"),
    )
