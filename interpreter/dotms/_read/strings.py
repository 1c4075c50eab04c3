"""Decode a string constant: a count, count + 1 offsets, then the bytes."""

import itertools
import math

import numpy as np

from dotms._dtypes import STRING, Array
from dotms._errors import InvalidModelError


def read_strings(data: Array, dims: tuple[int, ...]) -> Array:
    words = data[: len(data) // 4 * 4].view("<i4")
    count = int(words[0]) if len(words) else -1
    offsets = words[1 : count + 2].astype(np.int64)
    gaps = np.diff(offsets, prepend=4 * (count + 2), append=len(data))
    if count < 0 or len(offsets) != count + 1 or (gaps < 0).any():
        raise InvalidModelError("its table of string offsets is damaged")
    strings = np.array([data[start:end].tobytes() for start, end in itertools.pairwise(offsets)], STRING)
    # The official tools may store the byte length as the shape.
    return strings.reshape(dims) if min(dims, default=1) > 0 and math.prod(dims) == count else strings
