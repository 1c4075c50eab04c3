"""Cut regions out of NHWC images and bring them to one size."""

import math

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dims import differ
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.nn.epilogue import require_floats, working_dtype
from dotms._ops.nn.pooling import lowest, ranges_scratch_bytes, reduce_ranges
from dotms._ops.nn.resize import ResizeMethod
from dotms._ops.registry import operator
from dotms._ops.rules import INTEGERS, require, require_kind, require_rank, require_sizes, same_dim

_SAMPLE_BYTES = 64  # The coordinates, indices and mask of one sample.
_LARGEST_CORNER = 2**30  # Keeps the borders of bins within int64.


@operator()
class CropAndResize(Operator):
    """Sample each box `(y1, x1, y2, x2)` on a grid that includes its corners. The image spans 0 to 1."""

    method: ResizeMethod = ResizeMethod.LINEAR
    extrapolation_value: float = 0.0

    value_inputs = (3,)

    def infer(self, image: Fact, boxes: Fact, box_index: Fact, size: Fact) -> Fact:
        if self.method is ResizeMethod.CUBIC:
            raise UnsupportedError("the method must be LINEAR or NEAREST")
        _require_regions(image, boxes, 4)
        require_kind(box_index, INTEGERS, "the box indices")
        require_kind(size, INTEGERS, "the size")
        count = same_dim(boxes.shape[0], box_index.size, "the numbers of boxes and of box indices")
        require(not differ(size.size, 2), "the size must have 2 elements")
        return image.like(shape=(count, *require_sizes(size.dims(), "the size"), image.shape[3]))

    def run(self, image: Array, boxes: Array, box_index: Array, size: Array) -> Array:
        height, width = ints(size)
        batches = _batch_indices(box_index, len(image)).reshape(-1, 1, 1)
        total = np.zeros((len(boxes), height, width, image.shape[3]), working_dtype(image.dtype))
        if total.size:
            y1, x1, y2, x2 = boxes.astype(np.float32).T[:, :, np.newaxis]
            rows, rows_inside = _grid(y1, y2, image.shape[1], height)
            columns, columns_inside = _grid(x1, x2, image.shape[2], width)
            for row, row_weight in self._taps(rows[:, :, np.newaxis]):
                for column, column_weight in self._taps(columns[:, np.newaxis]):
                    total += image[batches, row, column] * (row_weight * column_weight)[..., np.newaxis]
            total[~(rows_inside[:, :, np.newaxis] & columns_inside[:, np.newaxis])] = self.extrapolation_value
        return total.astype(image.dtype, copy=False)

    def scratch_bytes(self, image: Fact, boxes: Fact, box_index: Fact, size: Fact) -> int:
        output = self.infer(image, boxes, box_index, size)
        return output.nbytes and 4 * output.nbytes + _SAMPLE_BYTES * math.prod(output.sizes[:3])

    def _taps(self, coordinates: Array) -> list[tuple[Array, Array]]:
        if self.method is ResizeMethod.NEAREST:
            return [(_rounded(coordinates).astype(np.int64), np.ones_like(coordinates))]
        below, above = np.floor(coordinates), np.ceil(coordinates)
        fraction = coordinates - below
        return [(below.astype(np.int64), 1 - fraction), (above.astype(np.int64), fraction)]


@operator(v0="ROIPooling")
class ROIPooling(Operator):
    """Divide each region `(batch, y1, x1, y2, x2)` into bins and take their maxima. An empty bin gives 0."""

    pooled_h: int = 0
    pooled_w: int = 0
    scale: float = 0.0

    def infer(self, x: Fact, rois: Fact) -> Fact:
        _require_regions(x, rois, 5)
        require(min(self.pooled_h, self.pooled_w) > 0, "pooled_h and pooled_w must be positive")
        return x.like(shape=(rois.shape[0], self.pooled_h, self.pooled_w, x.shape[3]))

    def run(self, x: Array, rois: Array) -> Array:
        batches = _batch_indices(rois[:, 0], len(x))
        corners = _rounded(rois[:, 1:].astype(np.float32) * np.float32(self.scale))
        require((np.abs(corners) <= _LARGEST_CORNER).all(), "a region has a corner that is out of range")
        result = np.zeros((len(rois), self.pooled_h, self.pooled_w, x.shape[3]), x.dtype)
        if result.size:
            for pooled, batch, (y1, x1, y2, x2) in zip(result, batches, corners.astype(np.int64).tolist(), strict=True):
                pooled_rows = _pool_bins(x[batch], 0, y1, y2, self.pooled_h)
                pooled[...] = _pool_bins(pooled_rows, 1, x1, x2, self.pooled_w)
        return result

    def scratch_bytes(self, x: Fact, rois: Fact) -> int:
        return ranges_scratch_bytes(x.like(shape=(1, *x.shape[1:])), self.pooled_h, self.pooled_w)


def _require_regions(image: Fact, regions: Fact, columns: int) -> None:
    require_floats(image=image, regions=regions)
    require_rank(image, 4, "the image")
    require(0 not in image.shape[1:3], "the image must not be empty")
    require(regions.rank == 2 and not differ(regions.shape[1], columns), f"the regions must have shape [n, {columns}]")


def _batch_indices(indices: Array, batch: int) -> Array:
    if (outside := ~((indices >= 0) & (indices < batch))).any():
        raise InvalidModelError(f"the batch index {indices[outside][0]} is out of range for a batch of {batch}")
    return indices.astype(np.int64)


def _rounded(values: Array) -> Array:
    """To the nearest whole number, half away from zero."""
    rounded: Array = np.trunc(values.astype(np.float64) + np.copysign(0.5, values))
    return rounded


def _grid(first: Array, last: Array, size: int, count: int) -> tuple[Array, Array]:
    """Each box's coordinates along one axis, with 0 for those outside the image, and which are inside."""
    if count == 1:
        coordinates = 0.5 * (first + last) * (size - 1)
    else:
        coordinates = first * (size - 1) + np.arange(count, dtype=np.float32) * (
            (last - first) * (size - 1) / (count - 1)
        )
    inside = (coordinates >= 0) & (coordinates.astype(np.float64) <= size - 1)
    return np.where(inside, coordinates, 0), inside


def _pool_bins(image: Array, axis: int, first: int, last: int, count: int) -> Array:
    borders = np.arange(count + 1) * max(last - first + 1, 1)
    starts = (first + borders[:-1] // count).clip(0, image.shape[axis])
    stops = (first - -borders[1:] // count).clip(0, image.shape[axis])
    region = image.swapaxes(0, axis)[starts[0] : stops[-1]]
    pooled = reduce_ranges(region, 0, starts - starts[0], stops - starts[0], np.maximum, lowest(image.dtype))
    pooled[starts == stops] = 0
    return pooled.swapaxes(0, axis)
