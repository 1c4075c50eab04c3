import math

import numpy as np
import pytest

import dotms
from dotms._ops.math.activation import activate
from dotms._ops.math.activation_type import ActivationType
from support import assert_same, run_op

POINTS = [-100.0, -4.0, -1.5, -0.25, 0.0, 0.25, 0.75, 2.0, 7.0, 100.0]
ATTRIBUTES = {"alpha": 0.5, "min_val": -2.0, "max_val": 3.0}
DEFINITIONS = {
    "NO_ACTIVATION": lambda x: x,
    "RELU": lambda x: max(x, 0),
    "SIGMOID": lambda x: 1 / (1 + math.exp(-x)),
    "RELU6": lambda x: min(max(x, 0), 6),
    "ELU": lambda x: x if x > 0 else 0.5 * (math.exp(x) - 1),
    "LEAKY_RELU": lambda x: x if x > 0 else 0.5 * x,
    "ABS": abs,
    "RELU1": lambda x: min(max(x, -1), 1),
    "SOFTSIGN": lambda x: x / (1 + abs(x)),
    "SOFTPLUS": lambda x: math.log(1 + math.exp(x)),
    "TANH": math.tanh,
    "SELU": lambda x: 1.05070098 * (x if x > 0 else 1.67326324 * (math.exp(x) - 1)),
    "HSWISH": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "HSIGMOID": lambda x: min(max(x + 3, 0), 6) / 6,
    "THRESHOLDRELU": lambda x: x if x > 0.5 else 0,
    "LINEAR": lambda x: x,
    "HARD_TANH": lambda x: min(max(x, -2), 3),
    "SIGN": lambda x: (x > 0) - (x < 0),
    "SWISH": lambda x: x / (1 + math.exp(-x)),
    "GELU": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "FAST_GELU": lambda x: x / (1 + math.exp(-1.702 * abs(x))) * math.exp(0.851 * (x - abs(x))),
}


def expected(name, dtype=np.float32):
    return np.array([DEFINITIONS[name](x) for x in POINTS], dtype)


@pytest.mark.parametrize("kind", ActivationType, ids=lambda kind: kind.name)
def test_each_type_follows_its_definition(kind):
    assert_same(run_op("Activation", POINTS, activation_type=kind, **ATTRIBUTES), expected(kind.name))
    half = run_op("Activation", np.float16(POINTS), activation_type=kind, **ATTRIBUTES)
    assert_same(half, expected(kind.name, np.float16), rtol=1e-3)
    scalar = run_op("Activation", np.float64(-1.5), activation_type=kind, **ATTRIBUTES)
    assert_same(scalar, expected(kind.name, np.float64)[2])


def test_approximate_gelu():
    got = run_op("Activation", [-3.0, 1.0], activation_type=ActivationType.GELU, approximate=True)
    assert_same(got, [-0.00363739, 0.841192])


def test_the_smallest_normal_float_means_no_lower_bound():
    got = run_op("Activation", [-5.0, 5.0], activation_type=16, min_val=1.17549435e-38, max_val=2.0)
    assert_same(got, [-5.0, 2.0])


def test_integer_clamps_take_bounds_beyond_their_range():
    got = run_op("Activation", np.int8([-128, 1, 127]), activation_type=16, min_val=-math.inf, max_val=4.0)
    assert_same(got, np.int8([-128, 1, 4]))


def test_activate():
    assert_same(activate(np.float32(POINTS), ActivationType.HSWISH), expected("HSWISH"))


@pytest.mark.parametrize(
    ("primitive", "layout", "attributes", "name"),
    [
        ("Elu", "current", {"alpha": 0.5}, "ELU"),
        ("LeakyRelu", "current", {"negative_slope": 0.5}, "LEAKY_RELU"),
        ("Elu", "1.0", {"alpha": 0.5}, "ELU"),
        ("LeakyReLU", "1.0", {"negative_slope": 0.5}, "LEAKY_RELU"),
        ("GeLU", "1.1", {}, "GELU"),
        ("Activation", "1.1", {"type": ActivationType.HARD_TANH}, "RELU1"),
    ],
)
def test_other_spellings(primitive, layout, attributes, name):
    assert_same(run_op(primitive, POINTS, layout=layout, **attributes), expected(name))


def test_v0_has_its_own_default_alphas():
    assert_same(run_op("Activation", [-1.0], layout="1.0", type=ActivationType.LEAKY_RELU), [-0.2])
    assert_same(run_op("Elu", [-1.0], layout="1.0"), [1 / math.e - 1])


def test_v0_has_no_gelu_type():
    with pytest.raises(dotms.UnsupportedError, match="unknown value 19"):
        run_op("Activation", [1.0], layout="1.1", type=19)


@pytest.mark.parametrize(("primitive", "layout"), [("PReLUFusion", "current"), ("PReLU", "1.0")])
@pytest.mark.parametrize(
    ("slope", "want"),
    [
        ([[[0.5]]], [[-1, 4, -3], [-4, -5, 0]]),
        ([[[1.0]], [[2.0]], [[3.0]]], [[-2, 4, -18], [-8, -20, 0]]),
        ([[1.0], [2.0]], [[-2, 4, -6], [-16, -20, 0]]),
    ],
)
def test_prelu(primitive, layout, slope, want):
    assert_same(run_op(primitive, np.float32([[-2, 4, -6], [-8, -10, 0]]), slope, layout=layout), np.float32(want))


def test_glu():
    x = np.float32([[2, 8], [0, math.log(3)]])
    assert_same(run_op("GLU", x, axis=0), [[1.0, 6.0]])
    assert_same(run_op("GLU", x.T), [[1.0], [6.0]])


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("Activation", ([1],), {"activation_type": ActivationType.SIGMOID}, "must be float"),
        ("Activation", ([1],), {"activation_type": 16, "max_val": math.nan}, "must not be NaN"),
        ("PReLUFusion", ([1.0, 2.0, 3.0], [1.0, 2.0]), {}, "do not broadcast"),
        ("GLU", ([1.0, 2.0, 3.0],), {}, "cannot be halved"),
    ],
)
def test_invalid(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)


def test_prelu_keeps_the_dtype_of_its_input():
    assert_same(run_op("PReLUFusion", np.float16(-2), 0.5), np.float16(-1))
