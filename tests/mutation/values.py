"""Awkward replacements for numbers, vectors and arrays."""

import math

import numpy as np

from dotms._ir.dtypes import STRING

_EDGES = [
    sign * 2**bits + step
    for bits in (7, 8, 15, 16, 20, 24, 30, 31, 32, 40, 62, 63)
    for sign in (1, -1)
    for step in (0, -1)
]
_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 3.0, 1e-45, 1e-20, 1e-3, 1e6, 1e20, 3e38, -3e38, math.inf, -math.inf, math.nan]
_TEXTS = ["", " ", "..", "a/b", "\0", "é\n", "MindSpore Lite 1.5.0", "MindSpore Lite 2.1.0", "x" * 300]


def other(rng, value):
    """A value of the same Python type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        nearby = [value + 1, value - 1, 2 * value, -value, 0, 1, rng.randint(-3, 9), rng.randint(0, 70)]
        return rng.choice(nearby if rng.random() < 0.7 else _EDGES)
    if isinstance(value, float):
        return rng.choice([*_FLOATS, -value, value / 2, value / 3, rng.uniform(-2, 2)])
    text = rng.choice(_TEXTS)
    return text.encode() if isinstance(value, bytes) else text


def other_list(rng, items, new_item):
    """The list with another length or order."""
    items, at = list(items), rng.randrange(len(items) + 1)
    match rng.randrange(7):
        case 0 | 1:
            del items[at - 1 : at or None]
        case 2 | 3:
            items.insert(at, new_item)
        case 4:
            rng.shuffle(items)
        case 5:
            items = items[:at]
        case _:
            items = (items or [new_item]) * rng.choice([2, 3, 40] if len(items) < 100 else [2])
    return items


def other_elements(rng, array):
    """A copy with one element changed, or sometimes all."""
    array = np.array(array, order="C")
    if array.size:
        at = rng.randrange(array.size)
        new = other(rng, array.item(at))
        if array.dtype.kind in "iu":
            new = np.uint64(new % 2**64).astype(array.dtype)
        with np.errstate(all="ignore"):
            array.flat[at if rng.random() < 0.8 else slice(None)] = new
    return array


def other_vector(rng, vector):
    if len(vector) and rng.random() < 0.65:
        return other_elements(rng, vector)
    return np.array(other_list(rng, vector.tolist(), rng.randrange(4)), vector.dtype)


def refitted(array, shape, dtype):
    """The elements, repeated to fill the shape and cast to the dtype."""
    if (array.dtype == STRING) != (dtype == STRING) or not array.size:
        return np.full(shape, b"a b" if dtype == STRING else 1, dtype)
    with np.errstate(all="ignore"):
        return np.resize(array, math.prod(shape)).reshape(shape).astype(dtype)


def is_small(shape):
    return len(shape) <= 32 and min(shape, default=0) >= 0 and math.prod(size or 1 for size in shape) <= 2**17
