"""Choose the conversion that a QuantDTypeCast node stands for."""

from dotms._dtypes import INT8, UINT8, DType, code_of, dtype_name, dtype_of
from dotms._errors import InvalidModelError, UnsupportedError
from dotms._graph import Node
from dotms._ops.base import Operator
from dotms._ops.quantized import Dequantize, QuantDTypeCast, Quantize, Requantize, Shift
from dotms._prepare.encodings import record_count, source_encoding, target_encoding
from dotms._tensor import Tensor


def conversion(node: Node, cast: QuantDTypeCast, held: DType | None, described_by: Tensor) -> Operator:
    """`held` is the input's integer type, or None for floats. `described_by` has the input's records."""
    (output,) = node.outputs
    target = dtype_of(cast.dst_t)
    axis = 0 if cast.axis == 0 else -1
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
