"""The NumPy backend computes in floats and rounds once, so a few results may be one step away."""

import numpy as np
import pytest

from dotms._ops.math.activation_type import ActivationType
from support.layers import (
    CHANNELS,
    FUSED_ACTIVATIONS,
    SAME,
    feed_int8,
    int8_parameters,
    quantized,
    random_encoding,
    random_window,
)
from support.trial import Trial

INT8, UINT8, FLOAT32 = 32, 37, 43


def random_convolution(g, channels, filters, group, window):
    size, kernel, attributes = window
    x, parameters = (
        feed_int8(g, g.pick(1, 2), *size, channels),
        int8_parameters(g, (filters, *kernel, channels // group)),
    )
    return quantized(
        g, "Conv2DFusion", x, *parameters, group=group, activation_type=g.pick(*FUSED_ACTIVATIONS), **attributes
    )


@pytest.mark.parametrize("seed", range(24))
def test_convolution(seed):
    g = Trial(seed)
    group = g.pick(1, 1, 2, 3)
    window = random_window(g, [1, 1], [1, 1]) if g.chance(0.4) else random_window(g)
    y = random_convolution(g, group * g.pick(*CHANNELS[group > 1 : 10]), group * g.pick(*CHANNELS), group, window)
    g.check(y, only=["GemmInt8"], steps=1)


@pytest.mark.parametrize("seed", range(20))
def test_depthwise(seed):
    g = Trial(seed)
    channels = g.pick(*CHANNELS[1:])
    window = g.pick(random_window(g, [g.pick(3, 5, 7)] * 2, [g.pick(1, 2)] * 2, [1, 1]), random_window(g))
    g.check(
        random_convolution(g, channels, channels * g.pick(1, 1, 2), channels, window), ran=["DepthwiseInt8"], steps=1
    )


@pytest.mark.parametrize("seed", range(12))
def test_matrix_products(seed):
    g = Trial(seed)
    depth, columns = g.pick(1, 3, 6, 16, 33, 1501), g.pick(*CHANNELS)
    x = feed_int8(g, g.pick(1, 2), g.between(1, 60), depth)
    primitive, flipped = g.pick(("FullConnection", True), ("MatMulFusion", True), ("MatMulFusion", False))
    parameters = int8_parameters(g, (columns, depth)) if flipped else int8_parameters(g, (depth, columns), axis=1)
    attributes = {"transpose_b": flipped} if primitive == "MatMulFusion" else {}
    g.check(quantized(g, primitive, x, *parameters, **attributes), only=["GemmInt8"], steps=1)


def test_extreme_products_do_not_saturate_on_the_way():
    g = Trial()
    extremes = np.int8([[-128], [127]]).repeat(512, 1)
    x, weight = g.feed(extremes, quant=[(1.0, 0)]), g.constant(extremes, quant=[(1.0, 0)])
    g.check(quantized(g, "FullConnection", x, weight, quant=[(2.0**17 + 999, 0)]), only=["GemmInt8"])


@pytest.mark.parametrize("scale", [100.0, 1e-4])
def test_results_saturate_even_beyond_int32(scale):
    g = Trial()
    extremes = np.int8([[-128], [127]]).repeat(512, 1)
    x, weight = g.feed(extremes, quant=[(1.0, 0)]), g.constant(np.tile(extremes, (32, 1)), quant=[(1.0, 0)])
    g.check(quantized(g, "FullConnection", x, weight, quant=[(scale, 0)]), only=["GemmInt8"])


@pytest.mark.parametrize("primitive", ["AddFusion", "SubFusion"])
@pytest.mark.parametrize("size", [1, 7, 67, 50_001])
def test_sums(size, primitive):
    g = Trial(size)
    a, b = feed_int8(g, size), feed_int8(g, size)
    g.check(quantized(g, primitive, a, b, activation_type=g.pick(*FUSED_ACTIVATIONS)), only=["AddInt8"], steps=1)


@pytest.mark.parametrize("primitive", ["MaxPoolFusion", "AvgPoolFusion"])
@pytest.mark.parametrize("seed", range(5))
def test_pooling(seed, primitive):
    g = Trial(seed)
    x = feed_int8(g, 2, *g.between(3, 20, 2), g.pick(*CHANNELS))
    window = {"kernel_size": g.between(1, 4, 2), "strides": g.between(1, 3, 2), "pad_mode": SAME}
    y = quantized(g, primitive, x, global_=g.chance(0.2), activation_type=g.pick(*FUSED_ACTIVATIONS), **window)
    g.check(y, only=["PoolingInt8"], steps=1)


@pytest.mark.parametrize("mode", [0, 1])
@pytest.mark.parametrize("axes", [[1, 2], [3], [0, 2]])
def test_mean_and_maximum(axes, mode):
    g = Trial()
    g.check(quantized(g, "ReduceFusion", feed_int8(g, 2, 5, 7, 19), axes, mode=mode), ran=["PoolingInt8"], steps=1)


def test_functions_of_one_byte_are_exact_tables():
    g = Trial()
    x = feed_int8(g, 30_001)
    kinds = [ActivationType.SIGMOID, ActivationType.HSWISH, ActivationType.SOFTPLUS]
    results = [quantized(g, "Activation", x, activation_type=kind) for kind in kinds]
    g.check(*results, quantized(g, "Sin", x), only=["LookUp"] * 4)


@pytest.mark.parametrize("size", [1, 13, 60_001])
def test_conversions(size):
    g = Trial(size)
    reals = 4 * g.normal(size)
    reals[:7] = [np.nan, np.inf, -np.inf, 3e38, -3e38, 0.125, -0.375][:size]

    def cast(x, source, target, dtype, quant=None):
        return g.QuantDTypeCast(x, src_t=source, dst_t=target, outputs=[g.tensor(dtype=dtype, quant=quant)])

    signed, unsigned = feed_int8(g, size), g.feed(g.array([size], np.uint8), quant=[(0.1, 100)])
    g.check(
        cast(g.feed(reals), FLOAT32, INT8, np.int8, [(0.25, -3)]),
        cast(signed, INT8, FLOAT32, np.float32),
        cast(unsigned, UINT8, FLOAT32, np.float32),
        cast(signed, INT8, INT8, np.int8, random_encoding(g)),
        cast(unsigned, UINT8, INT8, np.int8, [(0.1, -28)]),
        ran=["Quantize", "Dequantize", "LookUp"],
        tolerance=2**-23,  # The kernel rounds the scale to float32.
    )


def test_padding_is_the_zero_point():
    g, quant = Trial(), [(0.1, 17)]
    x = g.feed(g.array((2, 5, 3), np.int8), quant=quant)
    assert g.check(quantized(g, "PadFusion", x, [[0, 1], [2, 0], [1, 3]], quant=quant)) == {"Copy"}


DETOURS = {
    "Softmax": lambda g, x: quantized(g, "Softmax", x, axis=[-1], quant=[(1 / 256, -128)]),
    "Pointwise": lambda g, x: quantized(g, "MulFusion", x, g.constant(g.array([6], np.int8), quant=random_encoding(g))),
    "Copy": lambda g, x: quantized(g, "Concat", x, feed_int8(g, 1, 5, 4, 3), axis=3),
    "Resize": lambda g, x: quantized(g, "Resize", x, new_height=9, new_width=7),
    "Gemm": lambda g, x: quantized(g, "MatMulFusion", x, feed_int8(g, 4, 9), transpose_a=True, quant=[(0.71, 0)]),
    "OverlapAdd": lambda g, x: quantized(
        g, "Conv2dTransposeFusion", x, g.constant(g.array((6, 3, 3, 5), np.int8), quant=[(0.001, 0)]), stride=[2, 2]
    ),
}


@pytest.mark.parametrize("kernel", DETOURS)
def test_other_operators_go_through_floats(kernel):
    g = Trial()
    g.check(DETOURS[kernel](g, feed_int8(g, 1, 5, 4, 6)), ran=["Dequantize", kernel, "Quantize"], steps=1)


@pytest.mark.parametrize("rows", [1, 2])
def test_few_rows_stream_large_weights(rows):
    g = Trial(rows)
    y = quantized(g, "FullConnection", feed_int8(g, rows, 2050), *int8_parameters(g, (150, 2050)))
    g.check(y, only=["GemmInt8"], steps=1)


def test_addition_broadcasts_without_floats():
    g = Trial()
    g.check(quantized(g, "SubFusion", feed_int8(g, 3, 1, 20), feed_int8(g, 7, 1)), ran=["AddInt8"], steps=1)


@pytest.mark.parametrize(("batch", "is_transposed"), [((), False), ((2, 3), True), ((2, 3), False)])
def test_product_of_two_computed_operands(batch, is_transposed):
    g = Trial()
    a, b = feed_int8(g, 2, 3, 7, 37), feed_int8(g, *batch, *((70, 37) if is_transposed else (37, 70)))
    y = quantized(g, "MatMulFusion", a, b, transpose_b=is_transposed, quant=[(2.1, 3)])
    assert "Dequantize" not in g.check(y, ran=["DynamicGemm"], steps=1)
