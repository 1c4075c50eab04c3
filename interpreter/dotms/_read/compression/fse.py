"""Decode FSE, a table-driven entropy code (tANS)."""

import struct

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import FLOAT32, Array, DType
from dotms._read.budget import Budget
from dotms._read.compression import entropy

_HEADER = struct.Struct("<HHI")
_MOST_STATE_BITS = 20
_BYTES_PER_STATE = 64  # While the table is built.


def decode_fse(data: Array, count: int, dtype: DType, budget: Budget) -> Array:
    _require(len(data) >= _HEADER.size, "it has no header")
    symbol_count, state_bits, word_count = _HEADER.unpack_from(data.data)
    column = (symbol_count + 1) // 2 * 8
    values_at, words_at = _HEADER.size + column, _HEADER.size + 2 * column
    tail_at = words_at + 8 * word_count
    _require(tail_at < len(data), "it is shorter than its header says")
    _require(state_bits <= _MOST_STATE_BITS, f"its table would have 2^{state_bits} states")
    frequencies = np.frombuffer(data, "<u4", symbol_count, _HEADER.size).astype(np.int64)
    _require(frequencies.sum() == 2**state_bits, "its frequencies do not add up to the size of its table")
    stored = np.frombuffer(data, "<f4" if dtype == FLOAT32 else "<i4", symbol_count, values_at)
    values = stored.astype(dtype)
    _require(dtype == FLOAT32 or (values == stored).all(), f"it has values that {dtype} cannot hold")
    _require((tail := int(data[tail_at])) <= 64, f"it uses {tail} bits of its last word")

    budget.spend(_BYTES_PER_STATE * 2**state_bits)
    symbols, transitions = _build_table(frequencies, state_bits)
    # Bits are taken from the low end of the last word: with the words reversed, that is one little-endian stream.
    stream = np.frombuffer(data, np.uint64, word_count, words_at)[::-1].tobytes()
    elements = np.empty(count, dtype)
    end = entropy.decoders().fse(stream, 64 - tail, transitions.data, values[symbols].data, elements.data)
    _require(end >= 0, "it ends too early")
    _require(end >= 8 * len(stream), "it goes on after the last element")
    return elements


def _build_table(frequencies: Array, state_bits: int) -> tuple[Array, Array]:
    """Each state's symbol, and its transition as `base << 8 | bits`: the next state is the base plus that many bits."""
    size = 2**state_bits
    ranks = np.arange(size)
    in_order = np.repeat(np.arange(len(frequencies), dtype=np.uint16), frequencies)
    symbols = np.zeros(size, np.uint16)
    symbols[ranks * (size // 2 + size // 8 + 3) % size] = in_order
    # For 2 and 8 states the stride is even, and misses some.
    _require(np.array_equal(np.bincount(symbols, minlength=len(frequencies)), frequencies), "its table has holes")
    # A symbol's states, from the lowest, count up from its frequency.
    first_ranks = np.cumsum(frequencies) - frequencies
    counters = np.empty(size, np.int64)
    counters[np.argsort(symbols, kind="stable")] = ranks + (frequencies - first_ranks)[in_order]
    bits = state_bits + 1 - np.frexp(counters)[1]
    return symbols, (((counters << bits) - size) << 8 | bits).astype(np.uint32)


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidModelError(f"its FSE data is damaged: {problem}")
