"""Normalizations."""

import functools
import operator
from typing import Any

from dotms._convert.emitter import Emitter, Value, product
from dotms._convert.operators.registry import translates
from dotms._convert.source import stored_dtype


def _standardized(g: Emitter, x: Value, axis: int, epsilon: float, *affine: Value) -> Any:
    """Over all the axes from `axis` on."""
    if not all(isinstance(size, int) for size in x.shape[axis:]) or x.rank > 4:  # Its parameters need a fixed size.
        centred = x - x.reduce("Mean", *range(axis, x.rank))
        y = centred / g.Sqrt((centred * centred).reduce("Mean", *range(axis, x.rank)) + epsilon)
        return y * affine[0] + affine[1] if affine else y
    gamma, beta = affine or (g.full(x.sizes()[axis:], value, x.dtype) for value in (1, 0))
    axes = {"begin_norm_axis": axis, "begin_params_axis": axis}
    return g.LayerNormFusion(x, gamma, beta, epsilon=epsilon, elementwise_affine=True, **axes)


@translates("LayerNormalization")
def layer_norm(
    g: Emitter,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    outputs: int,
    stash_type: int,
) -> Any:
    axes = range(axis := x.axis(axis), x.rank)
    bias = g.full(scale.sizes(), 0, x.dtype) if bias is None else bias
    if scale.shape == bias.shape == x.shape[axis:]:
        y = _standardized(g, x, axis, epsilon, scale, bias)
    else:
        y = _standardized(g, x, axis, epsilon) * scale + bias
    if outputs == 1:
        return y
    wide = x.cast(stored_dtype(stash_type))
    mean = wide.reduce("Mean", *axes)
    return y, mean, 1 / g.Sqrt(g.Square(wide - mean).reduce("Mean", *axes) + epsilon)


@translates("RMSNormalization")
def rms_norm(g: Emitter, x: Value, scale: Value, *, axis: int, epsilon: float, stash_type: int) -> Any:
    wide = x.cast(stored_dtype(stash_type))
    y = wide / g.Sqrt(g.Square(wide).reduce("Mean", *range(x.axis(axis), x.rank)) + epsilon)
    return y.cast(scale.dtype) * scale


@translates("BatchNormalization")
def batch_norm(
    g: Emitter, x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *, epsilon: float, momentum: float,
    training_mode: int = 0,
) -> Any:  # fmt: skip
    running: list[Value] = []
    if training_mode:
        axes, old = (0, *range(2, x.rank)), (mean, variance)
        mean = x.reduce("Mean", *axes, keeps=False)
        variance = g.Square(x - mean.along(1, x.rank)).reduce("Mean", *axes, keeps=False)
        running = [a * momentum + b * (1 - momentum) for a, b in zip(old, (mean, variance), strict=True)]
    factor = scale / g.Sqrt(variance + epsilon)
    factor, offset = (term.cast(x.dtype).along(1, x.rank) for term in (factor, bias - mean * factor))
    return x * factor + offset, *running


@translates("InstanceNormalization")
def instance_norm(g: Emitter, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Any:
    centred = x - x.reduce("Mean", *range(2, x.rank))  # The official kernel's variance is lost if the mean is large.
    deviation = g.Sqrt(g.Square(centred).reduce("Mean", *range(2, x.rank)) + epsilon)
    return centred * (scale.along(1, x.rank) / deviation) + bias.along(1, x.rank)


@translates("GroupNormalization")
def group_norm(
    g: Emitter, x: Value, scale: Value, bias: Value, *, epsilon: float, num_groups: int, opset: int, stash_type: int = 1
) -> Any:
    y = _standardized(g, x.reshape(x.size(0), num_groups, product(x.sizes()[1:]) // num_groups), 2, epsilon)
    if opset < 21:  # There was one scale for each group.
        return g.Reshape(y * scale.unsqueeze(1) + bias.unsqueeze(1), g.Shape(x))
    return g.Reshape(y, g.Shape(x)) * scale.along(1, x.rank) + bias.along(1, x.rank)


@translates("LpNormalization")
def lp_norm(g: Emitter, x: Value, *, axis: int, p: int) -> Value:
    norm = {1: lambda: g.Abs(x).reduce("Sum", axis), 2: lambda: g.Sqrt(g.Square(x).reduce("Sum", axis))}[p]()
    return x / g.where(norm.equals(0), 1, norm)


@translates("LRN")
def local_response_norm(g: Emitter, x: Value, *, alpha: float, beta: float, bias: float, size: int) -> Any:
    if size % 2 and x.rank == 4 and x.shape[1] != size:  # With that many channels, the official kernel skips one.
        settings = {"depth_radius": size // 2, "bias": bias, "alpha": alpha / size, "beta": beta}
        return g.LRN(x.move_axis(1, -1), norm_region="ACROSS_CHANNELS", **settings).move_axis(-1, 1)
    squares = g.Square(x).pad([((size - 1) // 2, size // 2), *[(0, 0)] * (x.rank - 2)])
    total = functools.reduce(operator.add, (squares.slice(1, start, start + x.size(1)) for start in range(size)))
    return x * g.PowFusion(total * (alpha / size) + bias, g.value(-beta, x.dtype))
