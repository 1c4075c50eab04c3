"""Conv2DFusion: as a GEMM, by Winograd's method, depthwise, or in narrow groups."""

import numpy as np

from dotms._ir.dtypes import FLOAT32, Array
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import PLAIN, Epilogue, all_floats, suits
from dotms._native.lowerings.gemm import Packed, Patches, emit_gemm, pack
from dotms._native.lowerings.registry import lowers
from dotms._native.lowerings.winograd import best_unit, emit_winograd
from dotms._native.machine import divide_up
from dotms._native.views import View
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._ops.nn.window import Axis

_TABLE_SPAN = 24  # More addresses than any line of the depthwise table holds.
_GROUPED_PARTS, _GROUPED_PIXELS = 4, 6  # The most that grouped.h takes at a time.
_STRIP_ROWS = 4  # Output rows that are computed together, if they share inputs.


@lowers(Conv2DFusion, dtypes=[FLOAT32])
def _convolution(
    asm: Assembler, op: Conv2DFusion, x: View, weight: View, bias: View | None = None, epilogue: Epilogue = PLAIN
) -> View | None:
    axes, groups, filters = op.axes(x.shape, weight.shape), op.groups(x.shape, weight.shape), weight.shape[0]
    shape = (x.shape[0], axes[0].output, axes[1].output, filters)
    if not all_floats(weight, bias) or not suits(epilogue, shape):
        return None
    x, y, epilogue = asm.dense(x), asm.new(FLOAT32, shape), epilogue.after(asm, bias, op.activation_type)
    if groups > 1 and weight.shape[3] == 1 and epilogue.residual is None:
        emit_depthwise(asm, x, weight, y, epilogue, axes)
    elif groups > 1 and filters == x.shape[3] and weight.is_lasting and _suits_lanes(asm, weight.shape[3]):
        _emit_grouped(asm, x, weight, y, epilogue, axes)
    elif groups == 1 and weight.is_lasting and (unit := best_unit(asm.machine, x.shape, filters, axes)):
        emit_winograd(asm, x, weight, y, epilogue, axes, unit)
    else:
        matrices = asm.reshape(weight, groups, filters // groups, weight.size // filters).swapped()
        emit_convolution(asm, x, pack(asm, matrices), y, epilogue, axes)
    return y


def emit_convolution(
    asm: Assembler, x: View, weights: Packed, y: View, epilogue: Epilogue, axes: tuple[Axis, Axis], padding: int = 0
) -> None:
    """One GEMM per group. `x` and `y` are dense images."""
    groups, channels = weights.matrices, x.shape[3] // weights.matrices
    is_pointwise = all((a.kernel, a.before, a.output) == (1, 0, a.size) and 1 in (a.stride, a.size) for a in axes)
    per_word = weights.kernel.per_word
    is_direct = is_pointwise and (per_word == 1 or x.shape[3] == weights.depth * per_word == channels)
    x, y = (asm.reshape(v, v.size // v.shape[3], groups, v.shape[3] // groups).transposed(1, 0, 2) for v in (x, y))
    patches = None if is_direct else Patches(channels, *axes, padding)
    emit_gemm(asm, x, weights, y, epilogue, patches, per_batch_epilogue=True)


def _suits_lanes(asm: Assembler, group: int) -> bool:
    return group % _GROUPED_PARTS == 0 and asm.machine.lanes % group == 0


def _emit_grouped(asm: Assembler, x: View, weight: View, y: View, epilogue: Epilogue, axes: tuple[Axis, Axis]) -> None:
    (channels, height, width, group), lanes = weight.shape, asm.machine.lanes

    def arranged() -> Array:
        """As steps.def says."""
        filters = asm.value_of(weight).reshape(channels, height * width, group)
        sources, parts = np.arange(channels)[:, np.newaxis], np.arange(group)
        by_source = np.pad(filters[sources ^ parts, :, sources % group], [(0, -channels % lanes), (0, 0), (0, 0)])
        return by_source.reshape(-1, lanes, group // _GROUPED_PARTS, _GROUPED_PARTS, height * width).transpose(
            0, 2, 4, 3, 1
        )

    pixels = y.size // channels
    tasks, task_pixels = asm.machine.split(pixels, weight.size / (2 * lanes), _GROUPED_PIXELS)
    asm.emit(
        "Grouped", tasks, scratch=8 * _GROUPED_PIXELS * height * width, x=x, y=y, epilogue=epilogue.fields(),
        weights=asm.constant(("grouped", weight.identity), arranged), padding=asm.filled(FLOAT32, 0, channels),
        channels=channels, group=group, pixels=pixels, task_pixels=task_pixels, vertical=axes[0], horizontal=axes[1],
    )  # fmt: skip


def emit_depthwise(
    asm: Assembler, x: View, weight: View, y: View, epilogue: Epilogue, axes: tuple[Axis, Axis], padding: int = 0
) -> None:
    """`weight` is float, [channels, kH, kW, 1], whatever the dtype of `x`."""
    (images, *_, channels), (vertical, horizontal) = y.shape, axes
    if (multiplier := channels // x.shape[3]) > 1:
        x = asm.copied(asm.reshape(x, *x.shape, 1).broadcast((*x.shape, multiplier)))
    taps = vertical.kernel * horizontal.kernel
    weights = pack(asm, asm.reshape(weight, 1, channels, taps).swapped(), vectors=1)
    pieces = asm.machine.task_count(y.size * (taps + 4) / (2 * asm.machine.lanes))
    task_rows = divide_up(vertical.output, divide_up(pieces, images))
    strip_rows = _STRIP_ROWS if vertical.dilation == 1 and vertical.stride < vertical.kernel else 1
    table_at = 8 * strip_rows * vertical.kernel  # After the addresses of the input rows.
    scratch = table_at + 8 * strip_rows * taps * _TABLE_SPAN
    asm.emit(
        "Depthwise", images * divide_up(vertical.output, task_rows), scratch=scratch,
        x=x, weights=weights.view, y=y, epilogue=epilogue.fields(), is_int8=x.dtype != FLOAT32, channels=channels,
        padding=asm.filled(x.dtype, padding, channels),
        vertical=vertical, horizontal=horizontal, task_rows=task_rows, strip_rows=strip_rows, table_at=table_at,
    )  # fmt: skip
