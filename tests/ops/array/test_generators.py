import numpy as np
import pytest

import dotms
from support import Builder, assert_same, run_op


@pytest.mark.parametrize("value", [np.float64(1.5), np.float32([-2]), np.int64(2**40), np.True_, b"ab"])
@pytest.mark.parametrize("shape", [(), (2, 3), (2, 0)])
def test_fill_repeats_any_value(value, shape):
    want = np.full(shape, np.ravel(value)[0])
    assert_same(run_op("Fill", value, np.int32(shape)), want)
    assert_same(run_op("FillV2", np.int64(shape), value, unknown="fed sizes"), want)


@pytest.mark.parametrize("layout", ["1.0", "1.1"])
def test_v0_fill_takes_its_shape_from_the_field_unless_there_is_an_input(layout):
    assert_same(run_op("Fill", [2.5], dims=[1, 2], layout=layout), [[2.5, 2.5]])
    assert_same(run_op("Fill", [2.5], [3], dims=[1, 2], layout=layout), [2.5, 2.5, 2.5])


@pytest.mark.parametrize("layout", ["current", "1.1"])
@pytest.mark.parametrize(
    ("code", "value", "want"),
    [
        (43, 1.5, np.float32(1.5)),
        (42, -np.inf, np.float16(-np.inf)),
        (34, -7.9, np.int32(-7)),
        (34, 2.0**31, np.int32(2**31 - 1)),
        (35, -np.inf, np.int64(-(2**63))),
        (30, 2.0, np.True_),
    ],
)
def test_constant_of_shape_converts_its_value(layout, code, value, want):
    got = run_op("ConstantOfShape", [2, 1], data_type=code, value=[value], layout=layout, unknown="fed sizes")
    assert_same(got, np.full((2, 1), want))


@pytest.mark.parametrize(("bits", "value"), [(0x3FC00000, 1.5), (0, 0.0)])
def test_release_1_0_kept_the_constant_in_the_first_slot(bits, value):
    assert_same(run_op("ConstantOfShape", [2], data_type=bits, layout="1.0", unknown="fed sizes"), [value, value])


@pytest.mark.parametrize("layout", ["current", "1.0"])
@pytest.mark.parametrize("x", [np.float32([[np.nan, np.inf]]), np.int8(4), np.array([True, False]), np.float16([])])
def test_zeros_and_ones_like(layout, x):
    assert_same(run_op("ZerosLike", x, layout=layout), np.zeros_like(x))
    assert_same(run_op("OnesLike", x, layout=layout), np.ones_like(x))


def test_a_filled_shape_keeps_its_names():
    g = Builder()
    x = g.input("x", (-1, 3))
    shapes = dotms.load(g.build(g.Fill(1.0, g.Size(x)))).infer_shapes()
    assert shapes.outputs[0].shape == (f"3*{shapes.inputs[0].shape[0]}",)


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("Fill", ([1.0, 2.0], [2]), {}, "value must be a scalar"),
        ("Fill", (1.0, [2, -1]), {}, "negative size"),
        ("Fill", (1.0, [2.0]), {}, "shape must be integer"),
        ("FillV2", ([[2]], 1.0), {}, "shape must be a vector"),
        ("ConstantOfShape", ([2],), {"data_type": 43}, "one number, not 0"),
        ("ConstantOfShape", ([2],), {"data_type": 34, "value": [np.nan]}, "cannot hold the value NaN"),
        ("ConstantOfShape", ([2],), {"data_type": 12, "value": [1]}, "must not be string"),
        ("ZerosLike", (["a"],), {}, "not string"),
    ],
)
def test_errors(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)


def test_a_huge_shape_is_refused_before_it_is_allocated():
    with pytest.raises(dotms.LimitError, match="max_memory"):
        run_op("FillV2", [2**20, 2**20], 1.0)
