import numpy as np
import pytest

import dotms
from support import Fed, assert_same, run_op

# Boxes 0 and 1 have an IoU of exactly 1/2, and box 2 is apart.
BOXES = np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]])


def naive_suppression(boxes, scores, most, iou_threshold, score_threshold):
    def area(box):
        return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)

    def iou(a, b):
        shared = area([max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])])
        return shared and shared / (area(a) + area(b) - shared)

    kept = []
    for i in sorted(range(len(scores)), key=lambda i: -scores[i]):
        if scores[i] > score_threshold and all(iou(boxes[i], boxes[k]) <= iou_threshold for k in kept):
            kept.append(i)
    return kept[:most]


@pytest.mark.parametrize("layout", ["current", "1.1"])
@pytest.mark.parametrize("form", ["corners", "flipped", "centres"])
def test_suppression_matches_a_naive_loop(layout, form):
    rng = np.random.default_rng(0)
    low, size = rng.integers(0, 5, (2, 2, 30, 2)).astype(np.float32)
    scores = rng.integers(0, 9, (2, 3, 30)).astype(np.float32)
    forms = {"corners": (low, low + size), "flipped": (low + size, low), "centres": (low + size / 2, size)}
    want = [
        [batch, label, box]
        for batch, label in np.ndindex(2, 3)
        for box in naive_suppression(np.dstack(forms["corners"])[batch], scores[batch, label], 12, 0.25, 2)
    ]
    settings = {"center_point_box": int(form == "centres"), "layout": layout, "unknown": "found sizes"}
    assert_same(run_op("NonMaxSuppression", np.dstack(forms[form]), Fed(scores), 12, 0.25, 2.0, **settings), want)


@pytest.mark.parametrize(
    ("settings", "want"),
    [
        ((), []),
        ((-1,), []),
        ((9,), [1]),
        ((9, 0.5), [1, 0]),
        ((9, 0.49, -1.0), [1, 2]),
        ((np.int64(2**62), np.float32([]), [-1.0]), [1, 2]),
        ((1, 0.5, -1.0), [1]),
    ],
)
def test_thresholds_are_strict_and_default_to_zero(settings, want):
    assert_same(run_op("NonMaxSuppression", BOXES, [0.5, 0.75, 0.0], *settings, unknown="found sizes"), want)


def test_no_boxes():
    got = run_op(
        "NonMaxSuppression",
        np.zeros((2, 0, 4), np.float32),
        np.zeros((2, 2**30, 0), np.float32),
        5,
        unknown="found sizes",
    )
    assert_same(got, np.zeros((0, 3), np.int32))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((BOXES[:, :3], [1.0, 2.0, 3.0]), "4 numbers each"),
        ((BOXES, [1.0, 2.0]), "numbers of boxes and scores"),
        ((BOXES[None], np.ones((2, 1, 3), np.float32)), "batch sizes"),
        ((BOXES[None], [1.0, 2.0, 3.0]), "scores must have rank 3"),
        ((BOXES, [1.0, 2.0, 3.0], [1, 2]), "must be scalars"),
        ((BOXES, [1.0, 2.0, 3.0], np.nan), "whole numbers"),
    ],
)
def test_suppression_errors(arguments, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("NonMaxSuppression", *arguments)


ANCHORS = np.float32([[1, 1, 2, 2], [1, 0.5, 2, 1], [5.5, 5.5, 1, 1]])  # BOXES, as centres and sizes.
SCORES = np.float32([[[1, 0.875, 0.125], [1, 0.25, 0.75], [1, 0.25, 0.5]]])
SETTINGS = {
    "scale": [1, 1, 1, 1],
    "nms_iou_threshold": 0.4,
    "nms_score_threshold": 0.5,
    "max_detections": 3,
    "detections_per_class": 9,
    "max_classes_per_detection": 1,
    "num_classes": 2,
}


def detect(scores=SCORES, anchors=ANCHORS, **settings):
    encodings = np.zeros((1, len(anchors), 4), np.float32)
    return run_op("DetectionPostProcess", encodings, Fed(scores), anchors, outputs=4, **SETTINGS | settings)


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize(
    ("settings", "rows", "found"),
    [
        ({}, 3, [(0, 0), (2, 1)]),
        ({"max_detections": 1}, 1, [(0, 0)]),
        ({"max_detections": 0}, 0, []),
        ({"nms_score_threshold": 0.9}, 3, []),
        ({"max_classes_per_detection": 3}, 9, [(0, 0), (0, 1), (2, 1), (2, 0)]),
        ({"use_regular_nms": True}, 3, [(0, 0), (1, 1), (2, 1)]),
        ({"use_regular_nms": True, "detections_per_class": 1}, 3, [(0, 0), (1, 1)]),
        ({"use_regular_nms": True, "max_detections": 1, "max_classes_per_detection": 2}, 2, [(0, 0)]),
    ],
)
def test_detections_are_ranked_and_padded(background, settings, rows, found):
    want = np.zeros((1, rows, 6), np.float32)
    for row, (box, label) in enumerate(found):
        want[0, row] = [*BOXES[box], label, SCORES[0, box, label + 1]]
    boxes, labels, scores, count = detect(SCORES if background else SCORES[..., 1:], **settings)
    assert_same(np.dstack([boxes, labels, scores]), want)
    assert_same(count, [float(len(found))])


@pytest.mark.parametrize("regular", [False, True])
def test_no_anchors(regular):
    assert_same(detect(SCORES[:, :0], ANCHORS[:0], use_regular_nms=regular)[3], [0.0])


@pytest.mark.parametrize(
    ("layout", "scales"),
    [("current", {"scale": [2, 3, 4, 5]}), ("1.0", {"h_scale": 2, "w_scale": 3, "x_scale": 4, "y_scale": 5})],
)
def test_each_scale_decodes_its_own_coordinate(layout, scales):
    # The centre moves by one anchor height and half its width; the height doubles and the width triples.
    encodings = np.float32([[[5, 2, 2 * np.log(2), 3 * np.log(3)]]])
    settings = {"max_detections": 1, "max_classes_per_detection": 1, "num_classes": 1, **scales}
    got = run_op("DetectionPostProcess", encodings, [[[1.0]]], [[10.0, 20, 2, 4]], outputs=4, layout=layout, **settings)
    assert_same(got[0], [[[10.0, 16, 14, 28]]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale": [1, 1, 1]}, "four numbers"),
        ({"scale": [1, 0, 1, 1]}, "none of them 0"),
        ({"num_classes": 1}, "a column for each of 1 classes"),
        ({"max_detections": -1}, "must not be negative"),
        ({"max_classes_per_detection": 0}, "must be positive"),
        ({"anchors": ANCHORS[:2]}, "numbers of rows"),
        ({"scores": np.tile(SCORES, (2, 1, 1))}, "batch size of 1"),
    ],
)
def test_post_process_errors(settings, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        detect(**settings)
