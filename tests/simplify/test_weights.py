import numpy as np
import pytest

from support.layers import SAME, convolve

LAYERS = [
    (lambda g, x: convolve(g, x, 4, 4, 3), "Conv2D"),
    (lambda g, x: g.Conv2DFusion(x, g.weights(4, 3, 3, 1), group=4), "Conv2D"),
    (lambda g, x: g.Conv2dTransposeFusion(x, g.weights(4, 2, 2, 4), g.normal(4)), "Conv2dTranspose"),
    (lambda g, x: g.Conv2dTransposeFusion(x, g.weights(4, 4, 4, 1), group=4), "Conv2dTranspose"),
    (lambda g, x: g.FullConnection(x, g.weights(4, 16), g.normal(1, 4)), "FullConnection"),
    (lambda g, x: g.MatMulFusion(x, g.normal(4, 4)), "MatMul"),
    (lambda g, x: g.MatMulFusion(x, g.normal(4, 4, 4), g.normal(4), transpose_b=True), "MatMul"),
    (lambda g, x: g.LayerNormFusion(x, *g.normal(2, 4), begin_norm_axis=1, begin_params_axis=3), "LayerNorm"),
]


def image(g):
    """Its last three sizes are equal, so that no mix-up of axes can show as an error and be passed over."""
    return g.flexible(2, 4, 4, 4)


@pytest.mark.parametrize(("layer", "name"), LAYERS)
def test_a_layer_absorbs_arithmetic_per_channel(g, layer, name):
    y = g.SubFusion(g.MulFusion(g.normal(4), layer(g, image(g))), 0.5)
    y = g.BiasAdd(g.DivFusion(y, 2 + g.normal(1, 4) ** 2), g.normal(4))
    y = g.FusedBatchNorm(y, *g.normal(3, 4), 1 + g.normal(4) ** 2)
    assert g.simplified(g.ScaleFusion(y, g.normal(4), g.normal(4), axis=-1)) == [name]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda g, y: g.MulFusion(y, g.normal(4, 1)), "Mul"),
        (lambda g, y: g.MulFusion(y, g.normal(1, 1, 1, 1, 4)), "Mul"),
        (lambda g, y: g.MulFusion(y, g.random(4)), "Mul"),
        (lambda g, y: g.SubFusion(g.normal(4), y), "Sub"),
        (lambda g, y: g.DivFusion([1e-9] * 4, y), "Div"),
        (lambda g, y: g.DivFusion(y, [1.0, 0.0, 1.0, 1.0]), "Div"),
        (lambda g, y: g.MulFusion(y, np.inf), "Mul"),
        (lambda g, y: g.AddFusion(y, np.nan), "Add"),
    ],
)
def test_other_arithmetic_stays(g, make, name):
    assert g.simplified(make(g, convolve(g, image(g), 4, 4))) == ["Conv2D", name]


@pytest.mark.parametrize(
    "layer",
    [
        lambda g, x: convolve(g, x, 4, 4, activation_type=1),
        lambda g, x: convolve(g, x, 4, 1),
        lambda g, x: g.Conv2DFusion(x, g.random(4, 1, 1, 4)),
        lambda g, x: g.Conv2dTransposeFusion(x, g.weights(4, 2, 2, 2), group=2),
        lambda g, x: g.AdderFusion(x, g.weights(4, 1, 1, 4)),
        lambda g, x: g.MatMulFusion(x, g.normal(4)),
        lambda g, x: g.LayerNormFusion(x, *g.normal(2, 4, 4), begin_norm_axis=2, begin_params_axis=2),
    ],
)
def test_other_layers_absorb_nothing(g, layer):
    assert g.simplified(g.MulFusion(layer(g, image(g)), g.normal(4)))[1:] == ["Mul"]


def test_a_result_or_weight_with_another_reader_is_not_changed(g):
    weight = g.constant(g.normal(4, 4))
    shared, private = (g.MatMulFusion(image(g), weight) for _ in range(2))
    nodes = g.simplified(shared, g.MulFusion(shared, 2.0), g.MulFusion(private, 3.0))
    assert sorted(nodes) == ["MatMul", "MatMul", "Mul"]


def test_a_scalar_is_absorbed_across_a_reshape_and_a_transpose(g):
    heads = g.Reshape(g.MatMulFusion(g.flexible(2, 5, 6), g.normal(6, 12), g.normal(12)), [0, 5, 3, 4])
    assert g.simplified(g.MulFusion(g.Transpose(heads, [0, 2, 1, 3]), 0.5)) == ["MatMul", "Regroup", "Transpose"]


AROUND = [0, 0, 1, 2, 0, 3, 0, 0]


@pytest.mark.parametrize("value", [[], [0.0]])
@pytest.mark.parametrize("attributes", [{"pad_mode": 2}, {"pad_mode": 0, "pad_list": [1, 0, 2, 1], "stride": [2, 2]}])
def test_a_convolution_absorbs_zero_padding(g, attributes, value):
    x = g.PadFusion(g.flexible(2, 5, 6, 4, axes=(0, 1, 2)), AROUND, *value)
    assert g.simplified(convolve(g, x, 4, 6, 3, **attributes)) == ["Conv2D"]


@pytest.mark.parametrize(
    ("pad", "pad_mode"),
    [
        (lambda g, x: g.PadFusion(x, AROUND), SAME),
        (lambda g, x: g.PadFusion(x, AROUND, constant_value=1.0), 0),
        (lambda g, x: g.PadFusion(x, AROUND, 1.0), 0),
        (lambda g, x: g.PadFusion(x, AROUND, g.feed(1.0)), 0),
        (lambda g, x: g.PadFusion(x, AROUND, padding_mode=1), 0),
        (lambda g, x: g.PadFusion(x, [1, *AROUND[1:]]), 0),
        (lambda g, x: g.PadFusion(g.random(1, 4, 4, 3), [*AROUND[:-1], 1]), 0),
    ],
)
def test_other_padding_stays(g, pad, pad_mode):
    assert g.simplified(convolve(g, pad(g, image(g)), 4, 6, 3, pad_mode=pad_mode)) == ["Pad", "Conv2D"]
