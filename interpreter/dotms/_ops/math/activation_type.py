"""The activation types, and the clamp that many operators apply last."""

import math
from enum import IntEnum

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dtypes import Array


class ActivationType(IntEnum):
    NO_ACTIVATION = 0
    RELU = 1
    SIGMOID = 2
    RELU6 = 3
    ELU = 4
    LEAKY_RELU = 5
    ABS = 6
    RELU1 = 7
    SOFTSIGN = 8
    SOFTPLUS = 9
    TANH = 10
    SELU = 11
    HSWISH = 12
    HSIGMOID = 13
    THRESHOLDRELU = 14
    LINEAR = 15
    HARD_TANH = 16
    SIGN = 17
    SWISH = 18
    GELU = 19
    FAST_GELU = 20


_FUSED_BOUNDS = {
    ActivationType.NO_ACTIVATION: (-math.inf, math.inf),
    ActivationType.RELU: (0.0, math.inf),
    ActivationType.RELU6: (0.0, 6.0),
}


def fused_bounds(activation: ActivationType) -> tuple[float, float]:
    """The clamp of a fused `activation_type`. Shape rules call it to refuse the other types."""
    if activation not in _FUSED_BOUNDS:
        raise UnsupportedError(f"{activation.name} cannot be a fused activation")
    return _FUSED_BOUNDS[activation]


def apply_fused(x: Array, activation: ActivationType) -> Array:
    if activation is ActivationType.NO_ACTIVATION:
        return x
    positive: Array = np.maximum(x, x.dtype.type(0))
    return np.minimum(positive, x.dtype.type(6)) if activation is ActivationType.RELU6 else positive
