"""A batch of large images goes through the layers in parts. Layers that mix samples must still see all of them."""

import numpy as np
import pytest

import dotms
from dotms._interpreter import runner_of
from dotms._native.passes import split_batch
from support.layers import convolve, feed_int8, int8_parameters, quantized
from support.trial import Trial, assert_close, run_natively

BATCH = 6
SHAPE = (BATCH,) * 4  # So that no shape tells which axis is meant.


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(split_batch, "_LARGE_SAMPLE", 0)
    monkeypatch.setattr(split_batch, "_LARGE_BATCH", 0)


def chain(g, x, count=5):
    for _ in range(count):
        x = convolve(g, x, BATCH, BATCH)
    return x


def count_products(g, y, threads):
    return run_natively(dotms.load(g.build(y)), g.feeds, "baseline", threads)[1].count("Gemm")


SEPARATE = {
    "residual": lambda g, x: g.AddFusion(chain(g, x, 1), x),
    "another input": lambda g, x: g.SubFusion(x, g.random(*SHAPE)),
    "squeeze and excite": lambda g, x: g.MulFusion(x, g.ReduceFusion(x, [1, 2], keep_dims=True)),
    "pooled and resized": lambda g, x: g.Resize(g.MaxPoolFusion(x, kernel_size=[2, 2], strides=[2, 2]), [6, 6]),
    "split and joined": lambda g, x: g.Concat(*g.Split(x, output_num=2, axis=3, outputs=2)[::-1], axis=3),
    "padded": lambda g, x: g.PadFusion(x, [0, 0, 1, 2, 0, 1, 0, 0]),
    "transposed convolution": lambda g, x: g.Conv2dTransposeFusion(x, g.normal(BATCH, 2, 2, BATCH), stride=[2, 2]),
}
MIXING = {
    "a constant per sample": lambda g, x: g.MulFusion(x, g.normal(BATCH, 1, 1, 1)),
    "an input per channel": lambda g, x: g.MulFusion(x, g.random(BATCH)),
    "a shared input": lambda g, x: g.MulFusion(x, g.random(1, BATCH, BATCH, BATCH)),
    "mean of the batch": lambda g, x: g.SubFusion(x, g.ReduceFusion(x, [0], keep_dims=True)),
    "softmax of the batch": lambda g, x: g.Softmax(x, axis=[0]),
    "rotated batch": lambda g, x: g.Concat(*g.Split(x, output_num=2, axis=0, outputs=2)[::-1], axis=0),
    "transposed": lambda g, x: g.Transpose(x, [1, 0, 2, 3]),
    "weights from the batch": lambda g, x: g.Conv2DFusion(x, g.MulFusion(x, 0.1), pad_mode=1),
    "no native kernel": lambda g, x: g.Sin(x),
}


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize("layer", [*SEPARATE, *MIXING])
def test_results_are_those_of_the_whole_batch(layer):
    g = Trial()
    middle = (SEPARATE | MIXING)[layer](g, early := chain(g, g.random(*SHAPE)))
    g.check(chain(g, middle, 9), g.Softmax(early, axis=[0]), allow_numpy=layer == "no native kernel", tolerance=1e-4)


@pytest.mark.usefixtures("small_is_large")
@pytest.mark.parametrize(("threads", "parts"), [(1, 6), (2, 3), (3, 2), (4, 1), (6, 1)])
def test_a_part_has_a_sample_for_each_thread(threads, parts):
    g = Trial()
    assert count_products(g, chain(g, g.random(*SHAPE)), threads) == 5 * parts


@pytest.mark.usefixtures("small_is_large")
def test_int8():
    g = Trial()
    y = feed_int8(g, *SHAPE)
    for _ in range(5):
        y = quantized(g, "Conv2DFusion", y, *int8_parameters(g, (BATCH, 1, 1, BATCH)))
    g.check(y, setups=[("baseline", 1)], only=(["GemmInt8"] * 5 + ["Copy"]) * BATCH, steps=1)


def test_small_images_stay_together():
    g = Trial()
    assert count_products(g, chain(g, g.random(*SHAPE)), 1) == 5


def test_large_images_never_share_the_arena_as_a_whole_batch():
    g = Trial()
    x = g.input("x", [-1, 160, 160, BATCH])
    model = dotms.load(g.build(g.ReduceFusion(chain(g, x), [1, 2], keep_dims=True)))
    native, reference = (dotms.Interpreter(model, backend=name, threads=1) for name in ("native", "numpy"))
    for batch in (1, 2, 20, 7, 3):
        images = g.normal(batch, 160, 160, BATCH)
        assert_close(native.run([images])[0], reference.run([images])[0])
    (arena,) = runner_of(native).backend.machine.idle_arenas
    assert np.size(arena) < 20 * images[0].nbytes
