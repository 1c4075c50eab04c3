import pytest

from dotms._native.lowerings import convolution
from dotms._native.passes import inverted_residual
from support.layers import (
    CHANNELS,
    FUSED_ACTIVATIONS,
    SAME,
    convolve,
    feed_int8,
    finish,
    int8_parameters,
    quantized,
    random_window,
    shape_of,
)
from support.trial import SETUPS, Trial, assert_close, run_natively

FORMS = pytest.mark.parametrize(("expands", "projects"), [(True, True), (True, False), (False, True)])


@pytest.fixture
def small_layers(monkeypatch):
    """Join layers of any size, and keep Winograd's method from taking the first."""
    monkeypatch.setattr(inverted_residual, "_WORTHWHILE_BYTES", 0)
    monkeypatch.setattr(convolution, "best_unit", lambda *_: 0)


@FORMS
@pytest.mark.parametrize("seed", range(10))
def test_floats(seed, expands, projects, small_layers):
    g = Trial(seed)
    (size, kernel, attributes), wide = random_window(g), g.pick(*CHANNELS[1:])
    narrow, stride = g.pick(*CHANNELS[:8]) if expands else wide, g.pick(1, 2)
    y = g.random(g.pick(1, 2, 4), *(side * (stride if expands else 1) for side in size), narrow)
    if expands:
        y = finish(g, convolve(g, y, narrow, wide, g.pick(1, 3), stride=[stride] * 2), [wide], g.pick(None, "PRELU"))
    y = g.Conv2DFusion(y, g.weights(wide, *kernel, 1), g.normal(wide), group=wide, **attributes)
    y = finish(g, y, [wide], g.pick(None, "RELU6", "SWISH", "PRELU"))
    if projects:
        y = convolve(g, y, wide, g.pick(*CHANNELS))
        y = finish(g, y, shape_of(g, y), g.pick(None, "RELU", "PRELU"), residual=g.chance())
    g.check(y, only=["Bottleneck"])


@FORMS
@pytest.mark.parametrize("seed", range(6))
def test_int8_gives_exactly_what_the_separate_kernels_do(seed, expands, projects, small_layers):
    g = Trial(seed)
    (size, kernel, attributes), wide = random_window(g), 4 * g.between(1, 12)
    narrow = g.pick(*CHANNELS[:8]) if expands else wide
    layers = [feed_int8(g, g.pick(1, 2), *size, narrow)]

    def add_layer(shape, **attributes):
        attributes["activation_type"] = g.pick(*FUSED_ACTIVATIONS)
        layers.append(quantized(g, "Conv2DFusion", layers[-1], *int8_parameters(g, shape), **attributes))

    if expands:
        add_layer((wide, *g.pick([1, 1], [3, 3]), narrow), pad_mode=SAME)
    add_layer((wide, *kernel, 1), group=wide, **attributes)
    if projects:
        add_layer((g.pick(*CHANNELS), 1, 1, wide))
    for isa, threads in SETUPS:
        (joined,), kernels = run_natively(g.build(layers[-1]), g.feeds, isa, threads)
        (*_, separate), separate_kernels = run_natively(g.build(*layers[1:]), g.feeds, isa, threads)
        assert (kernels, "DepthwiseInt8" in separate_kernels) == (["Bottleneck"], True)
        assert_close(joined, separate)


def block(g, size):
    x = g.random(1, size, size, 8)
    expanded = convolve(g, x, 8, 48, activation_type=3)
    filtered = convolve(g, expanded, 48, 48, 3, 48, activation_type=3)
    return expanded, filtered, g.AddFusion(x, convolve(g, filtered, 48, 8))


@pytest.mark.parametrize(("size", "kernels"), [(64, ["Bottleneck"]), (7, ["Gemm", "Depthwise", "Gemm"])])
def test_only_large_layers_are_joined(size, kernels):
    g = Trial()
    g.check(block(g, size)[-1], only=kernels)


def test_a_tensor_with_another_reader_is_not_joined_away(small_layers):
    g = Trial()
    expanded, filtered, y = block(g, 9)
    g.check(y, expanded, only=["Gemm", "Bottleneck"])
    g.check(y, g.Neg(filtered), only=["Bottleneck", "Gemm", "Pointwise"])


@pytest.mark.parametrize("perm", [[0, 2, 1, 3], [0, 1, 3, 2], [0, 3, 2, 1]])
def test_a_view_between_the_layers_is_not_overlooked(perm, small_layers):
    g = Trial()
    y = g.Transpose(convolve(g, g.random(1, 8, 8, 3), 3, 8), perm)
    y = g.Transpose(convolve(g, y, 8, 8, 3, 8), perm)
    g.check(g.MatMulFusion(g.ReverseV2(y, axis=[1]), g.normal(8, 5)), ran=["Depthwise"])
