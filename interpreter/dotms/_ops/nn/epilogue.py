"""How products and convolutions end: the bias, the fused activation, and the way back from the working precision."""

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, differ, shape_text
from dotms._ir.dtypes import FLOAT32, Array, DType
from dotms._ir.facts import Fact
from dotms._ops.math.activation_type import ActivationType, apply_fused
from dotms._ops.rules import FLOATS, require_kind


def working_dtype(dtype: DType) -> DType:
    """The dtype in which to accumulate a result of this dtype."""
    return np.promote_types(dtype, FLOAT32) if dtype.kind == "f" else dtype


def require_floats(**facts: Fact | None) -> None:
    """The precisions may differ: a file can store float16 weights for float32 data."""
    for role, fact in facts.items():
        if fact is not None:
            require_kind(fact, FLOATS, f"the {role}")


def require_bias(bias: Fact | None, channels: Dim) -> None:
    if bias is not None and differ(bias.size, channels):
        raise InvalidModelError(f"the bias must have {channels} elements, not shape {shape_text(bias.shape)}")


def finish(total: Array, bias: Array | None, activation: ActivationType, dtype: DType) -> Array:
    """The result, from sums that the caller gives up."""
    if bias is not None:
        total += bias.ravel()
    return apply_fused(total, activation).astype(dtype, copy=False)
