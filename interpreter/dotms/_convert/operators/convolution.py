"""Convolutions. The format has only two spatial axes, with the channels last."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dotms._convert.emitter import Emitter, Size, Value, larger
from dotms._convert.operators.registry import translates
from dotms._ir.dtypes import INT32


class Axis(NamedTuple):
    """How a window moves along one spatial axis."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: Size = 0
    after: Size = 0

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.before, int) and isinstance(self.after, int)


def axes_of(
    x: Value,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: str,
) -> list[Axis]:
    count = x.rank - 2
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
    parts = kernel, strides or [1] * count, dilations or [1] * count, pads[:count], pads[count:]
    axes = [Axis(*each) for each in zip(*parts, strict=True)]
    if any(min(axis.kernel, axis.stride, axis.dilation) < 1 for axis in axes) or len(axes) != count:
        raise ValueError("each spatial axis needs a positive kernel, stride and dilation")
    if auto_pad in ("NOTSET", "VALID"):
        return axes
    rests = (0 if axis.stride == 1 else (x.size(2 + i) - 1) % axis.stride for i, axis in enumerate(axes))
    return [_shared(axis, larger(axis.reach - 1 - rest, 0), auto_pad) for axis, rest in zip(axes, rests, strict=True)]


def _shared(axis: Axis, total: Size, auto_pad: str) -> Axis:
    before = {"SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}[auto_pad]
    return axis._replace(before=before, after=total - before)


def in_two_axes(x: Value, axes: Sequence[Axis], apply: Callable[[Value, Sequence[Axis]], Value]) -> Value:
    """Gives `apply` an NHWC image, with one row if `x` has one spatial axis."""
    if len(axes) == 1:
        return in_two_axes(x.unsqueeze(2), [Axis(1), *axes], apply).squeeze(2)
    return apply(x.move_axis(1, -1), axes).move_axis(-1, 1)


def padding_of(axes: Sequence[Axis]) -> dict[str, Any]:
    """Sizes that are not fixed come from SAME_UPPER."""
    if not all(axis.is_fixed for axis in axes):
        return {"pad_mode": "SAME", "pad_list": (0, 0, 0, 0)}
    return {"pad_mode": "PAD", "pad_list": [pad for axis in axes for pad in (axis.before, axis.after)]}


def _layer(w: Value, axes: Sequence[Axis]) -> tuple[Value, dict[str, Any]]:
    names = ("kernel_size", "stride", "dilation")
    filters = (w.unsqueeze(2) if w.rank == 3 else w).move_axis(1, -1)
    return filters, dict(zip(names, zip(*axes, strict=True), strict=False)) | padding_of(axes)


@translates("Conv")
def conv(
    g: Emitter, x: Value, w: Value, bias: Value | None = None, *, auto_pad: str, group: int,
    dilations: Sequence[int] = (), kernel_shape: Sequence[int] = (), pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:  # fmt: skip
    axes = axes_of(x, [w.length(axis) for axis in range(2, w.rank)], strides, dilations, pads, auto_pad)
    if len(axes) > 2 or (auto_pad == "SAME_LOWER" and not all(axis.is_fixed for axis in axes)):
        x, axes = x.pad([axis[3:] for axis in axes]), [Axis(*axis[:3]) for axis in axes]
    return _convolved(g, x, w, bias, axes, group)


def _convolved(g: Emitter, x: Value, w: Value, bias: Value | None, axes: Sequence[Axis], group: int) -> Value:
    def apply(image: Value, pair: Sequence[Axis]) -> Any:
        filters, settings = _layer(w, pair)
        channels = {"in_channel": w.length(1) * group, "out_channel": w.length(0), "group": group}
        return g.Conv2DFusion(image, filters, *[bias] * (bias is not None), **settings, **channels)

    if bias is not None and not bias.is_constant:  # The official kernels read it before the run.
        return _convolved(g, x, w, None, axes, group) + bias.along(1, x.rank)
    if len(axes) <= 2:
        return in_two_axes(x, axes, apply)
    first, planes = axes[0], []  # A sum over the taps of the first axis, each with that axis moved into the batch.
    for tap in range(first.kernel):
        part = x.slice(2, tap * first.dilation, x.size(2) - (first.kernel - 1 - tap) * first.dilation, first.stride)
        part = part.move_axis(2, 1)
        y = _convolved(g, part.reshape(-1, *part.sizes()[2:]), w.take(tap, 2), None if tap else bias, axes[1:], group)
        planes.append(y.reshape(*part.sizes()[:2], *y.sizes()[1:]))
    return functools.reduce(operator.add, planes).move_axis(1, 2)


@translates("ConvTranspose")
def conv_transpose(
    g: Emitter, x: Value, w: Value, bias: Value | None = None, *, auto_pad: str, group: int,
    dilations: Sequence[int] = (), kernel_shape: Sequence[int] = (), pads: Sequence[int] = (),
    strides: Sequence[int] = (), output_padding: Sequence[int] = (), output_shape: Sequence[int] = (),
) -> Value:  # fmt: skip
    kernel = [w.length(axis) for axis in range(2, w.rank)]
    axes = axes_of(x, kernel, strides, dilations, pads if auto_pad == "NOTSET" else (), "NOTSET")
    for i, (axis, extra) in enumerate(zip(list(axes), output_padding or [0] * len(axes), strict=True)):
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[i - len(axes)] - (x.length(2 + i) - 1) * axis.stride if output_shape else axis.stride
            total = axis.reach + extra - wanted
            axis = _shared(axis, max(total, 0), "SAME_UPPER" if auto_pad == "SAME_UPPER" else "SAME_LOWER")
            extra -= min(total, 0) if output_shape else 0  # For SAME, onnxruntime adds no rows.
        axes[i] = axis._replace(after=axis.after - extra)  # Below zero, it adds rows.
    if len(axes) > 2 or (group > 1 and any(axis.dilation > 1 for axis in axes)):
        return _as_convolution(g, x, w, bias, axes, group)  # The official runtime has neither.
    if bias is not None and not bias.is_constant:
        return _by_groups(g, x, w, None, axes, group) + bias.along(1, x.rank)
    return _by_groups(g, x, w, bias, axes, group)


def _by_groups(g: Emitter, x: Value, w: Value, bias: Value | None, axes: Sequence[Axis], group: int) -> Value:
    if group == 1 or w.shape[:2] == (group, 1):
        return _deconvolved(g, x, w, bias, axes, group)
    if w.length(0) == group:  # The official runtime has no other groups. These are some depthwise layers, interleaved.
        parts = [_deconvolved(g, x, part, None, axes, group) for part in w.split(1, [1] * w.length(1))]
        y = g.concat(parts, 1).take(np.arange(group * len(parts), dtype=INT32).reshape(-1, group).T.ravel(), 1)
    else:
        sizes = [w.length(0) // group] * group
        pairs = zip(x.split(1, sizes), w.split(0, sizes), strict=True)
        y = g.concat([_deconvolved(g, *pair, None, axes, 1) for pair in pairs], 1)
    return y if bias is None else y + bias.along(1, y.rank)


def _deconvolved(g: Emitter, x: Value, w: Value, bias: Value | None, axes: Sequence[Axis], group: int) -> Value:
    def apply(image: Value, pair: Sequence[Axis]) -> Any:
        filters, settings = _layer(w, [axis._replace(after=larger(axis.after, 0)) for axis in pair])
        channels = {"in_channel": w.length(0), "out_channel": w.length(1) * group, "group": group}
        extra = [larger(-axis.after, 0) for axis in pair]
        return g.Conv2dTransposeFusion(
            image, filters, *[bias] * (bias is not None), output_paddings=extra, **settings, **channels
        )

    return in_two_axes(x, axes, apply)


def _as_convolution(g: Emitter, x: Value, w: Value, bias: Value | None, axes: Sequence[Axis], group: int) -> Value:
    """Of the input with zeros between its elements, and the kernel reversed."""
    for place, axis in enumerate(axes, 2):
        sizes, spread = x.sizes(), x.unsqueeze(place + 1).pad([(0, axis.stride - 1), *[(0, 0)] * (x.rank - place - 1)])
        x = spread.reshape(*sizes[:place], sizes[place] * axis.stride, *sizes[place + 1 :])
        x = x.pad(
            [(axis.reach - 1, larger(axis.reach - axis.stride - axis.after, 0)), *[(0, 0)] * (x.rank - place - 1)]
        )
        x = x.slice(place, axis.before, (sizes[place] - 1) * axis.stride + 2 * axis.reach - 1 - axis.after)
    kernel = w.sizes()[2:]
    filters = w.reshape(group, -1, *w.sizes()[1:]).move_axis(2, 1).reshape(group * w.length(1), -1, *kernel)
    plain = [Axis(axis.kernel, 1, axis.dilation) for axis in axes]
    return _convolved(g, x, filters.flip(*range(2, w.rank)), bias, plain, group)
