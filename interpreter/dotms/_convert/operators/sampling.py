"""Sampling images at computed places."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dotms._convert.emitter import Emitter, Size, Value, product
from dotms._convert.operators.registry import translates
from dotms._convert.operators.resampling import cubic_weights
from dotms._ir.dtypes import INT32


class _Tap(NamedTuple):
    """One neighbour of each place, along one axis."""

    pixel: Value
    weight: Value


def _weighted_corners(x: Value, images: Value, taps: Sequence[Sequence[_Tap]]) -> Iterator[Value]:
    """For each way to take one tap on every spatial axis: those pixels times their weights, with the channels last."""
    sizes = x.sizes()[2:]
    pixels = x.move_axis(1, -1).reshape(product([x.size(0), *sizes]), x.size(1))
    for corner in itertools.product(*taps):
        row = images
        for tap, size in zip(corner, sizes, strict=True):
            row = row * size + tap.pixel
        weight = functools.reduce(operator.mul, (tap.weight for tap in corner))
        yield pixels.take(row) * weight.unsqueeze(-1)


@translates("GridSample")
def grid_sample(g: Emitter, x: Value, grid: Value, *, align_corners: int, mode: str, padding_mode: str) -> Value:
    taps = []
    for size, relative in zip(x.sizes()[2:], reversed(grid.split(-1, [1] * (x.rank - 2))), strict=True):
        length, shifted = g.value(size).cast(x.dtype), relative.squeeze(-1).cast(x.dtype) + 1
        places = shifted * 0.5 * (length - 1) if align_corners else (shifted * length - 1) * 0.5
        neighbours = _neighbours(g, places, mode.removeprefix("bi"))
        taps.append([_padded(g, tap, length, padding_mode, align_corners) for tap in neighbours])
    images = g.range(x.size(0)).along(0, x.rank - 1)
    total: Value = functools.reduce(operator.add, _weighted_corners(x, images, taps))
    return total.move_axis(-1, 1)


def _neighbours(g: Emitter, places: Value, mode: str) -> list[_Tap]:
    """Their indices are still floats, and may be outside the image."""
    if mode == "nearest":
        return [_Tap(g.Round(places), g.value(1, places.dtype))]
    low = g.Floor(places)
    fraction = places - low
    if mode == "linear":
        return [_Tap(low, 1 - fraction), _Tap(low + 1, fraction)]
    offsets = {"cubic": (-1, 0, 1, 2)}[mode]
    return [_Tap(low + offset, cubic_weights(g, g.Abs(fraction - offset), -0.75)) for offset in offsets]


def _padded(g: Emitter, tap: _Tap, length: Value, padding: str, align_corners: int) -> _Tap:
    index, weight = tap
    if padding == "zeros":
        weight = g.where((index >= 0) & (index < length), weight, 0)
    elif padding == "reflection":
        period = (2 * length - 2).at_least(1) if align_corners else 2 * length
        phase = index - g.Floor(index / period) * period
        index = phase.at_most((period if align_corners else period - 1) - phase)
    elif padding != "border":
        raise ValueError(f"there is no padding mode {padding}")
    return _Tap(index.clip(0, length - 1).cast(INT32), weight)


@translates("AffineGrid")
def affine_grid(g: Emitter, theta: Value, size: Value, *, align_corners: int) -> Value:
    sizes = size.items()[2:]
    rank = len(sizes) + 2
    *columns, grid = (theta.take(i, 2).unsqueeze(*range(1, rank - 1)) for i in range(len(sizes) + 1))
    for axis, (count, column) in enumerate(zip(sizes, reversed(columns), strict=True), 1):
        steps, length = g.range(count).cast(theta.dtype), g.value(count).cast(theta.dtype)
        places = 2 * steps / (length - 1).at_least(1) if align_corners else (2 * steps + 1) / length
        grid += (places - 1).along(axis, rank) * column
    return grid


@translates("RoiAlign")
def roi_align(
    g: Emitter, x: Value, rois: Value, images: Value, *, mode: str, output_height: int, output_width: int,
    sampling_ratio: int, spatial_scale: float, coordinate_transformation_mode: str = "output_half_pixel",
) -> Value:  # fmt: skip
    is_centred = {"half_pixel": True, "output_half_pixel": False}[coordinate_transformation_mode]
    left, top, right, bottom = (rois * spatial_scale - 0.5 * is_centred).split(1, [1] * 4)
    taps, counts, are_used = [], [], []
    for axis, start, stop, bins in ((2, top, bottom, output_height), (3, left, right, output_width)):
        step = (stop - start if is_centred else (stop - start).at_least(1)) / bins
        places, count, is_used = _bin_samples(g, start, step, bins, sampling_ratio)
        others = (3, 4) if axis == 2 else (1, 2)  # The axes are: region, row, its samples, column, its samples.
        taps.append(_roi_taps(g, places.unsqueeze(*others), is_used.unsqueeze(*others), x.size(axis)))
        counts.append(count.at_least(1).unsqueeze(-1))
        are_used.append(is_used.unsqueeze(*others, 5))
    corners = _weighted_corners(x, images.along(0, 5), taps)
    if mode == "max":  # ONNX takes the largest weighted corner, not the largest sample.
        largest = g.where(are_used[0] & are_used[1], functools.reduce(Value.at_least, corners), -np.inf)
        y = largest.reduce("Max", 2, 4, keeps=False)
        return g.where(y > -np.inf, y, 0).move_axis(-1, 1)
    total: Value = functools.reduce(operator.add, corners).reduce("Sum", 2, 4, keeps=False)
    return (total / (counts[0] * counts[1])).move_axis(-1, 1)


def _bin_samples(g: Emitter, start: Value, step: Value, bins: int, ratio: int) -> tuple[Value, Value, Value]:
    """The places [region, bin, sample], each region's number of samples, and which samples are within that number."""
    start, step = start.unsqueeze(2), step.unsqueeze(2)
    count = g.value([[[ratio]]], step.dtype) if ratio > 0 else g.Ceil(step)
    most = g.concat([count.reshape(-1), g.value([1], step.dtype)], 0).reduce("Max", 0).cast(INT32)
    samples, edges = g.range(most).cast(step.dtype), g.range(bins).cast(step.dtype).unsqueeze(1)
    return start + edges * step + (samples + 0.5) * step / count.at_least(1), count, samples < count


def _roi_taps(g: Emitter, places: Value, is_used: Value, size: Size) -> list[_Tap]:
    length = g.value(size).cast(places.dtype)
    counts = (is_used & (places >= -1) & (places <= length)).cast(places.dtype)
    neighbours = _neighbours(g, places.clip(0, length - 1), "linear")
    return [_Tap(index.at_most(length - 1).cast(INT32), weight * counts) for index, weight in neighbours]
