"""Turn quantized constants into float32 ones. Large ones keep their codes, and get only the terms that decode them."""

from dataclasses import replace

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import INT8, Array
from dotms._ir.quantization import Encoding
from dotms._ir.tensor import Tensor, constant
from dotms._ir.weights import Scaled, Stored, Terms, Weight

_LARGEST_GAIN = 10


def with_value(tensor: Tensor, real: Array | Weight) -> Tensor:
    return replace(constant(tensor.name, real), layout=tensor.layout)


def dequantize(tensor: Tensor, encoding: Encoding, *, is_corrected: bool) -> Tensor:
    """The corrections apply only where there are several records."""
    assert tensor.quantization is not None
    codes = tensor.data
    assert isinstance(codes, np.ndarray | Stored)
    axis = encoding.axis % len(codes.shape) if encoding.is_per_channel else 0
    records = tensor.quantization.records
    terms = Terms(records["zero_point"], records["scale"], np.zeros(1), axis)
    if is_corrected and encoding.is_per_channel:
        with np.errstate(all="ignore"):
            gain = records["var_corr"].astype(np.float64)
            gain[(gain < 0) | (gain > _LARGEST_GAIN)] = 1
            terms = terms._replace(scale=terms.scale * gain, offset=records["mean_corr"])
    return with_value(tensor, Scaled(codes, terms) if isinstance(codes, Stored) else terms.apply(codes))


def look_up_clusters(tensor: Tensor, clusters: Array) -> Tensor:
    indices = tensor.value
    if not isinstance(indices, np.ndarray) or indices.dtype != INT8:
        raise InvalidModelError(f"tensor {tensor.name!r} has clusters, so it must be an int8 constant")
    if (highest := int(indices.max(initial=-128)) + 128) >= len(clusters):
        raise InvalidModelError(f"tensor {tensor.name!r} picks cluster {highest}, but has only {len(clusters)}")
    return with_value(tensor, clusters[indices.view(np.uint8) ^ np.uint8(128)])
