import numpy as np
import pytest

import dotms
from support import Fed, assert_same, run_op

VARIANCES = [0.1, 0.2, 0.3, 0.4]


def prior_boxes(cells=(1, 1), **attributes):
    """The boxes for an image 20 high and 40 wide."""
    features, image = np.zeros((1, *cells, 1), np.float32), np.zeros((1, 20, 40, 3), np.float32)
    defaults = {"min_sizes": [4], "variances": VARIANCES, "offset": 0.5}
    got = run_op("PriorBox", features, Fed(image), **defaults | attributes)
    assert got.shape == (1, got.size // 2, 1, 2)
    boxes, variances = got.reshape(2, -1, 4)
    assert_same(variances, np.tile(np.float32(VARIANCES), (len(boxes), 1)))
    return boxes


def pixel_sizes(boxes):
    return (boxes[:, 2:] - boxes[:, :2]) * np.float32([40, 20])


def test_cells_go_row_by_row():
    want = [[x - 2, y - 2, x + 2, y + 2] for y in (5, 15) for x in (10, 30)]
    assert_same(prior_boxes((2, 2)), np.float32(want) / np.float32([40, 20, 40, 20]))


def test_squares_come_before_each_new_ratio_and_its_inverse():
    boxes = prior_boxes(min_sizes=[4, 2], max_sizes=[9, 8], aspect_ratios=[1, 4, 0.25, 4], flip=True)
    assert_same(pixel_sizes(boxes), np.float32([[4, 4], [6, 6], [8, 2], [2, 8], [2, 2], [4, 4], [4, 1], [1, 4]]))


def test_an_inverse_rounded_to_float32_is_not_a_new_ratio():
    assert len(prior_boxes(aspect_ratios=[3, 1 / 3], flip=True)) == 3


def test_stated_sizes_and_steps_win():
    assert_same(prior_boxes(image_size_w=8, image_size_h=16), [[0.25, 0.375, 0.75, 0.625]])
    assert_same(prior_boxes(image_size_w=8, step_w=16, step_h=8, offset=0), [[-0.125, -0.25, 0.125, 0.25]])


def test_clip():
    assert_same(prior_boxes(min_sizes=[30]), [[0.125, -0.25, 0.875, 1.25]])
    assert_same(prior_boxes(min_sizes=[30], clip=True), [[0.125, 0, 0.875, 1]])


@pytest.mark.parametrize("layout", ["1.1", "1.0"])
def test_v0_flips_and_clips_by_default(layout):
    boxes = prior_boxes(min_sizes=[12], aspect_ratios=[4], layout=layout)
    assert_same(pixel_sizes(boxes), np.float32([[12, 12], [24, 6], [6, 20]]))


def test_no_cells_or_no_sizes():
    assert len(prior_boxes((0, 2**30))) == len(prior_boxes(min_sizes=[])) == 0


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"variances": [0.1]}, "4 variances"),
        ({"max_sizes": [5, 6]}, "as long as min_sizes"),
        ({"aspect_ratios": [0], "flip": True}, "positive and finite"),
        ({"aspect_ratios": [np.nan]}, "positive and finite"),
    ],
)
def test_errors(attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        prior_boxes(**attributes)
