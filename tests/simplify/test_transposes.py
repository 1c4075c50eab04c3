import numpy as np
import pytest

import dotms
from support.layers import TO_NCHW, TO_NHWC, activate, convolve, quantized

SHAPE = (2, 5, 6, 4)


def image(g):
    return g.flexible(*SHAPE, axes=(0, 1, 2))


def channels_first(g):
    return g.Transpose(image(g), TO_NCHW)


BETWEEN = [
    (lambda g, x: x, []),
    (lambda g, x: activate(g, x, "SIGMOID"), ["SIGMOID"]),
    (lambda g, x: g.Clip(x, 0.0, 1.0), ["HARD_TANH"]),
    (lambda g, x: g.MulFusion(x, g.normal(4, 1, 1)), ["Mul"]),
    (lambda g, x: g.SubFusion(g.normal(1, 4, 5, 6), x), ["Sub"]),
    (lambda g, x: g.Less(x, g.normal(6)), ["Less"]),
    (lambda g, x: g.Eltwise(x, channels_first(g), mode=1), ["Add"]),
    (lambda g, x: g.Concat(x, channels_first(g), x, axis=1), ["Concat"]),
    (lambda g, x: g.Concat(x, g.normal(2, 4, 5, 1), axis=-1), ["Concat"]),
    (lambda g, x: g.Softmax(x, axis=[1]), ["Softmax"]),
    (lambda g, x: g.Softmax(x, axis=[-1]), ["Softmax"]),
    (lambda g, x: g.PadFusion(x, [0, 0, 0, 1, 2, 3, 1, 0], 1.5), ["Pad"]),
    (lambda g, x: g.PadFusion(x, [[0, 0], [0, 0], [1, 2], [3, 0]], padding_mode=1), ["Pad"]),
    (lambda g, x: g.ReduceFusion(x, [2, -1], keep_dims=True), ["Reduce"]),
    (lambda g, x: g.ReduceFusion(x, keep_dims=True, mode=1), ["Reduce"]),
]


@pytest.mark.parametrize(("between", "nodes"), BETWEEN)
def test_transposes_cancel_across(g, between, nodes):
    assert g.simplified(g.Transpose(between(g, channels_first(g)), TO_NHWC)) == nodes


def test_transposes_cancel_across_a_scale_of_channels(g):
    y = g.ScaleFusion(channels_first(g), g.normal(4), g.normal(4), axis=1)
    assert g.simplified(g.Transpose(y, TO_NHWC)) == ["Mul", "Add"]


def test_two_transposes_become_one(g):
    assert g.simplified(g.Transpose(channels_first(g), [3, 1, 0, 2])) == ["Transpose"]


def test_a_reduction_that_drops_axes(g):
    assert g.simplified(g.ReduceFusion(channels_first(g), [2, 3]))[0] == "Reduce"


def test_a_small_operand_is_transposed_instead(g):
    y = g.MulFusion(channels_first(g), g.random(4, 1, 1))
    assert g.simplified(g.Transpose(y, TO_NHWC)) == ["Regroup", "Transpose", "Mul"]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda g, x: g.AddFusion(x, g.random(2, 4, 5, 6)), "Add"),
        (lambda g, x: g.AddFusion(x, g.normal(3, 1, 1, 1, 1)), "Add"),
        (lambda g, x: g.ReduceFusion(x, [2], reduce_to_end=True, coeff=2.0), "Reduce"),
        (lambda g, x: g.PadFusion(x, [0, 0, 0, 0, 1, 1, 1, 1], g.feed(2.0)), "Pad"),
    ],
)
def test_a_transpose_stays_above(g, make, name):
    assert g.simplified(make(g, channels_first(g))) == ["Transpose", name]


def test_a_permutation_that_is_an_input_is_left_alone(g):
    y = g.Abs(g.Transpose(channels_first(g), g.feed(np.int32(TO_NHWC))))
    assert g.simplified(y) == ["Transpose", "Transpose", "Abs"]


def test_a_converted_block_loses_its_inner_transposes(g):
    def layer(x, kernel=1):
        return g.Transpose(convolve(g, g.Transpose(x, TO_NHWC), 4, 4, kernel), TO_NCHW)

    first = layer(g.flexible(2, 4, 5, 6, axes=(0, 2, 3)))
    first = g.AddFusion(g.MulFusion(first, g.normal(1, 4, 1, 1)), g.normal(1, 4, 1, 1))
    first = g.Maximum(g.MulFusion(first, 0.1), first)
    gates = activate(g, layer(g.ReduceFusion(first, [2, 3], keep_dims=True)), "HSIGMOID")
    y = activate(g, g.AddFusion(layer(g.MulFusion(gates, first), 3), first), "RELU")
    inner = ["Conv2D+LEAKY_RELU", "Reduce", "Conv2D+HSIGMOID", "Mul", "Conv2D+residual+RELU"]
    assert g.simplified(y) == ["Transpose", *inner, "Transpose"]


def test_transposes_cancel_across_quantized_nodes(g):
    x = g.input("x", (2, 3, 4, 5), np.int8, quant=[(0.1, 0)])
    x = g.Transpose(x, [0, 3, 1, 2], outputs=[g.tensor(dtype=np.int8, quant=[(0.1, 0)])])
    y = quantized(g, "Abs", x)
    nodes = dotms.explain(g.build(g.Transpose(y, [0, 2, 3, 1]))).split("Program")[0]
    assert "Abs" in nodes
    assert "Transpose" not in nodes
