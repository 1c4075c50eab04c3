"""Softmax, its logarithm, and the loss that follows it."""

from enum import IntEnum

import numpy as np

from dotms._errors import InputError
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.numerics import long_sum, widen
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, INTEGERS, normalize_axis, require, require_kind, require_rank, same_dim


@operator()
class Softmax(Operator):
    axis: tuple[int, ...] = ()

    def infer(self, x: Fact) -> Fact:
        require(len(self.axis) == 1, f"it needs one axis, but has {len(self.axis)}")
        return LogSoftmax(self.axis[0]).infer(x)

    def run(self, x: Array) -> Array:
        if not x.size:
            return x
        y = _below_peak(x, self.axis[0])
        np.exp(y, out=y)
        y /= long_sum(y, self.axis)
        return y.astype(x.dtype, copy=False)


@populates("v0", "SoftMax", Softmax)
def _v0_softmax(source: Source) -> Softmax:
    took_old_default = source.origin.has_1_0_layout and "axis" in source.table.absent
    return Softmax((0 if took_old_default else source.table.axis,))


@operator()
class LogSoftmax(Operator):
    axis: int = 0

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        normalize_axis(self.axis, x.rank)
        return x.like()

    def run(self, x: Array) -> Array:
        if not x.size:
            return x
        y = _below_peak(x, self.axis)
        is_peak = y == 0  # Its own 1 stays out of the sum, so that a near certainty keeps its digits.
        ties = (is_peak.sum(self.axis, keepdims=True) - 1).astype(y.dtype)
        y -= np.log1p(long_sum(np.exp(y) - is_peak, self.axis) + ties)
        return y.astype(x.dtype, copy=False)


def _below_peak(x: Array, axis: int) -> Array:
    """A fresh array, shifted so that its exponential cannot overflow."""
    shifted: Array = widen(x) - x.max(axis, keepdims=True)
    return shifted


class Reduction(IntEnum):
    REDUCTION_SUM = 0
    MEAN = 1
    NONE = 2


@operator()
class NLLLoss(Operator):
    """The weighted negative log-probability of each label, and the sum of the labels' weights."""

    reduction: Reduction = Reduction.REDUCTION_SUM

    def infer(self, log_probs: Fact, labels: Fact, weight: Fact) -> tuple[Fact, Fact]:
        for fact, kinds, rank, role in (
            (log_probs, FLOATS, 2, "the log-probabilities"),
            (labels, INTEGERS, 1, "the labels"),
            (weight, FLOATS, 1, "the weights"),
        ):
            require_kind(fact, kinds, role)
            require_rank(fact, rank, role)
        batch = same_dim(log_probs.shape[0], labels.shape[0], "the numbers of rows and labels")
        same_dim(log_probs.shape[1], weight.shape[0], "the numbers of classes and weights")
        return log_probs.like(shape=(batch,) if self.reduction is Reduction.NONE else ()), log_probs.like(shape=())

    def run(self, log_probs: Array, labels: Array, weight: Array) -> tuple[Array, Array]:
        if (outside := labels[(labels < 0) | (labels >= weight.size)]).size:
            raise InputError(f"label {outside[0]} is out of range for {weight.size} classes")
        weights = widen(weight)[labels]
        loss, total = -log_probs[np.arange(labels.size), labels] * weights, long_sum(weights)[0]
        if self.reduction is not Reduction.NONE:
            loss = long_sum(loss)[0] / (total if self.reduction is Reduction.MEAN else 1)
        return loss.astype(log_probs.dtype), total.astype(log_probs.dtype)
