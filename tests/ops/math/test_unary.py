import math

import numpy as np
import pytest

import dotms
from dotms._ops.numerics import erf
from support import Fed, assert_same, run_op

SIGNED, POSITIVE = [-2.5, -0.75, 0.0, 0.5, 1.5, 3.25], [0.25, 0.5, 1.0]
BOTH, CURRENT, V0 = ("current", "1.1"), ("current",), ("1.0",)
DEFINITIONS = {
    "Abs": (abs, SIGNED, BOTH),
    "Neg": (lambda x: -x, SIGNED, BOTH),
    "Square": (lambda x: x * x, SIGNED, BOTH),
    "Ceil": (math.ceil, SIGNED, BOTH),
    "Floor": (math.floor, SIGNED, BOTH),
    "Round": (round, SIGNED, BOTH),
    "Sin": (math.sin, SIGNED, BOTH),
    "Cos": (math.cos, SIGNED, BOTH),
    "Sqrt": (math.sqrt, POSITIVE, BOTH),
    "Rsqrt": (lambda x: x**-0.5, POSITIVE, BOTH),
    "Reciprocal": (lambda x: 1 / x, POSITIVE, BOTH),
    "Log": (math.log, POSITIVE, BOTH),
    "Log1p": (math.log1p, POSITIVE, CURRENT),
    "Erf": (math.erf, SIGNED, CURRENT),
    "ExpFusion": (math.exp, SIGNED, CURRENT),
    "Exp": (math.exp, SIGNED, V0),
    "Tan": (math.tan, SIGNED, V0),
    "Atan": (math.atan, SIGNED, V0),
    "Asin": (math.asin, POSITIVE, V0),
}


@pytest.mark.parametrize("primitive", DEFINITIONS)
def test_each_follows_its_definition(primitive):
    function, points, layouts = DEFINITIONS[primitive]
    want = [function(x) for x in points]
    assert_same(run_op(primitive, points, layout=layouts[0]), np.float32(want))
    assert_same(run_op(primitive, np.float16(points[1]), layout=layouts[-1]), np.float16(want[1]), rtol=1e-3)


@pytest.mark.parametrize("primitive", ["Abs", "Neg", "Square", "Ceil", "Floor", "Round"])
def test_integers_stay_exact(primitive):
    points = [-3, 2**30 + 1]
    assert_same(run_op(primitive, np.int64(points)), np.int64([DEFINITIONS[primitive][0](x) for x in points]))


def test_values_outside_the_domain():
    assert_same(run_op("Sqrt", [-1.0]), [math.nan])
    assert_same(run_op("Log", [0.0]), [-math.inf])
    assert_same(run_op("Erf", [-math.inf, math.nan, 1e30]), [-1.0, math.nan, 1.0])
    assert_same(run_op("IsFinite", [1.0, math.inf, math.nan]), [True, False, False])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_accurate_to_rounding(dtype):
    x = np.concatenate([np.linspace(-7, 7, 20_001), np.geomspace(1e-30, 1, 2_000)]).astype(dtype)
    assert_same(erf(x), dtype([math.erf(point) for point in x]), rtol=3 * np.finfo(dtype).eps, atol=0)


def test_exp_with_base_scale_and_shift():
    assert_same(run_op("ExpFusion", [0.0, 1.0], base=2.0), [1.0, 2.0])
    assert_same(run_op("ExpFusion", [0.0, 1.0], base=2.0, scale=3.0, shift=1.0), [2.0, 16.0])


@pytest.mark.parametrize("layout", BOTH)
def test_clip(layout):
    assert_same(run_op("Clip", [-5.0, 0.5, 5.0], layout=layout, min=-1.0, max=2.0), [-1.0, 0.5, 2.0])


def test_clip_inputs_override_attributes():
    assert_same(run_op("Clip", [-5, 0, 5], -3, min=-1.0, max=1e30), [-3, 0, 5])
    assert_same(run_op("Clip", -5.0, [[-3.0]], 4.0), -3.0)


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("Sqrt", ([4],), {}, "must be float"),
        ("ExpFusion", ([1.0],), {"base": 0.0}, "base must be positive"),
        ("Clip", ([1.0], [1.0, 2.0]), {}, "min must be a scalar"),
        ("Clip", ([1],), {"max": math.nan}, "max must not be NaN"),
        ("Clip", ([1], Fed(math.nan)), {}, "must not be NaN"),
    ],
)
def test_invalid(primitive, arguments, attributes, message):
    with pytest.raises(dotms.Error, match=message):
        run_op(primitive, *arguments, **attributes)
