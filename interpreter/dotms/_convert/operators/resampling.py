"""Resizing: by the format's own Resize where that takes the same pixels, and otherwise by gathering them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dotms._convert.emitter import Emitter, Size, Value
from dotms._convert.operators.registry import translates
from dotms._ir.dtypes import FLOAT32, INT32, Array
from dotms._ops.nn.resize import CoordinateTransformMode, Resize, ResizeMethod

_SAME_WEIGHT = 1e-4
_HALF = 0.5 + 1e-6  # A place that only rounding has moved off the middle is still a tie.
_ROUNDING: dict[str, Callable[[Emitter, Value], Value]] = {
    "floor": lambda g, x: g.Floor(x),
    "ceil": lambda g, x: g.Ceil(x),
    "round_prefer_floor": lambda g, x: g.Ceil(x - _HALF),
    "round_prefer_ceil": lambda g, x: g.Floor(x + _HALF),
}


@dataclass(frozen=True, slots=True)
class _Axis:
    place: int
    old: Size
    new: Size
    scale: Value
    is_whole: bool  # Whether the scale is exactly new / old.
    region: tuple[Value, Value]


@dataclass(frozen=True, slots=True)
class _Sampling:
    g: Emitter
    mode: str
    coordinates: str
    nearest_mode: str
    cubic_coeff: float
    exclude_outside: int
    antialias: int

    def sources(self, axis: _Axis) -> Value:
        """Where each output pixel lies in the input."""
        g, scale, (start, end) = self.g, axis.scale, axis.region
        x, old, new = g.range(axis.new).cast(FLOAT32), *(g.value(n).cast(FLOAT32) for n in (axis.old, axis.new))
        # Products first, so that a centre that lies between two pixels is exactly there.
        centres = ((x + 0.5) * old / new if axis.is_whole else (x + 0.5) / scale) - 0.5
        match self.coordinates:
            case "asymmetric":
                return x / scale
            case "tf_half_pixel_for_nn":
                return (x + 0.5) / scale
            case "half_pixel":
                return centres
            case "half_pixel_symmetric":
                return old / 2 * (1 - new / (scale * old)) + centres
            case "pytorch_half_pixel":
                return g.where(new > 1, centres, 0)
            case "align_corners":
                return x * (old - 1) / (new - 1).at_least(1)
            case "tf_crop_and_resize":
                spread = start * (old - 1) + x * (end - start) * (old - 1) / (new - 1).at_least(1)
                return g.where(new > 1, spread, (start + end) * (old - 1) * 0.5)
        raise ValueError(f"there is no coordinate mode {self.coordinates}")

    def taps(self, axis: _Axis) -> tuple[Value, Value | None]:
        """Indices and their weights, each [new, taps]; or one index for each pixel, and no weights."""
        g, sources = self.g, self.sources(axis)
        if self.mode == "nearest":
            return _ROUNDING[self.nearest_mode](g, sources).cast(INT32).clip(0, axis.old - 1), None
        support = {"linear": 1, "cubic": 2}[self.mode]
        squeeze = axis.scale.at_most(1) if self.antialias else g.value(1.0)
        reach = g.Ceil(support / squeeze).cast(INT32)
        indices = g.Floor(sources).cast(INT32).unsqueeze(1) + g.range(reach + 1, 1 - reach)
        distances = g.Abs(indices.cast(FLOAT32) - sources.unsqueeze(1)) * squeeze
        weights = cubic_weights(g, distances, self.cubic_coeff) if support == 2 else (1 - distances).at_least(0)
        if self.exclude_outside:
            weights = g.where((indices >= 0) & (indices < axis.old), weights, 0)
        if self.exclude_outside or self.antialias:
            weights /= weights.reduce("Sum", 1)
        return indices.clip(0, axis.old - 1), weights

    def native(self, axes: Sequence[_Axis]) -> Resize | None:
        """The format's operator, if it gives the same result along these axes."""
        for mode in CoordinateTransformMode:
            op = Resize(ResizeMethod[self.mode.upper()], coordinate_transform_mode=mode, cubic_coeff=self.cubic_coeff)
            if all(self._is_same(op, axis) for axis in axes):
                return op
        return None

    def _is_same(self, op: Resize, axis: _Axis) -> bool:
        own = op.coordinate_transform_mode.name.lower()
        if isinstance(axis.old, int) and isinstance(axis.new, int) and axis.scale.is_constant:
            indices, weights = self.taps(axis)
            if not indices.is_constant or (own == "align_corners" and axis.new == 1):  # There it divides by zero.
                return False
            ours = _matrix(indices.array, 1 if weights is None else weights.array, axis.old)
            return bool(np.abs(ours - _matrix(*op.taps(axis.old, axis.new), axis.old)).max(initial=0) < _SAME_WEIGHT)
        doubles = axis.is_whole and axis.scale.is_constant and axis.scale.array > 1
        theirs = "half_pixel" if doubles and self.coordinates == "pytorch_half_pixel" else self.coordinates
        if self.mode == "nearest":
            repeats = doubles and theirs == "half_pixel" and self.nearest_mode.startswith("round")
            return own == "asymmetric" and bool(
                repeats or (axis.is_whole and (theirs, self.nearest_mode) == (own, "floor"))
            )
        is_plain = self.mode == "linear" and not self.antialias
        return is_plain and theirs == own and (axis.is_whole or own == "align_corners")


def cubic_weights(g: Emitter, distances: Value, a: float) -> Value:
    near = ((a + 2) * distances - (a + 3)) * distances * distances + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * a
    return g.where(distances <= 1, near, g.where(distances < 2, far, 0))


def _matrix(indices: Array, weights: Any, old: int) -> Array:
    matrix, indices = np.zeros((len(indices), old)), indices.reshape(len(indices), -1)
    np.add.at(matrix, (np.arange(len(indices))[:, np.newaxis], indices), weights)
    return matrix


@translates("Upsample")
def upsample(g: Emitter, x: Value, scales: Any, *, mode: str) -> Value:
    return resize(g, x, g.value(scales), mode=mode, opset=10)


@translates("Resize")
def resize(
    g: Emitter, x: Value, roi: Value | None = None, scales: Value | None = None, sizes: Value | None = None, *,
    mode: str, opset: int, coordinate_transformation_mode: str = "asymmetric", nearest_mode: str = "floor",
    cubic_coeff_a: float = -0.75, exclude_outside: int = 0, extrapolation_value: float = 0.0, antialias: int = 0,
    axes: Sequence[int] | None = None, keep_aspect_ratio_policy: str = "stretch",
) -> Value:  # fmt: skip
    scales, crops = roi if opset < 11 else scales, coordinate_transformation_mode == "tf_crop_and_resize"
    places = list(map(x.axis, range(x.rank) if axes is None else axes))
    has_sizes = sizes is not None and sizes.length() > 0
    changes = (
        _by_sizes(g, x, places, sizes, keep_aspect_ratio_policy) if has_sizes else _by_scales(g, x, places, scales)
    )
    if crops and roi is not None and roi.length():
        bounds = roi.cast(FLOAT32)
        changes = [
            dataclasses.replace(axis, region=(bounds.take(i), bounds.take(i + len(places))))
            for i, axis in enumerate(changes)
        ]
    else:
        changes = [axis for axis in changes if not (axis.scale.is_constant and axis.scale.array == 1)]
    how = _Sampling(g, mode, coordinate_transformation_mode, nearest_mode, cubic_coeff_a, exclude_outside, antialias)
    moved = {axis.place for axis in changes}
    is_image = x.dtype == FLOAT32 and not crops and x.rank in (3, 4) and moved and 0 not in moved
    if is_image and (1 not in moved or x.rank - 1 not in moved) and (op := how.native(changes)):
        return _natively(g, x, op, changes)
    y = x if mode == "nearest" or x.dtype.kind == "f" else x.cast(FLOAT32)
    for axis in changes:
        indices, weights = how.taps(axis)
        y = y.take(indices, axis.place)
        if weights is not None:
            y = (y * weights.cast(y.dtype).along(axis.place, y.rank)).reduce("Sum", axis.place + 1, keeps=False)
    for axis in changes if crops else ():
        sources = how.sources(axis).along(axis.place, x.rank)
        y = g.where((sources >= 0) & (sources <= g.value(axis.old - 1).cast(FLOAT32)), y, extrapolation_value)
    return y.cast(x.dtype)


def _whole(g: Emitter) -> tuple[Value, Value]:
    return g.value(0.0), g.value(1.0)


def _by_scales(g: Emitter, x: Value, places: Sequence[int], scales: Any) -> list[_Axis]:
    axes = []
    for i, place in enumerate(places):
        old, scale = x.size(place), scales.take(i)
        is_whole = scale.is_constant and float(scale.array).is_integer()
        new = old * int(scale.array) if is_whole else (g.value(old).cast(FLOAT32) * scale).cast(INT32).items()[0]
        axes.append(_Axis(place, old, new, scale, is_whole, _whole(g)))
    return axes


def _by_sizes(g: Emitter, x: Value, places: Sequence[int], sizes: Any, policy: str) -> list[_Axis]:
    olds, news = list(map(x.size, places)), sizes.items()
    scales = [
        g.value(1.0) if dim == x.shape[place] else (g.value(new).cast(FLOAT32) / g.value(old).cast(FLOAT32)).reshape()
        for place, dim, old, new in zip(places, sizes.fact.dims(), olds, news, strict=True)
    ]
    if policy != "stretch":
        scale = functools.reduce({"not_larger": Value.at_most, "not_smaller": Value.at_least}[policy], scales)
        scales, news = (
            [scale] * len(olds),
            [(g.value(n).cast(FLOAT32) * scale + 0.5).cast(INT32).items()[0] for n in olds],
        )
    return [_Axis(*each, policy == "stretch", _whole(g)) for each in zip(places, olds, news, scales, strict=True)]


def _natively(g: Emitter, x: Value, op: Resize, changes: Sequence[_Axis]) -> Value:
    sizes = dict(enumerate(x.sizes())) | {axis.place: axis.new for axis in changes}
    channels = -1 if any(axis.place == 1 for axis in changes) else 1
    image, spatial = (
        x.move_axis(channels, -1),
        [sizes[place] for place in range(1, x.rank) if place != x.axis(channels)],
    )
    image, target = (image.unsqueeze(1), [1, *spatial]) if x.rank == 3 else (image, spatial)
    (y,) = g.add(op, image, g.vector(*target))
    return (y.squeeze(1) if x.rank == 3 else y).move_axis(-1, channels)
