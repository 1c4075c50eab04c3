import numpy as np
import pytest

import dotms
from support import Fed, assert_same, run_op


def counting(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 7 - 3).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    ("a", "b", "formula"),
    [
        ((2, 3), (3, 4), "mk,kn->mn"),
        ((5, 2, 3), (3, 4), "bmk,kn->bmn"),
        ((2, 1, 2, 3), (3, 3, 4), "axmk,bkn->abmn"),
        ((3,), (2, 3, 4), "k,bkn->bn"),
        ((2, 3), (3,), "mk,k->m"),
        ((3,), (3,), "k,k->"),
        ((2, 0), (0, 4), "mk,kn->mn"),
        ((0, 2, 3), (1, 3, 4), "bmk,xkn->bmn"),
    ],
)
def test_matmul_follows_numpy(a, b, formula, dtype):
    a, b = counting(*a, dtype=dtype), counting(*b, dtype=dtype)
    assert_same(run_op("MatMulFusion", a, Fed(b)), np.einsum(formula, a, b))


@pytest.mark.parametrize(("name", "layout"), [("MatMulFusion", "current"), ("MatMul", "1.1"), ("MatMul", "1.0")])
def test_transposes_and_bias(name, layout):
    a, b, bias = counting(2, 3, 5), counting(4, 3), counting(1, 4)
    got = run_op(name, a, b, bias, layout=layout, transpose_a=True, transpose_b=True)
    assert_same(got, np.einsum("bkm,nk->bmn", a, b) + bias)


def test_the_activation_follows_the_bias():
    got = run_op("MatMulFusion", [[2.0]], [[-1.0, 1.0, 3.0]], [1.0, 1.0, 1.0], activation_type=3)
    assert_same(got, [[0.0, 3.0, 6.0]])


def test_a_batch_that_divides_the_other_is_repeated_in_place():
    two, four = np.float32([1, 10]).reshape(2, 1, 1), np.float32([1, 2, 3, 4]).reshape(4, 1, 1)
    for a, b in ((two, four), (four, two)):
        assert_same(run_op("MatMulFusion", a, b).ravel(), [1.0, 2.0, 30.0, 40.0])


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
@pytest.mark.parametrize(
    ("depth", "attributes", "rows"),
    [(6, {"axis": 1}, (4,)), (12, {"use_axis": True, "axis": 1}, (2,)), (4, {"use_axis": True, "axis": 2}, (2, 3))],
)
def test_full_connection(layout, depth, attributes, rows):
    x, weight, bias = counting(2, 3, 4), counting(5, depth), counting(5)
    want = np.maximum((x.reshape(*rows, 1, depth) * weight).sum(-1) + bias, 0)
    assert_same(run_op("FullConnection", x, weight, bias, layout=layout, activation_type=1, **attributes), want)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("MatMulFusion", [(2, 3), (4, 2)], {}, "inner sizes must be equal"),
        ("MatMulFusion", [(2, 1, 1), (3, 1, 1)], {}, "batch sizes 2 and 3"),
        ("MatMulFusion", [(), (1, 1)], {}, "must not be scalars"),
        ("MatMulFusion", [(2, 3), (3, 4), (2,)], {}, "bias must have 4 elements"),
        ("FullConnection", [(2, 3), (1, 4)], {}, "does not divide into rows of 4"),
        ("FullConnection", [(2, 3), (1, 6)], {"use_axis": True}, "axis must be from 1 to 2"),
        ("FullConnection", [(2, 3), (1, 6)], {"use_axis": True, "axis": 1}, "are 3 and 6"),
    ],
)
def test_errors(name, shapes, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(name, *(np.ones(shape, np.float32) for shape in shapes), **attributes)
