"""What inference knows about a value before it is computed."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._ir.dims import (
    Dim,
    Expression,
    Shape,
    Undetermined,
    is_nonnegative,
    product,
    shape_text,
    unknown,
    unknown_shape,
)
from dotms._ir.dtypes import Array, DType, dtype_name
from dotms._ir.tracing import is_traced, specialize
from dotms._ir.values import Closure, TensorList, Value
from dotms._ir.weights import Weight

SMALL = 128
"""Inference follows the values of tensors with at most this many elements."""

_MOST_SIZES = 4096  # Every node could share one huge list, and inference would read it for each.


@dataclass(slots=True, eq=False)
class Fact:
    """A tensor of known dtype and rank. Never changed once made (freezing it would slow planning)."""

    dtype: DType
    shape: Shape
    value: Array | None = None
    symbols: Array | None = None
    """Instead of `value`, for an integer tensor made of dimensions: an object array of `Dim`."""

    @classmethod
    def of_dims(cls, dtype: DType, dims: Array) -> "Fact":
        """An integer tensor whose elements are the `Dim`s of an object array. Numbers wrap, as they do in a run."""
        if any(map(is_traced, dims.flat)) and all(_fits(dim, dtype) for dim in dims.flat):
            return TracedFact(dtype, dims)
        is_named = np.array([isinstance(dim, Expression) for dim in dims.flat], bool).reshape(dims.shape)
        numbers = [0 if isinstance(dim, Expression) else int(dim) % 2**64 for dim in dims.flat]
        wrapped = np.array(numbers, np.uint64).astype(dtype).reshape(dims.shape)
        if is_named.any():
            return cls(dtype, dims.shape, symbols=np.where(is_named, dims, wrapped.astype(object)))
        return cls(dtype, dims.shape, wrapped)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return Expression not in map(type, self.shape)

    @property
    def is_bare(self) -> bool:
        """Whether nothing is known of its elements."""
        return self.symbols is None and self.value is None

    @property
    def has_value(self) -> bool:
        return self.value is not None

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape as plain numbers."""
        if not self.is_static:
            raise Undetermined
        return cast(tuple[int, ...], self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.dtype.itemsize

    def like(self, *, dtype: DType | None = None, shape: Shape | None = None) -> "Fact":
        """The same dtype and shape, except as given, with no value."""
        return Fact(self.dtype if dtype is None else dtype, self.shape if shape is None else shape)

    def array(self) -> Array:
        if self.value is None:
            raise Undetermined
        return self.value

    def ints(self) -> tuple[int, ...]:
        """The elements of a shape, or of a list of axes or sizes, flattened, as Python integers."""
        if self.array().size > _MOST_SIZES:
            raise LimitError(f"it reads {self} as a list of axes or sizes; the limit is {_MOST_SIZES:,} elements")
        return ints(self.array())

    def dims(self) -> Shape:
        """The elements, flattened, as dimensions: numbers, expressions or unknowns."""
        if self.symbols is not None:
            return tuple(self.symbols.flat)
        if self.value is not None:
            return self.ints()
        if (count := math.prod(self.sizes)) > SMALL:
            raise Undetermined
        return unknown_shape(count)

    def dim(self, role: str) -> Dim:
        """The one element, as a dimension. `role` names the input in the error."""
        if self.is_static and self.size != 1:
            raise InvalidModelError(f"{role} must have one element, not shape {shape_text(self.shape)}")
        return self.dims()[0]

    def integer(self, role: str) -> int:
        """The one element, as a Python integer."""
        return int(self.dim(role))

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype)}{shape_text(self.shape)}"


class TracedFact(Fact):
    """An integer tensor made of traced sizes. `dims` follows them; reading `value` specializes the trace."""

    __slots__ = ()
    has_value = True

    def __init__(self, dtype: DType, dims: Array) -> None:
        self.dtype, self.shape, self.symbols = dtype, dims.shape, dims

    @property
    def value(self) -> Array:  # type: ignore[override]
        return np.array(specialize(self.dims()), self.dtype).reshape(self.sizes)


class WeightFact(Fact):
    """A large constant. Reading `value` may make its array."""

    __slots__ = ("weight",)
    has_value, is_bare = True, False

    def __init__(self, weight: Weight) -> None:
        self.dtype, self.shape, self.symbols, self.weight = weight.dtype, weight.shape, None, weight

    @property
    def value(self) -> Array:  # type: ignore[override]
        return self.weight.array()


def _fits(dim: Dim, dtype: DType) -> bool:
    return isinstance(dim, int) and np.iinfo(dtype).min <= dim <= np.iinfo(dtype).max


@dataclass(frozen=True, slots=True)
class ListFact:
    """A tensor list. None is an unknown dtype or rank, and an unknown size may differ from slot to slot.

    `element_shape` holds for every set slot, and for unset ones if the list declares a shape.
    """

    dtype: DType | None
    element_shape: Shape | None
    length: Dim
    is_blank: bool = False
    """No slot is set and no shape is declared, so the first write decides. A dtype of None is then no dtype yet."""
    value: TensorList | None = None

    @classmethod
    def of_pattern(cls, dtype: DType | None, pattern: Shape | None, length: Dim) -> "ListFact":
        """A list of unset slots, whose declared shape may have negative sizes."""
        return cls(dtype, shapes_fitting(pattern), length, is_blank=pattern is None)

    def __str__(self) -> str:
        shape = "[...]" if self.element_shape is None else shape_text(self.element_shape)
        return f"list{shape_text([self.length])} of {dtype_name(self.dtype)}{shape}"


@dataclass(frozen=True, slots=True)
class ClosureFact:
    """A closure of one of these subgraphs. None is any subgraph."""

    subgraphs: frozenset[int] | None = None

    def __str__(self) -> str:
        return "closure"


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value whose rank, or even whose kind, is not known."""

    def __str__(self) -> str:
        return "unknown"


AnyFact: TypeAlias = Fact | ListFact | ClosureFact | Opaque


def fact_of(value: Value | Weight) -> AnyFact:
    if isinstance(value, Weight):
        return WeightFact(value)
    if isinstance(value, TensorList):
        return ListFact(value.dtype, shapes_fitting(value.common_shape), value.length, value.is_blank, value)
    if isinstance(value, Closure):
        return ClosureFact()
    return Fact(value.dtype, value.shape, value)


def shapes_fitting(pattern: Shape | None) -> Shape | None:
    """A list's element shape, with an unknown for each size that may be negative and so stand for any."""
    return pattern and tuple(dim if is_nonnegative(dim) else unknown() for dim in pattern)


def ints(array: Array) -> tuple[int, ...]:
    """The elements of an index, axis or shape tensor, flattened, as Python integers."""
    if array.dtype.kind not in "iub" and not (array.dtype.kind == "f" and np.isfinite(array).all()):
        raise InvalidModelError(f"expected whole numbers, got {dtype_name(array.dtype)} values that are not")
    elements: list[Any] = array.ravel().tolist()
    return tuple(map(int, elements))
