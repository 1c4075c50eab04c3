import itertools

import numpy as np
import pytest

import dotms
from dotms._ir.dims import named, substitute
from dotms._ir.facts import Fact, fact_of
from dotms._ops.array.strided_slice import StridedSlice
from support import assert_same, run_op

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
FAR = 2**31 - 1


@pytest.mark.parametrize(
    ("bounds", "options", "want"),
    [
        (([1, -3], [9, -1], [1, 1]), {}, X[1:, 1:3]),
        (([1], [3]), {}, X[1:3]),
        (([1], [3], []), {}, X[1:3]),
        (([1, 1], [1, 1], [-1, 2]), {"begin_mask": 1, "end_mask": 3}, X[::-1, 1::2]),
        (([0, -1], [0, 0], [1, 1]), {"ellipsis_mask": 1, "shrink_axis_mask": 2}, X[..., -1]),
        (([0, 1], [0, 2], [1, 1]), {"new_axis_mask": 1}, X[None, 1:2]),
        (([1, 2, 3], [2, 3, 4], [1, 1, 1]), {"shrink_axis_mask": 7}, X[1, 2, 3]),
        (([1, -1], [FAR, -FAR - 1], [-1, 0], [2, -1]), {}, X[::-1, :, 1::2]),
        (([2], [1], [], [1]), {}, X[:0]),
        (([-9], [-FAR], [0], [-1]), {"unknown": "open sizes"}, X[:1]),
        (([0], [3], np.int64([2**62])), {}, X[:1]),
    ],
)
def test_strided_slice(bounds, options, want):
    assert_same(run_op("StridedSlice", X, *bounds, **options), want)


def test_a_symbolic_slice_has_the_length_of_a_python_slice():
    x = Fact(X.dtype, (named("n"),))
    bounds = [-FAR - 1, -FAR, -3, -1, 0, 1, 3, FAR]
    for begin, end, step in itertools.product(bounds, bounds, [-2, -1, 1, 3]):
        (length,) = StridedSlice().infer(x, *(fact_of(np.int32([b])) for b in (begin, end, step))).shape
        assert [substitute(length, {"n": n}) for n in range(7)] == [len(range(n)[begin:end:step]) for n in range(7)]


@pytest.mark.parametrize(
    ("primitive", "others", "attributes", "want"),
    [
        ("StridedSlice", [], {"layout": "1.0", "begin": [2], "end": [0], "stride": [-1]}, X[2:0:-1]),
        ("StridedSlice", [[0]], {"layout": "1.1", "begin": [1], "end": [3], "stride": [2]}, X[::2]),
        ("SliceFusion", [[1, 0, 2], [2, -1, 0]], {}, X[1:3, :, 2:2]),
        ("SliceFusion", [[2, 1], [-1, 1]], {"axes": [-1, 0]}, X[1:2, :, 2:]),
        ("Slice", [], {"layout": "1.0", "axes": [1], "begin": [1], "size": [2]}, X[:, 1:3]),
        ("Crop", [X[:2, :2, :3]], {"axis": 1, "offsets": [1]}, X[:2, 1:3, 1:4]),
        ("Crop", [X[:, :2, :3]], {"layout": "1.0", "axis": -2, "offsets": [2, 0]}, X[:, 2:, :3]),
        ("ReverseV2", [], {"axis": [-1, 0]}, X[::-1, :, ::-1]),
        ("ReverseV2", [[1]], {"axis": [1]}, X[:, ::-1]),
        ("Reverse", [[1]], {"layout": "1.0", "axis": [1]}, X[:, ::-1]),
    ],
)
def test_windows(primitive, others, attributes, want):
    assert_same(run_op(primitive, X, *others, **attributes), want)


@pytest.mark.parametrize(
    ("primitive", "others", "attributes", "message"),
    [
        ("StridedSlice", [[0], [1], [0]], {}, "stride is 0"),
        ("StridedSlice", [[0], [1, 1], [1]], {}, "one length"),
        ("StridedSlice", [[0] * 4, [1] * 4], {}, "more entries"),
        ("StridedSlice", [[0, 0], [1, 1]], {"ellipsis_mask": 3}, "one ellipsis"),
        ("StridedSlice", [[3], [4]], {"shrink_axis_mask": 1}, "index 3 is out of range"),
        ("StridedSlice", [[0], [1], [3], [1]], {}, "axis 3 is out of range"),
        ("SliceFusion", [[2], [2]], {}, "does not fit"),
        ("SliceFusion", [[-1], [1]], {}, "does not fit"),
        ("SliceFusion", [[4], [-1]], {}, "does not fit"),
        ("Crop", [X], {"offsets": [1]}, "does not fit"),
        ("Crop", [X], {"axis": 2, "offsets": [0, 0]}, "2 offsets for 1 axes"),
        ("ReverseV2", [], {"axis": [3]}, "out of range"),
    ],
)
def test_errors(primitive, others, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, X, *others, **attributes)
