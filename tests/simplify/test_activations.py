import math

import numpy as np
import pytest

import dotms
from support.layers import activate


def erf_gelu(g, x, divisor=2**0.5):
    return g.MulFusion(g.MulFusion(x, g.AddFusion(g.Erf(g.DivFusion(x, divisor)), 1.0)), 0.5)


def tanh_gelu(g, x, cubic=0.044715):
    inner = g.MulFusion(math.sqrt(2 / math.pi), g.AddFusion(x, g.MulFusion(g.PowFusion(x, 3.0), cubic)))
    return g.MulFusion(g.MulFusion(0.5, x), g.AddFusion(1.0, activate(g, inner, "TANH")))


def ramp(g, x):
    return g.AddFusion(x, 3.0, activation_type=3)


SPELLINGS = [
    (erf_gelu, "GELU"),
    (lambda g, x: g.MulFusion(g.MulFusion(x, 0.5), g.AddFusion(1.0, g.Erf(g.MulFusion(x, 0.5**0.5)))), "GELU"),
    (tanh_gelu, "GELU_TANH"),
    (lambda g, x: g.MulFusion(x, activate(g, x, "SIGMOID")), "SWISH"),
    (lambda g, x: g.DivFusion(ramp(g, x), 6.0), "HSIGMOID"),
    (lambda g, x: g.Clip(g.AddFusion(g.MulFusion(x, 1 / 6), 0.5), 0.0, 1.0), "HSIGMOID"),
    (lambda g, x: g.MulFusion(x, activate(g, x, "HSIGMOID")), "HSWISH"),
    (lambda g, x: g.MulFusion(g.MulFusion(x, ramp(g, x)), [1 / 6]), "HSWISH"),
    (lambda g, x: g.MulFusion(x, g.RealDiv(g.Clip(g.AddFusion(x, 3.0), 0.0, 6.0), 6.0)), "HSWISH"),
    (lambda g, x: g.Minimum(g.Maximum(x, 0.0), 6.0), "RELU6"),
    (lambda g, x: g.Maximum(g.MulFusion(x, 0.1), x), "LEAKY_RELU"),
    (lambda g, x: g.AddFusion(activate(g, x, "RELU"), g.MulFusion(g.Minimum(x, 0.0), 0.3)), "LEAKY_RELU"),
]
NEAR_MISSES = [
    lambda g, x: erf_gelu(g, x, divisor=1.414),
    lambda g, x: tanh_gelu(g, x, cubic=0.0447),
    lambda g, x: g.MulFusion(x, activate(g, g.MulFusion(x, 1.702), "SIGMOID")),
    lambda g, x: g.MulFusion(g.random(3, 9), activate(g, x, "SIGMOID")),
    lambda g, x: g.Clip(g.AddFusion(g.MulFusion(x, 0.2), 0.5), 0.0, 1.0),
    lambda g, x: g.Minimum(g.Maximum(x, 0.0), 6.001),
    lambda g, x: g.Maximum(g.MulFusion(x, np.linspace(0.1, 0.2, 9, dtype=np.float32)), x),
    lambda g, x: g.Maximum(g.MulFusion(x, [[[0.1]]]), x),
    lambda g, x: g.Maximum(g.MulFusion(x, 2.0), x),
    # These equal an activation except on a short interval, or because of how float32 rounds.
    lambda g, x: g.SubFusion(g.AddFusion(g.Clip(x, 0.0, 6.0), g.Clip(x, 20.0, 30.0)), g.Clip(x, 20.0, 30.01)),
    lambda g, x: g.AddFusion(g.Clip(x, 0.0, 1.01), g.Clip(g.SubFusion(x, 1.02), 0.0, 4.99)),
    lambda g, x: g.Maximum(g.SubFusion(g.AddFusion(x, 12582912.0), 12582912.0), 0.0),
]


@pytest.mark.parametrize(("spell", "name"), SPELLINGS)
def test_spellings_become_one_node(g, spell, name):
    assert g.simplified(spell(g, g.flexible(3, 90))) == [name]


@pytest.mark.parametrize("spell", NEAR_MISSES)
def test_near_misses_stay(g, spell):
    nodes = "+".join(g.simplified(spell(g, g.flexible(3, 9)))).split("+")
    assert not {"GELU", "GELU_TANH", "SWISH", "HSIGMOID", "RELU6", "LEAKY_RELU"} & set(nodes)


def test_a_bound_far_from_zero_is_not_overlooked(g):
    x = g.feed([-1e30, -1.0, 1.0, 1e30])
    assert g.simplified(g.Minimum(g.Maximum(g.MulFusion(x, 0.1), x), 1e20)) == ["LEAKY_RELU", "Minimum"]


def test_a_part_with_another_reader_is_kept_for_it(g):
    x = g.flexible(3, 9)
    gate = activate(g, x, "SIGMOID")
    assert g.simplified(g.MulFusion(x, gate), gate) == ["SIGMOID", "SWISH"]


def test_a_relu_of_minus_infinity_stays_zero(g):
    x = g.feed([-np.inf, -1.0, 2.0])
    assert g.simplified(activate(g, activate(g, x, "RELU"), "RELU")) == ["RELU"]


def test_a_bump_far_from_zero_is_kept(g):
    x = g.feed([-1.0, 5.0, 25.0, 40.0, 55.0, 90.0])
    y = g.SubFusion(g.AddFusion(x, g.Clip(g.SubFusion(x, 20.0), 0.0, 10.0)), g.Clip(g.SubFusion(x, 50.0), 0.0, 10.0))
    (got,) = dotms.Interpreter(g.build(y), backend="native").run(g.feeds)
    assert got.tolist() == [-1, 5, 30, 50, 60, 90]
