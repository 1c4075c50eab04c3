"""Attention, as encoders and decoders spell it, with masks, caches and rotary embeddings."""

import numpy as np

from graphs.codes import BOOL, F32, FAR
from graphs.generator import need
from graphs.patterns.elementwise import with_constant
from graphs.patterns.products import TABLE_ROWS, linear
from graphs.themes import DECODERS, SEQUENCES, pattern

_HEADS_FIRST = [0, 2, 1, 3]
_LOWEST = float(np.finfo(F32).min)


def _masked(g, scores):
    *leading, last = g.form(scores)
    form = [g.pick(1, entry, g.sometimes_one(entry)) for entry in leading]
    form = [*form, last][g.pick(0, 0, 0, 1, 2) :] if g.chance(0.9) else [*form, 1]

    def causal():
        """With an offset of -1, the first row is wholly masked."""
        rows, columns = (g.dim(scores, axis) for axis in (-2, -1))
        offset = g.pick([0], [-1], g.SubFusion(columns, rows))
        positions = g.AddFusion(g.Range([0], rows, [1]), offset)
        return g.GreaterEqual(g.Unsqueeze(positions, axis=[1]), g.Range([0], columns, [1]))

    if g.chance(0.2):
        return g.either_way("AddFusion", scores, g.feed(*form))
    keep = causal() if g.chance(0.35) else g.feed(*form, dtype=BOOL)
    filler = g.pick(-1e4, -1e4, -1e9, -1e9, 0.0, -5.0, _LOWEST, _LOWEST, -1e31, -np.inf)
    return g.one_of(
        lambda: g.AddFusion(scores, g.Where(keep, 0.0, filler)),
        lambda: g.AddFusion(scores, g.MulFusion(g.SubFusion(1.0, g.cast(keep)), max(filler, -1e4))),
        lambda: g.Where(keep, scores, filler),
        lambda: g.Where(keep, scores, filler),
        lambda: g.Where(g.LogicalNot(keep), filler, scores),
    )


def _attended(g, q, k, v, transpose_b):
    scores = g.MatMulFusion(q, k, transpose_b=transpose_b, activation_type=g.fused(0.04))
    for _ in range(g.pick(0, 1, 1, 1, 1, 2)):
        factor = g.scalar(g.pick(0.35, 2.0), scores)
        scores = g.DivFusion(scores, factor) if g.chance() else g.either_way("MulFusion", scores, factor)
    for _ in range(g.pick(0, 1, 1, 1, 2)):
        scores = _masked(g, scores)
    weights = g.Softmax(scores, axis=[g.usually(g.pick(-1, g.rank(scores) - 1), -2, p=0.93)])
    return g.MatMulFusion(weights, v, activation_type=g.fused(0.04))


@pattern(SEQUENCES, weight=4)
def attention(g, x):
    depth, heads, size = g.width(x, 3), g.pick(1, 2, 3, 4), g.pick(1, 3, 4, 8, 16, 20)
    memory = x if g.chance(0.75) else g.partner(x, lambda p, q: len(q) == 3 and p[::2] == q[::2])
    flipped, has_heads, length = g.chance(), g.chance(0.85), g.pick(0, -1, "computed")

    def reshaped(y, *tail):
        if length == "computed":
            return g.Reshape(y, g.sizes(g.dim(y, 0), g.dim(y, 1), *tail))
        return g.Reshape(y, [0, 0 if -1 in tail else length, *tail])

    def projected(source, order, size=size):
        w = g.weights(*(heads * size, depth)[:: 1 if flipped else -1], depth=depth)
        y = g.MatMulFusion(source, w, *g.bias(heads * size), transpose_b=flipped, activation_type=g.fused(0.05))
        y = with_constant(g, y) if g.chance(0.15) else y
        if not has_heads:
            return y if order == _HEADS_FIRST else g.Transpose(y, [0, 2, 1])
        y = reshaped(y, heads, size)
        return g.Transpose(g.MulFusion(y, g.scalar(0.5, y)) if g.chance(0.1) else y, order)

    q, transpose_b = projected(x, _HEADS_FIRST), g.chance(0.4)
    is_shared = transpose_b and memory is x and g.chance(0.1)
    k = q if is_shared else projected(memory, _HEADS_FIRST if transpose_b else [0, 2, 3, 1])
    y = _attended(g, q, k, projected(memory, _HEADS_FIRST, g.usually(size, size + 1, p=0.85)), transpose_b)
    if has_heads:
        y = reshaped(g.Transpose(y, _HEADS_FIRST), g.pick(-1, heads * g.width(y)))
    return g.AddFusion(x, linear(g, y, depth)) if g.chance(0.6) else y


@pattern(DECODERS)
def rotary(g, x):
    width = g.width(x)
    need(width % 2 == 0 and g.rank(x) >= 2)
    half, length = width // 2, g.dim(x, -2)
    if g.chance():
        cos, sin = (g.cut(g.normal(TABLE_ROWS, width), 0, 0, length) for _ in range(2))
    else:
        angles = g.MulFusion(g.Unsqueeze(g.cast(g.Range([0], length, [1])), axis=[1]), g.positive(half) / 8)
        angles = g.Concat(angles, angles, axis=-1)
        cos, sin = g.Cos(angles), g.Sin(angles)

    def by_halves():
        at = g.usually(half, 1, width - 1)
        if g.chance(0.7):
            first, second = g.cut(x, -1, 0, at), g.cut(x, -1, at, FAR)
        else:
            first, second = g.Split(x, count=2, output_num=2, axis=-1, size_splits=[at, width - at])
        return g.Concat(*g.usually((g.Neg(second), first), (second, g.Neg(first)), (first, second)), axis=-1)

    def by_pairs():
        return g.Reshape(g.Stack(g.Neg(g.cut(x, -1, 1, FAR, 2)), g.cut(x, -1, 0, FAR, 2), axis=-1), g.Shape(x))

    turned = g.one_of(by_halves, by_halves, by_pairs)
    return g.either_way("AddFusion", g.MulFusion(x, cos), g.MulFusion(turned, sin))


def _shared_heads(g, x, copies):
    """Each head `copies` times in a row; or, as a near miss, all the heads `copies` times."""
    (_, heads, _, size), axis = g.shape(x), g.usually(2, 1, p=0.85)
    batch, length, y = g.dim(x, 0), g.dim(x, 2), g.Unsqueeze(x, axis=[axis])
    if g.chance():
        y = g.BroadcastTo(y, g.sizes(batch, *((heads, copies) if axis == 2 else (copies, heads)), length, size))
    else:
        y = g.TileFusion(y, [copies if i == axis else 1 for i in range(5)])
    return g.Reshape(y, g.sizes(batch, heads * copies, g.pick(length, -1), size))


def _swapped(g, keys):
    """At once, or with the leading axes joined, as PyTorch does it."""
    if g.chance(0.7):
        return g.Transpose(keys, [0, 1, 3, 2])
    batch, heads, length, size = (g.dim(keys, axis) for axis in range(4))
    joined = g.Reshape(keys, g.sizes(-1, *g.usually((length, size), (size, length))))
    return g.Reshape(g.Transpose(joined, [0, 2, 1]), g.sizes(batch, heads, size, length))


@pattern(DECODERS, weight=3)
def cached_attention(g, x):
    """A decoder's step. The past keys and values are inputs, and come back longer as outputs."""
    depth, key_heads, copies, size = g.width(x, 3), g.pick(1, 2, 3), g.pick(1, 2, 3), g.pick(2, 4, 8, 16, 20)
    x, has_rotary = g.cut(x, 1, -1, FAR) if g.chance(0.4) else x, g.chance(0.4)

    def projected(heads, is_turned):
        y = g.MatMulFusion(x, g.weights(depth, heads * size, depth=depth))
        y = g.Transpose(g.Reshape(y, [0, 0, heads, size]), _HEADS_FIRST)
        return rotary(g, y) if is_turned else y

    def with_past(new):
        parts = g.feed(g.form(x)[0], key_heads, "s", size), new
        whole = g.Concat(*g.usually(parts, parts[::-1]), axis=g.pick(2, -2))
        if g.chance(0.8):
            g.expose(whole)
        is_broadcast = key_heads == 1 and g.chance(0.3)
        return whole if copies == 1 or is_broadcast else _shared_heads(g, whole, copies)

    q = projected(key_heads * copies, has_rotary)
    k, v = (with_past(projected(key_heads, is_turned)) for is_turned in (has_rotary, False))
    transpose_b = g.chance()
    y = _attended(g, q, k if transpose_b else _swapped(g, k), v, transpose_b)
    return g.AddFusion(x, linear(g, g.Reshape(g.Transpose(y, _HEADS_FIRST), [0, 0, key_heads * copies * size]), depth))
