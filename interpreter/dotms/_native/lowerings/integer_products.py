"""int8 convolutions and matrix products: sums in int32, requantized before they are stored."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT8, INT32, Array
from dotms._ir.quantization import Encoding
from dotms._native.assembler import Assembler
from dotms._native.lowerings.convolution import emit_convolution, emit_depthwise
from dotms._native.lowerings.epilogue import Epilogue
from dotms._native.lowerings.gemm import PAIRS, Packed, byte_kernel, pack
from dotms._native.machine import round_up
from dotms._native.views import View
from dotms._ops.math.activation_type import ActivationType, fused_bounds
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._ops.nn.linear import FullConnection, MatMulFusion
from dotms._ops.nn.window import Axis
from dotms._ops.quantized import Quantized

_EXACT_IN_FLOAT = 2**24


class _Layer(NamedTuple):
    weights: Packed | View  # A depthwise layer's are not packed yet.
    epilogue: Epilogue


def limits(activation: ActivationType, target: Encoding) -> tuple[float, float]:
    """A fused activation's clamp, in steps."""
    low, high = target.quantize(np.array(fused_bounds(activation), FLOAT32)).tolist()
    return low, high


def integer_product(asm: Assembler, op: Quantized, inputs: Sequence[View]) -> View | None:
    """For an int8 input and output with one scale each, and constant weights."""
    inner, (x, *constants) = op.op, inputs
    if not isinstance(inner, Conv2DFusion | FullConnection | MatMulFusion) or constants[0].dtype != INT8:
        return None
    if (
        not all(view.is_lasting for view in constants)
        or not op.inputs[0]
        or abs(op.inputs[0].zero_point[0] + 0.5) > 128
    ):
        return None
    weight, (shape,) = constants[0], asm.output_shapes
    if isinstance(inner, Conv2DFusion):
        axes, groups, channel_axis = inner.axes(x.shape, weight.shape), inner.groups(x.shape, weight.shape), 0
    elif len(weight.shape) == 2 and not (isinstance(inner, MatMulFusion) and inner.transpose_a):
        # A matrix product is a 1x1 convolution of a column of pixels.
        groups, channel_axis = 1, int(isinstance(inner, MatMulFusion) and not inner.transpose_b)
        depth = weight.shape[1 - channel_axis]
        x = asm.reshape(x, 1, x.size // depth, 1, depth)
        axes = (Axis(x.shape[1], 1, 1, 1, 0, x.shape[1]), Axis(1, 1, 1, 1, 0, 1))
    else:
        return None
    key = (op, groups, *(view.identity for view in constants))
    layer = asm.derived(key, lambda: _prepare(asm, op, constants, groups, channel_axis, inner.activation_type))
    if layer is None:
        return None
    y = asm.new(INT8, (x.shape[0], axes[0].output, axes[1].output, shape[-1]))
    padding = int(op.inputs[0].zero_point[0])
    if isinstance(layer.weights, Packed):
        emit_convolution(asm, asm.dense(x), layer.weights, y, layer.epilogue, axes, padding)
    else:
        emit_depthwise(asm, asm.dense(x), layer.weights, y, layer.epilogue, axes, padding)
    return asm.reshape(y, *shape)


def _prepare(
    asm: Assembler, op: Quantized, constants: Sequence[View], groups: int, channel_axis: int, activation: ActivationType
) -> _Layer | None:
    (source, encoding), target, weight = op.inputs[:2], op.outputs[0], asm.value_of(constants[0])
    if not (source and encoding and target) or (
        encoding.is_per_channel and encoding.axis % weight.ndim != channel_axis
    ):
        return None
    columns = weight.shape[channel_axis]
    unit = np.broadcast_to(source.scale * encoding.scale, columns)
    with np.errstate(all="ignore"):
        scales, bias = unit / target.scale, _bias_in_steps(asm, constants[1:], op.inputs[2:], unit)
    if bias is None or np.abs(encoding.zero_point).max() > 255 or not ((scales >= 0) & (scales < 1e6)).all():
        return None
    rows = (
        np.moveaxis(weight, channel_axis, 0).reshape(columns, -1) - encoding.zero_point.astype(np.int16)[:, np.newaxis]
    )
    largest = (np.abs(rows).sum(1) * 255 + np.abs(bias)).max()
    is_depthwise = groups > 1 and weight.shape[3] == 1 and largest < _EXACT_IN_FLOAT
    if largest >= 2**31:
        return None
    kernel = byte_kernel(asm.machine) if not is_depthwise and rows.min() >= -128 and rows.max() <= 127 else PAIRS
    # The kernels multiply raw inputs, so the bias takes the zero point out.
    bias = bias - (source.zero_point + kernel.input_offset) * rows.sum(1)
    low, high = limits(activation, target)
    # Narrowing saturates, so a clamp at the end of the range is only needed where a result might not fit int32.
    needs_top = high < 127 or largest * scales.max() > 2**30
    epilogue = Epilogue(
        bias=asm.lasting(bias.astype(FLOAT32 if is_depthwise else INT32)), scales=asm.lasting(scales.astype(FLOAT32)),
        zero_point=int(target.zero_point[0]),
        low=low if low > -128 else -math.inf, high=high if needs_top else math.inf,
    )  # fmt: skip
    if is_depthwise:
        return _Layer(asm.lasting(rows.astype(FLOAT32)), epilogue)
    items = np.zeros((columns, round_up(rows.shape[1], kernel.per_word)), kernel.item)
    items[:, : rows.shape[1]] = rows
    words = View.of(items.view(INT32).reshape(groups, columns // groups, -1), key=object())
    return _Layer(pack(asm, words.swapped(), kernel=kernel), epilogue)


def _bias_in_steps(
    asm: Assembler, given: Sequence[View], encodings: Sequence[Encoding | None], unit: Array
) -> Array | None:
    """As int64, if it is an int32 bias in units of the input's scale times the weight's."""
    if not given:
        return np.zeros(len(unit), np.int64)
    (bias,), (encoding,) = given, encodings
    if (
        bias.dtype != INT32
        or not encoding
        or encoding.zero_point.any()
        or not np.allclose(encoding.scale, unit, 1e-6, 0)
    ):
        return None
    return asm.value_of(bias).ravel().astype(np.int64)
