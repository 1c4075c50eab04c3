"""Check the caller's arrays against the model's inputs, and convert real numbers where those are quantized."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from dotms._errors import Error, InputError, UnsupportedError
from dotms._ir.dtypes import STRING, Array, DType, dtype_name
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor

Inputs: TypeAlias = Sequence[npt.ArrayLike] | Mapping[str, npt.ArrayLike] | Array


def positions_of(names: Collection[str], inputs: Sequence[Tensor]) -> list[int]:
    positions: dict[str, list[int]] = {}
    for position, tensor in enumerate(inputs):
        positions.setdefault(tensor.name, []).append(position)
    for name in names:
        if name not in positions:
            raise InputError(f"the model has no input {name!r}; its inputs are {_names(inputs)}")
        if len(positions[name]) > 1:
            raise InputError(f"the model has several inputs named {name!r}; give the inputs in order instead")
    return [positions[name][0] for name in names]


def position_of(name: str, inputs: Sequence[Tensor]) -> int:
    return positions_of([name], inputs)[0]


def convert_inputs(given: Inputs, inputs: Sequence[Tensor]) -> list[Array]:
    """One array per input, in the file's order and with the input's dtype."""
    values = given if type(given) is list else in_order(given, inputs)
    if len(values) != len(inputs):
        raise InputError(f"the model takes {len(inputs)} input(s), {_names(inputs)}, but got {len(values)}")
    return [
        value if type(value) is np.ndarray and value.dtype is tensor.dtype is not STRING else _convert(value, tensor)
        for value, tensor in zip(values, inputs, strict=True)
    ]


def check_shape(tensor: Tensor, shape: tuple[int, ...]) -> None:
    """Refuse what cannot be meant. Other sizes than the declared ones are fine if the graph takes them."""
    if _fits(tensor.dims, shape):
        return
    if _other_layout(tensor.dims, shape) or (len(shape) != len(tensor.dims) and tensor.dims not in ((), (-1,), (-2,))):
        raise InputError(_mismatch(tensor, shape))


def blame_shapes(error: Error, inputs: Sequence[Tensor], shapes: Sequence[tuple[int, ...]]) -> Error:
    """A node that fails on other shapes than the declared ones is the caller's fault, not the file's."""
    pairs = zip(inputs, shapes, strict=True)
    mismatches = [_mismatch(tensor, shape) for tensor, shape in pairs if not _fits(tensor.dims, shape)]
    return InputError(f"{'; '.join(mismatches)}. That fails at {error}") if mismatches else error


def in_order(given: Any, inputs: Sequence[Tensor]) -> Sequence[Any]:
    if isinstance(given, np.ndarray):
        return [given]
    if isinstance(given, Mapping):
        by_position = dict(zip(positions_of(given, inputs), given.values(), strict=True))
        if missing := [tensor for position, tensor in enumerate(inputs) if position not in by_position]:
            raise InputError(f"no array was given for input {_names(missing)}")
        return [by_position[position] for position in range(len(inputs))]
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise InputError(f"the inputs must be a list of arrays or a mapping by name, not {type(given).__name__}")
    return given


def _convert(value: Any, tensor: Tensor) -> Array:
    assert tensor.dtype is not None  # The Interpreter refuses such a model.
    try:
        array = np.asarray(value, object if tensor.dtype == STRING else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"input {tensor.name!r} is not an array: {error}") from None
    if tensor.dtype == STRING:
        return _encode(array, tensor)
    problem = f"input {tensor.name!r} expects {_expected(tensor)}, but got {array.dtype.name}{list(array.shape)}"
    if _kind(array.dtype) != _kind(tensor.dtype) and array.size:
        raise InputError(problem)
    with np.errstate(all="ignore"):
        cast = array.astype(tensor.dtype) if array.size else np.empty(array.shape, tensor.dtype)
    if array.size and (np.isinf(cast) != np.isinf(array) if cast.dtype.kind == "f" else cast != array).any():
        raise InputError(f"{problem} with values that overflow {tensor.dtype}")
    return cast


def _encode(array: Array, tensor: Tensor) -> Array:
    if not all(isinstance(text, str | bytes) for text in array.flat):
        raise InputError(f"input {tensor.name!r} expects {_expected(tensor)}, but got values that are not text")
    try:
        encoded = [text.encode() if isinstance(text, str) else bytes(text) for text in array.flat]
    except UnicodeEncodeError as error:
        raise InputError(f"input {tensor.name!r} is not valid text: {error}") from None
    return np.array(encoded, STRING).reshape(array.shape)


def _kind(dtype: DType) -> str:
    return "i" if dtype.kind == "u" else dtype.kind


def _fits(declared: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return len(declared) == len(shape) and all(d == s or min(d, s) < 0 for d, s in zip(declared, shape, strict=True))


def _other_layout(declared: tuple[int, ...], shape: tuple[int, ...]) -> str:
    """A hint, if the array would fit with its channels at the other end."""
    if len(shape) == len(declared) == 4:
        n, a, b, c = (declared[0], *shape[1:])
        if _fits(declared, (n, a, b, c)):
            return ""
        if _fits(declared, (n, b, c, a)) and declared[3] > 0:
            return "; the array looks like NCHW, but the input is NHWC: use x.transpose(0, 2, 3, 1)"
        if _fits(declared, (n, c, a, b)) and 0 < declared[1] <= 4:
            return "; the array looks like NHWC, but the input is NCHW: use x.transpose(0, 3, 1, 2)"
    return ""


def _mismatch(tensor: Tensor, shape: tuple[int, ...]) -> str:
    hint = _other_layout(tensor.dims, shape)
    return f"input {tensor.name!r} expects {_expected(tensor)}, but got shape {list(shape)}{hint}"


def _expected(tensor: Tensor) -> str:
    return f"{dtype_name(tensor.dtype)}{list(tensor.dims)}"


def _names(tensors: Sequence[Tensor]) -> str:
    return ", ".join(repr(tensor.name) for tensor in tensors) or "none"


def quantize_input(value: npt.ArrayLike, tensor: Tensor) -> npt.ArrayLike:
    """Floats for a quantized input become its integers. Anything else is returned as it is."""
    if tensor.dtype is None or tensor.dtype.kind not in "iu" or not _holds_floats(value):
        return value
    quantization = _per_layer(tensor)
    try:
        return value if quantization is None else quantization.quantize(value, tensor.dtype)
    except InputError as error:
        raise InputError(f"input {tensor.name!r}: {error}") from None


def dequantize_output(array: Array, tensor: Tensor) -> Array:
    """The integers of a quantized output become float32. Anything else, such as indices, is returned as it is."""
    is_narrow = array.dtype.kind in "iu" and array.dtype.itemsize <= 2
    quantization = _per_layer(tensor) if is_narrow else None
    return array if quantization is None else quantization.dequantize(array)


def _holds_floats(value: npt.ArrayLike) -> bool:
    try:
        return np.asarray(value).dtype.kind == "f"
    except (TypeError, ValueError):  # Not an array at all, which the check of the inputs reports.
        return False


def _per_layer(tensor: Tensor) -> Quantization | None:
    quantization = tensor.quantization.public() if tensor.quantization else None
    if quantization and isinstance(quantization.scale, tuple):
        raise UnsupportedError(f"{tensor.name!r} is quantized per channel, and the file does not say along which axis")
    return quantization
