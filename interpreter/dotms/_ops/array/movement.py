"""Helpers for the operators that move data."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
import numpy.typing as npt

from dotms._ir.dims import Shape, differ, shape_text
from dotms._ir.dtypes import STRING, Array, DType
from dotms._ir.facts import Fact
from dotms._ir.limits import MAX_RANK
from dotms._ir.operator import Operator
from dotms._ops.registry import Recipe, Source
from dotms._ops.rules import require

_T = TypeVar("_T")


def known(array: Array) -> Fact:
    return Fact(array.dtype, array.shape, array)


def output_shape(op: Operator, *inputs: Array | None) -> tuple[int, ...]:
    """The shape that the operator's own rule gives its one output."""
    output: Fact = op.infer(*(None if array is None else known(array) for array in inputs))
    return output.sizes


def per_axis(fact: Fact, role: str) -> Shape:
    """The elements of an input that has at most one for each axis of some tensor."""
    require(int(fact.size) <= MAX_RANK, f"{role} has {fact.size} entries, but the highest rank is {MAX_RANK}")
    return fact.dims()


def pairs(flat: Sequence[_T]) -> list[tuple[_T, _T]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


def require_scalar(fact: Fact, role: str) -> None:
    require(not differ(fact.size, 1), f"{role} must have one element, not shape {shape_text(fact.shape)}")


def zeros(shape: Iterable[int], dtype: DType) -> Array:
    """Like `np.zeros`, with the empty string as the zero of strings."""
    return np.full(tuple(shape), b"", STRING) if dtype == STRING else np.zeros(tuple(shape), dtype)


def with_fields(op: Operator, source: Source, *fields: npt.ArrayLike, after: int = 1) -> Recipe:
    """Turn v0 fields into the inputs that follow the first `after`, as far as the node lacks them."""
    missing = fields[len(source.inputs) - after :] if len(source.inputs) >= after else ()
    return Recipe(op, [*source.inputs, *map(integer_input, missing)])


def integer_input(field: npt.ArrayLike) -> Array:
    """A field as an int32 tensor, or as int64 if a value needs that."""
    wide = np.asarray(field, np.int64)
    narrow = wide.astype(np.int32)
    return narrow if np.array_equal(narrow, wide) else wide
