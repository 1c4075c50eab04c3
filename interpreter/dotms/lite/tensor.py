"""The tensors of `mindspore_lite`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dotms._ir import tensor as graph
from dotms._ir.dtypes import DTYPES, INT32, INT64, Array, DType
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.tensor import FORMATS, Format
from dotms._runtime.inputs import convert_inputs
from dotms.lite._enums import DataType
from dotms.lite._errors import (
    LiteInputError,
    LiteLimitError,
    LiteTypeError,
    LiteUnsupportedError,
    LiteValueError,
    as_runtime_errors,
    check_list,
    check_type,
)

__all__ = ["DataType", "Format", "Tensor", "TensorMeta"]

_NUMPY_TYPES = {member: DTYPES[member.value] for member in DataType if member.value in DTYPES}
_DATA_TYPES: dict[DType | None, DataType] = {dtype: member for member, dtype in _NUMPY_TYPES.items()}
_UNKNOWN, _DEFAULT_FORMAT = DataType.UNKNOWN, Format.DEFAULT  # Looking up a member is slow.
_FIELD_TYPES: dict[str, type] = {"name": str, "dtype": DataType, "format": Format}


@dataclass
class TensorMeta:
    """A tensor without its data. A dynamic size is -1, and makes `element_num` and `data_size` 0."""

    name: str = ""
    dtype: DataType = DataType.FLOAT32
    shape: Sequence[int] = ()
    format: Format = Format.NCHW

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            value = as_shape("shape", value)
        elif name in _FIELD_TYPES:
            check_type(name, value, _FIELD_TYPES[name])
        super().__setattr__(name, value)

    @property
    def element_num(self) -> int:
        """The number of elements."""
        return 0 if is_dynamic(self.shape) else math.prod(self.shape)

    @property
    def data_size(self) -> int:
        """In bytes."""
        return self.element_num * _NUMPY_TYPES[self.dtype].itemsize if self.dtype in _NUMPY_TYPES else 0

    def __str__(self) -> str:
        fields = ("name", "dtype", "shape", "format", "element_num", "data_size")
        return ",\n".join(f"{name}: {getattr(self, name)}" for name in fields) + "."


class Tensor(TensorMeta):
    """As in `mindspore_lite`, it shares memory with the arrays that it is given and that it returns."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        tensor: "Tensor | Array | None" = None,
        shape: Sequence[int] | None = None,
        dtype: DataType | None = None,
        device: str | None = None,
    ) -> None:
        check_type("tensor", tensor, Tensor, np.ndarray, type(None))
        check_type("device", device, str, type(None))
        if device and device.partition(":")[0].lower() != "cpu":
            raise LiteValueError(f"dotms keeps tensors on the host, not on {device!r}")
        array = tensor.get_data_to_numpy() if isinstance(tensor, Tensor) else tensor
        own = TensorMeta() if array is None else TensorMeta("", data_type(array.dtype), array.shape)
        super().__init__("", own.dtype if dtype is None else dtype, own.shape if shape is None else shape)
        self._data: Array | None = None
        if array is not None:
            if (self.dtype, self.shape) != (own.dtype, own.shape):
                raise LiteTypeError(f"the data is {_type_text(own)}, not {_type_text(self)}")
            self.set_data_from_numpy(array)

    @property
    def device(self) -> str:
        """Always that of the host, in the official spelling."""
        return "None:-1"

    def set_data_from_numpy(self, numpy_obj: Array) -> None:
        """Take this array as the data. It needs the tensor's dtype and number of elements, so a flat one serves."""
        if type(numpy_obj) is np.ndarray and self._is_exactly(numpy_obj):
            vars(self)["_data"] = np.asarray(numpy_obj, order="C")
            return
        check_type("numpy_obj", numpy_obj, np.ndarray)
        array, dtype = numpy_obj, self._numpy_type()
        if array.dtype == INT64 and dtype == INT32:  # The converter narrows a model's int64 inputs.
            with as_runtime_errors():
                (array,) = convert_inputs([array], [graph.Tensor(self.name, dtype, tuple(self.shape))])
        if is_dynamic(self.shape):
            advice = "; call Model.resize first"
        elif array.dtype != dtype or array.size != self.element_num:
            advice = ""
        elif has_channels_first(array.shape, self.shape):
            advice = "; the array looks like NCHW, but the tensor is NHWC: use x.transpose(0, 2, 3, 1)"
        else:
            self._data = np.asarray(array, order="C")
            return
        got = f"{numpy_obj.dtype}{list(array.shape)}"
        raise LiteInputError(f"tensor {self.name!r} expects {_type_text(self)}, but got {got}{advice}")

    def get_data_to_numpy(self) -> Array:
        """The data, not a copy. Zeros, if the tensor has no data of its present dtype and size."""
        if self._data is not None and self._is_exactly(self._data):
            return self._data.view()
        if self._data is None or not self._has_data():
            if is_dynamic(self.shape):
                raise LiteInputError(f"tensor {self.name!r} is {_type_text(self)}; call Model.resize first")
            if self.data_size > DEFAULT_MAX_MEMORY:
                raise LiteLimitError(f"tensor {self.name!r}, {_type_text(self)}, needs more than max_memory")
            self._data = np.zeros(self.element_num, self._numpy_type())
        return self._data.reshape(self.shape)

    def _is_exactly(self, array: Array) -> bool:
        """The usual case, which needs no other check."""
        return list(array.shape) == self.shape and _DATA_TYPES.get(array.dtype) is self.dtype

    def _has_data(self) -> bool:
        data = self._data
        return data is not None and (data.size, data.dtype) == (self.element_num, self._numpy_type())

    def _numpy_type(self) -> DType:
        if self.dtype not in _NUMPY_TYPES:
            raise LiteUnsupportedError(f"tensor {self.name!r} does not hold numbers; for text, use dotms.Interpreter")
        return _NUMPY_TYPES[self.dtype]


def data_type(dtype: DType | None) -> DataType:
    return _DATA_TYPES.get(dtype, _UNKNOWN)


def as_shape(name: str, sizes: Sequence[int]) -> list[int]:
    check_list(name, sizes, int, np.integer)
    return list(map(int, sizes))


def is_dynamic(shape: Sequence[int]) -> bool:
    return len(shape) > 0 and min(shape) < 0


_Kind = TypeVar("_Kind", bound=TensorMeta)


def tensor_like(
    kind: type[_Kind], declared: graph.Tensor, dtype: DType | None, shape: Sequence[int], **more: Array | None
) -> _Kind:
    """Skips the checks of a caller's values, since a decoder makes over a hundred tensors for each token."""
    tensor, layout = object.__new__(kind), FORMATS.get(declared.layout, _DEFAULT_FORMAT)
    vars(tensor).update(more, name=declared.name, dtype=data_type(dtype), shape=list(shape), format=layout)
    return tensor


def has_channels_first(given: Sequence[int], expected: Sequence[int]) -> bool:
    """Whether `given` is the NCHW form of an NHWC shape, and so has its elements in another order."""
    if len(expected) != 4:
        return False
    n, h, w, c = expected
    array, first, last = ([size for size in shape if size != 1] for shape in (given, (n, c, h, w), expected))
    return array == first != last


def _type_text(tensor: TensorMeta) -> str:
    return f"{tensor.dtype.name.lower()}{tensor.shape}"
