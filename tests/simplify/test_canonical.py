import numpy as np
import pytest

FORMS = [
    (lambda g, x: g.BiasAdd(x, g.normal(4)), ["Add"]),
    (lambda g, x: g.RealDiv(x, g.normal(4)), ["Div"]),
    (lambda g, x: g.AddN(x, g.normal(4), g.random(1, 4)), ["Add", "Add"]),
    (lambda g, x: g.AddN(x), []),
    (lambda g, x: g.Eltwise(x, g.normal(4), mode=0), ["Mul"]),
    (lambda g, x: g.Eltwise(x, g.normal(4), mode=1), ["Add"]),
    (lambda g, x: g.Eltwise(x, g.normal(4), mode=2), ["Maximum"]),
    (lambda g, x: g.SubFusion(x, g.normal(4), activation_type=3), ["Sub", "RELU6"]),
    (lambda g, x: g.PowFusion(x, 2.0), ["Square"]),
    (lambda g, x: g.PowFusion(x, [0.5]), ["Sqrt"]),
    (lambda g, x: g.PowFusion(x, 3.0), ["Square", "Mul"]),
    (lambda g, x: g.Elu(x, alpha=0.5), ["ELU"]),
    (lambda g, x: g.LeakyRelu(x, negative_slope=0.5), ["LEAKY_RELU"]),
    (lambda g, x: g.PReLUFusion(x, [0.25]), ["LEAKY_RELU"]),
    (lambda g, x: g.Clip(x, min=-0.5, max=0.5), ["HARD_TANH"]),
    (lambda g, x: g.Clip(x, 0.25, max=0.5), ["HARD_TANH"]),
    (lambda g, x: g.Clip(x, 0.5, -0.5), ["HARD_TANH"]),
    (lambda g, x: g.ScaleFusion(x, g.normal(5), g.normal(5), axis=1, activation_type=1), ["Mul", "Add", "RELU"]),
    (lambda g, x: g.BatchNorm(x, g.normal(4), g.normal(4) ** 2, epsilon=0.1), ["Sub", "Mul"]),
    (lambda g, x: g.FusedBatchNorm(x, *g.normal(3, 4), g.normal(4) ** 2, epsilon=0.1), ["Sub", "Mul", "Add"]),
]
NEAR_MISSES = [
    (lambda g, x: g.PowFusion(x, 4.0), "Pow"),
    (lambda g, x: g.PowFusion(x, 2.0, scale=2.0), "Pow"),
    (lambda g, x: g.PowFusion(x, 2.0, shift=1.0), "Pow"),
    (lambda g, x: g.PowFusion(x, [[[[2.0]]]]), "Pow"),
    (lambda g, x: g.PowFusion(x, [2.0, 2.0, 2.0, 3.0]), "Pow"),
    (lambda g, x: g.PReLUFusion(x, g.normal(4)), "PReLU"),
    (lambda g, x: g.Clip(x, g.feed(0.0), 1.0), "Clip"),
    (lambda g, x: g.Clip(x, min=float(np.finfo(np.float32).tiny), max=1.0), "Clip"),
    (lambda g, x: g.AddN(g.feed([1, 2]), [3, 4]), "AddN"),
]


@pytest.mark.parametrize(("make", "nodes"), FORMS)
def test_operators_of_one_meaning_get_one_form(g, make, nodes):
    assert g.simplified(make(g, g.flexible(3, 5, 4))) == nodes


@pytest.mark.parametrize(("make", "name"), NEAR_MISSES)
def test_near_misses_stay(g, make, name):
    assert g.simplified(make(g, g.flexible(3, 5, 4))) == [name]
