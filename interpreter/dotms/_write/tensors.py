"""The current schema's record of a tensor."""

import itertools
from typing import Any

import numpy as np

from dotms._ir.dims import Shape
from dotms._ir.dtypes import FLOAT32, LIST_CODE, STRING, UINT8, Array, DType, code_of
from dotms._ir.facts import AnyFact, Fact, ListFact
from dotms._ir.limits import MAX_RANK
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._ir.values import TensorList

_CONSTANT, _COMPUTED = 0, 2  # Values of `nodeType`.
_RENUMBERED_FORMATS = {100: 13}  # v0's NC4HW4.


def tensor_record(tensor: Tensor, fact: AnyFact | None) -> Record:
    fields: dict[str, Any] = {
        "name": tensor.name,
        "node_type": _CONSTANT if tensor.is_constant else _COMPUTED,
        # The official runtime refuses an unknown type, even where it is only a hint.
        "data_type": LIST_CODE if tensor.is_list else code_of(FLOAT32 if tensor.dtype is None else tensor.dtype),
        "dims": tensor.dims,
        "format": _RENUMBERED_FORMATS.get(tensor.layout, tensor.layout),
    }
    if tensor.quantization:
        fields |= {"quant_params": tensor.quantization.records, "quant_clusters": tensor.quantization.clusters}
    if isinstance(value := tensor.value, np.ndarray):
        fields |= {"dims": value.shape, "data": _bytes_of(value)}
    elif isinstance(value, TensorList):
        fields["data"] = _list_header(value.dtype, value.element_shape, value.length)
    elif isinstance(fact, ListFact):
        fields |= {"data_type": LIST_CODE, "data": _list_header(fact.dtype, fact.element_shape, 0)}
    return Record("Tensor", **fields | inferred_fields(fact))


def inferred_fields(fact: AnyFact | None) -> dict[str, Any]:
    """The fields that declare a computed tensor's dtype and shape, if those are known."""
    if isinstance(fact, Fact) and fact.rank <= MAX_RANK:
        return {"data_type": code_of(fact.dtype), "dims": _stored_dims(fact.shape)}
    return {}


def stored_size(tensor: Tensor) -> int:
    """At least how many bytes its data takes in a file."""
    if isinstance(tensor.data, TensorList):
        return 4 * tensor.data.length
    return 0 if tensor.data is None else tensor.data.nbytes


def _stored_dims(shape: Shape) -> list[int]:
    return [dim if isinstance(dim, int) and dim < 2**31 else -1 for dim in shape]


def _bytes_of(array: Array) -> Array:
    if array.dtype != STRING:
        return np.ravel(array).view(UINT8)
    offsets = itertools.accumulate(map(len, array.flat), initial=4 * (array.size + 2))
    return np.frombuffer(np.array([array.size, *offsets], "<i4").tobytes() + b"".join(array.flat), UINT8)


def _list_header(dtype: DType | None, element_shape: Shape | None, length: int) -> Array:
    """It ends with the rank of each slot, which is 0 since all are unset."""
    sizes = _stored_dims(element_shape or ())
    words = np.array([0 if dtype is None else code_of(dtype), len(sizes), *sizes, length], "<i4")
    return np.pad(words, (0, length)).view(UINT8)
