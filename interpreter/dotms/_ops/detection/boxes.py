"""Choose among overlapping boxes."""

import numpy as np

from dotms._ir.dims import differ, unknown
from dotms._ir.dtypes import FLOAT32, INT32, Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, NUMBERS, require, require_kind, require_rank, same_dim


@operator(v0="NonMaxSuppression")
class NonMaxSuppression(Operator):
    """The (batch, class, box) of each box that survives; only the box, if there are no batch and class axes."""

    center_point_box: int = 0

    def infer(
        self,
        boxes: Fact,
        scores: Fact,
        most_per_class: Fact | None = None,
        iou_threshold: Fact | None = None,
        score_threshold: Fact | None = None,
    ) -> Fact:
        require(self.center_point_box in (0, 1), f"center_point_box must be 0 or 1, not {self.center_point_box}")
        require(boxes.rank in (2, 3), f"the boxes must have rank 2 or 3, not {boxes.rank}")
        _check_boxes(boxes, "the boxes")
        require_kind(scores, FLOATS, "the scores")
        require_rank(scores, 3 if boxes.rank == 3 else 1, "the scores")
        same_dim(boxes.shape[-2], scores.shape[-1], "the numbers of boxes and scores")
        for setting in filter(None, (most_per_class, iou_threshold, score_threshold)):
            require_kind(setting, NUMBERS, "the limit and the thresholds")
            require(not (differ(setting.size, 0) and differ(setting.size, 1)), "limit and thresholds must be scalars")
        if boxes.rank == 2:
            return Fact(INT32, (unknown(),))
        same_dim(boxes.shape[0], scores.shape[0], "the batch sizes of boxes and scores")
        return Fact(INT32, (unknown(), 3))

    def run(self, boxes: Array, scores: Array, *settings: Array) -> Array:
        if boxes.ndim == 2:
            return self.run(boxes[np.newaxis], scores[np.newaxis, np.newaxis], *settings)[:, 2]
        chosen = [np.empty((0, 3), INT32)]
        if not scores.size:
            return chosen[0]
        most, iou_threshold, score_threshold = (
            settings[i].ravel() if i < len(settings) and settings[i].size else np.zeros(1) for i in range(3)
        )
        corners = self._corners(boxes.astype(np.promote_types(boxes.dtype, FLOAT32)))
        eligible = scores > score_threshold
        for batch, label in np.argwhere(eligible.any(axis=2)):
            ranked = _best_first(scores[batch, label], eligible[batch, label])
            kept = _suppress(corners[batch], ranked, iou_threshold.item(), *ints(most))
            chosen.append(np.stack(np.broadcast_arrays(batch, label, kept), axis=1))
        return np.concatenate(chosen, dtype=INT32)

    def _corners(self, boxes: Array) -> Array:
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.center_point_box:
            return _centred(first, second)
        return np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=-1)


@operator()
class DetectionPostProcess(Operator):
    """Decode an SSD's boxes and keep the best. The outputs are boxes, classes, scores and the number of rows filled."""

    input_size: int = 0
    scale: tuple[float, ...] = ()  # Of height, width, x and y.
    nms_iou_threshold: float = 0.0
    nms_score_threshold: float = 0.0
    max_detections: int = 0
    detections_per_class: int = 0
    max_classes_per_detection: int = 0
    num_classes: int = 0
    use_regular_nms: bool = False

    def infer(self, encodings: Fact, scores: Fact, anchors: Fact) -> tuple[Fact, ...]:
        require(len(self.scale) == 4 and all(self.scale), "scale must hold four numbers, none of them 0")
        require(self.num_classes > 0, "num_classes must be positive")
        require(self.max_classes_per_detection > 0, "max_classes_per_detection must be positive")
        require(self.max_detections >= 0, "max_detections must not be negative")
        require_rank(anchors, 2, "the anchors")
        _check_boxes(anchors, "the anchors")
        for fact, role in ((encodings, "the encodings"), (scores, "the scores")):
            require_rank(fact, 3, role)
            require(not differ(fact.shape[0], 1), f"{role} must have a batch size of 1")
            same_dim(fact.shape[1], anchors.shape[0], f"the numbers of rows in {role} and the anchors")
        _check_boxes(encodings, "the encodings")
        require_kind(scores, FLOATS, "the scores")
        require(
            not all(differ(scores.shape[2], self.num_classes + background) for background in (0, 1)),
            f"the scores must have a column for each of {self.num_classes} classes, and at most one for the background",
        )
        rows = self.max_detections * self.max_classes_per_detection
        return tuple(Fact(FLOAT32, shape) for shape in ((1, rows, 4), (1, rows), (1, rows), (1,)))

    def run(self, encodings: Array, scores: Array, anchors: Array) -> tuple[Array, ...]:
        corners = self._decode(encodings[0].astype(FLOAT32), anchors.astype(FLOAT32))
        scores = scores[0, :, -self.num_classes :].astype(FLOAT32)
        select = self._select_per_class if self.use_regular_nms else self._select_once
        boxes, labels = select(corners, scores) if scores.size else np.empty((2, 0), int)
        found = (corners[boxes], labels, scores[boxes, labels])
        rows = self.max_detections * self.max_classes_per_detection
        padded = [np.zeros((1, rows, *part.shape[1:]), FLOAT32) for part in found]
        for output, part in zip(padded, found, strict=True):
            output[0, : len(part)] = part
        return (*padded, np.array([len(boxes)], FLOAT32))

    def _decode(self, encodings: Array, anchors: Array) -> Array:
        height, width, x, y = self.scale
        offsets = encodings / np.array([y, x, height, width], FLOAT32)
        centres, sizes = anchors[:, :2], anchors[:, 2:]
        return _centred(offsets[:, :2] * sizes + centres, np.exp(offsets[:, 2:]) * sizes)

    def _select_once(self, corners: Array, scores: Array) -> tuple[Array, Array]:
        """Suppress on each box's best score, then list its best classes."""
        boxes = self._survivors(corners, scores.max(axis=1), self.max_detections)
        labels = np.argsort(-scores[boxes], axis=1, kind="stable")[:, : self.max_classes_per_detection]
        return np.repeat(boxes, labels.shape[1]), labels.ravel()

    def _select_per_class(self, corners: Array, scores: Array) -> tuple[Array, Array]:
        most = min(self.detections_per_class, self.max_detections)
        per_class = [self._survivors(corners, column, most) for column in scores.T]
        boxes = np.concatenate(per_class)
        labels = np.repeat(np.arange(len(per_class)), list(map(len, per_class)))
        best = np.argsort(-scores[boxes, labels], kind="stable")[: self.max_detections]
        return boxes[best], labels[best]

    def _survivors(self, corners: Array, scores: Array, most: int) -> Array:
        ranked = _best_first(scores, scores >= self.nms_score_threshold)
        return _suppress(corners, ranked, self.nms_iou_threshold, most)


@populates("v0", "DetectionPostProcess", DetectionPostProcess)
def _v0_detection_post_process(source: Source) -> Operator:
    table = source.table
    return source.build(DetectionPostProcess, scale=(table.h_scale, table.w_scale, table.x_scale, table.y_scale))


def _check_boxes(boxes: Fact, role: str) -> None:
    require_kind(boxes, FLOATS, role)
    require(not differ(boxes.shape[-1], 4), f"{role} must have 4 numbers each, not {boxes.shape[-1]}")


def _centred(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def _best_first(scores: Array, eligible: Array) -> Array:
    """The indices of the eligible scores. Ties go to the lowest."""
    indices = np.flatnonzero(eligible)
    return indices[np.argsort(-scores[indices], kind="stable")]


def _suppress(corners: Array, ranked: Array, iou_threshold: float, most: int) -> Array:
    """Keep up to `most` of the ranked boxes, passing over those that overlap a kept one too much."""
    kept: list[int] = []
    rest = np.ascontiguousarray(corners[ranked].T)
    while len(ranked) and len(kept) < most:
        kept.append(ranked[0])
        apart = ~(_intersection_over_union(rest[:, :1], rest[:, 1:]) > iou_threshold)
        ranked, rest = ranked[1:][apart], rest[:, 1:].compress(apart, axis=1)
    return np.array(kept, int)


def _intersection_over_union(a: Array, b: Array) -> Array:
    """Each column is a box: its low corner, then its high one. A box with no area overlaps nothing."""
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod(axis=0)
    union = (a[2:] - a[:2]).prod(axis=0) + (b[2:] - b[:2]).prod(axis=0) - shared
    return np.where(shared > 0, shared / union, 0)
