"""Transposing, joining, repeating and padding."""

import numpy as np
import pytest

import dotms
from support import Fed, assert_same, run_op

X = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
M = np.int32([[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("primitive", "x", "others", "attributes", "order"),
    [
        ("Transpose", X, [[2, -1, 0, 1]], {}, (2, 3, 0, 1)),
        ("Transpose", X, [[]], {}, (3, 2, 1, 0)),
        ("Transpose", X[0], [[0, 3, 1, 2]], {}, (0, 2, 1)),
        ("Transpose", M, [[0, 3, 1, 2]], {}, (0, 1)),
        ("Transpose", M, [], {"layout": "1.0", "perm": [1, 0]}, (1, 0)),
        ("Permute", X, [], {"layout": "1.0", "order": [1, 0, 3, 2]}, (1, 0, 3, 2)),
        ("Nchw2Nhwc", X, [], {"layout": "1.0"}, (0, 2, 3, 1)),
        ("Nhwc2Nchw", X, [], {"layout": "1.1"}, (0, 3, 1, 2)),
        ("FormatTranspose", X, [], {"src_format": 0}, (0, 2, 3, 1)),
        ("FormatTranspose", X, [], {"dst_format": 0}, (0, 3, 1, 2)),
        ("FormatTranspose", X, [], {}, (0, 1, 2, 3)),
    ],
)
def test_transposes(primitive, x, others, attributes, order):
    assert_same(run_op(primitive, x, *others, **attributes), x.transpose(order))


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_joining(layout):
    got = run_op("Concat", M, M[:, :0], Fed([[7], [8]]), axis=-1, layout=layout)
    assert_same(got, [[1, 2, 3, 7], [4, 5, 6, 8]])
    assert_same(run_op("Stack", [1, 2], [3, 4], axis=-1, layout=layout), [[1, 3], [2, 4]])
    assert_same(run_op("Stack", "a", "bc", layout=layout), ["a", "bc"])


def test_broadcasting_goes_both_ways():
    assert_same(run_op("BroadcastTo", [[1], [2]], shape=[1, 3]), [[1, 1, 1], [2, 2, 2]])
    assert_same(run_op("BroadcastTo", M, [1], shape=[7]), M)
    assert_same(run_op("BroadcastTo", [1, 2], [3, -1]), [[1, 2]] * 3)
    assert_same(run_op("BroadcastTo", True, dst_shape=[2], layout="1.0"), [True, True])


def test_tiling():
    assert_same(run_op("TileFusion", [[1, 2]], [2]), [[1, 2], [1, 2]])
    assert_same(run_op("TileFusion", [[1, 2]], [2, 1], dims=[1, 0]), [[1, 2, 1, 2]])
    assert_same(run_op("TileFusion", M, [2**30, 0]), np.zeros((2**31, 0), np.int32))
    assert_same(run_op("Tile", [[1], [2]], multiples=[2], dims=[1], layout="1.1"), [[1, 1], [2, 2]])


@pytest.mark.parametrize(
    ("others", "attributes", "want"),
    [
        ([], {}, [0, 0, 1, 2, 3, 0]),
        ([], {"constant_value": 7.0}, [7, 7, 1, 2, 3, 7]),
        ([[9]], {"constant_value": 7.0}, [9, 9, 1, 2, 3, 9]),
        ([], {"padding_mode": 1}, [3, 2, 1, 2, 3, 2]),
        ([], {"padding_mode": 2}, [2, 1, 1, 2, 3, 3]),
    ],
)
def test_padding(others, attributes, want):
    assert_same(run_op("PadFusion", M[:1], [0, 0, 2, 1], *others, **attributes), [want])
    if not others:
        assert_same(run_op("Pad", M[:1], paddings=[0, 0, 2, 1], layout="1.0", **attributes), [want])


def test_padding_strings_and_scalars():
    assert_same(run_op("PadFusion", ["a"], [1, 0]), ["", "a"])
    assert_same(run_op("PadFusion", 2.0, [], padding_mode=1), 2.0)


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("Transpose", [M, [0, 0]], {}, "twice"),
        ("Concat", [M, M.T], {}, "apart from the axis"),
        ("Concat", [M, M[0]], {}, "one rank"),
        ("Concat", [M, np.float32(M)], {}, "one dtype"),
        ("Stack", [M, M.T], {}, "must be equal"),
        ("BroadcastTo", [M, [2]], {}, "do not broadcast"),
        ("BroadcastTo", [M, [-1, 2, 3]], {}, "negative size"),
        ("TileFusion", [M, [-1]], {}, "negative size"),
        ("TileFusion", [M, [2]], {"dims": [0, 1]}, "1 multiples for 2 axes"),
        ("PadFusion", [M, [1, 1]], {}, "4 entries"),
        ("PadFusion", [M, [0, 0, -1, 0]], {}, "negative size"),
        ("PadFusion", [M[:0], [1, 0, 0, 0]], {"padding_mode": 1}, "cannot be mirrored"),
    ],
)
def test_errors(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)
