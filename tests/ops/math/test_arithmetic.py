import math

import numpy as np
import pytest

import dotms
from support import Fed, assert_same, run_op

A, B = [[7], [-7]], [2, -4]
TRUNCATED, EXACT = [[3, -1], [-3, 1]], [[3.5, -1.75], [-3.5, 1.75]]
RESULTS = {
    "AddFusion": [[9, 3], [-5, -11]],
    "SubFusion": [[5, 11], [-9, -3]],
    "MulFusion": [[14, -28], [-14, 28]],
    "DivFusion": TRUNCATED,
    "RealDiv": TRUNCATED,
    "FloorDiv": [[3, -2], [-4, 1]],
    "FloorMod": [[1, -1], [1, -3]],
    "Mod": [[1, 3], [-1, -3]],
    "Maximum": [[7, 7], [2, -4]],
    "Minimum": [[2, -4], [-7, -7]],
    "SquaredDifference": [[25, 121], [81, 9]],
}
DIVISIONS = ["DivFusion", "RealDiv", "FloorDiv", "FloorMod", "Mod"]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.float16, np.float32])
@pytest.mark.parametrize("primitive", RESULTS)
def test_broadcasting_with_every_sign(primitive, dtype):
    want = EXACT if RESULTS[primitive] is TRUNCATED and np.dtype(dtype).kind == "f" else RESULTS[primitive]
    assert_same(run_op(primitive, dtype(A), dtype(B)), dtype(want))


@pytest.mark.parametrize("primitive", RESULTS)
def test_v0_scalars_and_empty_tensors(primitive):
    assert_same(run_op(primitive.removesuffix("Fusion"), -7, 2, layout="1.1"), RESULTS[primitive][1][0])
    assert_same(run_op(primitive, np.zeros((0, 1), np.int32), [0, 1]), np.zeros((0, 2), np.int32))


@pytest.mark.parametrize(
    ("primitive", "want"),
    [("AddFusion", [0, 5, 6]), ("SubFusion", [0, 1, 6]), ("MulFusion", [0, 6, 6]), ("DivFusion", [0, 1.5, 6])],
)
def test_fused_relu6(primitive, want):
    assert_same(run_op(primitive, [-3.0, 3.0, 30.0], 2.0, activation_type=3), np.float32(want))


def test_only_clamps_can_be_fused():
    with pytest.raises(dotms.UnsupportedError, match="SIGMOID cannot be a fused"):
        run_op("AddFusion", 1.0, 1.0, activation_type=2)


@pytest.mark.parametrize("primitive", DIVISIONS)
def test_integer_division_by_zero(primitive):
    with pytest.raises(dotms.InputError, match="division by zero"):
        run_op(primitive, [1, 2], Fed([1, 0]))


def test_division_at_the_limits():
    assert_same(run_op("DivFusion", [1.0, -1.0], 0.0), [math.inf, -math.inf])
    assert_same(run_op("DivFusion", np.int64([2**62 + 1]), np.int64(-1)), np.int64([-(2**62) - 1]))
    assert_same(run_op("Mod", [-(2**31)], -1), [0])


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_bias_add_uses_the_last_axis(layout):
    assert_same(run_op("BiasAdd", [[1.0, 2.0], [3.0, 4.0]], [10.0, 20.0], layout=layout), [[11.0, 22.0], [13.0, 24.0]])


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_folds(layout):
    inputs = [1.0, 5.0], [[2.0], [4.0]], 3.0
    assert_same(run_op("Eltwise", *inputs, layout=layout), np.float32([[6, 30], [12, 60]]))
    assert_same(run_op("Eltwise", *inputs, layout=layout, mode=1), np.float32([[6, 10], [8, 12]]))
    assert_same(run_op("Eltwise", *inputs, layout=layout, mode=2), np.float32([[3, 5], [4, 5]]))
    assert_same(run_op("AddN", [1, 2], [10, 20], [100, 200], layout=layout), [111, 222])


def test_power():
    assert_same(run_op("PowFusion", [2.0, 6.0], [[2.0], [-1.0]], scale=0.5, shift=1.0), [[4.0, 16.0], [0.5, 0.25]])
    assert_same(run_op("PowFusion", np.float16([-2, 3]), 3), np.float16([-8, 27]))


def test_integer_power():
    assert_same(run_op("PowFusion", np.int64([3, -3]), 39), np.int64([3**39, -(3**39)]))
    assert_same(run_op("PowFusion", [2, -1, 9], [-1, -1, 2]), [0, -1, 81])
    assert_same(run_op("PowFusion", [9, 10], 0.5), [3, 3])


def test_v0_power():
    assert_same(run_op("Power", [2.0, 3.0], layout="1.0", power=2.0, scale=1.0), [4.0, 9.0])
    assert_same(run_op("Power", [5.0], [3.0], layout="1.1", power=2.0, shift=2.0), [8.0])  # The default scale is 0.


@pytest.mark.parametrize(
    ("primitive", "a", "b", "message"),
    [
        ("AddFusion", [1.0], [1], "one dtype"),
        ("MulFusion", [1, 2], [1, 2, 3], "do not broadcast"),
        ("SubFusion", [True], [True], "must be float or integer"),
        ("BiasAdd", [[1.0], [2.0]], [1.0, 2.0], "must be equal"),
        ("PowFusion", [1.0], ["2"], "the exponent"),
    ],
)
def test_invalid(primitive, a, b, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, a, b)
