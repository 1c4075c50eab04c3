import numpy as np
import pytest

import dotms
from support import assert_same, run_op

# Each pixel is 100*batch + 10*y + x.
IMAGES = np.fromfunction(lambda n, y, x, _: 100 * n + 10 * y + x, (2, 5, 5, 1), dtype=np.float32)


@pytest.mark.parametrize(
    ("box", "attributes", "want"),
    [
        ([0, 0, 1, 0.25], {}, [[100, 100.5, 101], [140, 140.5, 141]]),
        ([1, 1, 0.5, 0], {}, [[144, 140], [124, 120]]),
        ([0, 0, 1, 0.25], {}, [[120.5]]),
        ([0, 0, 1, 0.25], {"method": 1}, [[100, 101, 101], [140, 141, 141]]),
        ([-1, 0, 1, 2], {"extrapolation_value": 7.0}, [[7, 7], [140, 7]]),
        ([np.nan, 0, 1, 1], {"extrapolation_value": 7.0}, [[7]]),
    ],
)
def test_crop_and_resize(box, attributes, want):
    got = run_op("CropAndResize", IMAGES, np.float32([box]), [1], list(np.shape(want)), **attributes)
    assert_same(got[0, :, :, 0], np.float32(want))


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_roi_pooling(layout):
    rois = np.float32([[0, 0, 2, 5, 4], [1, 6, 6, 13, 6], [1, 8, 8, 0, 0]])
    got = run_op("ROIPooling", IMAGES, rois, layout=layout, pooled_h=2, pooled_w=2, scale=0.5)
    assert_same(got[..., 0], np.float32([[[11, 12], [31, 32]], [[143, 143], [0, 0]], [[144, 144], [144, 144]]]))


def test_no_regions():
    assert run_op("CropAndResize", IMAGES, np.zeros((0, 4), np.float32), [], [2, 3]).shape == (0, 2, 3, 1)
    assert run_op("ROIPooling", IMAGES, np.zeros((0, 5), np.float32), pooled_h=2, pooled_w=3).shape == (0, 2, 3, 1)


@pytest.mark.parametrize(
    ("index", "size", "message"),
    [([-1], [2, 2], "batch index -1"), ([0, 0], [2, 2], "numbers of boxes"), ([0], [2, -2], "negative size")],
)
def test_crop_and_resize_errors(index, size, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("CropAndResize", IMAGES, [[0.0, 0.0, 1.0, 1.0]], index, size)


@pytest.mark.parametrize(
    ("roi", "message"),
    [([2, 0, 0, 1, 1], "batch index 2"), ([0, 0, 0, np.inf, 1], "corner"), ([0, 0, 1, 1], r"shape \[n, 5\]")],
)
def test_roi_pooling_errors(roi, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("ROIPooling", IMAGES, np.float32([roi]), pooled_h=1, pooled_w=1, scale=1.0)
