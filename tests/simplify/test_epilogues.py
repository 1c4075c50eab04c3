import pytest

from support.layers import ENDINGS, activate, convolve, finish
from support.simplifying import Sample


def image(g):
    return g.flexible(2, 5, 6, 4, axes=(0, 1, 2))


@pytest.mark.parametrize("ending", ENDINGS[1:])
def test_a_layer_takes_a_residual_and_an_activation(g, ending):
    x = image(g)
    y = finish(g, g.AddFusion(x, convolve(g, x, 4, 4)), [4], ending)
    assert g.simplified(y) == [f"Conv2D+residual+{ending}"]


def test_of_two_layers_the_later_takes_the_residual(g):
    x = image(g)
    y = g.AddFusion(g.MatMulFusion(x, g.normal(4, 4)), convolve(g, x, 4, 4), activation_type=1)
    assert sorted(g.simplified(y)) in (["Conv2D+residual+RELU", "MatMul"], ["Conv2D", "MatMul+residual+RELU"])


NEAR_MISSES = [
    (lambda g, x: g.AddFusion(convolve(g, x, 4, 4), g.random(4)), ["Conv2D", "Add"]),
    (lambda g, x: g.AddFusion(convolve(g, x, 4, 1), x), ["Conv2D", "Add"]),
    (lambda g, x: g.AddFusion(convolve(g, x, 4, 4, 3, 4), x), ["Conv2D", "Add"]),
    (lambda g, x: g.AddFusion(convolve(g, x, 4, 4, activation_type=1), x), ["Conv2D", "Add"]),
    (lambda g, x: g.AddFusion(y := convolve(g, x, 4, 4), y), ["Conv2D", "Add"]),
    (lambda g, x: g.SubFusion(convolve(g, x, 4, 4), x), ["Conv2D", "Sub"]),
    (lambda g, x: g.AddFusion(activate(g, convolve(g, x, 4, 4), "TANH"), x), ["Conv2D+TANH", "Add"]),
    (lambda g, x: g.AddFusion(g.AddFusion(convolve(g, x, 4, 4), x), x), ["Conv2D+residual", "Add"]),
    (lambda g, x: activate(g, convolve(g, x, 4, 4, activation_type=3), "TANH"), ["Conv2D", "TANH"]),
    (lambda g, x: activate(g, activate(g, convolve(g, x, 4, 4), "ELU"), "TANH"), ["Conv2D+ELU", "TANH"]),
    (lambda g, x: activate(g, convolve(g, x, 4, 4), "SOFTPLUS"), ["Conv2D", "SOFTPLUS"]),
    (lambda g, x: g.PReLUFusion(convolve(g, x, 4, 4), g.normal(6, 1)), ["Conv2D", "PReLU"]),
    (lambda g, x: g.PReLUFusion(g.MulFusion(x, x), g.normal(4)), ["Mul", "PReLU"]),
]


@pytest.mark.parametrize(("make", "nodes"), NEAR_MISSES)
def test_near_misses_stay(g, make, nodes):
    assert g.simplified(make(g, image(g))) == nodes


def test_a_result_that_is_also_an_output_stays_bare(g):
    y = convolve(g, image(g), 4, 4)
    assert g.simplified(y, activate(g, y, "RELU")) == ["Conv2D", "RELU"]


@pytest.mark.parametrize(("rows", "residual_rows"), [(1, 3), (3, 1)])
def test_a_residual_of_another_dynamic_size_still_broadcasts(rows, residual_rows):
    g = Sample("dynamic")
    y = g.AddFusion(g.MatMulFusion(g.flexible(rows, 4), g.normal(4, 5)), g.flexible(residual_rows, 5))
    assert g.simplified(finish(g, y, [5], "PRELU")) == ["MatMul+residual+PRELU"]
