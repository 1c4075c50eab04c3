"""Decode the file's tensors: numbers, strings and lists."""

import itertools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dotms._errors import Error, InvalidModelError, UnsupportedError
from dotms._ir.dtypes import BFLOAT16_CODE, DTYPES, FLOAT16, FLOAT32, LIST_CODE, STRING, Array, DType, code_of
from dotms._ir.graph import Origin
from dotms._ir.limits import MAX_RANK
from dotms._ir.record import Record
from dotms._ir.tensor import COMPUTED, CONSTANT, Tensor
from dotms._ir.values import TensorList
from dotms._ir.weights import Stored, is_large
from dotms._read.budget import Budget
from dotms._read.compression.schemes import Scheme, bit_packed, scheme_of, unpack
from dotms._read.external import read_external
from dotms._read.quantization import read_quantization, with_int8_zero_points

_UNKNOWN_CODE = 0


def read_tensors(root: Record, origin: Origin, folder: Path | None, budget: Budget) -> list[Tensor]:
    """`folder` is where external data lives; a model given as bytes has none."""
    parameters = [root.input_index, *(subgraph.input_indices for subgraph in root.sub_graph)]
    written = [node.output_index for node in root.nodes]
    variables = {index for vector in parameters + written for index in vector.tolist()}
    shifted = with_int8_zero_points(root) if origin.schema == "v0" else set()
    tensors = []
    for index, record in enumerate(root.all_tensors):
        name = record.name or str(index)  # As the official runtime names them.
        dims = tuple(record.dims.tolist())
        try:
            data = bytes_of(record, folder, budget)
            value = _read_value(record, data, dims, index in variables, budget)
        except Error as error:
            raise type(error)(f"tensor {name!r}: {error}") from None
        dtype = DTYPES.get(record.data_type)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
            value = Stored.of(value) if is_large(value.dtype, value.shape) else value
        if isinstance(value, np.ndarray | Stored) and (dtype is not None or _is_bfloat16(record, data)):
            dtype = value.dtype
        quantization = read_quantization(record, dtype, has_int8_zero_point=index in shifted)
        tensor = Tensor(name, dtype, dims, value, record.format, quantization, record.data_type == LIST_CODE)
        if (origin.schema == "current" or tensor.is_opaque) and (stored := _remaining_fields(record, data, tensor)):
            tensor = replace(tensor, stored=stored)
        if tensor.is_opaque and index in root.output_index:
            raise UnsupportedError(f"tensor {name!r}: data type code {record.data_type} is not supported")
        tensors.append(tensor)
    return tensors


def _remaining_fields(record: Record, data: Array, tensor: Tensor) -> dict[str, Any]:
    """What saving needs besides the tensor itself. Packed bits are not kept, since they can be packed again."""
    fields: dict[str, Any] = {}
    has_elements = isinstance(tensor.data, np.ndarray | Stored) and len(data) and record.data_type in DTYPES
    scheme = scheme_of(record, DTYPES[record.data_type]) if has_elements else Scheme.NONE
    implied = LIST_CODE if tensor.is_list else _UNKNOWN_CODE if tensor.dtype is None else code_of(tensor.dtype)
    if tensor.is_opaque or record.data_type != implied:
        fields["data_type"] = record.data_type
    if record.node_type != (CONSTANT if tensor.is_constant else COMPUTED):
        fields["node_type"] = record.node_type
    if isinstance(tensor.data, np.ndarray) and tensor.data.shape != tensor.dims:
        fields["dims"] = tensor.dims
    if len(data) and not len(record.data):
        fields["external_data"] = record.external_data
    if scheme is Scheme.BITPACKING:
        bits = int(record.quant_params["num_bits"][0])
        return fields | {"num_bits": bits, "weight_quant_compress_type": record.weight_quant_compress_type}
    if len(record.quant_params) and not (tensor.quantization and tensor.quantization.records is record.quant_params):
        fields["quant_params"] = record.quant_params
    if scheme is not Scheme.NONE or tensor.is_list or tensor.is_opaque:
        fields["data"] = data
        fields |= {name: record.fields.get(name) for name in ("weight_quant_compress_type", "enable_huffman_code")}
    return fields


def bytes_of(record: Record, folder: Path | None, budget: Budget) -> Array:
    data: Array = record.data
    is_external = not len(data) and record.data_type != LIST_CODE and record.fields.get("external_data")
    return read_external(record.external_data, folder, budget) if is_external else data


def _is_bfloat16(record: Record, data: Array) -> bool:
    """Older releases gave its code to complex64, which takes 8 bytes an element."""
    return bool(record.data_type == BFLOAT16_CODE and len(data) < 8 * math.prod(record.dims.tolist()))


def _read_bfloat16(data: Array, dims: tuple[int, ...]) -> Array | Stored:
    halves = _read_elements(data, np.dtype(np.uint16), dims).ravel()

    def read(start: int, stop: int) -> Array:
        return (halves[start:stop].astype(np.uint32) << 16).view(FLOAT32)

    weight = Stored(FLOAT32, dims, read, format="bfloat16")
    return weight if is_large(FLOAT32, dims) else weight.array()


def _read_value(
    record: Record, data: Array, dims: tuple[int, ...], is_variable: bool, budget: Budget
) -> Array | Stored | TensorList | None:
    if len(dims) > MAX_RANK:
        raise InvalidModelError(f"its rank is {len(dims)}; the limit is {MAX_RANK}")
    if record.data_type == LIST_CODE:
        return None if is_variable else read_list(data)  # Computed lists carry a header too, which means nothing.
    if not len(data):
        is_empty = not is_variable and (not dims or 0 in dims) and record.data_type in DTYPES
        return np.empty(_checked(dims) or (0,), DTYPES[record.data_type]) if is_empty else None
    if (dtype := DTYPES.get(record.data_type)) is None:
        if not _is_bfloat16(record, data):
            return data
        budget.spend(0 if len(record.data) or is_large(FLOAT32, dims) else 2 * len(data))
        return _read_bfloat16(data, dims)
    if (scheme := scheme_of(record, dtype)) is Scheme.NONE:
        is_widened = len(record.quant_params) or dtype == FLOAT16
        if not len(record.data) and (len(record.quant_clusters) or (is_widened and not is_large(dtype, dims))):
            budget.spend(len(data) // dtype.itemsize * FLOAT32.itemsize)
        return _read_elements(data, dtype, dims)
    count = math.prod(_checked(dims))
    if scheme in (Scheme.BITPACKING, Scheme.HUFFMAN) and count > 8 * len(data):
        raise InvalidModelError(f"{len(data):,} bytes of {scheme.name} cannot hold {count:,} elements")
    stays_narrow = is_large(dtype, dims) and not len(record.quant_clusters)
    if scheme is Scheme.BITPACKING and stays_narrow:
        return bit_packed(record, data, dims)
    # A float32 form is larger than any temporary of the decoding.
    budget.spend(count * FLOAT32.itemsize, is_kept=scheme is Scheme.FSE or not stays_narrow)
    budget.spend(0 if scheme is Scheme.FSE else count * dtype.itemsize)
    return unpack(scheme, record, data, dtype, count, budget).reshape(dims)


def _checked(dims: tuple[int, ...]) -> tuple[int, ...]:
    if any(dim < 0 for dim in dims) or math.prod(dim for dim in dims if dim) >= 2**48:
        raise InvalidModelError(f"a constant cannot have the shape {list(dims)}")
    return dims


def _read_elements(data: Array, dtype: DType, dims: tuple[int, ...]) -> Array:
    if dtype == STRING:
        return read_strings(data, dims)
    size = math.prod(_checked(dims)) * dtype.itemsize
    if len(data) < size:
        raise InvalidModelError(f"{dtype}{list(dims)} needs {size:,} bytes, but it has {len(data):,}")
    elements = data[:size] != 0 if dtype == np.bool_ else data[:size].view(dtype)
    return np.require(elements.reshape(dims), requirements="A")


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
