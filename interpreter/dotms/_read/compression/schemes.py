"""Undo the compression of a constant."""

import math
from enum import IntEnum

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dtypes import FLOAT32, INT8, INT32, Array, DType
from dotms._ir.record import Record
from dotms._ir.weights import Stored
from dotms._read.budget import Budget
from dotms._read.compression.bits import WIDEST_FIELD, BitStream
from dotms._read.compression.fse import decode_fse
from dotms._read.compression.huffman import decode_huffman

_INT16 = np.dtype(np.int16)


class Scheme(IntEnum):
    NONE = 0
    INDEXING = 1
    SPARSE = 2
    FSE = 3
    BITPACKING = 4
    FSE_INT = 5
    FSE_INFER = 6
    HUFFMAN = -1  # A flag of its own in the file.


def scheme_of(tensor: Record, dtype: DType) -> Scheme:
    tag = tensor.fields.get("weight_quant_compress_type", 0)
    if tag == Scheme.FSE_INFER:
        raise UnsupportedError("it is FSE_INFER coded, which only an accelerator decodes")
    if not 0 <= tag <= max(Scheme):
        raise UnsupportedError(f"it has the unknown compression type {tag}")
    if tag not in (Scheme.NONE, Scheme.BITPACKING):
        return Scheme(tag)
    if tensor.fields.get("enable_huffman_code"):
        return Scheme.HUFFMAN
    width = _width(tensor)  # It decides, not the tag, which older releases do not have.
    return Scheme.BITPACKING if dtype in (INT8, _INT16) and 0 < width < 16 and width != 8 else Scheme.NONE


def unpack(scheme: Scheme, tensor: Record, data: Array, dtype: DType, count: int, budget: Budget) -> Array:
    """The `count` elements, flat: float32 for FSE, and otherwise signed integers."""
    if scheme is Scheme.FSE:
        return decode_fse(data, count, FLOAT32, budget)
    if dtype not in (INT8, _INT16, INT32):
        raise InvalidModelError(f"{scheme.name} holds signed integers, not {dtype}")
    if scheme is Scheme.FSE_INT:
        return decode_fse(data, count, dtype, budget)
    if scheme is Scheme.HUFFMAN:
        return decode_huffman(data, count, budget)
    if not 0 < (width := _width(tensor)) <= 16:
        raise InvalidModelError(f"{scheme.name} holds values of 1 to 16 bits, not {width}")
    if scheme is Scheme.BITPACKING:
        return _signed(BitStream(data, "little"), count, width)
    stream = BitStream(data, "big")
    if scheme is Scheme.INDEXING:
        return _through_table(stream, count, width)
    return _sparse(stream, count, width, tensor.quant_params["zero_point"], budget)


def bit_packed(tensor: Record, data: Array, dims: tuple[int, ...]) -> Stored:
    """Left as it is, since any part can be unpacked on its own."""
    width = _width(tensor)
    BitStream(data, "little").require(math.prod(dims) * width)

    def read(start: int, stop: int) -> Array:
        return _signed(BitStream(data, "little", start * width), stop - start, width)

    return Stored(INT8 if width <= 8 else _INT16, dims, read, format="int4" if width <= 4 else None)


def _width(tensor: Record) -> int:
    return int(tensor.quant_params["num_bits"][0]) if len(tensor.quant_params) else 8


def _signed(stream: BitStream, count: int, width: int) -> Array:
    """Values are stored plus half their range."""
    values = stream.fields(count, width)
    values -= 2 ** (width - 1)  # Wraps into two's complement.
    return values.view(INT8 if width <= 8 else _INT16)


def _through_table(stream: BitStream, count: int, width: int) -> Array:
    table = _signed(stream, stream.field(width) or 2**width, width)
    indices = stream.fields(count, (len(table) - 1).bit_length())
    if (highest := indices.max(initial=0)) >= len(table):
        raise InvalidModelError(f"its compressed data picks entry {highest} from a table of {len(table)}")
    elements: Array = table[indices]
    return elements


def _sparse(stream: BitStream, count: int, width: int, zero_points: Array, budget: Budget) -> Array:
    gap_width, entries = stream.field(8), stream.field(32)
    if gap_width > WIDEST_FIELD or entries > count:
        raise InvalidModelError(f"its SPARSE header is damaged: {entries:,} entries, with gaps of {gap_width} bits")
    budget.spend(16 * entries)
    values = _through_table(stream, entries, width)
    positions = stream.fields(entries, gap_width).astype(np.uint64)
    positions[1:] += 1
    np.cumsum(positions, out=positions)
    if entries and positions[-1] >= count:
        raise InvalidModelError(f"its SPARSE data reaches element {positions[-1]:,} of {count:,}")
    # The zero points fill flat blocks, whatever the channel axis is.
    fills = zero_points.astype(values.dtype) if len(zero_points) else np.zeros(1, values.dtype)
    if count % len(fills):
        raise InvalidModelError(f"its {count:,} elements do not divide among its {len(fills):,} quantization records")
    elements = np.repeat(fills, count // len(fills))
    elements[positions.view(np.int64)] = values
    return elements
