"""Operators that find the best elements or boxes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT32, DType
from dotms._ir.tracing import lesser
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import all_floats
from dotms._native.lowerings.indexing import gather
from dotms._native.lowerings.reductions import Lines, reduce_lines
from dotms._native.lowerings.registry import lowers
from dotms._native.lowerings.terms import LANE_TYPES, Term, evaluate
from dotms._native.machine import round_up
from dotms._native.views import View
from dotms._ops.detection.boxes import DetectionPostProcess, NonMaxSuppression
from dotms._ops.math.ranking import ArgExtreme, TopKFusion


def _best(asm: Assembler, x: View, axis: int, count: int, *, largest: bool = True, sorts: bool = True) -> list[View]:
    """The indices and the values of the best elements along the axis."""
    words = x if x.dtype.itemsize == 4 else evaluate(asm, Term.of(x).cast(INT32))
    lines = Lines.of(asm, words, [axis % len(x.shape)], needs_rows=count > 1)
    rows, length, inner = lines.view.shape
    indices, values = (asm.new(dtype, (rows, count, inner)) for dtype in (INT32, words.dtype))
    tasks, task_rows = asm.machine.split(rows, 30 * count + 4 * length * inner / asm.machine.lanes)
    asm.emit(
        "Rank", tasks, scratch=8 * count, x=lines.view, indices=indices, values=values, rows=rows, length=length,
        inner=inner, count=count, is_float=x.dtype == FLOAT32, takes_smallest=not largest, sorts=sorts,
        task_rows=task_rows,
    )  # fmt: skip
    return [lines.restored(asm, view) for view in (indices, evaluate(asm, Term.of(values).cast(x.dtype)))]


@lowers(ArgExtreme, dtypes=list(LANE_TYPES))
def _arg_extreme(asm: Assembler, op: ArgExtreme, x: View) -> list[View]:
    both = _best(asm, x, op.axis, op.top_k or 1, largest=op.finds_largest)
    chosen = both if op.output_count == 2 else [both[op.out_max_value]]
    return [asm.reshape(view, *asm.output_shapes[0]) for view in chosen]


@lowers(TopKFusion, dtypes=list(LANE_TYPES))
def _top_k(asm: Assembler, op: TopKFusion, x: View, k: View) -> list[View]:
    return _best(asm, x, op.axis, asm.output_shapes[0][op.axis], sorts=op.sorted)[::-1]


def _suppress(
    asm: Assembler, boxes: View, scores: View, settings: Sequence[View], outputs: Sequence[View], **options: Any
) -> None:
    """`settings` are the most boxes per class, and the thresholds for overlaps and scores."""
    (images, classes, count), (most, overlap, threshold) = scores.shape, settings
    pitch = round_up(outputs[0].shape[0] // (images * classes), asm.machine.lanes)
    asm.emit(
        "Suppress", 1, scratch=8 * count + 20 * pitch, boxes=asm.dense(boxes), scores=asm.dense(scores), most=most,
        overlap=overlap, threshold=threshold, y=outputs[0], count=outputs[1], images=images, classes=classes,
        box_count=count, kept_at=8 * count, kept_pitch=pitch, **options,
    )  # fmt: skip


@lowers(NonMaxSuppression, dtypes=[FLOAT32])
def _non_max_suppression(
    asm: Assembler, op: NonMaxSuppression, boxes: View, scores: View, *given: View, outputs: Sequence[View] = ()
) -> Sequence[View] | None:
    dtypes: Sequence[DType] = (INT32, FLOAT32, FLOAT32)
    settings = [*given, *(View.of(np.zeros((), dtype)) for dtype in dtypes[len(given) :])]
    if not outputs or not all_floats(scores) or [view.dtype for view in settings] != list(dtypes):
        return None
    _suppress(asm, boxes, scores, settings, outputs, box_form="CENTRE_SIZE" if op.center_point_box else "ANY_CORNERS")
    return outputs


@lowers(DetectionPostProcess, dtypes=[FLOAT32])
def _detections(
    asm: Assembler, op: DetectionPostProcess, encodings: View, given: View, anchors: View
) -> list[View] | None:
    most = min(op.detections_per_class, op.max_detections) if op.use_regular_nms else op.max_detections
    if not all_floats(given, anchors) or most < 1:
        return None
    count = anchors.shape[0]
    corners = _decoded(asm, op, asm.reshape(encodings, count, 4), anchors)
    scores = asm.reshape(given, count, given.shape[2]).sliced(1, given.shape[2] - op.num_classes, op.num_classes)
    ranked = scores.swapped() if op.use_regular_nms else reduce_lines(asm, scores, [1], "LARGEST").swapped()
    capacity = ranked.shape[0] * lesser(most, count)
    # Rows that stay unused must name a box too.
    survivors, found = asm.copied(View.of(np.zeros((), INT32)).broadcast((capacity, 3))), asm.new(INT32, (1,))
    settings = [
        np.array(min(most, 2**31 - 1), INT32),
        *np.array([op.nms_iou_threshold, op.nms_score_threshold], FLOAT32),
    ]
    by_class = ranked.broadcast((1, *ranked.shape))
    _suppress(asm, corners, by_class, list(map(View.of, settings)), [survivors, found], keeps_equal=True)
    labels, boxes = (survivors.indexed([slice(None), column]) for column in (1, 2))
    if op.use_regular_nms:
        positions = evaluate(asm, Term.of(labels) * Term.size(asm, count) + Term.of(boxes))
        own = gather(asm, asm.reshape(ranked, ranked.size), positions, 0)
        order, best = _best(asm, _first(asm, own, found, -math.inf), 0, lesser(capacity, op.max_detections))
        labels, boxes = (gather(asm, view, order, 0) for view in (labels, boxes))
        filled = Term.of(found).apply("MINIMUM", op.max_detections)
    else:
        per_box = min(op.max_classes_per_detection, op.num_classes)
        labels, best = _best(asm, gather(asm, scores, boxes, 0), 1, per_box)
        boxes, filled = boxes.broadcast((per_box, capacity)).swapped(), Term.of(found) * per_box
    total, results = evaluate(asm, filled), []
    for part, shape in zip((gather(asm, corners, boxes, 0), labels, best), asm.output_shapes, strict=False):
        rows = _first(asm, asm.reshape(part, labels.size, *shape[2:]), total, 0)
        results.append(asm.copied(View.of(np.zeros((), FLOAT32)).broadcast(shape)))
        asm.copy(rows.broadcast((1, *rows.shape)), results[-1].sliced(1, 0, labels.size))
    return [*results, evaluate(asm, Term.of(total).cast(FLOAT32))]


def _decoded(asm: Assembler, op: DetectionPostProcess, encodings: View, anchors: View) -> View:
    """The low and the high corner of each box."""
    height, width, x, y = op.scale
    offsets, scales, centres, sizes = (
        Term.of(asm.reshape(view.sliced(1, start, 2), view.shape[0], 1, 2))
        for view in (encodings, anchors)
        for start in (0, 2)
    )
    divisors, sides = np.array([[y, x], [height, width]], FLOAT32), np.array([[-0.5], [0.5]], FLOAT32)
    centres = offsets / Term.of(View.of(divisors[0])) * sizes + centres
    sizes = (scales / Term.of(View.of(divisors[1]))).through("EXP") * sizes
    return asm.reshape(evaluate(asm, centres + sizes * Term.of(View.of(sides))), anchors.shape[0], 4)


def _first(asm: Assembler, rows: View, count: View, filler: float) -> View:
    """As float32, with the filler in all but the first `count` rows."""
    numbers = Term.positions((rows.shape[0], *[1] * (len(rows.shape) - 1)), (1, *[0] * (len(rows.shape) - 1)))
    return evaluate(asm, (numbers < Term.of(count)).choose(Term.of(rows).cast(FLOAT32), filler))
