"""Operators that ask something about a tensor, such as its shape."""

import numpy as np

from dotms._errors import InputError, LimitError
from dotms._ir.dtypes import BOOL, INT32, Array, DType
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.registry import operator
from dotms._ops.rules import NUMBERS, require_kind

_MOST_SHOWN = 16  # Elements of each tensor in a failed assertion's message.


@operator()
class Size(Operator):
    reads_elements = False

    def infer(self, x: Fact) -> Fact:
        if isinstance(x.size, int) and x.size > np.iinfo(INT32).max:
            raise LimitError(f"int32 cannot hold the size {x.size:,}")
        return Fact.of_dims(INT32, np.array(x.size, object))

    def run(self, x: Array) -> Array:
        return np.array(x.size, INT32)


@operator(v0="Rank")
class Rank(Operator):
    """The rank has shape [1] and, if the input holds numbers, the input's dtype."""

    reads_elements = False

    def infer(self, x: Fact) -> Fact:
        rank = _rank_tensor(x.rank, x.dtype)
        return Fact(rank.dtype, rank.shape, rank)

    def run(self, x: Array) -> Array:
        return _rank_tensor(x.ndim, x.dtype)


def _rank_tensor(rank: int, dtype: DType) -> Array:
    return np.array([rank], dtype if dtype.kind in NUMBERS else INT32)


@operator(v0="Assert")
class Assert(Operator):
    """Fail the run unless the condition holds, showing `summarize` elements of the other inputs. Outputs are true."""

    summarize: int = 0
    output_count: int = 1

    is_pure = False

    def infer(self, condition: Fact, *details: Fact) -> tuple[Fact, ...]:
        require_kind(condition, "b", "the condition")
        return (Fact(BOOL, ()),) * self.output_count

    def run(self, condition: Array, *details: Array) -> tuple[Array, ...]:
        if not condition.all():
            count = min(max(self.summarize, 1), _MOST_SHOWN)
            shown = [str(detail.flat[:count].tolist()) for detail in details]
            raise InputError(" ".join(["the model's assertion failed", *shown]))
        return tuple(np.array(True) for _ in range(self.output_count))


@operator(v0="Shape")
class Shape(Operator):
    """The input's dimensions as stored, in int32."""

    reads_elements = False

    def infer(self, x: Fact) -> Fact:
        if any(isinstance(dim, int) and dim >= 2**31 for dim in x.shape):
            raise LimitError("a dimension is too large for int32")
        return Fact.of_dims(INT32, np.fromiter(x.shape, object, x.rank))

    def run(self, x: Array) -> Array:
        return np.array(x.shape, INT32)
