import pytest

from dotms._native.lowerings import convolution
from support.layers import CHANNELS, convolve
from support.trial import Trial


@pytest.fixture(autouse=True, params=[2, 4])
def winograd(request, monkeypatch):
    monkeypatch.setattr(convolution, "best_unit", lambda *_: request.param)
    return f"Winograd{request.param}x{request.param}"


def joined_images(g, widths, axis=3):
    size = (g.between(1, 2), *g.between(1, 22, 2))
    return g.Concat(*(g.random(*size, width) for width in widths), axis=axis)


@pytest.mark.parametrize("seed", range(6))
def test_a_concatenation_is_not_copied(seed, winograd):
    g = Trial(seed)
    widths = [16 * g.between(1, 3) for _ in range(g.between(1, 3))] + [g.pick(*CHANNELS[1:])]
    g.check(convolve(g, joined_images(g, widths), sum(widths), g.pick(*CHANNELS), 3), only=[winograd])


@pytest.mark.parametrize("half", [0, 1])
def test_a_slice_of_channels_is_not_copied(half, winograd):
    g, widths = Trial(half), [9, 21]
    halves = g.Split(g.random(2, 15, 18, sum(widths)), outputs=2, output_num=2, size_splits=widths, axis=3)
    g.check(convolve(g, halves[half], widths[half], 10, 3), only=[winograd])


def test_a_part_that_is_also_the_residual_is_not_overwritten(winograd):
    g = Trial()
    skip = g.Abs(g.random(1, 90, 90, 16))
    y = convolve(g, g.Concat(skip, g.random(1, 90, 90, 16), axis=3), 32, 16, 3)
    g.check(g.Neg(g.AddFusion(y, skip)), only=["Pointwise", winograd, "Pointwise"])


@pytest.mark.parametrize(
    ("widths", "axis"), [([7, 16], 3), ([16] * 5, 3), ([16, 16], 0), ([16, 16], 1), ([16, 16], 2)], ids=str
)
def test_other_concatenations_are_copied(widths, axis, winograd):
    g = Trial()
    channels = sum(widths) if axis == 3 else widths[0]
    g.check(convolve(g, joined_images(g, widths, axis), channels, 8, 3), ran=["Copy", winograd])


@pytest.mark.parametrize("reader", ["caller", "earlier node", "later node"])
def test_a_concatenation_that_another_reads_is_kept(reader, winograd):
    g = Trial()
    x = joined_images(g, [16, 16])
    earlier = [g.Abs(x)] if reader == "earlier node" else []
    y = convolve(g, x, 32, 8, 3)
    g.check(y, *earlier or [x if reader == "caller" else g.Abs(x)], ran=["Copy", winograd])


def test_parts_whose_pixels_are_unevenly_spaced_are_copied(winograd):
    g = Trial()
    turned = g.Transpose(g.random(1, 9, 12, 16), [0, 2, 1, 3])
    g.check(convolve(g, g.Concat(g.random(1, 12, 9, 16), turned, axis=3), 32, 8, 3), ran=["Copy", winograd])
