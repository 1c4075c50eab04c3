import math
import operator

import numpy as np
import pytest

import dotms
from support import assert_same, run_op

COMPARISONS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}


@pytest.mark.parametrize("layout", ["current", "1.1"])
@pytest.mark.parametrize("primitive", COMPARISONS)
def test_comparisons_broadcast(primitive, layout):
    rows, columns = [1.0, 2.0], [1.0, 1.5, 3.0, math.nan]
    want = [[COMPARISONS[primitive](a, b) for b in columns] for a in rows]
    assert_same(run_op(primitive, [[a] for a in rows], columns, layout=layout), want)


@pytest.mark.parametrize("dtype", [np.float32, np.bool_])
@pytest.mark.parametrize("primitive", COMPARISONS)
def test_release_1_0_gives_the_declared_type(primitive, dtype):
    got = run_op(primitive, [1.0, 2.0, 3.0], 2.0, layout="1.0", outputs=lambda g: [g.tensor("y", dtype=dtype)])
    assert_same(got, dtype([COMPARISONS[primitive](a, 2) for a in (1, 2, 3)]))


def test_strings_can_be_equal_but_have_no_order():
    assert_same(run_op("Equal", ["a", "b"], ["b"]), [False, True])
    with pytest.raises(dotms.InvalidModelError, match="not string"):
        run_op("Less", ["a"], ["b"])


@pytest.mark.parametrize("dtype", [np.bool_, np.int32, np.float32])
@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_logic_keeps_the_dtype(layout, dtype):
    a, b = dtype([[0], [2]]), dtype([0, 1])
    assert_same(run_op("LogicalAnd", a, b, layout=layout), dtype([[0, 0], [0, 1]]))
    assert_same(run_op("LogicalOr", a, b, layout=layout), dtype([[0, 1], [1, 1]]))
    assert_same(run_op("LogicalNot", a, layout=layout), dtype([[1], [0]]))


def test_v0_xor():
    assert_same(run_op("LogicalXor", [[False], [True]], [False, True], layout="1.1"), [[False, True], [True, False]])
