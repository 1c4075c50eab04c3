"""Combine the facts of values that meet: the sides of a Select, or the calls of a subgraph."""

from collections.abc import Hashable

from dotms._ir.dims import Dim, Shape, display, is_unknown, unknown
from dotms._ir.dtypes import STRING, Array
from dotms._ir.facts import SMALL, AnyFact, ClosureFact, Fact, ListFact, Opaque

_MOST_SUBGRAPHS = 64  # A chain of switches could otherwise build sets of quadratic total size.


def join(a: AnyFact, b: AnyFact) -> AnyFact:
    """What holds for a value that is either of the two."""
    match a, b:
        case Fact(), Fact() if a.dtype == b.dtype and (shape := join_shapes(a.shape, b.shape)) is not None:
            value = a.value if _agree(a.value, b.value) else None
            same_symbols = a.symbols is not None and b.symbols is not None and shape == a.shape and a.dims() == b.dims()
            return Fact(a.dtype, shape, value, a.symbols if same_symbols else None)
        case ListFact(), ListFact():
            return _join_lists(a, b)
        case ClosureFact(), ClosureFact():
            if a.subgraphs is None or b.subgraphs is None or len(either := a.subgraphs | b.subgraphs) > _MOST_SUBGRAPHS:
                return ClosureFact()
            return ClosureFact(either)
        case _:
            return Opaque()


def join_shapes(a: Shape | None, b: Shape | None) -> Shape | None:
    return None if a is None or b is None or len(a) != len(b) else tuple(map(_join_dims, a, b))


def detach(fact: AnyFact) -> AnyFact:
    """The fact with fresh unknowns. An unknown names one size within one call, so it must not enter or leave it."""
    match fact:
        case Fact():
            symbols = None if fact.symbols is None or any(map(is_unknown, fact.dims())) else fact.symbols
            return Fact(fact.dtype, detach_shape(fact.shape), fact.value, symbols)
        case ListFact():
            shape = fact.element_shape and detach_shape(fact.element_shape)
            return ListFact(fact.dtype, shape, _detach_dim(fact.length), fact.is_blank)
        case _:
            return fact


def detach_shape(shape: Shape) -> Shape:
    return tuple(map(_detach_dim, shape))


def widen(old: AnyFact | None, new: AnyFact) -> AnyFact:
    """A detached fact that covers both: `old` itself, if it already does."""
    if old is None:
        return detach(new)
    joined = join(old, new)
    return old if _knowledge(joined) == _knowledge(old) else detach(joined)


def _detach_dim(dim: Dim) -> Dim:
    return unknown() if is_unknown(dim) else dim


def _join_dims(a: Dim, b: Dim) -> Dim:
    return a if a == b else unknown()


def _agree(a: Array | None, b: Array | None) -> bool:
    if a is None or b is None or a is b:
        return a is b
    return a.shape == b.shape and a.size <= SMALL and a.dtype != STRING and a.tobytes() == b.tobytes()


def _join_lists(a: ListFact, b: ListFact) -> ListFact:
    length = _join_dims(a.length, b.length)
    dtypes = {side.dtype for side in (a, b) if not (side.is_blank and side.dtype is None)}
    dtype = next(iter(dtypes)) if len(dtypes) == 1 else None
    if a.is_blank and b.is_blank:
        return ListFact(dtype, None, length, is_blank=len(dtypes) < 2)
    shapes = [side.element_shape for side in (a, b) if not side.is_blank]
    return ListFact(dtype, join_shapes(shapes[0], shapes[-1]), length)


def _knowledge(fact: AnyFact) -> Hashable:
    """Tells a fact from a more general one, whatever its unknowns are called."""
    match fact:
        case Fact():
            return tuple(map(display, fact.shape)), fact.value is None, fact.symbols is None
        case ListFact():
            sizes = tuple(map(display, (fact.length, *(fact.element_shape or ()))))
            return sizes, fact.dtype is None, fact.element_shape is None, fact.is_blank
        case _:
            return fact
