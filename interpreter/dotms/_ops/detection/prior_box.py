"""PriorBox: the anchors of an SSD detector."""

import math

import numpy as np

from dotms._ir.dtypes import FLOAT32, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.registry import operator
from dotms._ops.rules import require, require_rank

_RATIO_DIGITS = 6  # Ratios that agree this far are the same one.


@operator(v0="PriorBox")
class PriorBox(Operator):
    """Boxes around each cell of a feature map, as fractions of the image. Only the inputs' shapes matter.

    Whatever its shape suggests, the output holds all the boxes first, then the variances once per box.
    """

    min_sizes: tuple[int, ...] = ()
    max_sizes: tuple[int, ...] = ()
    aspect_ratios: tuple[float, ...] = ()
    variances: tuple[float, ...] = ()
    image_size_w: int = 0
    image_size_h: int = 0
    step_w: float = 0.0
    step_h: float = 0.0
    clip: bool = False
    flip: bool = False
    offset: float = 0.0

    def infer(self, features: Fact, image: Fact) -> Fact:
        require_rank(features, 4, "the feature map")
        require_rank(image, 4, "the image")
        require(len(self.variances) == 4, f"there must be 4 variances, not {len(self.variances)}")
        require(len(self.max_sizes) in (0, len(self.min_sizes)), "max_sizes must be empty or as long as min_sizes")
        require(
            all(0 < number < math.inf for number in (*self.min_sizes, *self.max_sizes, *self.aspect_ratios)),
            "sizes and aspect ratios must be positive and finite",
        )
        per_cell = len(self.min_sizes) * (1 + len(self._oblong_ratios())) + len(self.max_sizes)
        return Fact(FLOAT32, (1, 4 * per_cell * features.shape[1] * features.shape[2], 1, 2))

    def run(self, features: Array, image: Array) -> Array:
        height, width = features.shape[1:3]
        if not (height and width and self.min_sizes):
            return np.empty((1, 0, 1, 2), FLOAT32)
        box_widths, box_heights = self._box_sizes()
        result = np.empty((2, height, width, len(box_widths), 4), FLOAT32)
        boxes, variances = result
        boxes[..., 0::2] = self._edges(width, box_widths, self.step_w, self.image_size_w, image.shape[2])
        boxes[..., 1::2] = self._edges(height, box_heights, self.step_h, self.image_size_h, image.shape[1])[:, None]
        if self.clip:
            np.clip(boxes, 0, 1, out=boxes)
        variances[...] = self.variances
        return result.reshape(1, -1, 1, 2)

    def _oblong_ratios(self) -> list[float]:
        ratios: list[float] = []
        seen = {1.0}
        for ratio in self.aspect_ratios:
            if round(ratio, _RATIO_DIGITS) not in seen:
                new = (ratio, 1 / ratio) if self.flip else (ratio,)
                ratios += new
                seen.update(round(each, _RATIO_DIGITS) for each in new)
        return ratios

    def _box_sizes(self) -> tuple[Array, Array]:
        """The widths and heights of one cell's boxes, in pixels."""
        sides = np.array(self.min_sizes, float)[:, np.newaxis]
        squares = [sides, np.sqrt(sides * np.array(self.max_sizes)[:, np.newaxis])] if self.max_sizes else [sides]
        stretches = np.sqrt(self._oblong_ratios())
        return np.hstack([*squares, sides * stretches]).ravel(), np.hstack([*squares, sides / stretches]).ravel()

    def _edges(self, cells: int, sizes: Array, step: float, stated_pixels: int, image_pixels: int) -> Array:
        """Along one axis, the low and high edge of each box of each cell."""
        pixels = stated_pixels if stated_pixels > 0 else image_pixels
        reach = sizes[:, np.newaxis] * [-0.5, 0.5] / (step if step > 0 else pixels / cells)
        edges: Array = np.add.outer(np.arange(cells) + self.offset, reach) / cells
        return edges
