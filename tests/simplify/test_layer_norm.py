import pytest


def spelled_out(g, x, square=lambda g, d: g.PowFusion(d, 2.0), axes=(-1, -1), epsilon=1e-3, mean_of=None, **reduction):
    reduction = {"keep_dims": True} | reduction
    centred = g.SubFusion(x, g.ReduceFusion(mean_of or x, [axes[0]], **reduction))
    variance = g.ReduceFusion(square(g, centred), [axes[1]], **reduction)
    return g.DivFusion(centred, g.Sqrt(g.AddFusion(variance, epsilon)))


@pytest.mark.parametrize(
    "options",
    [{}, {"axes": (2, 2)}, {"square": lambda g, d: g.MulFusion(d, d)}, {"epsilon": [0.1]}, {"coeff": 1.0}],
)
def test_it_becomes_one_node_with_its_scale_and_shift(g, options):
    y = spelled_out(g, g.flexible(2, 6, 6, axes=(0, 1)), **options)
    assert g.simplified(g.AddFusion(g.MulFusion(y, g.normal(6)), g.normal(6))) == ["LayerNorm"]


@pytest.mark.parametrize(
    "options",
    [
        {"axes": (1, 1)},
        {"axes": (2, 1)},
        {"mode": 4},
        {"keep_dims": False},
        {"square": lambda g, d: g.Abs(d)},
        {"square": lambda g, d: g.MulFusion(d, g.Abs(d))},
        {"epsilon": [[[[0.1]]]]},
        {"epsilon": [0.1] * 5 + [0.2]},
    ],
)
def test_near_misses_stay(g, options):
    assert "LayerNorm" not in g.simplified(spelled_out(g, g.flexible(6, 6, 6), **options), tolerance=1e-3)


def test_the_mean_must_be_its_own(g):
    assert "LayerNorm" not in g.simplified(spelled_out(g, g.flexible(3, 6), mean_of=g.flexible(3, 6)))
