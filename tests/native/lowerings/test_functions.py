"""The elementary functions against their definitions in float64, over the whole range of float32."""

import math

import numpy as np
import pytest

from support.layers import ACTIVATIONS, activate
from support.trial import INSTRUCTION_SETS, Trial, run_natively

SMALLEST, LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
SIZES = np.concatenate([np.geomspace(SMALLEST, LARGEST, 4000), np.linspace(0, 12, 4001)[1:], np.linspace(12, 110, 999)])
GRID = np.concatenate([-SIZES, [0], SIZES]).astype(np.float32)
erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# The definition, the relative error, and the absolute error that is allowed beside it.
FUNCTIONS = {
    "ExpFusion": (np.exp, 4e-7, 0),
    "Erf": (erf, 6e-7, 0),
    "Sqrt": (np.sqrt, 1e-7, 0),
    "Rsqrt": (lambda x: 1 / np.sqrt(x), 2e-7, 0),
    "Reciprocal": (lambda x: 1 / x, 1e-7, 0),
    "Square": (np.square, 1e-7, 0),
    "Abs": (np.abs, 0, 0),
    "Neg": (np.negative, 0, 0),
    "Log": (np.log, 3e-7, 0),
    "Log1p": (np.log1p, 4e-7, 0),
    "Sin": (np.sin, 2e-7, 1e-9),
    "Cos": (np.cos, 2e-7, 1e-9),
    "Floor": (np.floor, 0, 0),
    "Ceil": (np.ceil, 0, 0),
    "Round": (np.rint, 0, 0),
    "TANH": (np.tanh, 6e-7, 0),
    "SIGMOID": (sigmoid, 1e-5, 0),
    "SWISH": (lambda x: x * sigmoid(x), 1e-5, 1e-35),
    "ELU": (lambda x: np.where(x > 0, x, 0.7 * np.expm1(x)), 1e-7, 2e-7),
    "LEAKY_RELU": (lambda x: np.where(x > 0, x, 0.2 * x), 2e-7, 0),
    "HSIGMOID": (lambda x: np.clip(x / 6 + 0.5, 0, 1), 3e-7, 0),
    "HSWISH": (lambda x: x * np.clip(x / 6 + 0.5, 0, 1), 3e-7, 0),
    "GELU": (lambda x: x * (1 + erf(x / math.sqrt(2))) / 2, 4e-7, 4e-7),
    "GELU_TANH": (lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)), 1e-6, 1e-7),
}


def results(name, x):
    g = Trial()
    model = g.build(activate(g, g.feed(x), name) if name in ACTIVATIONS else g.node(name, g.feed(x)))
    for isa in INSTRUCTION_SETS:
        (y,), kernels = run_natively(model, g.feeds, isa)
        assert kernels == ["Pointwise"]
        yield y


@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy(name):
    definition, relative, absolute = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        exact = definition(GRID.astype(float))
        exact = np.where(np.abs(exact) > LARGEST, exact * np.inf, exact)
    for y in results(name, GRID):
        np.testing.assert_allclose(y, exact, rtol=relative, atol=absolute + 2 * SMALLEST)  # Subnormals become zero.


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nan_and_the_limits_at_infinity(name):
    x = np.float32([np.nan, np.inf, -np.inf])
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name][0](x.astype(float))
    count = 2 if name == "GELU" else 3  # Its formula gives NaN at minus infinity, where its limit is 0.
    for y in results(name, x):
        np.testing.assert_allclose(y[:count], exact[:count], rtol=1e-6, atol=SMALLEST)


@pytest.mark.parametrize("name", ["Floor", "Ceil", "Round"])
def test_rounding_at_halves_and_where_floats_become_whole(name):
    middles = np.float32([*np.arange(-8, 8) / 2, *(sign * 2.0**power for sign in (1, -1) for power in (22, 23, 24))])
    x = np.concatenate([middles, *(np.nextafter(middles[middles != 0], np.float32(end)) for end in (-np.inf, np.inf))])
    for y in results(name, x):
        np.testing.assert_array_equal(y, FUNCTIONS[name][0](x.astype(float)))


@pytest.mark.parametrize("name", ["Sin", "Cos"])
def test_angles_near_multiples_of_a_right_angle(name):
    x = (np.arange(-6000, 6000) * (np.pi / 2)).astype(np.float32)
    for y in results(name, x):
        np.testing.assert_allclose(y, FUNCTIONS[name][0](x.astype(float)), rtol=2e-7, atol=1e-10)


def test_the_accuracy_of_powers():
    g = Trial()
    bases, exponents = np.geomspace(1e-4, 1e4, 1001, dtype=np.float32), np.linspace(-9, 9, 181, dtype=np.float32)
    model = g.build(g.PowFusion(g.feed(bases), g.feed(exponents[:, np.newaxis])))
    for isa in INSTRUCTION_SETS:
        (y,), kernels = run_natively(model, g.feeds, isa)
        assert kernels == ["Pointwise"]
        np.testing.assert_allclose(y, bases.astype(float) ** exponents[:, np.newaxis], rtol=3e-6)


def test_the_caller_keeps_its_subnormal_numbers():
    list(results("Neg", GRID))
    assert np.float32(SMALLEST) / np.float32(4) > 0


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_elu_keeps_its_precision_near_zero(isa):
    g, x = Trial(), -np.logspace(-12, 0, 100, dtype=np.float32)
    model = g.build(g.Activation(g.feed(x), activation_type=4, alpha=1.0))
    np.testing.assert_allclose(run_natively(model, g.feeds, isa)[0][0], np.expm1(np.float64(x)), rtol=2e-6)
