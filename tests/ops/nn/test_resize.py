import numpy as np
import pytest

import dotms
from support import Builder, assert_same, run_op

LINEAR, NEAREST, CUBIC = range(3)
ASYMMETRIC, ALIGN_CORNERS, HALF_PIXEL = range(3)
RAMP = np.float32([0, 4, 8]).reshape(1, 1, 3, 1)
IMAGE = np.zeros((2, 3, 4, 5), np.float32)


@pytest.mark.parametrize(
    ("method", "mode", "want"),
    [
        (LINEAR, ASYMMETRIC, [0, 2, 4, 6, 8, 8]),
        (LINEAR, ALIGN_CORNERS, [0, 2, 4, 6, 8]),
        (LINEAR, ALIGN_CORNERS, [0]),
        (LINEAR, HALF_PIXEL, [0, 1, 3, 5, 7, 8]),
        (NEAREST, ASYMMETRIC, [0, 0, 4, 4, 8, 8]),
        (NEAREST, ALIGN_CORNERS, [0, 4, 4, 8, 8]),
        (NEAREST, HALF_PIXEL, [0, 0, 0, 4, 4, 8]),
        (CUBIC, ALIGN_CORNERS, [0, 1.625, 4, 6.375, 8]),  # Halfway, the weights are (-3, 19, 19, -3) / 32.
    ],
)
def test_sampling_along_each_axis(method, mode, want):
    attributes = {"method": method, "coordinate_transform_mode": mode, "cubic_coeff": -0.75}
    assert_same(run_op("Resize", RAMP, [1, len(want)], **attributes).ravel(), np.float32(want))
    assert_same(run_op("Resize", RAMP.swapaxes(1, 2), [len(want), 1], **attributes).ravel(), np.float32(want))


@pytest.mark.parametrize(
    ("size", "want"),
    [
        ([], (7, 2)),
        ([[6, 1]], (6, 1)),
        ([np.int64([2, 6, 1, 5])], (6, 1)),
        ([[1.5, 0.6]], (5, 2)),
        ([[1.0, 2.0, 0.25, 1.0]], (6, 1)),
        ([[3]], (7, 10)),
    ],
)
def test_ways_to_give_the_size(size, want):
    unknown = "open sizes" if want == (5, 2) else None  # A scale of 0.6 is no simple binary fraction.
    assert run_op("Resize", IMAGE, *size, new_height=7, new_width=2, unknown=unknown).shape == (2, *want, 5)


def test_other_dtypes_and_an_empty_batch():
    assert_same(run_op("Resize", RAMP.astype(np.uint8), [1, 2], method=NEAREST).ravel(), np.uint8([0, 4]))
    assert_same(run_op("Resize", RAMP.astype(np.float16), [1, 2]).ravel(), np.float16([0, 6]))
    assert run_op("Resize", IMAGE[:0], [1, 2]).shape == (0, 1, 2, 5)


@pytest.mark.parametrize("layout", ["1.0", "1.1"])
@pytest.mark.parametrize(("aligned", "want"), [(False, [0.0, 6.0]), (True, [0.0, 8.0])])
def test_v0_goes_by_align_corners_alone(layout, aligned, want):
    fields = {"new_height": 1, "new_width": 2, "align_corners": aligned, "coordinate_transform_mode": 5}
    assert_same(run_op("Resize", RAMP, layout=layout, **fields).ravel(), want)


@pytest.mark.parametrize(("label", "scales"), [(0, [1.0, 1.0, 2.0, 3.0]), (1, [1.0, 2.0, 3.0, 1.0])])
def test_v0_scales_follow_their_own_format(label, scales):
    g = Builder("1.1")
    y = g.Resize(g.input("x", IMAGE.shape), g.constant(scales, format=label))
    assert dotms.Interpreter(g.build(y)).run([IMAGE])[0].shape == (2, 6, 12, 5)


@pytest.mark.parametrize(("mode", "want"), [("nearest", [0, 0, 4, 4, 8, 8]), ("linear", [0, 2, 4, 6, 8, 8])])
def test_v0_upsample(mode, want):
    assert_same(run_op("Upsample", RAMP, [1.0, 1.0, 2.0, 1.0], layout="1.1", mode=mode).ravel(), np.float32(want))


@pytest.mark.parametrize(
    ("size", "attributes", "message"),
    [
        ([1, 2, 3], {}, "2 or 4 elements"),
        ([-1, 2], {}, "negative size"),
        ([0, 2], {}, "3 cannot be resized to 0"),
        ([np.nan, 2.0], {}, "out of range"),
        ([1.0, 1.0, 2.0, 2.0], {}, "only H and W"),
        ([2, 2], {"preserve_aspect_ratio": True}, "preserve_aspect_ratio"),
    ],
)
def test_errors(size, attributes, message):
    with pytest.raises(dotms.Error, match=message):
        run_op("Resize", IMAGE, size, **attributes)
