import itertools

import numpy as np
import pytest

import dotms
from support import Builder, assert_same, run_op

SAME, VALID = 1, 2
ROW = np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1)
TAPS = np.float32([1, 10, 100]).reshape(1, 1, 3, 1)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def convolve(x, weight, stride, dilation, pads, score=np.multiply):
    x = np.pad(x, [(0, 0), pads[:2], pads[2:], (0, 0)])
    spans = (np.array(weight.shape[1:3]) - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (1, 2))
    windows = np.moveaxis(windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]], 3, -1)
    groups = np.split(windows, x.shape[3] // weight.shape[3], -1)
    planes = [score(groups[o * len(groups) // len(weight)], w).sum((3, 4, 5)) for o, w in enumerate(weight)]
    return np.stack(planes, -1)


def spread(x, weight, groups, stride, dilation, pads):
    sizes = (np.array(x.shape[1:3]) - 1) * stride + (np.array(weight.shape[1:3]) - 1) * dilation + 1
    full = np.zeros((len(x), *sizes, groups, weight.shape[3]), np.float32)
    for y, z, (c, i, j) in itertools.product(*map(range, x.shape[1:3]), np.ndindex(weight.shape[:3])):
        row, column = y * stride[0] + i * dilation[0], z * stride[1] + j * dilation[1]
        full[:, row, column, c * groups // len(weight)] += np.outer(x[:, y, z, c], weight[c, i, j])
    return full.reshape(len(x), *sizes, -1)[:, pads[0] : sizes[0] - pads[1], pads[2] : sizes[1] - pads[3]]


def random_geometry(seed):
    rng = np.random.default_rng(seed)
    groups, per_group, multiplier, *kernel = rng.integers(1, 4, 5).tolist()
    stride, dilation = rng.integers(1, 4, (2, 2)).tolist()
    attributes = {"group": groups, "stride": stride, "dilation": dilation, "pad_list": rng.integers(0, 4, 4).tolist()}
    return noise(2, 7, 8, groups * per_group), (groups, per_group, multiplier, kernel), attributes


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize(
    ("name", "score"), [("Conv2DFusion", np.multiply), ("AdderFusion", lambda x, w: -np.abs(x - w))]
)
def test_convolutions_match_their_definition(name, score, seed):
    x, (groups, per_group, multiplier, kernel), attributes = random_geometry(seed)
    weight, bias = noise(groups * multiplier, *kernel, per_group), noise(groups * multiplier)
    want = convolve(x, weight, attributes["stride"], attributes["dilation"], attributes["pad_list"], score) + bias
    assert_same(run_op(name, x, weight, bias, **attributes), want, atol=1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_transposed_convolution_matches_its_definition(seed):
    x, (groups, per_group, multiplier, kernel), attributes = random_geometry(seed)
    weight, bias = noise(groups * per_group, *kernel, multiplier), noise(groups * multiplier)
    want = spread(x, weight, groups, attributes["stride"], attributes["dilation"], attributes["pad_list"]) + bias
    assert_same(run_op("Conv2dTransposeFusion", x, weight, bias, **attributes), want, atol=1e-5)


@pytest.mark.parametrize(
    ("attributes", "want"),
    [
        ({}, [321, 432]),
        ({"pad_mode": SAME, "pad_list": [9, 9, 9, 9]}, [210, 321, 432, 43]),
        ({"pad_mode": SAME, "stride": [1, 2]}, [321, 43]),
        ({"pad_mode": VALID, "pad_list": [0, 0, 1, 0]}, [210, 321, 432]),
        ({"pad_list": [1, 1]}, [321, 432]),
        ({"activation_type": 3}, [6, 6]),
        ({"pad_mode": SAME, "dilation": [1, 2**31 - 1]}, [10, 20, 30, 40]),
        ({"pad_list": [0, 0, 2**31 - 1, 0], "stride": [1, 2**31 - 1]}, [0, 321]),
    ],
)
def test_padding_and_activation(attributes, want):
    assert_same(run_op("Conv2DFusion", ROW, TAPS, **attributes).ravel(), np.float32(want))


@pytest.mark.parametrize(
    ("attributes", "want"),
    [
        ({"stride": [1, 2], "pad_mode": SAME}, [1, 10, 102, 20]),
        ({"stride": [1, 1], "pad_mode": SAME}, [12, 120]),
        ({"stride": [1, 5], "pad_mode": SAME}, [1, 10, 100, 0, 0, 2, 20, 200, 0, 0]),
        ({"dilation": [1, 2], "pad_mode": VALID, "pad_list": [0, 0, 1, 1]}, [1, 2, 10, 20, 100, 200]),
        ({"stride": [1, 2], "pad_list": [0, 0, 1, 1], "output_paddings": [0, 1]}, [10, 102, 20, 200]),
    ],
)
def test_transposed_padding(attributes, want):
    assert_same(run_op("Conv2dTransposeFusion", ROW[:, :, :2], TAPS, **attributes).ravel(), np.float32(want))


def test_float16_accumulates_in_float32():
    x = np.float16([2048, 1, 1]).reshape(1, 3, 1, 1)
    assert_same(run_op("Conv2DFusion", x, np.ones((1, 3, 1, 1), np.float16)).ravel(), np.float16([2050]))


@pytest.mark.parametrize(("name", "width"), [("Conv2DFusion", 2), ("AdderFusion", 2), ("Conv2dTransposeFusion", 6)])
def test_an_empty_batch(name, width):
    assert run_op(name, ROW[:0], TAPS).shape == (0, 1, width, 1)


V0 = {"stride_h": 1, "stride_w": 2, "dilate_h": 2, "dilate_w": 1, "pad_mode": 4, "pad_up": 1, "pad_right": 2}
V0_GEOMETRY = ([1, 2], [2, 1], [1, 0, 0, 2])


@pytest.mark.parametrize("layout", ["1.0", "1.1"])
@pytest.mark.parametrize(
    ("name", "weight", "fields", "reference"),
    [
        ("Conv2D", (6, 2, 3, 2), {"group": 2}, convolve),
        ("DepthwiseConv2D", (8, 2, 3, 1), {"channel_multiplier": 2}, convolve),
        ("Adder", (3, 2, 3, 4), {"group": 1}, lambda *given: convolve(*given, lambda x, w: -np.abs(x - w))),
        ("DeConv2D", (4, 2, 3, 5), {"group": 1}, lambda x, w, *rest: spread(x, w, 1, *rest)),
        ("DeDepthwiseConv2D", (4, 2, 3, 1), {}, lambda x, w, *rest: spread(x, w, 4, *rest)),
    ],
)
def test_v0_primitives(layout, name, weight, fields, reference):
    x, weight = noise(1, 5, 6, 4), noise(*weight)
    assert_same(run_op(name, x, weight, layout=layout, **V0, **fields), reference(x, weight, *V0_GEOMETRY), atol=1e-5)


@pytest.mark.parametrize(("mode", "want"), [(SAME, [210, 321, 432, 43]), (VALID, [321, 432])])
def test_v0_pad_modes_ignore_the_stored_pads(mode, want):
    got = run_op("Conv2D", ROW, TAPS, layout="1.1", stride_h=1, stride_w=1, pad_mode=mode, pad_left=3)
    assert_same(got.ravel(), np.float32(want))


@pytest.mark.parametrize(
    ("channels", "weight", "attributes", "message"),
    [
        (4, (2, 1, 1, 2), {"group": 1}, "4 channels are not 1 groups of 2"),
        (4, (2, 1, 1, 3), {}, "4 channels are not"),
        (4, (3, 1, 1, 2), {"group": 2}, "3 filters do not divide"),
        (1, (1, 5, 1, 1), {}, "height of 4 leaves no output"),
        (1, (1, 1, 1), {}, "weight must have rank 4"),
        (1, (1, 1, 1, 1), {"stride": [0, 1]}, "stride must be from 1"),
        (1, (1, 1, 1, 1), {"pad_list": [0, 0, -1, 0]}, "pad_list must be from 0"),
    ],
)
def test_errors(channels, weight, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("Conv2DFusion", noise(1, 4, 4, channels), noise(*weight), **attributes)


def test_patches_count_against_the_memory_limit():
    g = Builder()
    y = g.Conv2DFusion(g.input("x", (1, 1, 1000, 1)), noise(1, 1, 1000, 1), pad_mode=SAME)
    with pytest.raises(dotms.LimitError):
        dotms.Interpreter(g.build(y), backend="numpy", max_memory=10**6).run([noise(1, 1, 1000, 1)])
