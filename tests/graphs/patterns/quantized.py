"""Stretches of int8 nodes."""

import functools
import math

import numpy as np

from graphs.codes import F32, FAR, HSWISH, I8, I32, MAX, MEAN, RELU, SIGMOID, SUM, TANH, TYPE_CODES
from graphs.graph import Tensor
from graphs.patterns.images import convolution_options, pooling_options
from graphs.themes import CHANNELS, pattern


def _calibrated(g, op, *inputs, **attributes):
    """An int8 node, whose output's range about fits its values."""
    scale, zero = 2.0, 0
    for _ in range(2):
        real = (g.values[0][g.add(op, *inputs, quant=[(scale, zero)], **attributes)] - float(zero)) * scale
        g.nodes.pop()
        low, high = min(real.min() - scale / 2, 0), max(real.max() + scale / 2, 0)
        scale = float((high - low) / 255 * g.rng.uniform(0.8, 1.2))
        zero = int(np.clip(round(-128 - low / scale), -128, 127))
    return g.add(op, *inputs, quant=[(scale, zero)], **attributes)


def _weight_and_bias(g, x, shape, axis=0):
    channels, spread = shape[axis], g.usually(0, 30, p=0.75)
    scale = 0.02 / math.sqrt(math.prod(shape) / channels)
    quant = [(scale * g.rng.uniform(0.5, 1.5), g.between(-spread, spread)) for _ in range(g.pick(1, channels))]
    weight = Tensor(I8, g.numbers.integers(-128, 128, shape).astype(I8), quant)
    bias = Tensor(I32, np.int32(g.between(-3000, 3000, channels)), [(s * x.quant[0][0], 0) for s, _ in quant])
    return [weight, bias] if g.chance(0.8) else [weight]


def _step(g, x, known):
    def convolution(kind=None):
        shape, attributes = convolution_options(g, g.width(x, 4), kind)
        return _calibrated(g, "Conv2DFusion", x, *_weight_and_bias(g, x, shape), **attributes)

    def linear():
        shape, flipped = (g.pick(*CHANNELS), g.width(x)), g.chance()
        parameters = _weight_and_bias(g, x, shape) if flipped else _weight_and_bias(g, x, shape[::-1], 1)
        return _calibrated(g, "MatMulFusion", x, *parameters, transpose_b=flipped, activation_type=g.fused())

    def twin():
        return g.pick(*(t for t in known if g.shapes(t) == g.shapes(x)))

    def arithmetic():
        op = g.pick("AddFusion", "AddFusion", "SubFusion", "MulFusion")
        return _calibrated(g, op, x, twin(), activation_type=g.fused())

    def moved(op, *others, **attributes):
        if g.chance(0.7):
            return g.add(op, x, *others, quant=x.quant, **attributes)
        return _calibrated(g, op, x, *others, **attributes)

    return g.one_of(
        *[convolution] * 4,
        lambda: convolution("1x1"),
        lambda: convolution("depthwise"),
        linear,
        *[arithmetic] * 2,
        lambda: _calibrated(g, "Activation", x, activation_type=g.pick(RELU, SIGMOID, HSWISH, TANH)),
        lambda: _calibrated(g, "Softmax", x, axis=[-1]),
        lambda: moved(g.pick("MaxPoolFusion", "AvgPoolFusion"), **pooling_options(g)),
        lambda: moved("Concat", twin(), axis=g.axis(x)),
        lambda: moved("Transpose", g.shuffled(range(g.rank(x)))),
        lambda: moved("PadFusion", [0, 0, *g.between(0, 2, 2 * max(g.rank(x) - 1, 0))]),
        lambda: moved("StridedSlice", [1], [FAR], [g.axis(x)], [g.pick(1, 2)]),
        lambda: moved("ReduceFusion", [g.axis(x)], keep_dims=True, mode=g.pick(MEAN, MAX, SUM)),
        lambda: moved("Resize", np.float32([1, 2, 2, 1]), method=g.pick(0, 1)),
    )


@pattern(int8=30, large=6, wide=3, mixed=1)
def int8_stretch(g, x):
    known = [_calibrated(g, "QuantDTypeCast", x, src_t=TYPE_CODES[F32], dst_t=TYPE_CODES[I8])]
    for _ in range(g.between(2, 9)):
        known += filter(None, [g.attempt(functools.partial(_step, known=known), g.usually(known[-1], *known, p=0.8))])
    return g.QuantDTypeCast(known[-1], src_t=TYPE_CODES[I8], dst_t=TYPE_CODES[F32])
