import numpy as np
import pytest

from support.trial import Trial


def with_ties(g, shape, dtype):
    if dtype is np.float32:
        options = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, *range(-20, 20)])
    elif dtype is np.bool_:
        options = np.array([False, True])
    else:
        options = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, *range(-20, 20)]).astype(dtype)
    return g.rng.choice(options, shape)


def rankings(g, x, axis, counts):
    for k in counts:
        yield from g.ArgMaxFusion(x, axis=axis, top_k=k, keep_dims=g.chance(), outputs=2)
        yield from g.ArgMinFusion(x, axis=axis, top_k=k, keep_dims=g.chance(), outputs=2)
        for is_sorted in (False, True):
            yield from g.TopKFusion(x, k, axis=axis, sorted=is_sorted, outputs=2)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int8, np.uint8, np.bool_])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_ties_and_special_values_along_any_axis(axis, dtype):
    g, shape = Trial(), (3, 17, 70)
    g.check(*rankings(g, g.feed(with_ties(g, shape, dtype)), axis, (1, 2, shape[axis])), ran=["Rank"], tolerance=0)


@pytest.mark.parametrize("length", [1, 7, 16, 65, 131])
def test_the_best_in_every_position(length):
    g = Trial()
    x = g.feed(np.concatenate([np.eye(length), -np.eye(length)]).astype(np.float32) - 2)
    g.check(g.ArgMaxFusion(x, axis=1), g.ArgMinFusion(x, axis=1, out_max_value=True), only=["Rank"] * 2, tolerance=0)


@pytest.mark.parametrize("value", [np.int32(-(2**31)), np.int32(2**31 - 1), np.float32(-np.inf), np.float32(np.nan)])
def test_rows_of_nothing_but_an_extreme(value):
    g = Trial()
    x = g.feed(np.full((3, 21), value))
    g.check(*rankings(g, x, 0, [1]), *rankings(g, x, 1, (1, 19)), ran=["Rank"], tolerance=0)


def test_a_transposed_input_on_several_threads():
    g = Trial()
    x = g.Transpose(g.random(40, 30, 50), [2, 0, 1])
    g.check(*(y for axis in range(3) for y in rankings(g, x, axis, (1, 5))), ran=["Rank"], tolerance=0)


def crowded_boxes(g, *shape):
    """On a grid, so that overlaps are exact and often equal to a threshold. Some are flipped or have no area."""
    corners = g.rng.integers(0, 12, (*shape, 2))
    return np.concatenate([corners, corners + g.rng.integers(-1, 5, corners.shape)], -1).astype(np.float32)


def coarse_scores(g, *shape):
    scores = g.rng.integers(-2, 9, shape).astype(np.float32) / 8
    return np.where(g.rng.random(shape) < 0.02, np.float32(np.nan), scores)


@pytest.mark.parametrize("seed", range(16))
def test_suppression(seed):
    g = Trial(seed)
    count, (images, classes) = g.pick(1, 9, 33, 150), g.between(1, 3, 2)
    shapes = [(count,), (count,)] if seed % 4 == 0 else [(images, count), (images, classes, count)]
    settings = [g.pick(1, 5, 17, 2**31 - 1), g.pick(0.0, 0.25, 0.5, 1.0), g.pick(-1.0, 0.0, 0.5)][: g.pick(1, 2, 3, 3)]
    inputs = g.feed(crowded_boxes(g, *shapes[0])), g.feed(coarse_scores(g, *shapes[1]))
    y = g.NonMaxSuppression(*inputs, *map(g.sometimes_fed, settings), center_point_box=seed % 3 % 2)
    g.check(y, ran=["Suppress"], allow_numpy=True)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(("most", "threshold"), [(5, 2.0), (5, np.nan), (0, 0.0), (-3, 0.0)])
def test_suppression_that_finds_nothing(most, threshold, rank):
    g = Trial()
    boxes, scores = crowded_boxes(g, *[1] * (rank - 2), 20), coarse_scores(g, *[1, 2] * (rank - 2), 20)
    y = g.NonMaxSuppression(g.feed(boxes), g.feed(scores), g.feed(most), 0.5, threshold)
    g.check(y, ran=["Suppress"], allow_numpy=True)


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize("overlap", [0.25, -1.0, np.nan])
def test_suppression_of_boxes_that_are_not_finite(overlap, centres):
    g = Trial()
    boxes = crowded_boxes(g, 1, 60)
    boxes[0, range(0, 60, 2), g.between(0, 3, 30)] = [np.nan, np.inf, -np.inf] * 10
    y = g.NonMaxSuppression(g.feed(boxes), g.random(1, 2, 60), 60, overlap, center_point_box=centres)
    g.check(y, ran=["Suppress"], allow_numpy=True)


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_detections(seed, regular):
    g = Trial(seed)
    count, classes = g.pick(1, 6, 40, 130), g.pick(1, 3, 19)
    anchors = np.concatenate([g.rng.uniform(0, 3, (count, 2)), g.rng.uniform(1, 2, (count, 2))], 1).astype(np.float32)
    results = g.DetectionPostProcess(
        g.random(1, count, 4),
        g.feed(coarse_scores(g, 1, count, classes + g.pick(0, 1))),
        g.sometimes_fed(anchors),
        outputs=4,
        scale=[5, 4, 10, 8],
        nms_iou_threshold=0.4,
        nms_score_threshold=[-1.0, 0.5, 1.0, 2.0][seed % 4],
        max_detections=g.pick(1, 10, 50),
        detections_per_class=g.pick(1, 3, 100),
        max_classes_per_detection=g.pick(1, 2, 5),
        num_classes=classes,
        use_regular_nms=regular,
    )
    g.check(*results, ran=["Suppress"], tolerance=1e-6)
