"""Convolutions of NHWC images: ordinary, transposed and AdderNet's, each with groups."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, Shape, ceil_divide, differ, product
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, parameters
from dotms._ops.math.activation_type import ActivationType, fused_bounds
from dotms._ops.nn.epilogue import finish, require_bias, require_floats, working_dtype
from dotms._ops.nn.window import Axis, PadMode, extent, paddings, positive_pair, same_padding, v0_padding
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import require, require_rank, same_dim

_Sizes = tuple[int, ...]


@parameters
class Convolution(Operator):
    """Sizes come from the weight; `kernel_size` and the channel counts only describe it."""

    kernel_size: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    pad_mode: PadMode = PadMode.PAD
    pad_list: tuple[int, ...] = ()
    group: int = 0
    in_channel: int = 0
    out_channel: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    keeps_samples_apart = True

    def infer(self, x: Fact, weight: Fact, bias: Fact | None = None) -> Fact:
        require_floats(input=x, weight=weight, bias=bias)
        require_rank(x, 4)
        require_rank(weight, 4, "the weight")
        require(0 not in weight.shape, "the weight must not be empty")
        require(self.group >= 0, f"group must not be negative, but is {self.group}")
        fused_bounds(self.activation_type)
        channels = self._output_channels(x.shape, weight.shape)
        require_bias(bias, channels)
        sizes = [self._output_size(axis, x.shape[1 + axis], weight.shape[1 + axis]) for axis in range(2)]
        for name, size, output in zip(("height", "width"), x.shape[1:3], sizes, strict=True):
            if isinstance(output, int) and output < 1 and not size == output == 0:
                raise InvalidModelError(f"with this kernel and padding, an input {name} of {size} leaves no output")
        return Fact(x.dtype, (x.shape[0], *sizes, channels))

    def run(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        rows, columns = self.axes(x.shape, weight.shape)
        groups, channels = self.groups(x.shape, weight.shape), int(self._output_channels(x.shape, weight.shape))
        dtype = working_dtype(x.dtype)
        total = np.zeros((len(x), rows.output, columns.output, groups, channels // groups), dtype)
        if total.size:
            images = x.astype(dtype, copy=False).reshape(*x.shape[:3], groups, x.shape[3] // groups)
            filters = weight.astype(dtype, copy=False).reshape(groups, -1, *weight.shape[1:])
            self._accumulate(total, images, filters, rows, columns)
        return finish(total.reshape(*total.shape[:3], channels), bias, self.activation_type, x.dtype)

    def scratch_bytes(self, x: Fact, weight: Fact, bias: Fact | None = None) -> int:
        pixels = math.prod(self.infer(x, weight).sizes[:3])
        return pixels * self._scratch_per_pixel(x.sizes, weight.sizes) * working_dtype(x.dtype).itemsize

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return outputs[0].size * product(inputs[1].shape[1:])

    def axes(self, x_shape: _Sizes, weight_shape: _Sizes) -> tuple[Axis, Axis]:
        """The geometry of H and of W, for shapes that `infer` accepted."""
        return self._axis(0, x_shape[1], weight_shape[1]), self._axis(1, x_shape[2], weight_shape[2])

    def groups(self, x_shape: _Sizes, weight_shape: _Sizes) -> int:
        """The number of groups, for shapes that `infer` accepted."""
        return x_shape[3] // weight_shape[3]

    def _steps(self, axis: int) -> tuple[int, int]:
        return positive_pair(self.stride, "stride")[axis], positive_pair(self.dilation, "dilation")[axis]

    def _pads(self, axis: int) -> _Sizes:
        return paddings(self.pad_list, 4, "pad_list")[2 * axis : 2 * axis + 2]

    def _output_channels(self, x_shape: Shape, weight_shape: Shape) -> Dim:
        channels, (filters, _, _, per_group) = x_shape[3], weight_shape
        groups = self.group or channels // per_group
        if groups == 0 or differ(groups * per_group, channels):
            raise InvalidModelError(
                f"the input's {channels} channels are not {groups or 'whole'} groups of {per_group}"
            )
        if differ(filters % groups, 0):
            raise InvalidModelError(f"the weight's {filters} filters do not divide into {groups} groups")
        return filters

    def _output_size(self, axis: int, size: Dim, kernel: Dim) -> Dim:
        stride, dilation = self._steps(axis)
        if self.pad_mode is PadMode.SAME:
            return ceil_divide(size, stride)
        return (size + sum(self._pads(axis)) - extent(kernel, dilation)) // stride + 1

    def _axis(self, axis: int, size: int, kernel: int) -> Axis:
        stride, dilation = self._steps(axis)
        output = cast("int", self._output_size(axis, size, kernel))
        if self.pad_mode is PadMode.SAME:
            before = self._same_padding(size, int(extent(kernel, dilation)), stride, output)
        else:
            before = self._pads(axis)[0]
        return Axis(size, kernel, stride, dilation, before, output)

    def _same_padding(self, size: int, span: int, stride: int, output: int) -> int:
        return same_padding(size, span, stride, output)

    def _accumulate(self, total: Array, images: Array, filters: Array, rows: Axis, columns: Axis) -> None:
        """Add to `total`. It and `images` are [N, H, W, group, C]; `filters` is the weight with the group first."""
        raise NotImplementedError

    def _scratch_per_pixel(self, x_shape: _Sizes, weight_shape: _Sizes) -> int:
        """The elements of working memory for each output pixel."""
        raise NotImplementedError


@operator()
class Conv2DFusion(Convolution):
    """Cross-correlate with a weight [C_out, kH, kW, C_in/group]."""

    takes_epilogue = True

    def weight_channel_axis(self, weight: Fact, output: Fact) -> int | None:
        return None if self.activation_type else -4

    def _accumulate(self, total: Array, images: Array, filters: Array, rows: Axis, columns: Axis) -> None:
        groups, _, _, _, per_group = filters.shape
        if per_group == 1 and groups > 1:
            _add_depthwise(total, images, filters, rows, columns)
        else:
            _add_products(total, images, filters, rows, columns)

    def _scratch_per_pixel(self, x_shape: _Sizes, weight_shape: _Sizes) -> int:
        return 2 * (weight_shape[2] * x_shape[3] + weight_shape[0])


@operator()
class AdderFusion(Convolution):
    """Like `Conv2DFusion`, with minus the L1 distance between patch and filter in place of their product."""

    def _accumulate(self, total: Array, images: Array, filters: Array, rows: Axis, columns: Axis) -> None:
        for row, column in itertools.product(rows.taps(), columns.taps()):
            pixels = np.zeros((*total.shape[:4], 1, images.shape[4]), total.dtype)
            pixels[:, row.outputs, column.outputs, :, 0] = images[:, row.inputs, column.inputs]
            total -= np.abs(pixels - filters[:, :, row.position, column.position]).sum(-1)

    def _scratch_per_pixel(self, x_shape: _Sizes, weight_shape: _Sizes) -> int:
        return x_shape[3] + 2 * weight_shape[0] * (weight_shape[3] + 1)


@operator()
class Conv2dTransposeFusion(Convolution):
    """Spread each input pixel over the output, through a weight [C_in, kH, kW, C_out/group]."""

    output_paddings: tuple[int, ...] = ()

    takes_epilogue = True

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return inputs[0].size * product(inputs[1].shape[1:])

    def weight_channel_axis(self, weight: Fact, output: Fact) -> int | None:
        if self.activation_type:
            return None
        return -1 if self.group <= 1 else -4 if (weight.shape[0], weight.shape[3]) == (self.group, 1) else None

    def groups(self, x_shape: _Sizes, weight_shape: _Sizes) -> int:
        return self.group or 1

    def quantized_axis(
        self, position: int, values: Sequence[Any], release: tuple[int, ...], *, on_integers: bool
    ) -> int:
        is_depthwise = self.group == self.in_channel == self.out_channel
        return -1 if position == 1 and release >= (1, 8) and not is_depthwise else 0

    def _pads(self, axis: int) -> _Sizes:
        return (0, 0) if self.pad_mode is PadMode.VALID else super()._pads(axis)

    def _output_channels(self, x_shape: Shape, weight_shape: Shape) -> Dim:
        channels = same_dim(x_shape[3], weight_shape[0], "the input's channels and the weight's first size")
        groups = self.group or 1
        require(not differ(channels % groups, 0), f"{channels} channels do not divide into {groups} groups")
        return groups * weight_shape[3]

    def _output_size(self, axis: int, size: Dim, kernel: Dim) -> Dim:
        stride, dilation = self._steps(axis)
        extra = paddings(self.output_paddings, 2, "output_paddings")[axis]
        if self.pad_mode is PadMode.SAME:
            return size * stride + extra
        return (size - 1) * stride + extent(kernel, dilation) - sum(self._pads(axis)) + extra

    def _same_padding(self, size: int, span: int, stride: int, output: int) -> int:
        return same_padding(output, span, stride, size)

    def _accumulate(self, total: Array, images: Array, filters: Array, rows: Axis, columns: Axis) -> None:
        matrices = np.ascontiguousarray(filters.transpose(2, 3, 0, 1, 4))
        for row, column in itertools.product(rows.reversed().live_taps(), columns.reversed().live_taps()):
            pixels = images[:, row.outputs, column.outputs]
            total[:, row.inputs, column.inputs] += _mix(pixels, matrices[row.position, column.position])

    def _scratch_per_pixel(self, x_shape: _Sizes, weight_shape: _Sizes) -> int:
        return 2 * int(self._output_channels(x_shape, weight_shape))


def _add_depthwise(total: Array, images: Array, filters: Array, rows: Axis, columns: Axis) -> None:
    """Convolve by one shifted multiply-add per tap."""
    factors = np.ascontiguousarray(filters[..., 0].transpose(2, 3, 0, 1))
    for row, column in itertools.product(rows.live_taps(), columns.live_taps()):
        pixels = images[:, row.inputs, column.inputs]
        total[:, row.outputs, column.outputs] += pixels * factors[row.position, column.position]


def _add_products(total: Array, images: Array, filters: Array, rows: Axis, columns: Axis) -> None:
    """Convolve by one matrix product per kernel row, which is fast at a fraction of the memory of whole patches."""
    groups, _, _, _, per_group = filters.shape
    depth, column_taps = columns.kernel * per_group, columns.live_taps()
    for row in rows.live_taps():
        lines = images[:, row.inputs]
        patches = np.zeros((*lines.shape[:2], columns.output, groups, columns.kernel, per_group), total.dtype)
        for column in column_taps:
            patches[:, :, column.outputs, :, column.position] = lines[:, :, column.inputs]
        matrices = filters[:, :, row.position].reshape(groups, -1, depth).swapaxes(1, 2)
        total[:, row.outputs] += _mix(patches.reshape(*patches.shape[:4], depth), matrices)


def _mix(pixels: Array, matrices: Array) -> Array:
    """Multiply each group's channels by its matrix: [..., group, K] and [group, K, O] give [..., group, O]."""
    groups, depth, width = matrices.shape
    if depth == 1:
        scaled: Array = pixels * matrices[:, 0]
        return scaled
    products: Array = pixels.reshape(-1, groups, depth).swapaxes(0, 1) @ matrices
    return products.swapaxes(0, 1).reshape(*pixels.shape[:-1], width)


def _v0_fields(source: Source, group: int) -> dict[str, Any]:
    table = source.table
    return {
        "kernel_size": (table.kernel_h, table.kernel_w),
        "stride": (table.stride_h, table.stride_w),
        "dilation": (table.dilate_h or 1, table.dilate_w or 1),
        "group": group,
        **v0_padding(table, "pad_list"),
    }


def _v0_grouped(source: Source, kind: type[Convolution]) -> Convolution:
    table = source.table
    fields = _v0_fields(source, table.group)
    return source.build(kind, in_channel=table.channel_in, out_channel=table.channel_out, **fields)


def _v0_depthwise(source: Source, kind: type[Convolution], filters_per_channel: int) -> Convolution:
    """Real files leave out `channelIn`, so the weight tells the channels where it can."""
    table = source.table
    weight_dims = source.inputs[1].dims if len(source.inputs) > 1 else ()
    known = weight_dims and weight_dims[0] > 0 and filters_per_channel > 0
    channels = weight_dims[0] // filters_per_channel if known else table.channel_in
    fields = _v0_fields(source, channels)
    return source.build(kind, in_channel=channels, out_channel=channels * max(table.channel_multiplier, 1), **fields)


@populates("v0", "Conv2D", Conv2DFusion)
def _v0_conv(source: Source) -> Convolution:
    return _v0_grouped(source, Conv2DFusion)


@populates("v0", "Adder", AdderFusion)
def _v0_adder(source: Source) -> Convolution:
    return _v0_grouped(source, AdderFusion)


@populates("v0", "DeConv2D", Conv2dTransposeFusion)
def _v0_deconv(source: Source) -> Convolution:
    return _v0_grouped(source, Conv2dTransposeFusion)


@populates("v0", "DepthwiseConv2D", Conv2DFusion)
def _v0_depthwise_conv(source: Source) -> Convolution:
    return _v0_depthwise(source, Conv2DFusion, source.table.channel_multiplier)


@populates("v0", "DeDepthwiseConv2D", Conv2dTransposeFusion)
def _v0_depthwise_deconv(source: Source) -> Convolution:
    return _v0_depthwise(source, Conv2dTransposeFusion, 1)
