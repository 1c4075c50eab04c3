"""Let callers give and get real numbers where a model's inputs and outputs are quantized."""

import numpy as np
import numpy.typing as npt

from dotms._dtypes import Array
from dotms._errors import InputError, UnsupportedError
from dotms._quantization import Quantization
from dotms._tensor import Tensor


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
