import numpy as np
import pytest

from dotms._native.lowerings import convolution
from support.layers import (
    CHANNELS,
    ENDINGS,
    FUSED_ACTIVATIONS,
    SAME,
    convolve,
    finish,
    finish_randomly,
    random_window,
    shape_of,
)
from support.trial import Trial


def force_unit(monkeypatch, unit):
    """Choose Winograd's tile, or 0 for the direct method, whatever the estimated times."""
    monkeypatch.setattr(convolution, "best_unit", lambda *_: unit)


def random_convolution(g, channels, filters, group, window, constant=False):
    size, kernel, attributes = window
    x, weight = g.random(g.pick(1, 1, 2, 3), *size, channels), g.weights(filters, *kernel, channels // group)
    bias = [g.sometimes_fed(g.normal(filters))] if g.chance(0.8) else []
    attributes |= {"group": group, "activation_type": g.pick(0, *FUSED_ACTIVATIONS)}
    y = g.Conv2DFusion(x, weight if constant else g.sometimes_fed(weight), *bias, **attributes)
    return finish_randomly(g, y, shape_of(g, y))


@pytest.mark.parametrize("seed", range(30))
def test_direct(seed, monkeypatch):
    force_unit(monkeypatch, 0)
    g = Trial(seed)
    group = g.pick(1, 1, 2, 3)
    channels, filters = group * g.pick(*CHANNELS[group > 1 : 10]), group * g.pick(*CHANNELS)
    window = random_window(g, [1, 1], [1, 1]) if g.chance(0.25) else random_window(g)
    g.check(random_convolution(g, channels, filters, group, window), ran=["Gemm"])


@pytest.mark.parametrize("seed", range(30))
def test_depthwise(seed):
    g = Trial(seed)
    channels, width, stride = g.pick(*CHANNELS[1:]), g.pick(3, 5, 7), g.pick(1, 2)
    window = random_window(g, [g.between(1, 7), width], [g.between(1, 3), stride], [g.pick(1, 2), 1])
    y = random_convolution(g, channels, channels * g.pick(1, 1, 2, 3), channels, g.pick(window, random_window(g)))
    g.check(y, ran=["Depthwise"])


@pytest.mark.parametrize("unit", [2, 4])
@pytest.mark.parametrize("seed", range(10))
def test_winograd(seed, unit, monkeypatch):
    force_unit(monkeypatch, unit)
    g = Trial(seed)
    window = random_window(g, [3, 3], [1, 1], [1, 1])
    y = random_convolution(g, g.pick(*CHANNELS[5:]), g.pick(*CHANNELS), 1, window, constant=True)
    g.check(y, ran=[f"Winograd{unit}x{unit}"])


def test_a_typical_layer_uses_winograd():
    g = Trial()
    assert g.check(convolve(g, g.random(1, 40, 40, 48), 48, 48, 3)) <= {"Winograd2x2", "Winograd4x4"}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("kernel", "unit", "group"), [("Gemm", 0, 2), ("Winograd4x4", 4, 1), ("Depthwise", 0, 10)])
def test_one_kernel_applies_the_whole_epilogue(kernel, unit, group, ending, monkeypatch):
    force_unit(monkeypatch, unit)
    g = Trial()
    y = convolve(g, g.random(2, 5, 6, 10), 10, 70 if group < 10 else 10, 3, group)
    g.check(finish(g, y, shape_of(g, y), ending, residual=group < 10), only=[kernel])


@pytest.mark.parametrize(("size", "channels", "filters"), [(5, 260, 70), (2, 300, 200), (40, 3, 20)])
def test_layers_that_are_cut_into_slices_blocks_and_tasks(size, channels, filters, monkeypatch):
    force_unit(monkeypatch, 0)
    g = Trial()
    y = convolve(g, g.random(1, size, size, channels), channels, filters, 3)
    g.check(finish(g, y, shape_of(g, y), "PRELU", residual=True), only=["Gemm"])


def test_the_largest_strides_and_dilations():
    g, far = Trial(), 2**31 - 1
    x = g.random(1, 4, 4, 6)
    steps = [{"stride": [far, far]}, {"dilation": [far, far]}]
    g.check(*(convolve(g, x, 6, 6, 3, group, **step) for group in (1, 6) for step in steps), ran=["Gemm", "Depthwise"])


@pytest.mark.parametrize("group", [1, 9])
def test_nan_and_infinity_reach_only_their_windows(group, monkeypatch):
    force_unit(monkeypatch, 0)
    g = Trial()
    image = g.normal(1, 9, 9, 9)
    image[0, 0, 0, 0], image[0, 4, 8, 8], image[0, 8, 3, 4] = np.nan, np.inf, -np.inf
    x = g.feed(image)
    g.check(*(convolve(g, x, 9, 9, 3, group, activation_type=kind) for kind in FUSED_ACTIVATIONS))


def random_deconvolution(g, channels, filters, group, kernel, **attributes):
    x = g.random(g.pick(1, 2), *g.between(4, 9, 2), channels)
    weight = g.normal(channels, *kernel, filters // group) / np.float32(np.sqrt(channels / group))
    bias = [g.sometimes_fed(g.normal(filters))] if g.chance(0.8) else []
    attributes |= {"group": group, "activation_type": g.pick(0, *FUSED_ACTIVATIONS)}
    y = g.Conv2dTransposeFusion(x, g.sometimes_fed(weight), *bias, **attributes)
    return finish_randomly(g, y, shape_of(g, y))


@pytest.mark.parametrize("is_depthwise", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_overlapping_deconvolution(seed, is_depthwise):
    g = Trial(seed)
    channels, stride = g.pick(*CHANNELS), g.between(1, 3, 2)
    filters, group = (channels, channels) if is_depthwise else (g.pick(*CHANNELS[:10]), 1)
    attributes = g.pick({"pad_mode": SAME}, {"pad_list": g.between(0, 1, 4)})
    attributes |= {"stride": stride, "dilation": g.between(1, 2, 2), "output_paddings": g.between(0, 2, 2)}
    kernel = [stride[0] + g.pick(1, 2), g.between(1, 4)]
    g.check(random_deconvolution(g, channels, filters, group, kernel, **attributes), ran=["OverlapAdd"])


@pytest.mark.parametrize("seed", range(10))
def test_deconvolution_without_overlap_is_only_products(seed):
    g = Trial(seed)
    kernel = g.between(1, 3, 2)
    y = random_deconvolution(g, g.pick(*CHANNELS[1:]), g.pick(*CHANNELS), 1, kernel, stride=kernel)
    assert "OverlapAdd" not in g.check(y, ran=["Gemm"])


def test_a_grouped_deconvolution_is_left_to_numpy():
    g = Trial()
    g.check(random_deconvolution(g, 6, 4, 2, [3, 3]), ran=["NumPy"], allow_numpy=True)


@pytest.mark.parametrize("seed", range(15))
def test_narrow_groups(seed):
    g = Trial(seed)
    width, groups = [4, 8, 16][seed % 3], g.pick(2, 3, 5, 9)
    (size, kernel, attributes), channels = random_window(g), width * groups
    x, weight = g.random(g.pick(1, 3), *size, channels), g.weights(channels, *kernel, width)
    bias = [g.normal(channels)] if g.chance(0.7) else []
    y = g.Conv2DFusion(x, weight, *bias, group=groups, **attributes)
    y = finish(g, y, shape_of(g, y), g.pick(*ENDINGS), residual=g.chance())
    g.check(y, ran=["Grouped"] if width == 4 else [])


@pytest.mark.parametrize("group", [1, 20])
def test_threads_share_the_one_row_of_a_deconvolution(group):
    g = Trial()
    weight = g.weights(20, 1, 7, 20 // group)
    options = {"group": group, "stride": [1, 3], "dilation": [1, 2], "pad_list": [0, 0, 4, 1]}
    y = g.Conv2dTransposeFusion(g.random(2, 1, 1500, 20), weight, g.normal(20), **options)
    g.check(finish(g, y, shape_of(g, y), "TANH", residual=True), ran=["OverlapAdd"])
