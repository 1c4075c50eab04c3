"""Operators that choose elements by a condition or by their place in a matrix."""

import numpy as np

from dotms._ir.dims import unknown
from dotms._ir.dtypes import INT32, Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator, as_dims
from dotms._ops.array.movement import require_scalar, zeros
from dotms._ops.registry import operator
from dotms._ops.rules import NUMBERS_AND_BOOL, broadcast, require, require_kind, same_dtype


@operator()
class NonZero(Operator):
    """The coordinates of the nonzero elements in row-major order, as `[rank, count]`."""

    def infer(self, x: Fact) -> Fact:
        require_kind(x, NUMBERS_AND_BOOL)
        return Fact(INT32, (x.rank, unknown() if x.value is None else int(np.count_nonzero(x.value))))

    def run(self, x: Array) -> Array:
        return np.argwhere(x).T.astype(INT32)

    def scratch_bytes(self, x: Fact) -> int:
        return 20 * int(x.size) * x.rank  # Each coordinate twice as int64, then as int32.


@operator(v0="Where")
class Where(Operator):
    """`np.where` with three inputs. With one, the transpose of NonZero."""

    def infer(self, condition: Fact, a: Fact | None = None, b: Fact | None = None) -> Fact:
        require_kind(condition, NUMBERS_AND_BOOL, "the condition")
        if a is None or b is None:
            require(a is None, "it takes 1 or 3 inputs, but has 2")
            return Fact(INT32, NonZero().infer(condition).shape[::-1])
        return Fact(same_dtype(a, b), broadcast(condition.shape, a.shape, b.shape))

    def run(self, condition: Array, a: Array | None = None, b: Array | None = None) -> Array:
        return NonZero().run(condition).T if a is None or b is None else np.where(condition, a, b)

    def run_on_dims(self, *inputs: Fact) -> Array:
        condition, *choices = inputs
        return self.run(condition.array(), *map(as_dims, choices))

    def scratch_bytes(self, condition: Fact, *choices: Fact) -> int:
        return 0 if choices else NonZero().scratch_bytes(condition)

    def elementwise_inputs(self, count: int) -> int:
        return 3 if count == 3 else 0


class _Triangle(Operator):
    """Zeroes one side of diagonal `k` in the last two axes."""

    def infer(self, x: Fact, k: Fact | None = None) -> Fact:
        require(x.rank >= 2, f"the input must have rank 2 or more, not {x.rank}")
        if k is not None:
            require_scalar(k, "k")
        return x.like()

    def run(self, x: Array, k: Array | None = None) -> Array:
        if not x.size:
            return x
        rows, columns = x.shape[-2:]
        offset = 0 if k is None else max(-rows, min(ints(k)[0], columns))
        diagonal = np.arange(rows)[:, np.newaxis] + offset
        return np.where(self.keeps(np.arange(columns), diagonal), x, zeros((), x.dtype))

    def keeps(self, column: Array, diagonal: Array) -> Array:
        raise NotImplementedError


@operator()
class Triu(_Triangle):
    def keeps(self, column: Array, diagonal: Array) -> Array:
        return column >= diagonal


@operator()
class Tril(_Triangle):
    def keeps(self, column: Array, diagonal: Array) -> Array:
        return column <= diagonal
