"""Reductions, softmax and normalisations, as one node and spelled out."""

from graphs.codes import (
    ALL,
    BOOL,
    I32,
    L1,
    L2,
    LOG_SUM,
    LOG_SUM_EXP,
    MAX,
    MEAN,
    MIN,
    PRODUCT,
    SUM,
    SUM_OF_SIZES,
    SUM_OF_SQUARES,
)
from graphs.patterns.elementwise import with_constant
from graphs.themes import DECODERS, GENERAL, INDEXING, SEQUENCES, pattern


def _some_axes(g, x):
    return g.shuffled(sorted({g.axis(x) % g.rank(x) for _ in range(g.pick(1, 1, 2, 3))}))


@pattern(GENERAL, growing=1)
def reduce(g, x):
    y = g.ReduceFusion(x, _some_axes(g, x), keep_dims=g.chance(0.7), mode=g.pick(MEAN, MEAN, SUM, MAX, MIN))
    return g.either_way(g.pick("SubFusion", "MulFusion"), x, y) if g.chance(0.7) else y


@pattern(INDEXING, weight=2)
def rare_reduce(g, x):
    def reduced(y, *modes):
        if g.chance(0.15):
            return g.ReduceFusion(y, mode=g.pick(*modes), keep_dims=g.chance())
        return g.ReduceFusion(y, _some_axes(g, y), mode=g.pick(*modes), keep_dims=g.chance())

    return g.one_of(
        lambda: reduced(x, SUM_OF_SQUARES, SUM_OF_SIZES, L2),
        lambda: reduced(x, L1, LOG_SUM_EXP),
        lambda: reduced(g.AddFusion(g.Abs(x), 0.5), LOG_SUM),
        lambda: reduced(g.AddFusion(g.MulFusion(g.Sin(x), 0.1), 1.0), PRODUCT),
        lambda: g.ReduceFusion(x, [g.axis(x)], mode=g.pick(MEAN, SUM, SUM_OF_SIZES), reduce_to_end=True, coeff=0.5),
        lambda: g.cast(g.expose(reduced(g.SubFusion(g.feed_like(x, I32), 3), SUM, MAX, MIN, MEAN, PRODUCT))),
        lambda: g.cast(g.expose(reduced(g.feed_like(x, BOOL), ALL, MAX, MIN))),
    )


@pattern(INDEXING)
def running_sum(g, x):
    options = {"reverse": g.chance(), "exclusive": g.chance()}
    if g.chance(0.7):
        return g.CumSum(x, g.axis(x), **options)
    return g.cast(g.expose(g.CumSum(g.feed_like(x, I32), g.axis(x), **options)))


@pattern(GENERAL)
def softmax(g, x):
    return g.Softmax(x, axis=[g.axis(x)]) if g.chance(0.7) else g.LogSoftmax(x, axis=g.axis(x))


@pattern(GENERAL)
def normalize(g, x):
    rank, width, axis = g.rank(x), g.width(x), g.axis(x, fixed=True)
    terms, second = g.normal(3, width), g.shape(x)[1 % rank] or 1
    first = g.pick(-1, -1, rank - 1, 1)
    return g.one_of(
        lambda: g.LayerNormFusion(x, *terms[:2], begin_norm_axis=first, begin_params_axis=-1, epsilon=1e-3),
        lambda: g.FusedBatchNorm(x, *terms, g.positive(width), epsilon=1e-3),
        lambda: g.ScaleFusion(x, *g.normal(g.pick(1, 2), g.shape(x)[axis]), axis=axis, activation_type=g.fused()),
        lambda: g.InstanceNorm(x, *g.normal(2, width if rank == 4 else second), epsilon=1e-3),
        lambda: g.GroupNormFusion(x, *g.normal(2, second), num_groups=g.pick(1, 2, second), epsilon=1e-3, affine=True),
    )


def _row_mean(g, x):
    """Or nearly."""
    axes = g.usually(g.pick([-1], [g.rank(x) - 1]), [-2], [-2, -1], [0], p=0.88)
    mode = g.usually(MEAN, SUM, MAX, p=0.94)
    return g.ReduceFusion(x, axes, keep_dims=True, mode=mode, coeff=g.usually(0, 1, 1, 0.5, p=0.75))


def _squares(g, x):
    return g.one_of(lambda: g.Square(x), lambda: g.MulFusion(x, x), lambda: g.PowFusion(x, 2.0, scale=1))


def _plus_epsilon(g, x):
    return g.either_way("AddFusion", x, abs(g.scalar(g.pick(1e-5, 1e-2, 1), x)), activation_type=g.fused(0.06))


def _over_root(g, x, total):
    return g.one_of(
        lambda: g.DivFusion(x, g.Sqrt(total)),
        lambda: g.either_way("MulFusion", x, g.Rsqrt(total)),
        lambda: g.either_way("MulFusion", x, g.Reciprocal(g.Sqrt(total))),
        lambda: g.either_way("MulFusion", x, g.DivFusion(g.scalar(1, x), g.Sqrt(total))),
        lambda: g.either_way("MulFusion", x, g.PowFusion(total, g.scalar(-0.5, x), scale=1)),
    )


@pattern(SEQUENCES, image=1, mixed=1, loop=1, large=1, shapes=1, elementwise=1)
def spelled_layer_norm(g, x):
    pair = x, _row_mean(g, g.usually(x, g.twin(x), p=0.92))
    centred = g.SubFusion(*g.usually(pair, pair[::-1], p=0.92), activation_type=g.fused(0.06))
    total = _plus_epsilon(g, _row_mean(g, _squares(g, g.usually(centred, x, p=0.92))))
    y = g.DivFusion(centred, g.Sqrt(total)) if g.chance(0.8) else _over_root(g, centred, total)
    return with_constant(g, with_constant(g, y)) if g.chance() else y


@pattern(DECODERS, weight=2, sequence=2, elementwise=1)
def rms_norm(g, x):
    measured, gain = g.usually(x, g.twin(x)), g.normal(g.width(x))
    if g.chance(0.8):
        mean = _row_mean(g, _squares(g, measured) if g.chance(0.93) else g.MulFusion(measured, g.twin(x)))
    else:
        mean = g.ReduceFusion(measured, [-1], keep_dims=True, mode=SUM_OF_SQUARES)
        mean = g.DivFusion(mean, abs(g.scalar(g.width(x), x)))
    if g.chance(0.1):  # The epsilon is outside the root.
        return g.DivFusion(x, _plus_epsilon(g, g.Sqrt(mean)))
    total = _plus_epsilon(g, mean)
    return g.one_of(
        lambda: _over_root(g, x, total),
        lambda: g.either_way("MulFusion", _over_root(g, x, total), gain),
        lambda: _over_root(g, g.MulFusion(x, gain), total),
        lambda: with_constant(g, _over_root(g, x, total)),
    )


@pattern(INDEXING)
def unit_length(g, x):
    axis = g.axis(x)
    return g.one_of(
        lambda: g.L2NormalizeFusion(x, axis=_some_axes(g, x), epsilon=g.pick(0, 1e-2), activation_type=g.fused()),
        lambda: g.L2NormalizeFusion(x, axis=g.pick([-1], [])),
        lambda: g.LpNormalization(x, axis=axis, p=g.pick(1, 2)),
        lambda: g.DivFusion(x, g.Maximum(g.ReduceFusion(x, [axis], keep_dims=True, mode=L2), 1e-3)),
    )
