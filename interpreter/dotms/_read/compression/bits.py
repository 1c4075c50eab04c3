"""Read runs of fixed-width unsigned fields from a stream of bits."""

from typing import Literal

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array

WIDEST_FIELD = 32


class BitStream:
    """`order` says which bit comes first, in bytes and in fields: "little" is the least significant."""

    def __init__(self, data: Array, order: Literal["little", "big"]) -> None:
        self._data, self._order, self._position = data, order, 0

    def field(self, width: int) -> int:
        return int(self.fields(1, width)[0])

    def require(self, bits: int) -> None:
        if self._position + bits > 8 * len(self._data):
            raise InvalidModelError("its compressed data ends too early")

    def fields(self, count: int, width: int) -> Array:
        self.require(count * width)
        start, self._position = self._position, self._position + count * width
        result = np.zeros(count, np.min_scalar_type(2**width - 1))
        word = np.min_scalar_type(2 ** (width + 7) - 1).newbyteorder(self._order)  # Holds a field at any bit offset.
        padded = np.concatenate([self._data[start // 8 : (self._position + 7) // 8], np.zeros(8, np.uint8)])
        # Eight fields fill `width` bytes, so every eighth field has the same place in its word.
        for phase in range(min(8, count) if width else 0):
            byte, bit = divmod(start % 8 + phase * width, 8)
            words = np.ndarray(len(result[phase::8]), word, padded, byte, (width,))
            shift = bit if self._order == "little" else 8 * word.itemsize - bit - width
            result[phase::8] = (words >> shift) & (2**width - 1)
        return result
