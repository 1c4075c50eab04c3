"""Every kind of strided view, as each input of every kernel."""

import numpy as np
import pytest

from support.layers import SAME, activate, convolve, int8_parameters, quantized
from support.trial import SETUPS, Trial

SHAPE = (2, 6, 5, 12)
ENCODING = [(0.05, 3)]


def permuted(feed, g, shape):
    perm = np.roll(range(len(shape)), 1)
    return "Transpose", [feed(np.array(shape)[np.argsort(perm)]), perm.tolist()], {}


def swapped_outside(feed, g, shape):
    perm = [1, 0, *range(2, len(shape))] if len(shape) > 1 else [0]
    return "Transpose", [feed(np.array(shape)[perm]), perm], {}


def inner_window(feed, g, shape):
    return "SliceFusion", [feed([size + 3 for size in shape]), [1] * len(shape), shape], {}


def dense_with_offset(feed, g, shape):
    return "SliceFusion", [feed([shape[0] + 1, *shape[1:]]), [1], [shape[0]]], {}


def every_other(feed, g, shape):
    doubled = [2 * size for size in shape]
    return "StridedSlice", [feed(doubled), [1] * len(shape), doubled, [2] * len(shape)], {}


def reversed_inside(feed, g, shape):
    return "ReverseV2", [feed(shape)], {"axis": [-1]}


def reversed_outside(feed, g, shape):
    return "ReverseV2", [feed(shape)], {"axis": list(range(max(len(shape) - 1, 1)))}


def repeated_inside(feed, g, shape):
    return "BroadcastTo", [feed([*shape[:-1], 1])], {"shape": shape}


def repeated_outside(feed, g, shape):
    return "BroadcastTo", [feed(shape[-1:])], {"shape": shape}


VIEWS = pytest.mark.parametrize(
    "kind",
    [
        permuted,
        swapped_outside,
        inner_window,
        dense_with_offset,
        every_other,
        reversed_inside,
        reversed_outside,
        repeated_inside,
        repeated_outside,
    ],
)


@VIEWS
def test_float_kernels(kind):
    g = Trial()

    def view(*shape):
        primitive, inputs, attributes = kind(lambda sizes: g.random(*sizes), g, list(shape))
        return g.node(primitive, *inputs, **attributes)

    x, other, vector = view(*SHAPE), view(*SHAPE), view(12)
    scores = g.AddFusion(g.MatMulFusion(x, other, transpose_b=True), view(2, 6, 5, 5))
    states = [view(1, 5, 12), view(1, 5, 12)]
    results = [
        g.PReLUFusion(g.AddFusion(g.Conv2DFusion(x, view(12, 2, 2, 12), vector, pad_mode=SAME), other), vector),
        g.Conv2DFusion(x, view(12, 3, 3, 1), vector, group=12),
        g.Conv2dTransposeFusion(x, view(12, 3, 3, 12), vector),
        g.Conv2dTransposeFusion(x, view(12, 2, 2, 12), vector, stride=[2, 2]),
        g.Conv2dTransposeFusion(x, view(12, 3, 3, 1), group=12),
        convolve(g, view(1, 16, 16, 32), 32, 32, 3),
        g.MatMulFusion(x, view(2, 6, 12, 7)),
        g.MatMulFusion(x, other, transpose_a=True),
        g.FullConnection(x, view(7, 12)),
        g.MatMulFusion(g.Softmax(scores, axis=[-1]), x),
        *g.LSTM(view(3, 5, 12), g.normal(1, 48, 12), g.normal(1, 48, 12), g.normal(1, 96), *states, outputs=3),
        *g.GRU(view(3, 5, 12), g.normal(1, 36, 12), g.normal(1, 36, 12), g.normal(1, 72), states[0], outputs=2),
        g.MaxPoolFusion(x, kernel_size=[2, 2]),
        *(g.ReduceFusion(x, [axis]) for axis in (0, 3)),
        *(g.Softmax(x, axis=[axis]) for axis in (1, 3)),
        g.LayerNormFusion(x, vector, vector, begin_norm_axis=3, begin_params_axis=3, epsilon=1.0),
        g.Resize(x, [7, 9]),
        g.Gather(x, g.feed([3, 0]), 2),
        g.PadFusion(x, [[0, 0], [1, 2], [2, 0], [1, 1]], padding_mode=1),
        g.Concat(x, other, axis=2),
        activate(g, x, "SIGMOID"),
        activate(g, x, "RELU"),
        g.SubFusion(x, other),
        g.Where(g.Less(x, other), vector, x),
    ]
    kernels = ["Pack", "Gemm", "Depthwise", "OverlapAdd", "Attention", "Lstm", "Gru", "Pooling", "ReduceRows"]
    g.check(*results, ran=[*kernels, "Softmax", "LayerNorm", "Resize", "Gather", "Pointwise"], setups=SETUPS[::3])


@VIEWS
def test_int8_kernels(kind):
    g = Trial()

    def view():
        primitive, inputs, attributes = kind(lambda sizes: g.feed(g.array(sizes, np.int8), quant=ENCODING), g, SHAPE)
        return quantized(g, primitive, *inputs, quant=ENCODING, **attributes)

    x = view()
    results = [
        quantized(g, "Conv2DFusion", x, *int8_parameters(g, (7, 1, 1, 12))),
        quantized(g, "Conv2DFusion", x, *int8_parameters(g, (12, 3, 3, 1)), group=12),
        quantized(g, "FullConnection", x, *int8_parameters(g, (7, 12))),
        quantized(g, "AddFusion", x, view()),
        quantized(g, "AvgPoolFusion", x, kernel_size=[2, 2]),
        quantized(g, "Sin", x),
        quantized(g, "MulFusion", x, x),
    ]
    kernels = ["GemmInt8", "DepthwiseInt8", "AddInt8", "PoolingInt8", "LookUp", "Dequantize", "Quantize"]
    g.check(*results, ran=kernels, setups=SETUPS[::3], steps=1)
