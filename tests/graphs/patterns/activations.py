"""Activations: as one node, spelled out in arithmetic, and functions that only look like them."""

from graphs import codes
from graphs.codes import ABS, ELU, GELU, HARD_TANH, HSWISH, LEAKY_RELU, RELU, RELU6, SIGMOID, SWISH, TANH
from graphs.themes import ELEMENTWISE, GENERAL, pattern

_COMMON = (RELU, RELU, RELU, SIGMOID, RELU6, ELU, LEAKY_RELU, TANH, HSWISH, codes.HSIGMOID, SWISH, GELU, HARD_TANH)
_RARE = (ABS, codes.SOFTPLUS, codes.SOFTSIGN, codes.SELU, codes.RELU1, codes.LINEAR, codes.FAST_GELU)


def activated(g, x, kind):
    return g.Activation(x, activation_type=kind)


@pattern(GENERAL, weight=2)
def activation(g, x):
    if g.chance(0.12):
        return g.PReLUFusion(x, g.normal(g.pick(1, g.width(x))))
    if g.chance(0.06):
        below = g.Minimum(x, g.usually(0.0, 0.5))
        return g.AddFusion(g.Maximum(x, g.usually(0.0, 0.5)), g.MulFusion(below, g.normal(g.pick(1, g.width(x)))))
    if g.chance(0.1):
        return clip(g, x)
    if g.chance(0.05):
        return g.one_of(lambda: g.Elu(x, alpha=0.7), lambda: g.LeakyRelu(x, negative_slope=0.2))
    kind = g.usually(g.pick(*_COMMON), *_RARE, p=0.8)
    extra = {
        ELU: {"alpha": 0.7},
        LEAKY_RELU: {"alpha": g.pick(0.1, -0.5, 2.0, 0.0)},
        GELU: {"approximate": g.chance()},
        HARD_TANH: {"min_val": g.pick(-1.0, 0.1), "max_val": 0.75},
    }
    return g.Activation(x, activation_type=kind, **extra.get(kind, {}))


@pattern(ELEMENTWISE)
def clip(g, x):
    low, high = g.pick((0.0, 6.0), (-1.0, 1.0), (0.25, 0.5), (-3.0, -0.1))
    return g.one_of(
        lambda: g.Clip(x, min=low, max=high),
        lambda: g.Clip(x, low, high),
        lambda: g.Clip(x, low, max=high),
        lambda: g.Clip(x, g.Neg(bound := g.Abs(g.feed())), bound),
    )


@pattern(GENERAL, elementwise=2)
def spelled_activation(g, x):
    def c(value):
        return g.scalar(value, x)

    def times(a, b):
        return g.either_way("MulFusion", a, b)

    def plus(a, b):
        return g.either_way("AddFusion", a, b)

    def tanh_of_cubic():
        cubic = plus(x, times(g.PowFusion(x, 3.0, scale=1), c(0.044715)))
        return activated(g, times(cubic, c(0.7978845608)), TANH)

    outer = g.twin(x) if g.chance(0.1) else x
    return g.one_of(
        lambda: times(times(outer, plus(g.Erf(g.DivFusion(x, c(2**0.5))), c(1))), c(0.5)),
        lambda: times(times(outer, c(0.5)), plus(g.Erf(times(x, c(0.5**0.5))), c(1))),
        lambda: times(times(outer, c(0.5)), plus(tanh_of_cubic(), c(1))),
        lambda: times(outer, activated(g, x if g.chance() else times(x, c(1.702)), SIGMOID)),
        lambda: g.DivFusion(times(outer, activated(g, plus(x, c(3)), RELU6)), c(6)),
        lambda: times(g.Minimum(g.Maximum(plus(x, c(3)), c(0)), c(6)), c(1 / 6)),
        lambda: g.either_way(g.pick("Maximum", "Minimum"), outer, times(x, c(g.pick(0.1, 0.3, 3)))),
        lambda: g.SubFusion(activated(g, outer, RELU), times(activated(g, g.Neg(x), RELU), c(0.2))),
        lambda: g.Minimum(g.Maximum(x, c(0)), c(g.pick(6, 6, 20, 1000))),
    )


@pattern(GENERAL, weight=0.5, elementwise=2)
def activation_with_bump(g, x):
    """A known activation everywhere but in one interval, far out or narrow, where sampling would not look."""
    start, width = g.pick((20, 40), (-70, 50), (150, 600), (9, 0.9), (0.51, 0.04), (-1.18, 0.04), (0.002, 0.006))

    def ramp(begin):
        return g.Clip(g.SubFusion(x, float(begin)), min=0, max=width / 4)

    def tent():
        distance = activated(g, g.SubFusion(x, start + width / 2), ABS)
        return activated(g, g.SubFusion(width / 2, distance), RELU)

    kind = g.pick(None, RELU, RELU6, SWISH, HSWISH, GELU)
    y = activated(g, x, kind) if kind else x
    return g.one_of(
        lambda: g.either_way("AddFusion", y, tent()),
        lambda: g.SubFusion(g.AddFusion(y, ramp(start)), ramp(start + 0.75 * width)),
    )
