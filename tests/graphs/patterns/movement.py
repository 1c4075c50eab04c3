"""Operators that only move elements, most of which become views."""

import numpy as np

from graphs.codes import FAR
from graphs.generator import need
from graphs.patterns.activations import activation
from graphs.patterns.elementwise import choose, unary, with_constant, with_tensor
from graphs.patterns.norms import normalize, reduce, softmax
from graphs.themes import GENERAL, MOVING, SIZES, pattern


@pattern(MOVING)
def transpose(g, x):
    return g.Transpose(x, g.shuffled(range(g.rank(x))))


@pattern(GENERAL)
def between_transposes(g, x):
    """Some patterns between a transpose and its inverse, as converters leave them."""
    order = g.pick([0, 3, 1, 2], g.shuffled(range(g.rank(x))))
    y = g.Transpose(x, order)
    for _ in range(g.between(1, 3)):
        g.pool.append(y)
        y = g.pick(activation, with_constant, with_tensor, softmax, reduce, concat, pad, unary, normalize, choose)(g, y)
    return g.Transpose(y, np.argsort(order).tolist())


@pattern(MOVING, large=1)
def pad(g, x, amounts=None):
    amounts = np.int32(amounts or [g.pick(0, 0, 1, 2) for _ in range(2 * g.rank(x))])
    options = {"padding_mode": g.usually(0, 1, 2, p=0.67), "constant_value": g.usually(0, 1.5, p=0.75)}
    return g.PadFusion(x, amounts.reshape(g.pick([-1], [-1, 2])), **options)


@pattern(MOVING, weight=2, growing=1)
def reshape(g, x):
    need(shape := g.shape(x))
    entries = [g.dim(x, i) if size is None or g.chance(0.15) else size for i, size in enumerate(shape)]
    at = g.between(0, len(shape) - 1)
    match g.pick("join", "join", "divide", "shuffle", "insert"):
        case "join" if at:
            a, b = entries[at - 1 : at + 1]
            entries[at - 1 : at + 1] = [a * b if isinstance(a, int) and isinstance(b, int) else g.MulFusion(a, b)]
        case "join" | "divide" if shape[at]:
            factor = g.pick(*(size for size in range(1, shape[at] + 1) if shape[at] % size == 0))
            entries[at : at + 1] = [factor, shape[at] // factor]
        case "shuffle":
            entries = g.shuffled(entries)
        case _:
            entries.insert(at, 1)
    if g.chance():
        entries[g.between(0, len(entries) - 1)] = -1
    y = g.Reshape(x, g.sizes(*entries))
    if g.chance(0.6):
        return y
    g.pool.append(y)
    return g.Reshape(g.pick(activation, softmax, with_constant, transpose)(g, y), g.Shape(x))


@pattern(MOVING)
def change_rank(g, x):
    return g.one_of(
        lambda: g.Reshape(x, [0, -1, g.width(x, 4)]),
        lambda: g.Reshape(x, [0, 0, -1]),
        lambda: g.Unsqueeze(x, axis=[g.between(0, g.rank(x))]),
        lambda: g.Squeeze(x, axis=[g.pick(*(i for i, size in enumerate(g.shape(x)) if size == 1))]),
        lambda: g.Flatten(x),
    )


@pattern(MOVING, weight=2, large=1)
def take_part(g, x):
    axis, size = g.axis(x), g.pick(*SIZES)
    forward = (0, FAR, 2), (1, FAR), (0, -1), (1, FAR, 3), (0, 1), (-1, FAR), (0, size), (-size, FAR), (2, 9, 2)
    bounds = g.pick(*forward, (-1, -FAR, -1), (-2, -FAR, -2), (5, 0, -1))
    return g.one_of(
        lambda: g.cut(x, axis, *bounds),
        lambda: g.cut(x, axis, *bounds),
        lambda: g.StridedSlice(x, [0, 0], [0, 1], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2),
        lambda: g.Gather(x, g.pick(0, -1, [0], [0, -1, 0], [[0], [-1]]), [axis]),
        lambda: g.ReverseV2(x, axis=[axis]),
    )


@pattern(GENERAL)
def split(g, x, axis=None):
    axis = g.axis(x, fixed=True) if axis is None else axis
    need((size := g.shape(x)[axis] or 0) > 1)
    first = g.pick(size // 2, g.between(1, size - 1), min(8, size - 1))
    parts = g.Split(x, count=2, output_num=2, axis=axis, size_splits=[first, g.pick(size - first, -1)])
    g.pool += parts
    return g.pick(*parts)


@pattern(GENERAL)
def concat(g, x):
    axis = g.axis(x) % g.rank(x)
    if g.chance(0.15):
        return g.Stack(x, g.twin(x), axis=axis)

    def fits(p, q):
        return len(p) == len(q) and p[:axis] + p[axis + 1 :] == q[:axis] + q[axis + 1 :]

    parts = [x, *(g.partner(x, fits) for _ in range(g.pick(1, 1, 2)))]
    return g.Concat(*parts[:: g.pick(1, -1)], axis=axis - g.pick(0, g.rank(x)))


@pattern(MOVING)
def repeat(g, x):
    def stretches(p, q):
        return len(p) == len(q) and all(a in (1, b) for a, b in zip(p, q, strict=True))

    need(g.rank(x))
    return g.one_of(
        lambda: g.TileFusion(x, [g.pick(1, 1, 2, 3) for _ in g.shape(x)]),
        lambda: g.BroadcastTo(x, g.Shape(g.partner(x, stretches))),
        lambda: g.BroadcastTo(x, g.sizes(2, g.Shape(x))),
        lambda: g.AddFusion(x, g.ZerosLike(x) if g.chance() else g.Fill(0.5, g.Shape(x))),
    )
