"""Products skip the zeros of their input, when there are enough of them."""

import numpy as np
import pytest

import dotms
from dotms._native.assembler import Assembler
from support.layers import ENDINGS, convolve, finish, finish_randomly, shape_of
from support.trial import INSTRUCTION_SETS, Trial, run_natively


def thinned(g, density, *shape):
    return g.normal(*shape) * (g.rng.random(shape) < density)


@pytest.mark.parametrize("seed", range(30))
def test_products(seed):
    g = Trial(seed)
    rows, depth = g.pick(2, 3, 4, 5, 13, 64, 131), g.pick(32, 63, 64, 65, 128, 200, 1100)
    columns = g.pick(16, 32, 48, 64, 70, 96, 112, 128, 130, 192, 256, 320)
    x = g.feed(thinned(g, g.pick(0, 0.02, 0.2, 0.4), rows, depth))
    y = g.MatMulFusion(x, g.weights(columns, depth), *[g.normal(columns)] * g.chance(), transpose_b=True)
    g.check(finish_randomly(g, y, (rows, columns)), only=["Gemm"])


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_whole_epilogue_with_a_residual_that_is_overwritten(ending):
    g = Trial()
    y = g.MatMulFusion(g.feed(thinned(g, 0.2, 7, 100)), g.normal(100, 128), g.normal(128))
    y = g.AddFusion(y, g.Neg(g.random(7, 128)))
    g.check(g.Softmax(finish(g, y, (7, 128), ending), axis=[1]), tolerance=1e-4)


@pytest.mark.parametrize(("kernel", "stride", "group"), [(1, 1, 1), (1, 2, 1), (3, 2, 1), (5, 1, 2), (1, 1, 2)])
def test_convolutions(kernel, stride, group):
    g = Trial()
    y = convolve(g, g.feed(thinned(g, 0.2, 2, 11, 9, 64)), 64, 128, kernel, group, stride=[stride, stride])
    g.check(finish(g, y, shape_of(g, y), "RELU", residual=True), only=["Gemm"])


def test_both_ends_of_a_bottleneck():
    g = Trial()
    wide = convolve(g, g.feed(thinned(g, 0.2, 1, 33, 33, 40)), 40, 64)
    filtered = g.Conv2DFusion(wide, g.weights(64, 3, 3, 1), g.normal(64) - 2, group=64, activation_type=1)
    g.check(convolve(g, filtered, 64, 64), only=["Bottleneck"])


def test_blocks_of_rows_decide_for_themselves():
    g = Trial()
    x = np.concatenate([thinned(g, density, 100, 70) for density in (0.1, 1, 0, 0.6, 0.3)])
    g.check(g.MatMulFusion(g.feed(x), g.normal(70, 64)))


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_inputs_are_no_zeros(special):
    g = Trial()
    x = thinned(g, 0.1, 9, 80)
    x[4, 70] = special
    g.check(g.MatMulFusion(g.feed(x), g.normal(80, 64)))


def zero_times_infinity(isa):
    g = Trial()
    x, weight = thinned(g, 0.1, 6, 80), g.normal(80, 64)
    x[:, 70], weight[70, 5] = 0, np.inf
    return run_natively(dotms.load(g.build(g.MatMulFusion(g.feed(x), weight))), g.feeds, isa)[0][0]


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_zero_times_an_infinite_weight_is_nan(isa):
    assert (np.isnan(zero_times_infinity(isa)) == (np.arange(64) == 5)).all()


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_zeros_are_really_skipped(isa, monkeypatch):
    """With the check of the weights blinded, the infinite one shows whether it is read."""
    emit = Assembler.emit

    def blind_emit(asm, kernel, *arguments, **fields):
        return emit(asm, kernel, *arguments, **fields | ({"length": 1} if kernel == "ReduceRows" else {}))

    monkeypatch.setattr(Assembler, "emit", blind_emit)
    assert np.isfinite(zero_times_infinity(isa)).all()
