"""Reshapes that merge, and squeezes that give way to the transposes before them."""

import pytest

from support.layers import TO_NCHW, TO_NHWC, activate, convolve


def convolve_1d(g, x):
    """Of [batch, 8, length], as converters write it."""
    image = g.Transpose(g.Unsqueeze(x, axis=[2]), TO_NHWC)
    return g.Squeeze(g.Transpose(convolve(g, image, 8, 8, 3), TO_NCHW), axis=[2])


def test_residuals_and_activations_join_one_dimensional_convolutions(g):
    x = convolve_1d(g, g.flexible(2, 8, 11, axes=(0, 2)))
    y = convolve_1d(g, activate(g, convolve_1d(g, x), "LEAKY_RELU"))
    names = g.simplified(g.AddFusion(y, x))
    assert [name for name in names if name != "Regroup"] == [
        *("Transpose", "Conv2D", "Conv2D+LEAKY_RELU", "Conv2D+residual", "Transpose")
    ]


@pytest.mark.parametrize("shape", [(), (11,), (8, 1), (1, 8, 1), (2, 8, 11), (3, 1, 1, 1), (3, 2, 8, 11)])
def test_the_other_operand_may_have_any_rank(g, shape):
    y = convolve_1d(g, g.flexible(2, 8, 11))
    g.simplified(g.Maximum(g.random(*shape), y), g.Where(g.Less(y, 0.0), g.normal(*shape), y))


def test_operands_that_lost_different_axes(g):
    a = g.Squeeze(g.Transpose(g.flexible(4, 4, 1), [2, 1, 0]), axis=[0])
    b = g.Squeeze(g.Transpose(g.flexible(4, 1, 4), [2, 0, 1]), axis=[2])
    g.simplified(g.Clip(g.SubFusion(a, b), g.feed(-1.0), g.feed([1.0])))


def test_a_reshape_that_is_no_squeeze_stays_before_the_function(g):
    y = g.Reshape(g.Transpose(g.random(4, 1, 6), [2, 1, 0]), [4, 6])
    assert g.simplified(g.Sin(y)) == ["Transpose", "Regroup", "Sin"]


def test_reshapes_merge(g):
    x = g.flexible(3, 4, 6)
    flat = g.Reshape(x, [-1, 24])
    assert g.simplified(g.Unsqueeze(g.Reshape(flat, [-1, 2, 12]), axis=[1])) == ["Regroup"]
    assert g.simplified(g.Sin(g.Reshape(flat, [-1, 4, 6]))) == ["Sin"]
    assert g.simplified(g.Reshape(flat, [-1, 2]), flat) == ["Regroup"] * 2


def test_a_reshape_that_cannot_hold_is_not_merged_away(g):
    x = g.flexible(3, 4)
    g.assert_refused(g.Reshape(g.Reshape(x, [2, 4]), g.Shape(x)))
    g.assert_refused(g.Reshape(g.Reshape(x, [-1, 8]), [-1, 4]))
    g.assert_refused(g.Reshape(g.Reshape(x, [2, 4]), [-1, 4]))
    g.assert_refused(g.Reshape(g.Reshape(x, [4]), g.Shape(x)))
