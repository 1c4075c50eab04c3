"""Operators that move data: most only make a view."""

from typing import Any, cast

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT32
from dotms._ir.operator import Operator
from dotms._native.assembler import Assembler
from dotms._native.lowerings.registry import lowers
from dotms._native.views import Sizes, View
from dotms._ops.array.blocks import DepthToSpace, SpaceToDepth
from dotms._ops.array.joining import Concat, Stack
from dotms._ops.array.padding import PaddingMode, PadFusion
from dotms._ops.array.repeating import BroadcastTo, TileFusion
from dotms._ops.array.reshape import Reshaping
from dotms._ops.array.slicing import Slicing
from dotms._ops.array.transpose import Transpose, permutation
from dotms._ops.nn.resize import Resize, ResizeMethod

_TAPS = {ResizeMethod.NEAREST: 1, ResizeMethod.LINEAR: 2, ResizeMethod.CUBIC: 4}


@lowers(Reshaping)
def _reshape(asm: Assembler, op: Operator, x: View, *_: View) -> View:
    return asm.reshape(x, *asm.output_shapes[0])


@lowers(Transpose)
def _transpose(asm: Assembler, op: Operator, x: View, perm: View) -> View:
    return x.transposed(*permutation(asm.input_facts[1].ints(), len(x.shape)))


@lowers(BroadcastTo)
def _broadcast(asm: Assembler, op: Operator, x: View, *_: View) -> View:
    return x.broadcast(asm.output_shapes[0])


@lowers(Slicing)
def _slice(asm: Assembler, op: Slicing, x: View, *_: View) -> list[View]:
    return list(map(x.indexed, op.indices(*asm.input_facts)))


@lowers(Concat, Stack)
def _join(asm: Assembler, op: Concat | Stack, *parts: View) -> View:
    y = asm.new(parts[0].dtype, asm.output_shapes[0])
    start = 0
    for part in parts:
        target = y.sliced(op.axis, start, 1 if isinstance(op, Stack) else part.shape[op.axis])
        asm.copy(asm.reshape(part, *target.shape), target)
        start += target.shape[op.axis]
    return y


@lowers(TileFusion)
def _tile(asm: Assembler, op: Operator, x: View, *_: View) -> View:
    (shape,) = asm.output_shapes
    sizes = tuple(n for size, total in zip(x.shape, shape, strict=True) for n in (total // size, size))
    return asm.reshape(x.strided(sizes, tuple(n for stride in x.strides for n in (0, stride))), *shape)


@lowers(DepthToSpace)
def _depth_to_space(asm: Assembler, op: DepthToSpace, x: View) -> View:
    (shape,), block = asm.output_shapes, op.block_size
    if op.mode == "CRD":
        return asm.reshape(asm.reshape(x, *x.shape[:3], shape[3], block, block).transposed(0, 1, 4, 2, 5, 3), *shape)
    return asm.reshape(asm.reshape(x, *x.shape[:3], block, block, shape[3]).transposed(0, 1, 3, 2, 4, 5), *shape)


@lowers(SpaceToDepth)
def _space_to_depth(asm: Assembler, op: SpaceToDepth, x: View) -> View:
    (shape,), block = asm.output_shapes, op.block_size
    blocks = asm.reshape(x, shape[0], shape[1], block, shape[2], block, x.shape[3])
    return asm.reshape(blocks.transposed(0, 1, 3, 2, 4, 5), *shape)


@lowers(PadFusion)
def pad(asm: Assembler, op: PadFusion, x: View, paddings: View, value: View | None = None) -> View | None:
    if value and value.dtype != x.dtype:
        return None
    with np.errstate(all="ignore"):
        filler = asm.reshape(value) if value else View.of(np.array(op.constant_value).astype(x.dtype))
    y = inner = asm.new(x.dtype, asm.output_shapes[0])
    pads = cast("Sizes", asm.input_facts[1].dims())
    borders = []  # Per axis, within the axes before it: the whole line, and its part that is not padding.
    for axis, size in enumerate(x.shape):
        if op.padding_mode != PaddingMode.CONSTANT and max(pads[2 * axis : 2 * axis + 2]) >= size:
            return None
        borders.append(inner)
        inner = inner.sliced(axis, pads[2 * axis], size)
    asm.copy(x, inner)
    for axis in reversed(range(len(x.shape))):
        before, after, size, line = *pads[2 * axis : 2 * axis + 2], x.shape[axis], borders[axis]
        skip = op.padding_mode == PaddingMode.REFLECT
        for start, count, mirror in ((0, before, before + skip), (before + size, after, before + size - after - skip)):
            if count:
                target = line.sliced(axis, start, count)
                is_constant = op.padding_mode == PaddingMode.CONSTANT
                asm.copy(
                    filler.broadcast(target.shape) if is_constant else _flipped(line.sliced(axis, mirror, count), axis),
                    target,
                )
    return y


def _flipped(view: View, axis: int) -> View:
    strides = tuple(-stride if i == axis else stride for i, stride in enumerate(view.strides))
    return view.strided(view.shape, strides, (view.shape[axis] - 1) * view.strides[axis])


@lowers(Resize, dtypes=[FLOAT32])
def _resize(asm: Assembler, op: Resize, x: View, *_: View) -> View:
    y, taps = asm.new(FLOAT32, asm.output_shapes[0]), _TAPS[op.method]
    tables: dict[str, Any] = {}
    for axis, name in ((1, "row"), (2, "column")):
        indices, weights = (asm.new(dtype, (y.shape[axis], taps)) for dtype in (INT32, FLOAT32))
        asm.emit(
            "ResizeTaps", 1, indices=indices, weights=weights, size=x.shape[axis], output=y.shape[axis], taps=taps,
            mapping=op.coordinate_transform_mode.name, cubic=op.cubic_coeff,
        )  # fmt: skip
        tables |= {f"{name}_indices": indices, f"{name}_weights": weights}
    rows = y.shape[0] * y.shape[1]
    tasks, task_rows = asm.machine.split(rows, taps * y.shape[2] * (2 + y.shape[3] / asm.machine.lanes))
    asm.emit(
        "Resize", tasks, scratch=4 * x.shape[2] * x.shape[3], x=asm.dense(x), y=y, taps=taps, channels=x.shape[3],
        height=x.shape[1], width=x.shape[2], output_height=y.shape[1], output_width=y.shape[2], rows=rows,
        task_rows=task_rows, **tables,
    )  # fmt: skip
    return y
