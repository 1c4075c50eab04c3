"""A layer may be lowered by repeating an earlier one. Layers that only look alike must keep their own results."""

import numpy as np
import pytest

import dotms
from dotms._native import lower as lowering
from support.layers import convolve, feed_int8, int8_parameters, quantized
from support.trial import Trial

SHAPE = (2, 12, 12, 16)
LAYERS = {
    "product": lambda g, x: convolve(g, x, 16, 16, 1, 2),
    "3x3": lambda g, x: g.PReLUFusion(convolve(g, x, 16, 16, 3), g.normal(16)),
    "depthwise": lambda g, x: convolve(g, x, 16, 16, 3, 16),
    "deconvolution": lambda g, x: g.Conv2dTransposeFusion(x, g.normal(16, 2, 2, 3), g.normal(3), stride=[2, 2]),
    "depthwise deconvolution": lambda g, x: g.Conv2dTransposeFusion(x, g.normal(16, 3, 3, 1), group=16),
    "constant view": lambda g, x: g.MatMulFusion(x, g.normal(2, 1, 16, 16), transpose_b=True),
    "per channel": lambda g, x: g.MulFusion(x, g.normal(16)),
    "one index": lambda g, x: g.Gather(x, g.between(-13, 12), 1),
    "many indices": lambda g, x: g.Gather(x, g.between(0, 11, 200), 1),
    "window": lambda g, x: g.SliceFusion(x, [0, g.between(0, 8)], [2, 4]),
    "permutation": lambda g, x: g.Abs(g.Transpose(x, g.pick([0, 2, 1, 3], [0, 1, 2, 3]))),
    "padding": lambda g, x: g.PadFusion(x, [0, 0, *g.rng.permutation(4).tolist(), 0, 0], g.normal()),
    "axis": lambda g, x: g.ReduceFusion(x, [g.pick(1, 2)]),
    "same or other": lambda g, x: g.SubFusion(x, g.pick(x, g.Neg(x))),
    "int8": lambda g, _: quantized(g, "FullConnection", feed_int8(g, 3, 8), *int8_parameters(g, (5, 8))),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_that_differ_in_their_constants_and_inputs(layer):
    g = Trial()
    inputs = [g.random(*SHAPE), g.random(*SHAPE), g.Abs(g.random(*SHAPE))]
    inputs += [g.ReverseV2(x, axis=[2]) for x in inputs[:2]]
    assert g.check(*(LAYERS[layer](g, x) for x in [*inputs, inputs[0]]), steps=1)


def test_like_layers_are_lowered_once(monkeypatch):
    lowered, lower = [], lowering.lower
    monkeypatch.setattr(lowering, "lower", lambda asm, op, inputs: lowered.append(op) or lower(asm, op, inputs))
    g = Trial()
    y = g.random(4, 16)
    for _ in range(6):
        y = g.MatMulFusion(y, g.weights(16, 16))
    g.check(y, only=["Gemm"] * 6, setups=[("baseline", 1)])
    assert len(lowered) == 1


def test_an_index_that_is_part_of_a_large_constant_is_read_for_each_layer():
    g = Trial()
    x, table = g.feed(np.arange(9, dtype=np.float32), declared=[-1]), np.arange(5000, dtype=np.int32)
    starts = [g.SubFusion(g.Shape(x), offset) for offset in (2, 5)]
    picked = [g.Gather(x, g.SliceFusion(table, start, [1]), 0) for start in starts]
    assert [y.tolist() for y in dotms.Interpreter(g.build(*picked), backend="native").run(g.feeds)] == [[7], [4]]
