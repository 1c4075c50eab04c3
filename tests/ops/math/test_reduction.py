import math

import numpy as np
import pytest

import dotms
from dotms._ops.math.reduction import ReduceMode
from support import Fed, assert_same, run_op

X = [[3, -4], [0, 5]]
ROW_RESULTS = {
    ReduceMode.ReduceMean: [-0.5, 2.5],
    ReduceMode.ReduceMax: [3, 5],
    ReduceMode.ReduceMin: [-4, 0],
    ReduceMode.ReduceProd: [-12, 0],
    ReduceMode.ReduceSum: [-1, 5],
    ReduceMode.ReduceSumSquare: [25, 25],
    ReduceMode.ReduceASum: [7, 5],
    ReduceMode.ReduceAll: [1, 0],
    ReduceMode.ReduceL2: [5, 5],
    ReduceMode.ReduceL1: [7, 5],
}
SUM = ReduceMode.ReduceSum
CUBE = np.arange(8, dtype=np.float32).reshape(2, 2, 2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
@pytest.mark.parametrize("mode", ROW_RESULTS, ids=lambda mode: mode.name)
def test_each_mode(mode, dtype):
    assert_same(run_op("ReduceFusion", dtype(X), [-1], mode=mode), np.array(ROW_RESULTS[mode]).astype(dtype))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("mode", "rows", "want"),
    [
        (10, [[3, -2], [1, 7], [0, 0], [-3, 1]], [0, math.log(8), -math.inf, math.nan]),
        (11, [[0, math.log(3)], [1000, 1000], [-1000, -1000]], [math.log(4), 1000.693147, -999.306853]),
        (11, [[-math.inf] * 2, [math.inf, 1], [-math.inf, 2], [math.nan, 1]], [-math.inf, math.inf, 2, math.nan]),
    ],
)
def test_logarithms_of_sums(mode, rows, want, axis):
    x = np.float32(rows) if axis else np.float32(rows).T.copy()
    assert_same(run_op("ReduceFusion", x, [axis], mode=mode), np.float32(want))


@pytest.mark.parametrize("mode", [10, 11])
def test_logarithms_of_nothing_and_of_integers(mode):
    assert_same(run_op("ReduceFusion", np.zeros((1, 0), np.float32), [1], mode=mode), [-math.inf])
    with pytest.raises(dotms.InvalidModelError, match="float"):
        run_op("ReduceFusion", X, [1], mode=mode)


@pytest.mark.parametrize(("mode", "want"), [(9, 1e5), (10, math.log(1e5)), (11, 0.1 + math.log(1e6))])
def test_long_sums_keep_their_precision_in_the_unnamed_modes(mode, want):
    assert_same(run_op("ReduceFusion", np.full((10**6, 2), 0.1, np.float32), [0], mode=mode), [want] * 2)


def test_axes():
    assert_same(run_op("ReduceFusion", CUBE, [2, 0, -1], mode=SUM), [10.0, 18.0])
    assert_same(run_op("ReduceFusion", CUBE, 1, mode=SUM, keep_dims=True), [[[2.0, 4.0]], [[10.0, 12.0]]])
    assert_same(run_op("ReduceFusion", CUBE, mode=SUM), 28.0)
    assert_same(run_op("ReduceFusion", CUBE, Fed([]), mode=SUM, keep_dims=True), [[[28.0]]])
    assert_same(run_op("ReduceFusion", 3.0), 3.0)


def test_coeff_counts_only_with_reduce_to_end():
    assert_same(run_op("ReduceFusion", CUBE, [1], mode=SUM, reduce_to_end=True, keep_dims=True, coeff=0.5), [3.0, 11.0])
    assert_same(run_op("ReduceFusion", CUBE, [1], mode=SUM, reduce_to_end=True), [6.0, 22.0])
    assert_same(run_op("ReduceFusion", CUBE, [1, 2], mode=SUM, coeff=0.5), [6.0, 22.0])


@pytest.mark.parametrize(
    ("mode", "want"),
    [(SUM, 0.0), (ReduceMode.ReduceProd, 1.0), (ReduceMode.ReduceMax, -math.inf), (ReduceMode.ReduceMean, math.nan)],
)
def test_no_elements(mode, want):
    assert_same(run_op("ReduceFusion", np.zeros((1, 0), np.float32), [1], mode=mode), [want])


def test_a_mean_does_not_overflow_on_the_way():
    assert_same(run_op("ReduceFusion", np.float16([6e4, 6e4])), np.float16(6e4))
    assert_same(run_op("ReduceFusion", [2**31 - 1] * 3), 2**31 - 1)


def test_v0():
    assert_same(run_op("Reduce", CUBE, layout="1.0", mode=SUM), 28.0)
    assert_same(run_op("Reduce", CUBE, layout="1.0", mode=SUM, axes=[0, 1], keep_dims=1), [[[12.0, 16.0]]])
    assert_same(run_op("Reduce", CUBE, [1, 2], layout="1.1", mode=SUM, axes=[0]), [6.0, 22.0])
    assert_same(run_op("Mean", CUBE, layout="1.0", axis=[1, 2]), [1.5, 5.5])


@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_all(layout):
    x = [[True, True], [True, False]]
    assert_same(run_op("All", x, [1], layout=layout, keep_dims=1), [[True], [False]])
    assert_same(run_op("All", x, layout=layout), False)


@pytest.mark.parametrize(
    ("exclusive", "reverse", "want"),
    [(False, False, [1, 3, 7]), (True, False, [0, 1, 3]), (False, True, [7, 6, 4]), (True, True, [6, 4, 0])],
)
def test_running_sum(exclusive, reverse, want):
    assert_same(run_op("CumSum", [[1, 2, 4]], -1, exclusive=exclusive, reverse=reverse), [want])
    column = run_op("CumSum", np.float16([[1], [2], [4]]), [0], exclusive=exclusive, reverse=reverse)
    assert_same(column, np.float16([want]).T)


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("ReduceFusion", (X, Fed([2])), {}, "axis 2 is out of range"),
        ("ReduceFusion", (X,), {"reduce_to_end": True}, "needs one axis"),
        ("ReduceFusion", ([True],), {}, "must be float or integer"),
        ("CumSum", (X, Fed(-3)), {}, "axis -3 is out of range"),
        ("CumSum", (X, [0, 1]), {}, "one element"),
    ],
)
def test_invalid(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)
