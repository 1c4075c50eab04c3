"""Decode the header of a constant tensor list."""

from dotms._dtypes import DTYPES, Array
from dotms._errors import InvalidModelError
from dotms._tensor_list import TensorList

_LONGEST_SHAPE = 64


def read_list(data: Array) -> TensorList:
    """The header is int32 words: element dtype, rank, sizes, and (after release 1.1) the number of slots.

    The slots' own shapes follow, but mean nothing: every slot starts unset.
    """
    if not len(data):
        return TensorList(None, None, 0)
    words = data[: min(len(data) // 4, _LONGEST_SHAPE + 3) * 4].view("<i4").tolist()
    if len(words) < 2 or not 0 <= words[1] <= min(len(words) - 2, _LONGEST_SHAPE):
        raise InvalidModelError("its list header is damaged")
    code, rank, *rest = words
    return TensorList(DTYPES.get(code), tuple(rest[:rank]) or None, max([0, *rest[rank : rank + 1]]))
