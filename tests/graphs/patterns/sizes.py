"""Nodes whose parameters are computed from sizes, which a template must not take for constants."""

from graphs.codes import FAR, I32
from graphs.generator import need
from graphs.patterns.products import TABLE_ROWS
from graphs.themes import MOVING, SIZES, pattern

_ARITHMETIC = ("AddFusion", "SubFusion", "MulFusion", "DivFusion", "FloorDiv", "FloorMod", "Mod", "Minimum", "Maximum")


def _computed_size(g, x, axis):
    size = g.dim(x, axis)
    for _ in range(g.between(0, 3)):
        other = g.pick(*g.pool)
        term = g.dim(other, g.axis(other)) if g.chance(0.3) else [g.pick(1, 2, 2, 3, 4, 8, -2)]
        size = g.add(g.pick(*_ARITHMETIC), *g.usually((size, term), (term, size), p=0.8))
    if g.chance(0.15):
        scaled = g.MulFusion(real := g.cast(size), g.pick(0.5, 1.5))
        real.is_exact = scaled.is_exact = True
        size = g.cast(g.add(g.pick("Floor", "Ceil"), scaled), I32)
    return size


@pattern(MOVING, shapes=15, growing=5)
def by_sizes(g, x):
    rank = g.rank(x)
    axis = g.axis(x) % rank
    size = _computed_size(g, x, axis)

    def at_axis(entry, rest, per_axis=1):
        return g.sizes(*[rest] * (per_axis * (axis + 1) - 1), entry, *[rest] * (per_axis * (rank - axis - 1)))

    def positions():
        steps = g.Range([g.pick(0, 0, 2)], g.pick(size, g.dim(x, axis)), [1])
        return g.Reshape(g.cast(steps), [-1, *[1] * (rank - axis - 1)])

    def float_positions():
        limit = g.cast(g.pick(size, g.dim(x, axis)))
        limit.is_exact = True
        steps = g.Range([g.usually(0.0, 0.5)], limit, [1.0])
        return g.Reshape(steps, [-1, *[1] * (rank - axis - 1)])

    return g.one_of(
        lambda: g.cut(x, axis, 0, size, g.pick(1, 1, 2)),
        lambda: g.cut(x, axis, size, g.pick(FAR, -FAR), g.pick(1, 1, -1)),
        lambda: g.SliceFusion(x, [0] * rank, at_axis(size, -1), axes=list(range(rank))),
        lambda: g.PadFusion(x, at_axis(size, 0, per_axis=2)),
        lambda: g.TileFusion(x, at_axis(g.Minimum(size, [3]), 1)),
        lambda: g.MulFusion(x, g.Sin(g.cast(size))),
        lambda: g.DivFusion(x, g.Sqrt(g.cast(g.dim(x, axis)))),
        lambda: g.AddFusion(x, g.MulFusion(positions(), 0.05)),
        lambda: g.AddFusion(x, g.MulFusion(float_positions(), 0.05)),
        lambda: g.Gather(x, g.Range([0], g.Minimum(size, g.dim(x, axis)), [g.pick(1, 2)]), [axis]),
        lambda: g.Gather(x, g.SubFusion(g.dim(x, axis), [1]), [axis]),
        lambda: g.AddFusion(x, g.cut(g.normal(TABLE_ROWS, g.width(x)), 0, 0, g.dim(x, -2))),
        lambda: g.Where(g.Greater(size, [g.pick(*SIZES)]), x, g.twin(x)),
    )


@pattern(MOVING, indexing=2, loop=2)
def window(g, x):
    """A slice of a fixed size at a start that is data."""
    rank = g.rank(x)
    axis, length = g.axis(x) % rank, g.pick(1, 1, 2, 3)
    number = g.Reshape(g.pick(g.feed(dtype=I32), *g.counters), [1])
    start = g.FloorMod(number, g.SubFusion(g.dim(x, axis), [length - 1]))

    def at_axis(entry, rest):
        return [entry if other == axis else rest for other in range(rank)]

    if rank == 1 or g.chance():
        return g.SliceFusion(x, g.sizes(*at_axis(start, 0)), at_axis(length, -1), axes=list(range(rank)))
    start = g.SubFusion(start, g.dim(x, axis)) if g.chance(0.3) else start
    bounds = g.sizes(*at_axis(start, 0)), g.sizes(*at_axis(g.AddFusion(start, [1]), FAR))
    return g.StridedSlice(x, *bounds, [1] * rank, shrink_axis_mask=1 << axis)


@pattern(MOVING, growing=1)
def position_embeddings(g, x):
    """Like layers that read tables at indices made from sizes."""
    need(g.rank(x) >= 2)
    size = g.dim(x, -2)
    indices = g.pick(
        lambda first: g.Range([first], g.AddFusion(size, [first]), [1]),
        lambda first: g.Fill(first, size),
        lambda first: g.Minimum(g.MulFusion(g.Range([0], size, [1]), 2), 100 + first),
    )
    for first in range(g.between(1, 2)):
        x = g.AddFusion(x, g.Gather(g.normal(TABLE_ROWS, g.width(x)), indices(first), [0]))
    return x
