"""Checks and shape arithmetic that many shape rules share."""

from collections.abc import Iterable, Sequence

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, Shape, differ, is_negative, is_unknown, note_equation, shape_text, stretch
from dotms._ir.dtypes import DType, dtype_name
from dotms._ir.facts import Fact

FLOATS = "f"
INTEGERS = "iu"
NUMBERS = "fiu"
NUMBERS_AND_BOOL = "fiub"
STRINGS = "O"
_KIND_NAMES = {"f": "float", "i": "integer", "b": "bool", "O": "string"}


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidModelError(message)


def require_kind(fact: Fact, kinds: str, role: str = "the input") -> None:
    if fact.dtype.kind not in kinds:
        expected = " or ".join(name for kind, name in _KIND_NAMES.items() if kind in kinds)
        raise InvalidModelError(f"{role} must be {expected}, not {dtype_name(fact.dtype)}")


def require_rank(fact: Fact, rank: int, role: str = "the input") -> None:
    if fact.rank != rank:
        raise InvalidModelError(f"{role} must have rank {rank}, not {fact.rank}")


def require_sizes(shape: Shape, role: str = "the shape") -> Shape:
    if any(map(is_negative, shape)):
        raise InvalidModelError(f"{role} {shape_text(shape)} has a negative size")
    return shape


def same_dtype(*facts: Fact | None) -> DType:
    """The one dtype of all the inputs that are given."""
    first, *others = (fact.dtype for fact in facts if fact is not None)
    for other in others:
        if other != first:
            raise InvalidModelError(f"the inputs must have one dtype, not {dtype_name(first)} and {dtype_name(other)}")
    return first


def same_dim(a: Dim, b: Dim, role: str) -> Dim:
    """The better known of two dimensions that must be equal."""
    if differ(a, b):
        raise InvalidModelError(f"{role} must be equal, but are {a} and {b}")
    note_equation(a, b)
    return b if isinstance(b, int) or is_unknown(a) else a


def same_shape(a: Shape, b: Shape, role: str = "the shapes") -> Shape:
    if len(a) != len(b) or any(map(differ, a, b)):
        raise InvalidModelError(f"{role} must be equal, but are {shape_text(a)} and {shape_text(b)}")
    return tuple(same_dim(p, q, role) for p, q in zip(a, b, strict=True))


def broadcast(first: Shape, *others: Shape) -> Shape:
    """NumPy's broadcasting rule."""
    result = first
    for other in others:
        if other == result:
            continue
        rank = max(len(result), len(other))
        a, b = ((1,) * (rank - len(shape)) + shape for shape in (result, other))
        if any(
            isinstance(p, int) and isinstance(q, int) and p != q and 1 not in (p, q) for p, q in zip(a, b, strict=True)
        ):
            raise InvalidModelError(f"the shapes {shape_text(result)} and {shape_text(other)} do not broadcast")
        result = tuple(map(stretch, a, b))
    return result


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidModelError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    normalized = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normalized)) != len(normalized):
        raise InvalidModelError(f"the axes {list(normalized)} name one axis twice")
    return normalized


def with_dim(shape: Sequence[Dim], axis: int, *dims: Dim) -> Shape:
    """The shape with the (non-negative) axis replaced by `dims`; none drops it."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])
