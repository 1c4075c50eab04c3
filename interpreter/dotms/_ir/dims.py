"""Dimensions: numbers, or integer polynomials over named sizes.

A size that nobody knows is an anonymous name, fresh each time, so `==` always means "provably equal".
Asking a question that an expression cannot answer (`<`, `int()`, truth) raises `Undetermined`.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, NoReturn, TypeAlias

from dotms._ir.tracing import greater, lesser


class Undetermined(Exception):
    """Inference needs something that is only known later. It never reaches the user."""


class _Atom(NamedTuple):
    """A name, or a function that polynomials cannot express applied to two dimensions."""

    text: str
    function: str = ""
    arguments: Shape = ()


_Monomial: TypeAlias = tuple[_Atom, ...]
_ANONYMOUS = "?"
_serial_numbers = itertools.count()


class Expression:
    """A dimension that is not a plain number. Arithmetic gives an `int` wherever the names cancel."""

    __slots__ = ("_terms", "_text")

    def __init__(self, terms: dict[_Monomial, int]) -> None:
        self._terms = terms
        ordered = sorted(terms.items(), key=lambda term: (not term[0], term[1] < 0, [a.text for a in term[0]]))
        self._text = "+".join(_term_text(*term) for term in ordered).replace("+-", "-")

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._text == other._text

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self._terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        pairs = itertools.product(self._terms.items(), _terms(other).items())
        return _collect((tuple(sorted(m + n, key=lambda atom: atom.text)), a * b) for (m, a), (n, b) in pairs)

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    __radd__ = __add__
    __rmul__ = __mul__

    def _undetermined(self, *_: object) -> NoReturn:
        raise Undetermined

    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __int__ = __index__ = __float__ = _undetermined


Dim: TypeAlias = int | Expression
Shape: TypeAlias = tuple[Dim, ...]


_equations: ContextVar[dict[tuple[Dim, Dim], None] | None] = ContextVar("equations", default=None)


@contextmanager
def collecting_equations() -> Iterator[Iterable[tuple[Dim, Dim]]]:
    """The pairs of expressions that shape rules broadcast together, or need to be equal, within the block."""
    equations: dict[tuple[Dim, Dim], None] = {}
    token = _equations.set(equations)
    try:
        yield equations
    finally:
        _equations.reset(token)


def note_equation(a: Dim, b: Dim) -> None:
    if isinstance(a, Expression) and isinstance(b, Expression) and (equations := _equations.get()) is not None:
        equations[a, b] = None


def named(name: str) -> Dim:
    return Expression({(_Atom(name),): 1})


def unknown() -> Dim:
    return named(f"{_ANONYMOUS}{next(_serial_numbers)}")


def unknown_shape(rank: int) -> Shape:
    return tuple(unknown() for _ in range(rank))


def is_unknown(dim: Dim) -> bool:
    return isinstance(dim, Expression) and _ANONYMOUS in str(dim)


def display(dim: Dim) -> int | str | None:
    """The public form of a dimension."""
    return dim if isinstance(dim, int) else None if is_unknown(dim) else str(dim)


def shape_text(shape: Iterable[Dim]) -> str:
    return f"[{', '.join(_ANONYMOUS if is_unknown(dim) else str(dim) for dim in shape)}]"


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def ceil_divide(a: Dim, b: Dim) -> Dim:
    return (a + b - 1) // b


def differ(a: Dim, b: Dim) -> bool:
    """Whether the two are provably different."""
    gap = a - b
    return isinstance(gap, int) and gap != 0


def is_negative(dim: Dim) -> bool:
    """Whether it is provably negative."""
    return isinstance(dim, int) and dim < 0


def is_nonnegative(dim: Dim) -> bool:
    """Whether it is provably 0 or more. Names stand for sizes; an unknown may stand for any value."""
    if isinstance(dim, int):
        return dim >= 0
    return all(factor > 0 and all(map(_is_nonnegative_atom, monomial)) for monomial, factor in dim._terms.items())


def minimum(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return lesser(a, b)
    return a if _at_most(a, b) else b if _at_most(b, a) else _apply("min", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return greater(a, b)
    return b if _at_most(a, b) else a if _at_most(b, a) else _apply("max", a, b)


def stretch(a: Dim, b: Dim) -> Dim:
    """The size of two broadcast dimensions, given that they are compatible."""
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    if isinstance(a, int):
        return a
    for whole, part in ((a, b), (b, a)):
        if part in _arguments(whole, "broadcast") or _is_capped(part, whole):
            return whole
    note_equation(a, b)
    return _apply("broadcast", a, b)


def names_in(dim: Dim) -> list[str]:
    """Once for each time that they occur."""
    names = []
    for atom in itertools.chain.from_iterable(_terms(dim)):
        names += [name for argument in atom.arguments for name in names_in(argument)] if atom.function else [atom.text]
    return names


def solve_for(name: str, zero: Dim) -> Dim | None:
    """What the name must be for the expression to be 0, if it is simply added or subtracted there."""
    factor = _terms(zero).get((_Atom(name),), 0)
    return named(name) - factor * zero if abs(factor) == 1 and names_in(zero).count(name) == 1 else None


def is_arithmetic(dim: Dim) -> bool:
    """Whether it has only known names, sums, products, and divisions by numbers."""
    atoms = (atom for monomial in _terms(dim) for atom in monomial if atom.function)
    return not is_unknown(dim) and all(
        a.function == "//" and isinstance(a.arguments[1], int) and is_arithmetic(a.arguments[0]) for a in atoms
    )


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    def value(atom: _Atom) -> Dim:
        if atom.function:
            return _FUNCTIONS[atom.function](*(substitute(argument, values) for argument in atom.arguments))
        return values.get(atom.text, named(atom.text))

    return sum(factor * product(map(value, monomial)) for monomial, factor in _terms(dim).items())


_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "min": minimum,
    "max": maximum,
    "broadcast": stretch,
    "//": operator.floordiv,
}
_LONGEST_TEXT = 300  # Beyond this an expression helps nobody, and a chain of nodes could double it each time.


def _terms(dim: Dim) -> dict[_Monomial, int]:
    return dim._terms if isinstance(dim, Expression) else {(): int(dim)}


def _collect(terms: Iterable[tuple[_Monomial, int]]) -> Dim:
    sums: dict[_Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    sums = {monomial: factor for monomial, factor in sums.items() if factor}
    if not any(sums):
        return sums.get((), 0)
    expression = Expression(sums)
    return expression if len(expression._text) <= _LONGEST_TEXT else unknown()


def _term_text(monomial: _Monomial, factor: int) -> str:
    alone = factor == 1 and len(monomial) == 1
    names = "*".join(f"({a.text})" if a.function == "//" and not alone else a.text for a in monomial)
    return str(factor) if not names else names if factor == 1 else f"-{names}" if factor == -1 else f"{factor}*{names}"


def _only_atom(dim: Dim) -> _Atom | None:
    (monomial, factor), *others = _terms(dim).items()
    return monomial[0] if not others and factor == 1 and len(monomial) == 1 else None


def _arguments(dim: Dim, function: str) -> Shape:
    atom = _only_atom(dim)
    return atom.arguments if atom and atom.function == function else ()


def _apply(function: str, a: Dim, b: Dim) -> Dim:
    if function == "//":
        text = "//".join(str(d) if str(d).replace("_", "").isalnum() else f"({d})" for d in (a, b))
    else:
        a, b = sorted((a, b), key=lambda dim: (isinstance(dim, int), str(dim)))
        text = f"{function}({a},{b})"
    return _collect([((_Atom(text, function, (a, b)),), 1)])


def _is_nonnegative_atom(atom: _Atom) -> bool:
    if not atom.function:
        return _ANONYMOUS not in atom.text
    return (any if atom.function == "max" else all)(map(is_nonnegative, atom.arguments))


def _is_capped(part: Dim, whole: Dim) -> bool:
    """Whether `part` is `min(whole, cap)` with a cap of at least 1. A cap of 0 would stretch a 1 to 0."""
    arguments = _arguments(part, "min")
    return whole in arguments and all(cap == whole or is_nonnegative(cap - 1) for cap in arguments)


def _at_most(a: Dim, b: Dim) -> bool:
    return is_nonnegative(b - a) or b in _arguments(a, "min") or a in _arguments(b, "max")


def _floor_divide(a: Dim, b: Dim) -> Dim:
    if b == 0:
        raise Undetermined
    if isinstance(b, Expression):
        return _cancel(a, b)
    if b < 0:
        return -a // -b
    whole = _collect((monomial, factor // b) for monomial, factor in _terms(a).items() if factor % b == 0)
    rest = a - whole * b
    if isinstance(rest, int):
        return whole + rest // b
    # Keeping the constant in [0, b) and merging nested divisions gives equal sizes one spelling.
    carry, constant = divmod(rest._terms.get((), 0), b)
    whole, rest = whole + carry, rest - carry * b
    if (inner := _arguments(rest - constant, "//")) and isinstance(inner[1], int):
        return whole + (inner[0] + constant * inner[1]) // (inner[1] * b)
    common = math.gcd(b, *(factor for monomial, factor in _terms(rest).items() if monomial))
    return whole + _apply("//", _collect((m, factor // common) for m, factor in _terms(rest).items()), b // common)


def _cancel(a: Dim, b: Expression) -> Dim:
    """Divide by an expression: exactly where long division leaves nothing, else as an opaque quotient."""
    lead, lead_factor = max(b._terms.items(), key=_term_order)
    quotient: Dim = 0
    rest = a
    while rest != 0:
        monomial, factor = max(_terms(rest).items(), key=_term_order)
        if factor % lead_factor or any(monomial.count(atom) < lead.count(atom) for atom in lead):
            return _apply("//", a, b)
        atoms = list(monomial)
        for atom in lead:
            atoms.remove(atom)
        step = _collect([(tuple(atoms), factor // lead_factor)])
        quotient, rest = quotient + step, rest - step * b
    return quotient


def _term_order(term: tuple[_Monomial, int]) -> tuple[int, list[str]]:
    return len(term[0]), [atom.text for atom in reversed(term[0])]
