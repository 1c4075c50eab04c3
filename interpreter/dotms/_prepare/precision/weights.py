"""Turn quantized constants into float32 ones."""

from dataclasses import replace

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import INT8, Array
from dotms._ir.quantization import Encoding
from dotms._ir.tensor import Tensor, constant

_LARGEST_GAIN = 10


def with_value(tensor: Tensor, real: Array) -> Tensor:
    return replace(constant(tensor.name, real), layout=tensor.layout)


def dequantize(tensor: Tensor, encoding: Encoding, *, is_corrected: bool) -> Tensor:
    """The corrections apply only where there are several records."""
    assert tensor.quantization is not None
    assert isinstance(tensor.value, np.ndarray)
    if not (is_corrected and encoding.is_per_channel):
        return with_value(tensor, encoding.dequantize(tensor.value))
    with np.errstate(invalid="ignore"):
        gain, offset = (tensor.quantization.records[field].astype(np.float64) for field in ("var_corr", "mean_corr"))
    gain[(gain < 0) | (gain > _LARGEST_GAIN)] = 1
    return with_value(tensor, encoding.dequantize(tensor.value, gain, offset))


def look_up_clusters(tensor: Tensor, clusters: Array) -> Tensor:
    indices = tensor.value
    if not isinstance(indices, np.ndarray) or indices.dtype != INT8:
        raise InvalidModelError(f"tensor {tensor.name!r} has clusters, so it must be an int8 constant")
    if (highest := int(indices.max(initial=-128)) + 128) >= len(clusters):
        raise InvalidModelError(f"tensor {tensor.name!r} picks cluster {highest}, but has only {len(clusters)}")
    return with_value(tensor, clusters[indices.view(np.uint8) ^ np.uint8(128)])
