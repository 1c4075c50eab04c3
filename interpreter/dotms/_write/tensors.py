"""The current schema's record of a tensor."""

import itertools
from typing import Any

import numpy as np

from dotms._ir.dims import Shape
from dotms._ir.dtypes import BFLOAT16_CODE, FLOAT32, LIST_CODE, STRING, UINT8, Array, DType, code_of
from dotms._ir.record import Record
from dotms._ir.tensor import COMPUTED, CONSTANT, Tensor
from dotms._ir.values import TensorList
from dotms._ir.weights import Stored, Weight
from dotms._write.records import Blob

_RENUMBERED_FORMATS = {100: 13}  # v0's NC4HW4.
_PIECE = 2**20  # Elements that are packed at a time. They fill whole bytes.


def tensor_record(tensor: Tensor, *, keeps_external: bool = False) -> Record:
    fields: dict[str, Any] = {
        "name": tensor.name,
        "node_type": CONSTANT if tensor.is_constant else COMPUTED,
        # The official runtime refuses an unknown type, even where it is only a hint.
        "data_type": LIST_CODE if tensor.is_list else code_of(FLOAT32 if tensor.dtype is None else tensor.dtype),
        "dims": tensor.data.shape if isinstance(tensor.data, np.ndarray | Weight) else tensor.dims,
        "format": _RENUMBERED_FORMATS.get(tensor.layout, tensor.layout),
    }
    if tensor.quantization:
        fields |= {"quant_params": tensor.quantization.records, "quant_clusters": tensor.quantization.clusters}
    fields |= tensor.stored
    if bits := fields.pop("num_bits", 0):
        fields["quant_params"] = fields["quant_params"].copy()
        fields["quant_params"]["num_bits"] = bits
    if keeps_external and "external_data" in fields:
        fields["data"] = None
    else:
        fields |= {"data": _data(tensor, bits), "external_data": None}
    return Record("Tensor", **{name: _unless_empty(value) for name, value in fields.items()})


def _unless_empty(value: Any) -> Any:
    is_vector = isinstance(value, tuple | np.ndarray) and not isinstance(value, Blob)
    return None if is_vector and not len(value) else value


def _data(tensor: Tensor, bits: int) -> Blob | None:
    data = tensor.stored.get("data", tensor.data)
    if isinstance(data, TensorList):
        data = list_header(data.dtype, data.element_shape, data.length)
    if data is None or not data.size:
        return None
    if bits:
        size = -(-data.size * bits // (8 * data.dtype.itemsize)) * data.dtype.itemsize
        return Blob(size, size, lambda: _bit_packed(data, bits, size))
    if data.dtype == FLOAT32 and tensor.stored.get("data_type") == BFLOAT16_CODE:
        return Blob(2 * data.size, 2 * data.size, lambda: (_array(data).view(np.uint32) >> 16).astype("<u2"))
    if data.dtype == STRING:
        offsets = itertools.accumulate(map(len, data.flat), initial=4 * (data.size + 2))
        data = np.frombuffer(np.array([data.size, *offsets], "<i4").tobytes() + b"".join(data.flat), UINT8)
    return Blob(data.nbytes, data.nbytes, lambda: _array(data))


def _array(data: Array | Weight) -> Array:
    return data.array() if isinstance(data, Weight) else data


def _bit_packed(data: Array | Stored, bits: int, size: int) -> Array:
    """Each value plus half its range, from the lowest bit on."""
    source, packed = data if isinstance(data, Stored) else Stored.of(data), np.zeros(size, UINT8)
    for start in range(0, source.size, _PIECE):
        values = (source.read(start, min(start + _PIECE, source.size)).astype("<i2") + 2 ** (bits - 1)).view(UINT8)
        digits = np.unpackbits(values, bitorder="little").reshape(-1, 16)[:, :bits]
        piece = np.packbits(digits, bitorder="little")
        packed[start * bits // 8 :][: len(piece)] = piece
    return packed


def stored_dims(shape: Shape) -> tuple[int, ...]:
    return tuple(dim if isinstance(dim, int) and dim < 2**31 else -1 for dim in shape)


def list_header(dtype: DType | None, element_shape: Shape | None, length: int) -> Array:
    """It ends with the rank of each slot, which is 0 since all are unset."""
    sizes = stored_dims(element_shape or ())
    words = np.array([0 if dtype is None else code_of(dtype), len(sizes), *sizes, length], "<i4")
    return np.pad(words, (0, length)).view(UINT8)
