"""The bases of the operators that compute each output element from the matching input elements."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from dotms._ir.dims import Dim, unknown
from dotms._ir.dtypes import Array, DType
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, as_dims
from dotms._ops.rules import FLOATS, NUMBERS, broadcast, require_kind, same_dtype


class Unary(Operator):
    """One input, and an output of its shape. A subclass names a `function` or overrides `run`."""

    function: ClassVar[np.ufunc]
    kinds: ClassVar[str] = FLOATS
    result_dtype: ClassVar[DType | None] = None  # None keeps the input's.

    keeps_samples_apart = True

    def infer(self, x: Fact) -> Fact:
        require_kind(x, self.kinds)
        return x.like(dtype=self.result_dtype)

    def run(self, x: Array) -> Array:
        y: Array = self.function(x)
        return y

    def elementwise_inputs(self, count: int) -> int:
        return 1


class Binary(Operator):
    """Two inputs that broadcast. A subclass names a `function` or overrides `run`."""

    function: ClassVar[np.ufunc]
    kinds: ClassVar[str] = NUMBERS
    result_dtype: ClassVar[DType | None] = None  # None keeps the inputs'.

    keeps_samples_apart = True

    def infer(self, a: Fact, b: Fact) -> Fact:
        require_kind(a, self.kinds, "the inputs")
        dtype = same_dtype(a, b)
        return Fact(dtype if self.result_dtype is None else self.result_dtype, broadcast(a.shape, b.shape))

    def run(self, a: Array, b: Array) -> Array:
        y: Array = self.function(a, b)
        return y

    def elementwise_inputs(self, count: int) -> int:
        return 2


def map_dims(rule: Callable[..., Dim], dtype: DType, *inputs: Fact) -> Array:
    """Apply a rule to the broadcast elements of small integer tensors. A number that overflows becomes unknown."""
    limits = np.iinfo(dtype)

    def element(*dims: Dim) -> Dim:
        result = rule(*dims)
        return unknown() if isinstance(result, int) and not limits.min <= result <= limits.max else result

    return np.asarray(np.frompyfunc(element, len(inputs), 1)(*map(as_dims, inputs)), object)
