"""Operators that centre a tensor and scale it to unit variance, or just scale and shift it."""

import math

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import Dim, differ, product, shape_text
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.limits import MAX_RANK
from dotms._ir.operator import Operator
from dotms._ir.tensor import Layout
from dotms._ops.math.activation_type import ActivationType, apply_fused, fused_bounds
from dotms._ops.numerics import long_sum, widen
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import FLOATS, NUMBERS, normalize_axis, require, require_kind, same_dim

_MOST_IMPLIED_PARAMETERS = 2**24


@operator(v0="Scale")
class ScaleFusion(Operator):
    """`x * scale + offset`, where the dimensions of each line up with those of `x` from `axis` on."""

    axis: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def infer(self, x: Fact, scale: Fact, offset: Fact | None = None) -> Fact:
        require_kind(x, NUMBERS)
        fused_bounds(self.activation_type)
        for role, given in (("the scale", scale), ("the offset", offset or scale)):
            require_kind(given, x.dtype.kind, role)
            if differ(given.size, 1):
                covered = x.shape[normalize_axis(self.axis, x.rank) :]
                clash = any(differ(p, q) and differ(p, 1) for p, q in zip(given.shape, covered, strict=False))
                require(
                    given.rank <= len(covered) and not clash,
                    f"{role} {shape_text(given.shape)} does not match the input from axis {self.axis} on",
                )
        return x.like()

    def run(self, x: Array, scale: Array, offset: Array | None = None) -> Array:
        y = widen(x) * self._align(scale, x.ndim)
        if offset is not None:
            y += self._align(offset, x.ndim)
        return apply_fused(y.astype(x.dtype, copy=False), self.activation_type)

    def _align(self, given: Array, rank: int) -> Array:
        return given.reshape(self.aligned_shape(given.shape, rank))

    def aligned_shape(self, shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
        """The shape in which a scale or offset broadcasts against an input of this rank."""
        return () if math.prod(shape) == 1 else shape + (1,) * (rank - self.axis % rank - len(shape))


@operator(v0="BatchNorm")
class BatchNorm(Operator):
    """Normalises the last axis with stored statistics. It has no scale or offset."""

    epsilon: float = 0.0
    format: int = 0
    is_training: bool = False

    def infer(self, x: Fact, mean: Fact, variance: Fact) -> Fact:
        _require_parameters(x, x.shape[normalize_axis(-1, x.rank)], mean=mean, variance=variance)
        return x.like()

    def run(self, x: Array, mean: Array, variance: Array) -> Array:
        return _standardize(widen(x) - mean.ravel(), variance.ravel(), self.epsilon).astype(x.dtype, copy=False)


@operator(v0="FusedBatchNorm")
class FusedBatchNorm(Operator):
    """Normalises the last axis with stored statistics. Further outputs, meant for training, repeat the inputs."""

    epsilon: float = 1e-4
    momentum: float = 0.9
    mode: int = 0
    output_count: int = 1

    def infer(self, x: Fact, scale: Fact, offset: Fact, mean: Fact, variance: Fact) -> tuple[Fact, ...]:
        channels = x.shape[normalize_axis(-1, x.rank)]
        _require_parameters(x, channels, scale=scale, offset=offset, mean=mean, variance=variance)
        return tuple(fact.like() for fact in (x, scale, offset, mean, variance)[: self.output_count or 1])

    def run(self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
        y = _standardize(widen(x) - mean.ravel(), variance.ravel(), self.epsilon)
        return (_affine(y, scale, offset, x.shape[-1:], like=x), scale, offset, mean, variance)[: self.output_count]


@operator()
class InstanceNorm(Operator):
    """Normalises each channel of each sample."""

    epsilon: float = 0.0
    channels_last: bool = False
    """Not in the schema: files say it with the `format` label of the input. Rank 3 is always [N, C, L]."""

    def channel_axis(self, rank: int) -> int:
        return rank - 1 if self.channels_last and rank != 3 else 1

    def infer(self, x: Fact, gamma: Fact, beta: Fact) -> Fact:
        require(x.rank >= 3, f"the input must have rank 3 or more, not {x.rank}")
        _require_parameters(x, x.shape[self.channel_axis(x.rank)], gamma=gamma, beta=beta)
        return x.like()

    def run(self, x: Array, gamma: Array, beta: Array) -> Array:
        if not x.size:
            return x
        channel = self.channel_axis(x.ndim)
        y, _, _ = _normalize(x, tuple(axis for axis in range(1, x.ndim) if axis != channel), self.epsilon)
        return _affine(y, gamma, beta, (-1,) + (1,) * (x.ndim - 1 - channel), like=x)


@populates("current", "InstanceNorm", InstanceNorm)
@populates("v0", "InstanceNorm", InstanceNorm)
def _instance_norm(source: Source) -> InstanceNorm:
    return source.build(InstanceNorm, channels_last=any(x.layout == Layout.NHWC for x in source.inputs[:1]))


@operator()
class GroupNormFusion(Operator):
    """Normalises groups of channels of an NCHW tensor."""

    num_groups: int = 0
    epsilon: float = 1e-5
    affine: bool = True

    def infer(self, x: Fact, gamma: Fact, beta: Fact) -> Fact:
        channels = x.shape[normalize_axis(1, x.rank)]
        _require_parameters(x, channels, gamma=gamma, beta=beta)
        require(
            self.num_groups > 0 and not differ(channels % self.num_groups, 0),
            f"{channels} channels do not make {self.num_groups} groups",
        )
        return x.like()

    def run(self, x: Array, gamma: Array, beta: Array) -> Array:
        if not x.size:
            return x
        y, _, _ = _normalize(x.reshape(len(x), self.num_groups, -1), (2,), self.epsilon)
        return _affine(y.reshape(x.shape), gamma, beta, (-1,) + (1,) * (x.ndim - 2), like=x)


@operator()
class LayerNormFusion(Operator):
    """Normalises over the axes from `begin_norm_axis` on. With three outputs, the mean and variance follow."""

    begin_norm_axis: int = 0
    epsilon: float = 1e-5
    elementwise_affine: bool = False
    begin_params_axis: int = 0
    output_count: int = 1

    def infer(self, x: Fact, gamma: Fact, beta: Fact) -> tuple[Fact, ...]:
        size = product(x.shape[normalize_axis(self.begin_params_axis, x.rank) :])
        _require_parameters(x, size, gamma=gamma, beta=beta)
        statistic = x.like(shape=x.shape[: normalize_axis(self.begin_norm_axis, x.rank)])
        return (x.like(), statistic, statistic) if self.output_count == 3 else (x.like(),)

    def run(self, x: Array, gamma: Array, beta: Array) -> Array | tuple[Array, ...]:
        if not x.size and self.output_count == 1:
            return x
        axes = tuple(range(self.begin_norm_axis % x.ndim, x.ndim))
        y, *statistics = _normalize(x, axes, self.epsilon)
        y = _affine(y, gamma, beta, x.shape[self.begin_params_axis :], like=x)
        return y if self.output_count == 1 else (y, *(s.squeeze(axes).astype(x.dtype) for s in statistics))

    def weight_channel_axis(self, weight: Fact, output: Fact) -> int | None:
        return -1 if self.output_count == 1 and weight.shape == output.shape[-1:] else None


@populates("v0", "LayerNorm", LayerNormFusion, InstanceNorm)
def _v0_layer_norm(source: Source) -> Operator | Recipe:
    shape = source.table.normalized_shape.tolist()
    if not shape:  # How the ONNX converter wrote InstanceNormalization.
        return _instance_norm(source)
    op = source.build(
        LayerNormFusion, begin_norm_axis=-len(shape), begin_params_axis=-len(shape), elementwise_affine=True
    )
    if len(source.inputs) != 1:
        return op
    if len(shape) > MAX_RANK or min(shape) < 1 or math.prod(shape) > _MOST_IMPLIED_PARAMETERS:
        raise UnsupportedError("normalizedShape is out of range")
    return Recipe(op, [*source.inputs, *(np.broadcast_to(np.float32(neutral), shape) for neutral in (1, 0))])


def _require_parameters(x: Fact, size: Dim, **given: Fact) -> None:
    require_kind(x, FLOATS)
    for role, fact in given.items():
        require_kind(fact, FLOATS, role)
        same_dim(fact.size, size, f"the sizes of {role} and of the axes that it covers")


def _normalize(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """A fresh array with zero mean and unit variance over the axes, then the mean and variance that it had."""
    x, count = widen(x), math.prod(x.shape[axis] for axis in axes)
    mean = long_sum(x, axes) / count
    centred = x - mean
    variance = long_sum(np.square(centred), axes) / count
    return _standardize(centred, variance, epsilon), mean, variance


def _standardize(centred: Array, variance: Array, epsilon: float) -> Array:
    """Overwrites `centred`."""
    centred /= np.sqrt(widen(variance) + epsilon)
    return centred


def _affine(y: Array, gamma: Array, beta: Array, shape: tuple[int, ...], *, like: Array) -> Array:
    """Overwrites `y`."""
    y *= gamma.reshape(shape)
    y += beta.reshape(shape)
    return y.astype(like.dtype, copy=False)
