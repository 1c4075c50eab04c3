"""Decode the header of a constant tensor list."""

from dotms._dtypes import DTYPES, Array
from dotms._tensor_list import TensorList


def read_list(data: Array) -> TensorList:
    words = data[: len(data) // 4 * 4].view("<i4").tolist() or [0, 0]
    code, rank, *rest = words
    return TensorList(DTYPES.get(code), tuple(rest[:rank]) or None, max(0, *rest[rank : rank + 1], 0))
