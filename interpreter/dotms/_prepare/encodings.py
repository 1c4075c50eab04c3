"""Check a tensor's records, and make an `Encoding` of them."""

import numpy as np

from dotms._dtypes import DType
from dotms._encoding import Encoding
from dotms._errors import InvalidModelError, UnsupportedError
from dotms._tensor import Tensor

_FLOAT32 = np.finfo(np.float32)


def record_count(tensor: Tensor) -> int:
    return len(tensor.quantization.records) if tensor.quantization else 0


def source_encoding(tensor: Tensor, dtype: DType, axis: int = 0) -> Encoding:
    """To dequantize with. A scale may be zero, as for a channel of zeros."""
    if not tensor.quantization or not record_count(tensor):
        raise InvalidModelError(f"tensor {tensor.name!r} has no quantization records")
    encoding = tensor.quantization.encoding(dtype, axis)
    if not (np.abs(encoding.scale) <= _FLOAT32.max).all():
        raise InvalidModelError(f"tensor {tensor.name!r} has a quantization scale that is not a finite float32")
    return encoding


def target_encoding(tensor: Tensor, dtype: DType) -> Encoding:
    """To quantize with."""
    encoding = source_encoding(tensor, dtype)
    if encoding.is_per_channel:
        raise UnsupportedError(f"tensor {tensor.name!r} is computed, but is quantized per channel")
    if encoding.scale[0] < _FLOAT32.tiny:
        raise InvalidModelError(f"tensor {tensor.name!r} needs a positive quantization scale, not {encoding.scale[0]}")
    return encoding


def bias_encoding(dtype: DType, activation: Encoding, weight: Encoding) -> Encoding:
    """A bias is added to the integer products, so it has their units, whatever its own records say."""
    if activation.is_per_channel:
        raise UnsupportedError("an integer bias needs an input that is quantized per layer")
    return Encoding(dtype, activation.scale * weight.scale, np.zeros(len(weight.scale), np.int64), -1)
