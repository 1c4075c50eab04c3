"""Decode the file's tensors: numbers, strings and lists."""

import itertools
import math
from pathlib import Path

import numpy as np

from dotms._errors import Error, InvalidModelError
from dotms._ir.dtypes import DTYPES, FLOAT16, FLOAT32, LIST_CODE, STRING, Array, DType, dtype_of
from dotms._ir.graph import Origin
from dotms._ir.limits import DEFAULT_MAX_MEMORY, MAX_RANK
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._ir.values import TensorList
from dotms._ir.weights import Stored, is_large
from dotms._read.budget import Budget
from dotms._read.compression.schemes import Scheme, bit_packed, scheme_of, unpack
from dotms._read.external import read_external
from dotms._read.quantization import read_quantization, with_int8_zero_points


def read_tensors(
    root: Record, origin: Origin, folder: Path | None, max_memory: int = DEFAULT_MAX_MEMORY
) -> list[Tensor]:
    """`folder` is where external data lives; a model given as bytes has none."""
    parameters = [root.input_index, *(subgraph.input_indices for subgraph in root.sub_graph)]
    written = [node.output_index for node in root.nodes]
    variables = {index for vector in parameters + written for index in vector.tolist()}
    shifted = with_int8_zero_points(root) if origin.schema == "v0" else set()
    budget = Budget(max_memory)
    tensors = []
    for index, record in enumerate(root.all_tensors):
        name = record.name or str(index)  # As the official runtime names them.
        dims = tuple(record.dims.tolist())
        try:
            value = _read_value(record, dims, index in variables, folder, budget)
        except Error as error:
            raise type(error)(f"tensor {name!r}: {error}") from None
        dtype = DTYPES.get(record.data_type)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
            value = Stored.of(value) if is_large(value.dtype, value.shape) else value
        if isinstance(value, np.ndarray | Stored):
            dtype = value.dtype
        quantization = read_quantization(record, dtype, has_int8_zero_point=index in shifted)
        tensors.append(Tensor(name, dtype, dims, value, record.format, quantization, record.data_type == LIST_CODE))
    return tensors


def _read_value(
    record: Record, dims: tuple[int, ...], is_variable: bool, folder: Path | None, budget: Budget
) -> Array | Stored | TensorList | None:
    if len(dims) > MAX_RANK:
        raise InvalidModelError(f"its rank is {len(dims)}; the limit is {MAX_RANK}")
    data = record.data
    if record.data_type == LIST_CODE:
        return None if is_variable else read_list(data)  # Computed lists carry a header too, which means nothing.
    if is_external := not len(data) and record.fields.get("external_data"):
        data = read_external(record.external_data, folder, budget)
    if not len(data):
        is_empty = not is_variable and (not dims or 0 in dims) and record.data_type in DTYPES
        return np.empty(_checked(dims) or (0,), DTYPES[record.data_type]) if is_empty else None
    dtype = dtype_of(record.data_type)
    if (scheme := scheme_of(record, dtype)) is Scheme.NONE:
        is_widened = len(record.quant_params) or dtype == FLOAT16
        if is_external and (len(record.quant_clusters) or (is_widened and not is_large(dtype, dims))):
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
