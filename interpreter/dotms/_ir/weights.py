"""Large constants. Each is held once, in whatever form serves, and becomes an array only while something needs one."""

import math
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dotms._ir.dtypes import FLOAT16, FLOAT32, INT8, Array, DType
from dotms._ir.quantization import affine

Reader: TypeAlias = Callable[[int, int], Array]
"""Gives the flat elements from a start to a stop."""

Format: TypeAlias = Literal["float32", "bfloat16", "float16", "int16", "int8", "int4"]

_FEWEST_ELEMENTS = 2**15
_PIECE = 2**18  # Elements at a time, so that work on a weight needs no large temporary.
_FIRST_PIECE = 2**8  # Most weights show at once that they need all their bits.
_DTYPES = (FLOAT32, FLOAT16, np.dtype(np.int16), INT8)


def is_large(dtype: DType, shape: tuple[int, ...]) -> bool:
    """Whether a constant is worth holding as a `Weight`."""
    return dtype in _DTYPES and len(shape) > 1 and math.prod(shape) >= _FEWEST_ELEMENTS


class Weight:
    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape, self.size = dtype, shape, math.prod(shape)
        self.nbytes = self.size * dtype.itemsize  # As an array.
        self.is_plain = False  # Whether its array is only a view of what is held anyway.
        self._array: Callable[[], Array | None] = lambda: None

    def array(self) -> Array:
        """Read-only, and the same object for as long as anything holds it."""
        if (array := self._array()) is None:
            array = self._make()
            array.flags.writeable = False
            self._array = weakref.ref(array)
        return array

    def _make(self) -> Array:
        raise NotImplementedError


class Holder(NamedTuple):
    """A form that a backend made, from which the elements can be read back exactly."""

    layout: Hashable
    memory: Array


class Stored(Weight):
    """The elements that the file gives."""

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        read: Reader,
        *,
        is_plain: bool = False,
        format: Format | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        self.read, self.is_plain = read, is_plain
        self.holder: Holder | None = None
        self._format = format

    @classmethod
    def of(cls, array: Array) -> "Stored":
        flat = array.reshape(-1)
        return cls(array.dtype, array.shape, lambda start, stop: flat[start:stop], is_plain=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored.of, (self.array(),)

    def hand_over(self, holder: Holder, read: Reader) -> None:
        """From now on another form holds the elements. The old one goes when its last reader is done with it."""
        self.read, self.is_plain, self.holder = read, False, holder

    def pieces(self, line: int, multiple: int = 1) -> Iterator[tuple[int, Array]]:
        """As a matrix with lines of this length: blocks of a multiple of lines, each after its first line's number."""
        step = max(_PIECE // (line * multiple), 1) * multiple
        for first in range(0, self.size // line, step):
            yield first, self.read(first * line, min((first + step) * line, self.size)).reshape(-1, line)

    @property
    def format(self) -> Format:
        """The narrowest that holds every element exactly. Many float32 files were widened from 16 bits."""
        if self._format is None:
            self._format = next(name for name, holds in _FORMATS[self.dtype] if not holds or self.all(holds))
        return self._format

    def all(self, holds: Callable[[Array], object]) -> bool:
        """Whether something holds for each piece."""
        return bool(holds(self.read(0, min(_FIRST_PIECE, self.size)))) and all(
            holds(piece.ravel()) for _, piece in self.pieces(1)
        )

    def _make(self) -> Array:
        return self.read(0, self.size).reshape(self.shape)


def _is_bfloat16(x: Array) -> bool:
    return not np.bitwise_or.reduce(x.view(np.uint32)) & 0xFFFF


def _is_float16(x: Array) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(x.astype(FLOAT16), x)


_FORMATS: dict[DType, list[tuple[Format, Callable[[Array], object] | None]]] = {
    FLOAT32: [("bfloat16", _is_bfloat16), ("float16", _is_float16), ("float32", None)],
    FLOAT16: [("float16", None)],
    np.dtype(np.int16): [("int16", None)],
    INT8: [("int4", lambda q: q.min() >= -8 and q.max() < 8), ("int8", None)],
}


class Terms(NamedTuple):
    """The real value of a code is `(code - zero_point) * scale + offset`. Each has one number, or one per channel."""

    zero_point: Array
    scale: Array
    offset: Array
    axis: int = 0  # Of the channels.

    @property
    def channels(self) -> int:
        return max(map(len, self[:3]))

    def apply(self, codes: Array) -> Array:
        """In float64, rounded once to float32."""
        shape = (-1,) + (1,) * (codes.ndim - 1 - self.axis) if self.channels > 1 else ()
        with np.errstate(invalid="ignore"):  # A signalling NaN.
            return affine(codes, *(term.reshape(shape) for term in (self.zero_point, self.scale, self.offset)))


UNCHANGED = Terms(np.zeros(1), np.ones(1), np.zeros(1))


class Scaled(Weight):
    """The float32 values that stored codes stand for."""

    def __init__(self, codes: Stored, terms: Terms = UNCHANGED) -> None:
        super().__init__(FLOAT32, codes.shape)
        self.codes, self.terms = codes, terms

    def _make(self) -> Array:
        if self.terms is not UNCHANGED:
            return self.terms.apply(self.codes.array())
        with np.errstate(invalid="ignore"):  # A signalling NaN.
            return self.codes.array().astype(FLOAT32)


def parts_of(weight: Weight) -> tuple[Stored, Terms]:
    """What is stored, and what makes it the weight's values."""
    if isinstance(weight, Scaled):
        return weight.codes, weight.terms
    assert isinstance(weight, Stored)
    return weight, UNCHANGED


def scaled(weight: Weight, factors: Array, axis: int) -> Scaled | None:
    """Times one factor, or one for each index of an axis. None if its own channels run along another."""
    codes, terms = parts_of(weight)
    if len(factors) == 1:
        axis = terms.axis
    elif terms.channels > 1 and terms.axis != axis:
        return None
    with np.errstate(all="ignore"):
        return Scaled(codes, Terms(terms.zero_point, terms.scale * factors, terms.offset * factors, axis))
