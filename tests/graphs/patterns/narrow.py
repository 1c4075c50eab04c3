"""Weights that are large enough to be held at their stored width."""

import math

import numpy as np

from graphs.codes import F32, I8
from graphs.generator import need
from graphs.graph import Tensor
from graphs.patterns.images import convolution_options
from graphs.patterns.products import with_epilogue
from graphs.themes import pattern

_LARGE = 2**15


def narrow(g, shape, axis, *, is_symmetric=False):
    """Integers, float16, or float32 that was widened from 16 bits: sometimes all but one element."""
    w = g.normal(*shape) / F32.type(math.sqrt(math.prod(shape) / shape[axis]))
    if not is_symmetric and g.chance(0.4):
        halved = g.pick(w.astype(np.float16), w.astype(np.float16).astype(F32), (w.view(np.int32) & -0x10000).view(F32))
        halved.flat[-1] = w.flat[-1] if g.chance(0.2) else halved.flat[-1]
        return g.constant(halved)
    half = g.pick(8, 9, 128, 128)
    scale, spread = 2 * float(w.std()) / half, 0 if is_symmetric else half // 2
    count = shape[axis] if g.chance(0.7) and shape.count(shape[axis]) == 1 else 1
    quant = [(scale * g.rng.uniform(0.5, 1.5), g.between(-spread, spread)) for _ in range(count)]
    return Tensor(I8, g.numbers.integers(-half, half, shape).astype(I8), quant)


def _product(g, x, depth, **kind):
    need(depth >= 16)
    columns, flipped = _LARGE // depth + g.pick(0, 1, 7, 70), g.chance()
    w = narrow(g, (columns, depth) if flipped else (depth, columns), int(not flipped), **kind)
    return with_epilogue(g, g.MatMulFusion(x, w, *g.bias(columns), transpose_b=flipped, activation_type=g.fused(0.15)))


@pattern(narrow=4)
def narrow_linear(g, x):
    return _product(g, x, g.width(x))


@pattern(narrow=1)
def narrow_convolution(g, x):
    shape, attributes = convolution_options(g, g.width(x, 4), None)
    return with_epilogue(g, g.Conv2DFusion(x, narrow(g, tuple(shape), 0), *g.bias(shape[0]), **attributes))


@pattern(narrow=1)
def narrow_table(g, x):
    """Looked up, and sometimes multiplied with too, as tied embeddings are."""
    table = narrow(g, (rows := _LARGE // g.width(x) + g.pick(1, 6), g.width(x)), 0)
    y = g.AddFusion(x, g.ReduceFusion(g.Gather(table, np.int32(g.between(-rows - 2, rows + 2, 5)), 0), [0]))
    return g.MatMulFusion(y, table, transpose_b=True) if g.chance() else y


@pattern(narrow=2)
def dynamic_linear(g, x):
    """Rounding is not continuous, so it gets a new input, which is the same on both backends."""
    x = g.feed(*g.form(x)[:1], g.pick(1, 5), depth := g.pick(64, 130, 256), is_exact=True)
    options = {"symmetric": g.chance(), "activation_channel": g.chance(), "prefer_axis": g.pick(0, 1, 2)}
    return _product(g, g.add("DynamicQuant", x, **options), depth, is_symmetric=g.chance(0.8))


@pattern(narrow=1)
def dynamic_product(g, x):
    batch, depth, flipped = g.form(x)[0], g.pick(1, 7, 64, *g.form(x)[:-1]), g.chance()
    other = (g.pick(*g.form(x)), depth)[:: 1 if flipped else -1]
    operands = (
        g.feed(batch, g.pick(1, 9), depth, is_exact=True),
        g.feed(*g.pick([], [1], [batch]), *other, is_exact=True),
    )
    a, b = (g.add("DynamicQuant", t, activation_channel=g.chance(), prefer_axis=g.pick(0, -1, -2)) for t in operands)
    return with_epilogue(g, g.MatMulFusion(a, b, transpose_b=flipped))
