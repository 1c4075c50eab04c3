import numpy as np
import pytest

import dotms
from support import assert_same, run_op

SAME, CEIL = 1, 1
ROW = np.float32([-1, -2, -6, -3]).reshape(1, 1, 4, 1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("name", "reduce"), [("MaxPoolFusion", np.nanmax), ("AvgPoolFusion", np.nanmean)])
def test_pools_match_their_definition(name, reduce, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((2, 9, 11, 3), np.float32)
    kernel, strides = rng.integers(1, 9, 2), rng.integers(1, 4, 2)
    pad = rng.integers(0, kernel.repeat(2))
    padded = np.pad(x, [(0, 0), pad[:2], pad[2:], (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (1, 2))[:, :: strides[0], :: strides[1]]
    got = run_op(name, x, kernel_size=kernel.tolist(), strides=strides.tolist(), pad=pad.tolist())
    assert_same(got, reduce(windows, (4, 5)))


@pytest.mark.parametrize(
    ("attributes", "largest", "mean"),
    [
        ({"kernel_size": [1, 2], "pad_mode": SAME}, [-1, -2, -3, -3], [-1.5, -4, -4.5, -3]),
        ({"kernel_size": [1, 3], "strides": [1, 2]}, [-1], [-3]),
        ({"kernel_size": [1, 3], "strides": [1, 2], "round_mode": CEIL}, [-1, -3], [-3, -4.5]),
        ({"kernel_size": [5, 5]}, [-1], [-3]),
        ({"kernel_size": [2**31 - 1] * 2, "pad_mode": SAME}, [-1] * 4, [-3] * 4),
        ({"global_": True, "pad_mode": SAME, "strides": [0, 0]}, [-1], [-3]),
        ({"global_": True, "activation_type": 1}, [0], [0]),
    ],
)
def test_windows(attributes, largest, mean):
    assert_same(run_op("MaxPoolFusion", ROW, **attributes).ravel(), np.float32(largest))
    assert_same(run_op("AvgPoolFusion", ROW, **attributes).ravel(), np.float32(mean))


def test_a_window_wholly_in_the_padding():
    attributes = {"kernel_size": [1, 1], "strides": [1, 2], "round_mode": CEIL}
    assert_same(run_op("MaxPoolFusion", ROW, **attributes).ravel(), np.float32([-1, -6, -3.4028235e38]))
    with pytest.raises(dotms.InvalidModelError, match="nothing but padding"):
        run_op("AvgPoolFusion", ROW, **attributes)


def test_other_dtypes():
    assert_same(run_op("MaxPoolFusion", ROW.astype(np.int8), kernel_size=[1, 3]).ravel(), np.int8([-1, -2]))
    large = np.full((1, 2, 2, 1), 60000, np.float16)
    assert_same(run_op("AvgPoolFusion", large, global_=True).ravel(), np.float16([60000]))


@pytest.mark.parametrize("name", ["MaxPoolFusion", "AvgPoolFusion"])
def test_an_empty_batch(name):
    assert run_op(name, ROW[:0], kernel_size=[1, 2]).shape == (0, 1, 3, 1)


@pytest.mark.parametrize("layout", ["1.0", "1.1"])
@pytest.mark.parametrize(("mode", "want"), [(0, [-1, -2, -3]), (1, [-1, -4, -3])])
def test_v0_pooling(layout, mode, want):
    fields = {"window_h": 1, "window_w": 2, "stride_h": 1, "stride_w": 2, "pad_mode": 4, "pad_left": 1}
    got = run_op("Pooling", ROW, layout=layout, pooling_mode=mode, round_mode=CEIL, **fields)
    assert_same(got.ravel(), np.float32(want))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "kernel_size is missing"),
        ({"kernel_size": [2]}, "an entry for H and one for W"),
        ({"kernel_size": [1, 1], "strides": [1, 0]}, "strides must be from 1"),
        ({"kernel_size": [1, 2**40]}, "kernel_size must be from 1"),
    ],
)
def test_errors(attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("MaxPoolFusion", ROW, **attributes)
