"""Make an `Encoding` of a tensor's records, and choose the conversion that a QuantDTypeCast stands for."""

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dtypes import INT8, UINT8, DType, code_of, dtype_name, dtype_of
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.quantization import Encoding
from dotms._ir.tensor import Tensor
from dotms._ops.quantized import Dequantize, QuantDTypeCast, Quantize, Requantize, Shift

_FLOAT32 = np.finfo(np.float32)


def record_count(tensor: Tensor) -> int:
    return len(tensor.quantization.records) if tensor.quantization else 0


def channel_axis(tensor: Tensor) -> int:
    assert tensor.quantization is not None
    if tensor.quantization.axis is None:
        raise InvalidModelError(tensor.quantization.axis_problem)
    return tensor.quantization.axis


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


def conversion(node: Node, cast: QuantDTypeCast, held: DType | None, described_by: Tensor) -> Operator:
    """`held` is the input's integer type, or None for floats. `described_by` has the input's records."""
    (output,) = node.outputs
    target = dtype_of(cast.dst_t)
    axis = cast.quantized_axis(0, (), (), on_integers=True)  # It states its own, which also suits its output's records.
    if target.kind == "f":
        records = output if record_count(output) and record_count(described_by) <= 1 else described_by
        return Dequantize(source_encoding(records, held, axis) if held and record_count(records) else None, target)
    if target not in (INT8, UINT8):
        raise UnsupportedError(f"it cannot convert to {dtype_name(target)}")
    if held is None:
        encoding = target_encoding(output, target)
        assert output.quantization is not None
        return Quantize(
            encoding, bool(target == INT8 and output.quantization.records["dst_dtype"][0] == code_of(UINT8))
        )
    if {held, target} == {INT8, UINT8}:
        return Shift(target)
    return Requantize(source_encoding(described_by, held, axis), target_encoding(output, target))


def require_one_to_one(node: Node) -> None:
    if (len(node.inputs), len(node.outputs)) != (1, 1):
        raise InvalidModelError(f"it takes 1 input and 1 output, but has {len(node.inputs)} and {len(node.outputs)}")
