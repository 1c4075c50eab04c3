"""Decode Huffman-coded int8 values, stored as `keys#codes#body`."""

import re

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import INT8, Array
from dotms._read.budget import Budget
from dotms._read.compression import entropy

_END_KEY = 128
_BYTES_PER_HEADER_BYTE = 128  # While the tree is built.
# There are at most 257 keys, so no code needs more than 256 bits.
_HEADER = rb"((?:-?\d{1,3} ){1,257})#((?:[01]{1,256} ){1,257})#"


def decode_huffman(data: Array, count: int, budget: Budget) -> Array:
    if not (header := re.match(_HEADER, data.data)):
        raise _damaged("it does not start with its keys and codes")
    keys, codes = list(map(int, header[1].split())), header[2].split()
    if len(keys) != len(codes) or min(keys) < -128 or max(keys) > _END_KEY:
        raise _damaged("its keys must be int8 values or 128, each with one code")
    budget.spend(_BYTES_PER_HEADER_BYTE * header.end())
    elements = np.empty(count, INT8)
    if not entropy.decoders().huffman(data[header.end() :].data, _build_tree(keys, codes).data, elements.data):
        raise _damaged(f"it does not hold {count:,} codes and then the end mark")
    return elements


def _build_tree(keys: list[int], codes: list[bytes]) -> Array:
    """Node `n` has its branches at `2n` and `2n + 1`: a later node, 0 for none, or `key - 129` for a leaf."""
    tree = [0, 0]
    for key, code in zip(keys, codes, strict=True):
        slot = code[0] & 1
        for digit in code[1:]:
            if tree[slot] < 0:
                break
            if not tree[slot]:
                tree[slot] = len(tree) // 2
                tree += (0, 0)
            slot = 2 * tree[slot] + (digit & 1)
        if tree[slot]:
            raise _damaged("one of its codes starts with another")
        tree[slot] = key - _END_KEY - 1
    return np.array(tree, np.int32)


def _damaged(problem: str) -> InvalidModelError:
    return InvalidModelError(f"its Huffman data is damaged: {problem}")
