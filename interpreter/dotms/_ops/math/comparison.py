"""Comparisons and logical operators."""

import functools

import numpy as np

from dotms._ir.dims import Dim, is_nonnegative
from dotms._ir.dtypes import BOOL, Array
from dotms._ir.facts import SMALL, Fact
from dotms._ir.operator import Operator, as_dims, parameters
from dotms._ops.math.cast import float_where_declared
from dotms._ops.math.pointwise import Binary, Unary
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import NUMBERS_AND_BOOL, STRINGS


class Comparison(Binary):
    kinds = NUMBERS_AND_BOOL
    result_dtype = BOOL

    def infer(self, a: Fact, b: Fact) -> Fact:
        """Comparing dimensions can have a known result, as a size against -1 does."""
        result = super().infer(a, b)
        if (a.symbols is None and b.symbols is None) or a.is_bare or b.is_bare:
            return result
        if not result.is_static or not 0 < result.size <= SMALL:
            return result
        answers = [self._decide(p - q) for p, q in np.broadcast(as_dims(a), as_dims(b))]
        return result if None in answers else Fact(BOOL, result.shape, np.array(answers).reshape(result.sizes))

    def _decide(self, gap: Dim) -> bool | None:
        """The answer, if it is the same for every sign that the gap between the two sides can have."""
        ruled_out = {-1: is_nonnegative(gap), 0: is_nonnegative(gap - 1) or is_nonnegative(-gap - 1)}
        ruled_out[1] = is_nonnegative(-gap)
        answers = {bool(self.function(sign, 0)) for sign, impossible in ruled_out.items() if not impossible}
        return answers.pop() if len(answers) == 1 else None


@operator()
class Equal(Comparison):
    function = np.equal
    kinds = NUMBERS_AND_BOOL + STRINGS


@operator()
class NotEqual(Comparison):
    function = np.not_equal
    kinds = NUMBERS_AND_BOOL + STRINGS


@operator()
class Less(Comparison):
    function = np.less


@operator()
class LessEqual(Comparison):
    function = np.less_equal


@operator()
class Greater(Comparison):
    function = np.greater


@operator()
class GreaterEqual(Comparison):
    function = np.greater_equal


def _v0_comparison(kind: type[Comparison], source: Source) -> Operator | Recipe:
    return float_where_declared(kind(), source) if source.origin.has_1_0_layout else kind()


for _kind in Comparison.__subclasses__():
    populates("v0", _kind.__name__, _kind)(functools.partial(_v0_comparison, _kind))


class Logical(Binary):
    """Anything but zero is true, and the result keeps the inputs' dtype."""

    kinds = NUMBERS_AND_BOOL

    def run(self, a: Array, b: Array) -> Array:
        truth: Array = self.function(a, b)
        return truth if a.dtype == BOOL else truth.astype(a.dtype)


@operator(v0="LogicalAnd")
class LogicalAnd(Logical):
    function = np.logical_and


@operator(v0="LogicalOr")
class LogicalOr(Logical):
    function = np.logical_or


@parameters
class LogicalXor(Logical):
    """Only v0 has it."""

    function = np.logical_xor


populates("v0", "LogicalXor", LogicalXor)(lambda _: LogicalXor())


@operator(v0="LogicalNot")
class LogicalNot(Unary):
    kinds = NUMBERS_AND_BOOL

    def run(self, x: Array) -> Array:
        truth: Array = np.logical_not(x)
        return truth if x.dtype == BOOL else truth.astype(x.dtype)
