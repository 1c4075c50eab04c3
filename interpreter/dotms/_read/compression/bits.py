"""Read runs of fixed-width unsigned fields from a stream of bits."""

import math
from typing import Literal

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array

WIDEST_FIELD = 32


class BitStream:
    """`order` says which bit comes first, in bytes and in fields: "little" is the least significant."""

    def __init__(self, data: Array, order: Literal["little", "big"], position: int = 0) -> None:
        self._data, self._order, self._position = data, order, position

    def field(self, width: int) -> int:
        return int(self.fields(1, width)[0])

    def require(self, bits: int) -> None:
        if self._position + bits > 8 * len(self._data):
            raise InvalidModelError("its compressed data ends too early")

    def fields(self, count: int, width: int) -> Array:
        self.require(count * width)
        start, self._position = self._position, self._position + count * width
        result = np.zeros(count, np.min_scalar_type(2**width - 1))
        # A few fields fill whole bytes. After them, each field has the same place in its word again.
        unit = math.gcd(8, width)
        period, slack = 8 // unit, 8 - math.gcd(unit, start)
        word = np.min_scalar_type(2 ** (width + slack) - 1).newbyteorder(self._order)  # Holds a field at any offset.
        padded = np.concatenate([self._data[start // 8 : (self._position + 7) // 8], np.zeros(8, np.uint8)])
        for phase in range(min(period, count) if width else 0):
            byte, bit = divmod(start % 8 + phase * width, 8)
            words = np.ndarray(len(result[phase::period]), word, padded, byte, (width // unit,))
            shift = bit if self._order == "little" else 8 * word.itemsize - bit - width
            result[phase::period] = (words >> shift) & (2**width - 1)
        return result
