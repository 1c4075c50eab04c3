"""Reductions over axes, and the running sum."""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from dotms._ir.dims import Undetermined, unknown_shape
from dotms._ir.dtypes import FLOAT64, Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator, as_dims
from dotms._ops.numerics import divide, long_sum, running_sum, widen
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import FLOATS, NUMBERS, NUMBERS_AND_BOOL, normalize_axis, require, require_kind

_Axes = tuple[int, ...]
_SMALLEST_COEFF = 1e-5  # A smaller one counts as not set.


class ReduceMode(IntEnum):
    ReduceMean = 0
    ReduceMax = 1
    ReduceMin = 2
    ReduceProd = 3
    ReduceSum = 4
    ReduceSumSquare = 5
    ReduceASum = 6
    ReduceAll = 7
    ReduceL2 = 8
    # The schema has no names for these, but the converter writes them.
    ReduceL1 = 9
    ReduceLogSum = 10
    ReduceLogSumExp = 11


@operator()
class ReduceFusion(Operator):
    """No axes means all of them. `reduce_to_end` drops every axis from the given one on, and applies `coeff`."""

    keep_dims: bool = False
    mode: ReduceMode = ReduceMode.ReduceMean
    reduce_to_end: bool = False
    coeff: float = 0.0

    value_inputs = (1,)

    keeps_samples_apart = True

    @property
    def factor(self) -> float:
        """What the result is multiplied by."""
        return self.coeff if self.reduce_to_end and abs(self.coeff) > _SMALLEST_COEFF else 1.0

    def reduced_axes(self, given: _Axes, rank: int) -> _Axes:
        """The axes to reduce, in ascending order, from the elements of the second input."""
        if self.reduce_to_end:
            require(len(given) == 1, f"reduce_to_end needs one axis, but has {len(given)}")
            return tuple(range(normalize_axis(given[0], rank), rank))
        return tuple(sorted({normalize_axis(axis, rank) for axis in given}) or range(rank))

    def infer(self, x: Fact, axes: Fact | None = None) -> Fact:
        require_kind(x, NUMBERS_AND_BOOL if self.mode in _FOR_BOOL else FLOATS if self.mode in _FOR_FLOATS else NUMBERS)
        if axes is not None and axes.value is None and axes.size != 0:
            if self.reduce_to_end or not (self.keep_dims or axes.size == 1):
                raise Undetermined
            return x.like(shape=unknown_shape(x.rank if self.keep_dims else x.rank - 1))
        reduced = self.reduced_axes(() if axes is None or axes.size == 0 else axes.ints(), x.rank)
        if self.keep_dims and not self.reduce_to_end:
            return x.like(shape=tuple(1 if axis in reduced else dim for axis, dim in enumerate(x.shape)))
        return x.like(shape=tuple(dim for axis, dim in enumerate(x.shape) if axis not in reduced))

    def run(self, x: Array, axes: Array | None = None) -> Array:
        y = self._reduce(widen(x), axes)
        return (y if self.factor == 1 else y * self.factor).astype(x.dtype, copy=False)

    def run_on_dims(self, *inputs: Fact) -> Array | None:
        x, *axes = inputs
        if self.mode not in (ReduceMode.ReduceSum, ReduceMode.ReduceProd) or self.factor != 1 or x.symbols is None:
            return None
        return self._reduce(as_dims(x), axes[0].array() if axes else None)

    def _reduce(self, x: Array, axes: Array | None) -> Array:
        reduced = self.reduced_axes(ints(axes) if axes is not None and axes.size else (), x.ndim)
        y = np.asarray(_REDUCERS[self.mode](x, reduced))
        return y if self.keep_dims and not self.reduce_to_end else y.squeeze(reduced)


def _mean(x: Array, axes: _Axes) -> Array:
    total = long_sum(x, axes)
    return divide(total, np.array(math.prod(x.shape[axis] for axis in axes), total.dtype))


def _l2(x: Array, axes: _Axes) -> Array:
    norm: Array = np.sqrt(long_sum(np.square(x if x.dtype.kind == "f" else x.astype(FLOAT64)), axes))
    return norm


def _sum_of_sizes(x: Array, axes: _Axes) -> Array:
    return long_sum(np.abs(x), axes)


def _log_sum_exp(x: Array, axes: _Axes) -> Array:
    """Taking out the peak avoids overflow. It is kept finite, since inf - inf is NaN."""
    limits = np.finfo(x.dtype)
    peak = np.minimum(np.maximum.reduce(x, axes, keepdims=True, initial=limits.min), limits.max)
    result: Array = np.log(long_sum(np.exp(x - peak), axes)) + peak
    return result


def _limits(x: Array) -> tuple[float, float]:
    """The lowest and highest value of the dtype, which are the maximum and minimum of no elements."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (-math.inf, math.inf) if x.dtype.kind == "f" else (False, True)


_FOR_BOOL: dict[ReduceMode, Callable[[Array, _Axes], Array]] = {
    ReduceMode.ReduceMax: lambda x, axes: np.maximum.reduce(x, axes, keepdims=True, initial=_limits(x)[0]),
    ReduceMode.ReduceMin: lambda x, axes: np.minimum.reduce(x, axes, keepdims=True, initial=_limits(x)[1]),
    ReduceMode.ReduceProd: lambda x, axes: np.multiply.reduce(x, axes, keepdims=True),
    ReduceMode.ReduceAll: lambda x, axes: np.logical_and.reduce(x, axes, keepdims=True),
}
_FOR_FLOATS: dict[ReduceMode, Callable[[Array, _Axes], Array]] = {
    ReduceMode.ReduceLogSum: lambda x, axes: np.log(long_sum(x, axes)),
    ReduceMode.ReduceLogSumExp: _log_sum_exp,
}
_REDUCERS: dict[ReduceMode, Callable[[Array, _Axes], Array]] = {
    **_FOR_FLOATS,
    **_FOR_BOOL,
    ReduceMode.ReduceMean: _mean,
    ReduceMode.ReduceSum: long_sum,
    ReduceMode.ReduceSumSquare: lambda x, axes: long_sum(np.square(x), axes),
    ReduceMode.ReduceASum: _sum_of_sizes,
    ReduceMode.ReduceL1: _sum_of_sizes,
    ReduceMode.ReduceL2: _l2,
}


@populates("v0", "Reduce", ReduceFusion)
def _v0_reduce(source: Source) -> Recipe:
    return _with_axes(source.build(ReduceFusion), source, source.table.axes)


@populates("v0", "Mean", ReduceFusion)
def _v0_mean(source: Source) -> Recipe:
    return _with_axes(source.build(ReduceFusion), source, source.table.axis)


def _with_axes(op: ReduceFusion, source: Source, axes: Array) -> Recipe:
    return Recipe(op, [*source.inputs, axes] if len(source.inputs) == 1 and len(axes) else source.inputs)


@operator(v0="All")
class All(Operator):
    keep_dims: int = 0

    value_inputs = (1,)

    @property
    def reduction(self) -> ReduceFusion:
        return ReduceFusion(bool(self.keep_dims), ReduceMode.ReduceAll)

    def infer(self, x: Fact, axes: Fact | None = None) -> Fact:
        return self.reduction.infer(x, axes)

    def run(self, x: Array, axes: Array | None = None) -> Array:
        return self.reduction.run(x, axes)


@operator()
class CumSum(Operator):
    exclusive: bool = False
    reverse: bool = False

    value_inputs = (1,)

    def infer(self, x: Fact, axis: Fact) -> Fact:
        require_kind(x, NUMBERS)
        if isinstance(position := axis.dim("the axis"), int):
            normalize_axis(position, x.rank)
        return x.like()

    def run(self, x: Array, axis: Array) -> Array:
        if not x.size:
            return x
        (position,) = ints(axis)
        y = np.zeros_like(widened := widen(x))
        terms, sums = (array.swapaxes(0, position)[:: -1 if self.reverse else 1] for array in (widened, y))
        if self.exclusive:
            terms, sums = terms[:-1], sums[1:]
        running_sum(terms, sums)
        return y.astype(x.dtype, copy=False)
