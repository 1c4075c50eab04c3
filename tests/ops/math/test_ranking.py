import numpy as np
import pytest

import dotms
from support import Builder, Fed, assert_same, run_op

X = np.float32([[2, 7, 7, 2], [9, 1, 3, 4]])


def assert_all_same(results, *expected):
    for got, want in zip(results, expected, strict=True):
        assert_same(got, want)


def test_ties_go_to_the_lowest_index():
    assert_same(run_op("ArgMaxFusion", X, axis=-1), [1, 0])
    assert_same(run_op("ArgMinFusion", X, axis=1, keep_dims=True), [[0], [1]])
    assert_same(run_op("ArgMaxFusion", X, axis=1, top_k=3), [[1, 2, 0], [0, 3, 2]])
    assert_same(run_op("ArgMinFusion", X, axis=1, top_k=3), [[0, 3, 1], [1, 2, 3]])


def test_values_instead_of_indices_or_after_them():
    assert_same(run_op("ArgMaxFusion", X, out_max_value=True), [9.0, 7.0, 7.0, 4.0])
    assert_all_same(run_op("ArgMinFusion", X[1], outputs=2), 1, 1.0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_v0_indices_have_the_declared_type(dtype):
    options = {"layout": "1.1", "axis": 1, "outputs": lambda g: [g.tensor("y", dtype=dtype)]}
    assert_same(run_op("ArgMax", X, **options), dtype([1, 0]))
    assert_same(run_op("ArgMin", X, **options), dtype([0, 1]))
    assert_same(run_op("ArgMin", X, out_max_value=True, **options), [2.0, 1.0])


def test_top_k():
    assert_all_same(run_op("TopKFusion", X[1], 3, outputs=2), [9.0, 4.0, 3.0], [0, 3, 2])
    assert_all_same(run_op("TopKFusion", X[1], 3, outputs=2, sorted=False), [9.0, 3.0, 4.0], [0, 2, 3])
    assert_all_same(run_op("TopKFusion", np.int8([-128, 5, 0]), [2], outputs=2), np.int8([5, 0]), [1, 2])
    assert_all_same(run_op("TopKFusion", X, 0, outputs=2, axis=-1), X[:, :0], np.zeros((2, 0), np.int32))


@pytest.mark.parametrize(
    ("version", "declared", "want"),
    [
        ("MindSpore Lite 1.5.1", (), [[7.0], [9.0]]),
        ("MindSpore Lite 2.1.0", (), [[9.0, 7.0, 7.0, 4.0]]),
        ("MindSpore Lite 1.8.0", (1, 4), [[9.0, 7.0, 7.0, 4.0]]),
        (None, (2, 1), [[7.0], [9.0]]),
    ],
)
def test_axis_0_can_mean_the_last(version, declared, want):
    g = Builder(version=version)
    outputs = g.TopKFusion(g.input("x", X.shape), 1, outputs=[g.tensor("values", declared), g.tensor("indices")])
    assert_same(dotms.Interpreter(g.build(*outputs), backend="numpy").run([X])[0], want)


@pytest.mark.parametrize(("arguments", "k"), [((), 2), ((2,), 3)])
def test_v0_top_k_uses_the_last_axis(arguments, k):
    got = run_op("TopK", X, *arguments, outputs=2, layout="1.0", k=k)
    assert_all_same(got, [[7.0, 7.0], [9.0, 4.0]], [[1, 2], [0, 3]])


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("ArgMaxFusion", (X,), {"top_k": 3}, "cannot pick 3 of 2"),
        ("ArgMinFusion", (X[:0],), {}, "cannot pick 1 of 0"),
        ("ArgMaxFusion", (X,), {"outputs": 3}, "makes 1 outputs"),
        ("TopKFusion", (X, Fed(-1)), {"outputs": 2}, "cannot pick -1"),
    ],
)
def test_invalid(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)
