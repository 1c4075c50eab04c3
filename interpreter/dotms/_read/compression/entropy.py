"""The inner loops of the entropy codes, which NumPy cannot vectorise. `_core/entropy.c` has the same two in C."""

import importlib.util
from typing import Protocol

import numpy as np


class Decoders(Protocol):
    def fse(self, stream: bytes, start: int, transitions: memoryview, values: memoryview, out: memoryview, /) -> int:
        """Fill `out` backwards with the states' values, reading from bit `start`. Returns the next bit, or -1."""

    def huffman(self, body: memoryview, tree: memoryview, out: memoryview, /) -> bool:
        """Fill `out` with keys. Returns whether that worked, and the end mark came next."""


def decoders() -> Decoders:
    if importlib.util.find_spec("dotms._core.entropy") is None:
        return PythonDecoders()
    from dotms._core import entropy

    return entropy


class PythonDecoders:
    """For installs without a compiler."""

    def fse(self, stream: bytes, start: int, transitions: memoryview, values: memoryview, out: memoryview, /) -> int:
        words = np.frombuffer(stream + bytes(16), "<u4").data
        steps = [divmod(transition, 256) for transition in transitions]
        word, skip = divmod(start, 32)
        window, available, last = words[word] >> skip, 32 - skip, 8 * len(stream)
        base, bits = 0, len(steps).bit_length() - 1
        for index in reversed(range(len(out))):
            if (start := start + bits) > last:
                return -1
            if available < bits:
                word += 1
                window |= words[word] << available
                available += 32
            state = base + (window & ((1 << bits) - 1))
            window >>= bits
            available -= bits
            out[index] = values[state]
            base, bits = steps[state]
        return start + bits

    def huffman(self, body: memoryview, tree: memoryview, out: memoryview, /) -> bool:
        branches, node, filled = tree.tolist(), 0, 0
        for bit in np.unpackbits(np.asarray(body)).data:
            node = branches[2 * node + bit]
            if node > 0:
                continue
            if node >= -1 or filled == len(out):
                return node == -1 and filled == len(out)
            out[filled] = node + 129
            node, filled = 0, filled + 1
        return False
