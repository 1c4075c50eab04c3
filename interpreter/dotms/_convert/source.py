"""Read an ONNX file, holding each weight once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Error as ProtobufError  # type: ignore[import-untyped]
from onnx import numpy_helper

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dtypes import INT32, INT64, STRING, Array, DType, is_storable
from dotms._system import plain_reason

_FAULTS = (ProtobufError, onnx.checker.ValidationError, OSError, ValueError, TypeError, KeyError, OverflowError)
_LARGEST_KEPT = 1024  # Elements. Shape inference needs the values of small constants.


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    model: onnx.ModelProto
    """Without the data of the main graph's large initializers."""
    initializers: dict[str, Array]
    weight_files: tuple[Path, ...]

    def array_of(self, tensor: Any) -> Array:
        return _array_of(tensor, self.path.parent)


def read_source(path: Path) -> Source:
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InvalidModelError(f"cannot read {str(path)!r}: {plain_reason(error)}") from None
    if content[4:8] in (b"MSL1", b"MSL2", b"TFL3"):
        raise InvalidModelError(f"{str(path)!r} is a {'TFLite' if content[4:5] == b'T' else '.ms'} model, not ONNX")
    try:
        model = onnx.load_model_from_string(content)
    except ProtobufError:
        raise InvalidModelError(f"{str(path)!r} is not an ONNX model, or is truncated or damaged") from None
    del content
    if not model.graph.output or not model.opset_import:
        raise InvalidModelError(f"{str(path)!r} is not an ONNX model, or is truncated: it has no outputs or no opset")
    initializers, files = {}, set()
    for tensor in model.graph.initializer:
        files |= {path.parent / entry.value for entry in tensor.external_data if entry.key == "location"}
        initializers[tensor.name] = array = _array_of(tensor, path.parent)
        if array.size > _LARGEST_KEPT:
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=array.shape))
    initializers |= {sparse.values.name: _array_of(sparse, path.parent) for sparse in model.graph.sparse_initializer}
    slim = onnx.load_model_from_string(model.SerializeToString())  # A message frees nothing until all of it goes.
    return Source(path, slim, initializers, tuple(sorted(files)))


def _array_of(tensor: Any, folder: Path) -> Array:
    try:
        if isinstance(tensor, onnx.SparseTensorProto):
            values, indices = _array_of(tensor.values, folder), _array_of(tensor.indices, folder)
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, dense.shape)] = values
            return dense
        if tensor.data_location == onnx.TensorProto.EXTERNAL:  # Loading fills the message, so give it a spare one.
            tensor = onnx.TensorProto.FromString(tensor.SerializeToString())
        array: Array = numpy_helper.to_array(tensor, str(folder))
    except (*_FAULTS, IndexError) as error:
        raise InvalidModelError(f"cannot read the constant {getattr(tensor, 'name', '')!r}: {error}") from None
    if array.dtype == STRING:
        return np.array([text.encode() for text in array.flat], STRING).reshape(array.shape)
    return array


def stored_dtype(given: int | DType) -> DType:
    """What a .ms holds for an ONNX element type, or for its NumPy dtype."""
    try:
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(given)) if isinstance(given, int) else given
    except KeyError:
        raise UnsupportedError(f"the element type {given} is not known") from None
    if not is_storable(dtype):
        raise UnsupportedError(f"the format has no {dtype}")
    return INT32 if dtype == INT64 else dtype
