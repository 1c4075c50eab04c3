import itertools

import numpy as np
import pytest

from dotms._ir.dtypes import code_of
from support.layers import ACTIVATIONS, FUSED_ACTIVATIONS, activate
from support.trial import Trial

ARITHMETIC = ["AddFusion", "SubFusion", "MulFusion", "Maximum", "Minimum"]
COMPARISONS = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]
LOGIC = ["LogicalAnd", "LogicalOr"]
PRIMITIVES = {
    np.float32: [*ARITHMETIC, "DivFusion", "RealDiv", "SquaredDifference", *COMPARISONS],
    np.int32: [*ARITHMETIC, *COMPARISONS, *LOGIC],
    np.int8: COMPARISONS,
    np.uint8: COMPARISONS,
    np.bool_: ["Equal", "NotEqual", *LOGIC],
}
SPECIAL_FLOATS = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5, -7, 1e30, -1e30])


def special_values(dtype):
    if dtype is np.float32:
        return SPECIAL_FLOATS
    if dtype is np.bool_:
        return np.array([False, True])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 100, -1]).astype(dtype)


@pytest.mark.parametrize("dtype", PRIMITIVES)
def test_every_operation_on_every_pair_of_special_values_is_exact(dtype):
    g, values = Trial(), special_values(dtype)
    a, b = g.feed(values[:, np.newaxis]), g.feed(values)
    results = [g.node(primitive, a, b) for primitive in PRIMITIVES[dtype]]
    if dtype in (np.int32, np.bool_):
        results.append(g.LogicalNot(b))
    assert g.check(*results, tolerance=0) == {"Pointwise"}


@pytest.mark.parametrize("seed", range(40))
def test_broadcasting(seed):
    g = Trial(seed)
    dtype = g.pick(np.float32, *PRIMITIVES)
    shape = g.pick(g.between(1, 9, g.between(0, 4)), [2, 3] * 4, [3, g.between(20, 90), g.between(2, 70)], [5, 2051])

    def operand():
        return g.array([g.pick(size, size, 1) for size in shape[g.pick(0, 0, 1, 2) :]], dtype)

    g.check(g.node(g.pick(*PRIMITIVES[dtype]), g.feed(operand()), g.sometimes_fed(operand())), ran=["Pointwise"])


@pytest.mark.parametrize("channels", [3, 24, 255])
@pytest.mark.parametrize("pixels", [97, 1024, 1500])
def test_per_channel_operands(pixels, channels):
    g = Trial()
    x, gates = g.random(2, pixels, channels), g.random(2, 1, channels)
    g.check(g.SubFusion(g.normal(channels), g.MulFusion(x, gates)), ran=["Pointwise"], tolerance=0)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_arithmetic_and_an_activation_take_one_pass(name):
    g = Trial()
    g.check(activate(g, g.MulFusion(g.random(3, 1111), g.random(3, 1)), name), only=["Pointwise"])


def test_clamps_keep_nan():
    g = Trial()
    x = g.feed(SPECIAL_FLOATS)
    sums = [g.AddFusion(x, x, activation_type=kind) for kind in FUSED_ACTIVATIONS]
    g.check(*sums, *(activate(g, x, name) for name in ("RELU", "RELU1", "HARD_TANH", "LINEAR")), tolerance=0)


def test_a_function_of_a_repeated_element():
    g = Trial()
    x = g.BroadcastTo(g.random(3, 1), shape=[3, 50])
    g.check(activate(g, x, "TANH"), g.Neg(x), only=["Pointwise"] * 2)


def test_casts():
    g = Trial()
    sources = [g.feed(special_values(dtype)) for dtype in (np.int32, np.int8, np.uint8, np.bool_)]
    sources.append(g.feed(np.float32([0, -0.0, 0.5, -0.99, 1.5, -2.5, 2e9, -2e9, 7])))
    codes = [code_of(np.dtype(dtype)) for dtype in (np.float32, np.int32, np.bool_)]
    g.check(*itertools.starmap(g.Cast, itertools.product(sources, codes)), ran=["Pointwise"], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_choices(dtype):
    g = Trial()
    a, b = (g.feed(g.array((7, 37), dtype)) for _ in range(2))
    whole, rows, one = (g.feed(g.array(shape, bool)) for shape in [(7, 37), (7, 1), (1, 1, 1)])
    wheres = [g.Where(whole, a, b), g.Where(rows, g.array((), dtype), b), g.Where(one, a, g.array([37], dtype))]
    g.check(*wheres, g.Select(whole, b, a), g.Select(one, a, b), ran=["Pointwise"], tolerance=0)


def test_slopes_and_scales():
    g = Trial()
    x = g.random(2, 5, 19)
    g.check(
        g.PReLUFusion(x, g.random(19, 1, 1)),
        g.PReLUFusion(x, g.random(1)),
        g.ScaleFusion(x, g.random(5), g.random(5), axis=1, activation_type=3),
        g.ScaleFusion(x, g.random(5, 19), axis=-2, activation_type=1),
        ran=["Pointwise"],
    )
