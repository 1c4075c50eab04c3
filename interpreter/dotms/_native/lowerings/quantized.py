"""int8 operators: integer kernels for the common ones, and the float kernels between two conversions for the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT8, UINT8
from dotms._ir.operator import Operator
from dotms._ir.quantization import Encoding
from dotms._native.assembler import Assembler
from dotms._native.lowerings.dynamic import as_matrices, multiply_bytes, packed_bytes
from dotms._native.lowerings.epilogue import PLAIN, Epilogue
from dotms._native.lowerings.integer_products import integer_product, limits
from dotms._native.lowerings.movement import pad
from dotms._native.lowerings.reductions import pool, reduce_lines, reduced_axes
from dotms._native.lowerings.registry import lower, lowers
from dotms._native.views import View
from dotms._ops.array.padding import PadFusion
from dotms._ops.math.arithmetic import AddFusion, SubFusion
from dotms._ops.math.pointwise import Unary
from dotms._ops.math.reduction import ReduceFusion, ReduceMode
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._ops.nn.linear import FullConnection, MatMulFusion
from dotms._ops.nn.pooling import Pooling
from dotms._ops.quantized import Dequantize, Quantize, Quantized, Requantize, Shift

INTEGER_KERNELS = (AddFusion, SubFusion, Pooling, ReduceFusion, PadFusion, Conv2DFusion, FullConnection, MatMulFusion)
_BYTES = (INT8, UINT8)
_LARGEST_EXACT_WINDOW = 2**17  # Sums of this many int8 are exact in float lanes.


def _is_usual(encoding: Encoding | None, dtypes: Sequence[object] = (INT8,)) -> bool:
    """One scale, and numbers that float32 arithmetic handles well."""
    if encoding is None or encoding.dtype not in dtypes or encoding.is_per_channel:
        return False
    return bool(1e-18 < encoding.scale[0] < 1e18 and abs(encoding.zero_point[0]) < 1024)


def _emit_map(asm: Assembler, kernel: str, x: View, y: View, cycles_each: float, **fields: Any) -> View:
    tasks, task_size = asm.machine.split(x.size, cycles_each, 64)
    asm.emit(kernel, tasks, x=asm.dense(x), y=y, size=x.size, task_size=task_size, **fields)
    return y


@lowers(Requantize, Shift, dtypes=_BYTES)
def _look_up(asm: Assembler, op: Operator, x: View) -> View | None:
    """Any function of one byte is a table, which the NumPy kernel fills."""
    if isinstance(op, Requantize) and not (_is_usual(op.source, _BYTES) and _is_usual(op.target, _BYTES)):
        return None

    table = asm.constant(("table", op, x.dtype), lambda: np.ravel(op.run(np.arange(256, dtype=UINT8).view(x.dtype))))
    return _emit_map(asm, "LookUp", x, asm.new(table.dtype, x.shape), 1, table=table)


@lowers(Quantize, dtypes=[FLOAT32])
def _quantize(asm: Assembler, op: Quantize, x: View) -> View | None:
    if not _is_usual(op.encoding) or op.was_uint8:
        return None
    inverse, zero_point = float(1 / np.float32(op.encoding.scale[0])), int(op.encoding.zero_point[0])
    y = asm.new(INT8, x.shape)
    return _emit_map(asm, "Quantize", x, y, 4 / asm.machine.lanes, inverse_scale=inverse, zero_point=zero_point)


@lowers(Dequantize, dtypes=_BYTES)
def _dequantize(asm: Assembler, op: Dequantize, x: View) -> View | None:
    if op.encoding is None or not _is_usual(op.encoding, _BYTES) or op.dtype != FLOAT32:
        return None
    return _emit_map(
        asm, "Dequantize", x, asm.new(FLOAT32, x.shape), 2 / asm.machine.lanes, is_unsigned=x.dtype == UINT8,
        scale=op.encoding.scale[0], zero_point=op.encoding.zero_point[0],
    )  # fmt: skip


@lowers(Quantized)
def _quantized(asm: Assembler, op: Quantized, *inputs: View) -> View | Sequence[View] | None:
    source, target = op.inputs[0], op.outputs[0]
    is_int8 = inputs[0].dtype == INT8 and _is_usual(source) and len(op.outputs) == 1 and _is_usual(target)
    if is_int8 and source and target and (y := _integer_kernel(asm, op, inputs, source, target)):
        return y
    return _through_floats(asm, op, inputs)


def _integer_kernel(
    asm: Assembler, op: Quantized, inputs: Sequence[View], source: Encoding, target: Encoding
) -> View | None:
    x, inner = inputs[0], op.op
    if isinstance(inner, Unary) and inner.result_dtype is None:
        return _look_up(asm, op, x)
    if not isinstance(inner, INTEGER_KERNELS):
        return None
    ratio = source.scale[0] / target.scale[0]
    rescaling = Epilogue(alpha=ratio, zero_point=target.zero_point[0] - source.zero_point[0] * ratio)
    is_small = x.size // x.shape[-1] <= _LARGEST_EXACT_WINDOW if x.shape else False
    match inner:
        case AddFusion() | SubFusion():
            return _add(asm, op, inner, inputs, target)
        case Pooling() if is_small:
            low, high = limits(inner.activation_type, target)
            return pool(asm, inner, x, rescaling._replace(low=low, high=high))
        case ReduceFusion(mode=ReduceMode.ReduceMean | ReduceMode.ReduceMax) if is_small and not any(op.inputs[1:]):
            reduction, ending = (
                "MEAN" if inner.mode is ReduceMode.ReduceMean else "LARGEST",
                rescaling._replace(low=-128, high=127),
            )
            y = reduce_lines(asm, x, reduced_axes(asm, inner, x), reduction, ending)
            return asm.reshape(y, *asm.output_shapes[0]) if inner.factor == 1 else None
        case PadFusion(constant_value=0) if source == target and len(inputs) == 2 and op.inputs[1] is None:
            zero = View.of(target.quantize(np.zeros(1, FLOAT32)))
            return pad(asm, inner, x, inputs[1], zero)
        case MatMulFusion() if len(inputs) == 2 and not inputs[1].is_constant:
            return _computed_product(asm, op, inner, inputs, target)
    return integer_product(asm, op, inputs)


def _computed_product(
    asm: Assembler, op: Quantized, inner: MatMulFusion, inputs: Sequence[View], target: Encoding
) -> View | None:
    (a, b), (first, second) = inputs, op.inputs
    if not (first and second and _is_usual(second) and b.dtype == INT8 and (matrix := as_matrices(inner, a, b))):
        return None

    def records(encoding: Encoding) -> list[View]:
        return [View.of(term.astype(FLOAT32)) for term in (encoding.scale, encoding.zero_point)]

    weights, epilogue = packed_bytes(asm, matrix, *records(second)), PLAIN.after(asm, None, inner.activation_type)
    y = multiply_bytes(asm, [a, *records(first)], weights, epilogue, asm.output_shapes[0])
    return _quantize(asm, Quantize(target), y)


def _add(
    asm: Assembler, op: Quantized, inner: AddFusion | SubFusion, inputs: Sequence[View], target: Encoding
) -> View | None:
    (a, b), (first, second) = inputs, op.inputs
    if not (first and second and _is_usual(second) and b.dtype == INT8):
        return None
    a_scale = first.scale[0] / target.scale[0]
    b_scale = second.scale[0] / target.scale[0] * (-1 if isinstance(inner, SubFusion) else 1)
    offset = target.zero_point[0] - first.zero_point[0] * a_scale - second.zero_point[0] * b_scale
    low, high = limits(inner.activation_type, target)
    y = asm.new(INT8, asm.output_shapes[0])
    a, b = (asm.dense(view.broadcast(y.shape)) for view in inputs)
    tasks, task_size = asm.machine.split(y.size, 5 / asm.machine.lanes, 64)
    asm.emit(
        "AddInt8", tasks, a=a, b=b, y=y, size=y.size, task_size=task_size,
        a_scale=a_scale, b_scale=b_scale, offset=offset, low=low, high=high,
    ).may_overwrite(a, y)  # fmt: skip
    return y


def _through_floats(asm: Assembler, op: Quantized, inputs: Sequence[View]) -> list[View] | None:
    real = [_real(asm, view, encoding) for view, encoding in zip(inputs, op.inputs, strict=True)]
    if None in real or (made := lower(asm, op.op, list(filter(None, real)))) is None:
        return None
    pairs = zip([made] if isinstance(made, View) else made, op.outputs, strict=True)
    results = [_encoded(asm, view, encoding) for view, encoding in pairs]
    return None if None in results else list(filter(None, results))


def _encoded(asm: Assembler, view: View, encoding: Encoding | None) -> View | None:
    if encoding is None or view.dtype.kind != "f":
        return view
    return _quantize(asm, Quantize(encoding), view) if view.dtype == FLOAT32 else None


def _real(asm: Assembler, view: View, encoding: Encoding | None) -> View | None:
    if encoding is None or view.dtype.kind == "f":
        return view
    if view.is_lasting:
        return asm.constant(("real", view.identity, encoding), lambda: encoding.dequantize(asm.value_of(view)))
    return _dequantize(asm, Dequantize(encoding), view) if view.dtype in _BYTES else None
