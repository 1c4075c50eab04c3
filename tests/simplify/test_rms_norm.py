import pytest

SCALINGS = {
    "divide": lambda g, x, total: g.DivFusion(x, g.Sqrt(total)),
    "rsqrt": lambda g, x, total: g.MulFusion(g.Rsqrt(total), x),
    "reciprocal": lambda g, x, total: g.MulFusion(x, g.Reciprocal(g.Sqrt(total))),
    "one over": lambda g, x, total: g.MulFusion(x, g.DivFusion(1.0, g.Sqrt(total))),
    "power": lambda g, x, total: g.MulFusion(x, g.PowFusion(total, -0.5)),
}


def spelled_out(g, x, scale=SCALINGS["divide"], square=lambda g, x: g.PowFusion(x, 2.0), epsilon=0.1, axis=-1, **mean):
    return scale(g, x, g.AddFusion(epsilon, g.ReduceFusion(square(g, x), [axis], **{"keep_dims": True} | mean)))


@pytest.mark.parametrize("name", SCALINGS)
def test_it_becomes_one_node_with_its_scale(g, name):
    y = spelled_out(g, g.flexible(2, 6, 37, axes=(0, 1)), SCALINGS[name])
    assert g.simplified(g.MulFusion(y, g.normal(37))) == ["RmsNorm"]


@pytest.mark.parametrize("epsilon", [0.0, 1e-12])
def test_a_tiny_epsilon_is_kept(g, epsilon):
    y = spelled_out(g, g.feed(g.normal(3, 70) * 1e-6), epsilon=epsilon)
    assert g.simplified(y) == ["RmsNorm"]
    g.check(y, only=["LayerNorm"])


@pytest.mark.parametrize(
    "options",
    [
        {"axis": 1},
        {"mode": 4},
        {"keep_dims": False},
        {"square": lambda g, x: g.Abs(x)},
        {"square": lambda g, x: g.Square(g.Sin(x))},
        {"square": lambda g, x: g.MulFusion(x, g.Tril(x))},
        {"epsilon": [[[[0.1]]]]},
        {"epsilon": [0.1] * 5 + [0.2]},
        {"scale": lambda g, x, total: g.MulFusion(x, g.Sqrt(total))},
        {"scale": lambda g, x, total: g.MulFusion(x, g.PowFusion(total, -0.4))},
        {"scale": lambda g, x, total: g.MulFusion(x, g.PowFusion(total, -0.5, shift=1.0))},
        {"scale": lambda g, x, total: g.MulFusion(x, g.PowFusion(total, [[[[-0.5]]]]))},
        {"scale": lambda g, x, total: g.DivFusion(x, g.Rsqrt(total))},
        {"scale": lambda g, x, total: g.DivFusion(g.Sqrt(total), x)},
        {"scale": lambda g, x, total: g.MulFusion(x, g.DivFusion(2.0, g.Sqrt(total)))},
        {"scale": lambda g, x, total: g.MulFusion(x, g.DivFusion([[[[1.0]]]], g.Sqrt(total)))},
    ],
)
def test_near_misses_stay(g, options):
    assert "RmsNorm" not in g.simplified(spelled_out(g, g.flexible(6, 6, 6), **options))
