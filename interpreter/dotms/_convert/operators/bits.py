"""Bitwise logic. The format has none, so integers are taken apart into their binary digits."""

import functools
from collections.abc import Callable

import numpy as np

from dotms._convert.emitter import Emitter, Value
from dotms._convert.operators.registry import translates
from dotms._ir.dtypes import INT32, Array, DType


@translates("BitwiseNot")
def bitwise_not(g: Emitter, x: Value) -> Value:
    return g.value(~np.zeros((), x.dtype)) - x


def _place_values(dtype: DType) -> Array:
    """The last is negative for a signed type."""
    values: Array = np.left_shift(np.ones((), dtype), np.arange(8 * dtype.itemsize, dtype=dtype))
    return values.astype(INT32) if dtype.itemsize < INT32.itemsize else values


def _digits(g: Emitter, x: Value, places: Array) -> Value:
    """On a new last axis. The official runtime divides only positive integers correctly."""
    x = x.cast(places.dtype).unsqueeze(-1)
    if places[-1] > 0:
        return x // places % 2
    sign = (x < 0).cast(x.dtype)
    return g.concat([(x - sign * places[-1]) // places[:-1] % 2, sign], -1)


def _bitwise(combine: Callable[[Value, Value], Value], g: Emitter, a: Value, b: Value) -> Value:
    places = _place_values(a.dtype)
    digits = combine(_digits(g, a, places), _digits(g, b, places))
    return (digits * places).reduce("Sum", -1, keeps=False).cast(a.dtype)


translates("BitwiseAnd")(functools.partial(_bitwise, Value.at_most))
translates("BitwiseOr")(functools.partial(_bitwise, Value.at_least))
translates("BitwiseXor")(functools.partial(_bitwise, lambda a, b: (a + b) % 2))
