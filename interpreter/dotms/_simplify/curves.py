"""Exact algebra on functions of one real number, enough to prove that some arithmetic is an activation."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

Polynomial = dict[tuple[int, int], float]
"""The factor of each `x**i * f**j`, where `f` is the curve's special function."""

_LARGEST_FACTOR = 256  # Larger terms that cancel are no plain rounding: adding 2**23 and taking it off rounds x.
_MOST_KNOTS = 8
_ROUNDING = 2.0**-21  # Files round constants such as 1/6 to float32, and a factor may come from several of them.


class TooComplex(Exception):
    """The function is beyond this algebra."""


@dataclass(frozen=True, slots=True)
class Curve:
    """A polynomial on each interval between the knots."""

    pieces: tuple[Polynomial, ...]
    knots: tuple[float, ...] = ()
    special: tuple[str, "Curve"] | None = None  # The name of `f`, and its argument.

    def __add__(self, other: "Curve | float") -> "Curve":
        other = _as_curve(other)
        return _joined(self, other, ((end, [*p.items(), *q.items()]) for _, end, p, q in _intervals(self, other)))

    def __mul__(self, other: "Curve | float") -> "Curve":
        other = _as_curve(other)
        products = (
            (end, [((i + k, j + m), a * b) for (i, j), a in p.items() for (k, m), b in q.items()])
            for _, end, p, q in _intervals(self, other)
        )
        return _joined(self, other, products)

    def __neg__(self) -> "Curve":
        return self * -1

    def __sub__(self, other: "Curve") -> "Curve":
        return self + -other

    def __truediv__(self, other: "Curve") -> "Curve":
        if other.knots or other.pieces[0].keys() != {(0, 0)}:
            raise TooComplex
        return self * (1 / other.pieces[0][0, 0])

    def maximum(self, other: "Curve | float") -> "Curve":
        """For straight pieces, which cross at most once."""
        other, chosen = _as_curve(other), []
        for start, end, p, q in _intervals(self, other):
            if not {*p, *q} <= {(0, 0), (1, 0)}:
                raise TooComplex
            slope, gap = (p.get(term, 0) - q.get(term, 0) for term in ((1, 0), (0, 0)))
            crossing = -gap / slope if slope else -math.inf
            left, right = (q, p) if (slope or gap) > 0 else (p, q)
            if crossing > start:
                chosen.append((min(crossing, end), left.items()))
            if crossing < end:
                chosen.append((end, right.items()))
        return _joined(self, other, chosen)

    def minimum(self, other: "Curve | float") -> "Curve":
        return -(-self).maximum(-other)

    def through(self, function: str) -> "Curve":
        """A special function of this curve."""
        return Curve(({(0, 1): 1},), (), (function, self))

    def matches(self, other: "Curve") -> bool:
        """Whether they have the same knots and terms, whose numbers differ only by float32 rounding."""
        if len(self.knots) != len(other.knots) or not all(map(_is_close, self.knots, other.knots)):
            return False
        for p, q in zip(self.pieces, other.pieces, strict=True):
            if p.keys() != q.keys() or not all(_is_close(p[term], q[term]) for term in p):
                return False
        if self.special and other.special:
            return self.special[0] == other.special[0] and self.special[1].matches(other.special[1])
        return self.special is other.special


X = Curve(({(1, 0): 1},))
_is_close = functools.partial(math.isclose, rel_tol=_ROUNDING)


def constant(value: float) -> Curve:
    if not abs(value) <= _LARGEST_FACTOR:
        raise TooComplex
    return Curve(({(0, 0): value} if value else {},))


def _as_curve(given: Curve | float) -> Curve:
    return given if isinstance(given, Curve) else constant(given)


def _intervals(a: Curve, b: Curve) -> Iterable[tuple[float, float, Polynomial, Polynomial]]:
    """The start and end of each interval on which both are one polynomial, and those two."""
    for start, end in itertools.pairwise([-math.inf, *sorted({*a.knots, *b.knots}), math.inf]):
        yield start, end, a.pieces[bisect.bisect_left(a.knots, end)], b.pieces[bisect.bisect_left(b.knots, end)]


def _joined(a: Curve, b: Curve, intervals: Iterable[tuple[float, Iterable[tuple[tuple[int, int], float]]]]) -> Curve:
    """The result of an operation on `a` and `b`, from the end and the terms of each interval."""
    pieces: list[Polynomial] = []
    ends: list[float] = []
    for end, terms in intervals:
        sums: Polynomial = {}
        for powers, factor in terms:
            sums[powers] = sums.get(powers, 0) + factor
        if any(abs(factor) > _LARGEST_FACTOR or sum(powers) > 4 for powers, factor in sums.items()):
            raise TooComplex
        if pieces[-1:] != [piece := {powers: factor for powers, factor in sums.items() if factor}]:
            pieces.append(piece)
            ends.append(end)
        ends[-1] = end
    if len(ends) > _MOST_KNOTS or (a.special and b.special and a.special != b.special):
        raise TooComplex
    return Curve(tuple(pieces), tuple(ends[:-1]), a.special or b.special)
