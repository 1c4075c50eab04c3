import numpy as np
import pytest

import dotms
from support import assert_same, run_op

X = np.float32([[3, -4], [0, 0], [0, 12]])
CHANNELS = np.random.default_rng(0).normal(size=(1, 1, 2, 7)).astype(np.float32)


def local_response(radius, bias, alpha, beta):
    want = np.empty_like(CHANNELS)
    for *pixel, channel in np.ndindex(want.shape):
        window = CHANNELS[*pixel, max(channel - radius, 0) : channel + radius + 1]
        want[*pixel, channel] = CHANNELS[*pixel, channel] / (bias + alpha * sum(window**2)) ** beta
    return want


@pytest.mark.parametrize(("primitive", "layout"), [("L2NormalizeFusion", "current"), ("L2Norm", "1.0")])
def test_l2_normalize(primitive, layout):
    assert_same(run_op(primitive, X, layout=layout), X / 13)
    assert_same(run_op(primitive, X, layout=layout, axis=[-1]), np.float32([[0.6, -0.8], [0, 0], [0, 1]]))
    got = run_op(primitive, X, layout=layout, axis=[1], epsilon=100.0, activation_type=1)
    assert_same(got, np.float32([[0.3, 0], [0, 0], [0, 1]]))


@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_lp_normalization(layout):
    assert_same(run_op("LpNormalization", X, layout=layout, p=1), np.float32([[1, -0.25], [0, 0], [0, 0.75]]))
    assert_same(run_op("LpNormalization", X, layout=layout, p=2, axis=1), np.float32([[0.6, -0.8], [0, 0], [0, 1]]))


@pytest.mark.parametrize("radius", [0, 1, 2, 3, 5, 2**62])
def test_lrn(radius):
    got = run_op("LRN", CHANNELS, depth_radius=radius, bias=2.0, alpha=0.5, beta=0.75)
    assert_same(got, local_response(radius, 2, 0.5, 0.75))


def test_v0_lrn_in_both_forms():
    got = run_op("LocalResponseNormalization", CHANNELS, layout="1.0", depth_radius=2, bias=1.0, alpha=0.5, beta=0.75)
    assert_same(got, local_response(2, 1, 0.5, 0.75))
    assert_same(run_op("Lrn", CHANNELS, layout="1.0", size=5, alpha=2.5), local_response(2, 1, 0.5, 0.75))


@pytest.mark.parametrize(
    ("primitive", "attributes", "message"),
    [
        ("L2NormalizeFusion", {"axis": [1, -1]}, "one axis twice"),
        ("LpNormalization", {"p": 3}, "p must be 1 or 2"),
        ("LRN", {"depth_radius": -1}, "must not be negative"),
        ("Lrn", {"layout": "1.0", "size": 4}, "must be odd"),
    ],
)
def test_invalid(primitive, attributes, message):
    with pytest.raises(dotms.Error, match=message):
        run_op(primitive, X, **attributes)
