"""Pooling. The format's own has no dilation, gives no indices, and never counts padding."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from dotms._convert.emitter import Emitter, Value, larger, product
from dotms._convert.operators.convolution import Axis, axes_of, in_two_axes, padding_of
from dotms._convert.operators.registry import translates

_WIDEST_PADDING = 50  # The official runtime's limit.


@translates("MaxPool")
def max_pool(
    g: Emitter, x: Value, *, auto_pad: str, kernel_shape: Sequence[int], outputs: int, ceil_mode: int = 0,
    dilations: Sequence[int] = (), pads: Sequence[int] = (), strides: Sequence[int] = (), storage_order: int = 0,
) -> Any:  # fmt: skip
    axes = _floored(x, axes_of(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode and auto_pad == "NOTSET")
    if outputs == 1 and _is_native(x, axes, auto_pad):
        return _pooled(g.MaxPoolFusion, x, axes)
    order = (0, 1, *range(x.rank - 1, 1, -1)) if storage_order else range(x.rank)
    places = g.range(product(x.sizes())).reshape(*map(x.size, order)).transpose(*order)
    for place, axis in reversed(list(enumerate(axes, 2))):  # From the last, so that the first of equals wins.
        indices, is_inside = _windows(g, x, place, axis)
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        windows = g.where(is_inside, x.take(indices, place), lowest)
        best = g.ArgMaxFusion(windows, axis=place + 1, top_k=1, keep_dims=True)
        places = g.GatherD(places.take(indices, place), [place + 1], best).squeeze(place + 1)
        x = windows.reduce("Max", place + 1, keeps=False)
    return x, places


@translates("AveragePool")
def average_pool(
    g: Emitter, x: Value, *, auto_pad: str, kernel_shape: Sequence[int], count_include_pad: int, ceil_mode: int = 0,
    dilations: Sequence[int] = (), pads: Sequence[int] = (), strides: Sequence[int] = (),
) -> Value:  # fmt: skip
    given = axes_of(x, kernel_shape, strides, dilations, pads, auto_pad)
    axes = _floored(x, given, ceil_mode and auto_pad == "NOTSET")
    if count_include_pad:  # What only the rounding up adds does not count.
        extras = [0 if old is new else larger(new.after - old.after, 0) for old, new in zip(given, axes, strict=True)]
        x = x.pad([(axis.before, axis.after - extra) for axis, extra in zip(axes, extras, strict=True)])
        axes = [axis._replace(before=0, after=extra) for axis, extra in zip(axes, extras, strict=True)]
    if _is_native(x, axes, auto_pad):
        return _pooled(g.AvgPoolFusion, x, axes)
    for place, axis in enumerate(axes, 2):
        x = _window_sums(g, x, place, axis) / _windows(g, x, place, axis)[1].cast(x.dtype).reduce("Sum", 1, keeps=False)
    return x


@translates("LpPool")
def lp_pool(
    g: Emitter, x: Value, *, auto_pad: str, kernel_shape: Sequence[int], p: int, ceil_mode: int = 0,
    dilations: Sequence[int] = (), pads: Sequence[int] = (), strides: Sequence[int] = (),
) -> Any:  # fmt: skip
    axes = _floored(x, axes_of(x, kernel_shape, strides, dilations, pads, auto_pad), ceil_mode and auto_pad == "NOTSET")
    x = g.PowFusion(g.Abs(x), g.value(p, x.dtype))
    for place, axis in enumerate(axes, 2):
        x = _window_sums(g, x, place, axis)
    return g.PowFusion(x, g.value(1 / p, x.dtype))


def _global(name: str, mode: str, g: Emitter, x: Value) -> Value:
    def apply(image: Value, _: object) -> Any:
        return getattr(g, name)(image, global_=True, strides=(1, 1), pad=(0, 0, 0, 0))

    return in_two_axes(x, [Axis(1)] * 2, apply) if x.rank == 4 else x.reduce(mode, *range(2, x.rank))


translates("GlobalAveragePool")(functools.partial(_global, "AvgPoolFusion", "Mean"))
translates("GlobalMaxPool")(functools.partial(_global, "MaxPoolFusion", "Max"))


@translates("GlobalLpPool")
def global_lp_pool(g: Emitter, x: Value, *, p: int) -> Any:
    total = g.PowFusion(g.Abs(x), g.value(p, x.dtype)).reduce("Sum", *range(2, x.rank))
    return g.PowFusion(total, g.value(1 / p, x.dtype))


@translates("MaxUnpool")
def max_unpool(
    g: Emitter, x: Value, indices: Value, shape: Value | None = None, *, kernel_shape: Sequence[int],
    pads: Sequence[int] = (), strides: Sequence[int] = (),
) -> Any:  # fmt: skip
    axes = enumerate(axes_of(x, kernel_shape, strides, (), pads, "NOTSET"), 2)
    spatial = [(x.size(place) - 1) * axis.stride + axis.kernel - axis.before - axis.after for place, axis in axes]
    sizes = [*x.sizes()[:2], *spatial] if shape is None else shape.items()
    return g.ScatterNdUpdate(g.full([product(sizes)], 0, x.dtype), indices.reshape(-1, 1), x.reshape(-1)).reshape(
        *sizes
    )


@translates("Col2Im")
def col_to_im(
    g: Emitter, x: Value, image: Value, block: Value, *, dilations: Sequence[int] = (), pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:  # fmt: skip
    count, sizes, kernel = image.length(), image.items(), block.items()
    pads, strides, dilations = pads or [0] * 2 * count, strides or [1] * count, dilations or [1] * count
    padded = [size + pads[i] + pads[count + i] for i, size in enumerate(sizes)]
    places = g.value(0)  # In the padded image. Its axes are those of the block, then those of the block's positions.
    for i, size in enumerate(padded):
        taps = g.range(kernel[i]) * dilations[i]
        starts = g.range((size - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1) * strides[i]
        places = places * size + taps.along(i, 2 * count) + starts.along(count + i, 2 * count)
    planes = x.size(0), x.size(1) // product(kernel)
    columns = x.reshape(product(planes), -1).transpose(1, 0)
    blank = g.full([product(padded), product(planes)], 0, x.dtype)
    y: Value = g.TensorScatterAdd(blank, places.reshape(-1, 1), columns).transpose(1, 0).reshape(*planes, *padded)
    for i, size in enumerate(sizes):
        y = y.slice(2 + i, pads[i], pads[i] + size) if any(pads) else y
    return y


def _floored(x: Value, axes: list[Axis], rounds_up: object) -> list[Axis]:
    """Rounding up is rounding down with more padding, but no window starts in that."""
    for i, axis in enumerate(axes := list(axes)) if rounds_up else ():
        before, after = cast("tuple[int, int]", axis[3:])
        after = min(after + axis.stride - 1, axis.reach - 1)
        if isinstance(size := x.shape[2 + i], int):  # No more than the last window needs.
            after = max(after - (size + before + after - axis.reach) % axis.stride, 0)
        axes[i] = axis._replace(after=after)
    return axes


def _is_native(x: Value, axes: Sequence[Axis], auto_pad: str) -> bool:
    def suits(axis: Any) -> bool:
        return bool(max(axis[3:]) < min(axis.kernel, _WIDEST_PADDING) if axis.is_fixed else auto_pad == "SAME_UPPER")

    return x.dtype.kind == "f" and len(axes) <= 2 and all(axis.dilation == 1 and suits(axis) for axis in axes)


def _pooled(emit: Callable[..., Value], x: Value, axes: Sequence[Axis]) -> Value:
    def apply(image: Value, pair: Sequence[Axis]) -> Value:
        (kernel, strides, *_), padding = zip(*pair, strict=True), padding_of(pair)
        return emit(image, kernel_size=kernel, strides=strides, pad=padding["pad_list"], pad_mode=padding["pad_mode"])

    return in_two_axes(x, axes, apply)


def _windows(g: Emitter, x: Value, place: int, axis: Axis) -> tuple[Value, Value]:
    """For each window and tap along one axis: an index, and whether it is inside, shaped to meet what they gather."""
    size = x.size(place)
    starts = g.range((size + axis.before + axis.after - axis.reach) // axis.stride + 1) * axis.stride - axis.before
    indices = starts.unsqueeze(1) + g.range(axis.kernel) * axis.dilation
    return indices.clip(0, size - 1), ((indices >= 0) & (indices < size)).along(place, x.rank + 1)


def _window_sums(g: Emitter, x: Value, place: int, axis: Axis) -> Value:
    indices, is_inside = _windows(g, x, place, axis)
    return g.where(is_inside, x.take(indices, place), 0).reduce("Sum", place + 1, keeps=False)
