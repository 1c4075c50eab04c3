"""Decode the file's tensors."""

import math
from pathlib import Path

import numpy as np

from dotms._dtypes import DTYPES, LIST_CODE, STRING, Array, DType, dtype_of
from dotms._errors import Error, InvalidModelError
from dotms._origin import Origin
from dotms._read.lists import read_list
from dotms._read.records import Record
from dotms._read.strings import read_strings
from dotms._tensor import Tensor
from dotms._tensor_list import TensorList

MAX_RANK = 32


def read_tensors(root: Record, origin: Origin, folder: Path | None) -> list[Tensor]:
    """`folder` is where external data lives; a model given as bytes has none."""
    parameters = [root.input_index, *(subgraph.input_indices for subgraph in root.sub_graph)]
    written = [node.output_index for node in root.nodes]
    variables = {index for vector in parameters + written for index in vector.tolist()}
    tensors = []
    for index, record in enumerate(root.all_tensors):
        name = record.name or str(index)  # As the official runtime names them.
        try:
            tensors.append(_read_tensor(record, name, index in variables))
        except Error as error:
            raise type(error)(f"tensor {name!r}: {error}") from None
    return tensors


def _read_tensor(record: Record, name: str, is_variable: bool) -> Tensor:
    dims = tuple(record.dims.tolist())
    if len(dims) > MAX_RANK:
        raise InvalidModelError(f"its rank is {len(dims)}; the limit is {MAX_RANK}")
    is_list = record.data_type == LIST_CODE
    value: Array | TensorList | None = None
    if is_list and not is_variable:  # Computed lists carry a header too, which means nothing.
        value = read_list(record.data)
    elif len(record.data) and not is_list:
        value = _read_elements(record.data, dtype_of(record.data_type), dims)
    elif not is_variable and (not dims or 0 in dims) and record.data_type in DTYPES:
        value = np.empty(_checked(dims) or (0,), DTYPES[record.data_type])
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return Tensor(name, DTYPES.get(record.data_type), dims, value, record.format, is_list=is_list)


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
