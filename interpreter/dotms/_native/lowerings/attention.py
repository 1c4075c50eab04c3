"""Attention."""

import math
from typing import Any

from dotms._ir.dtypes import FLOAT32
from dotms._ir.tracing import lesser
from dotms._native.assembler import Assembler
from dotms._native.lowerings.linear import batch_shape
from dotms._native.lowerings.registry import lowers
from dotms._native.machine import divide_up, even_piece, round_up
from dotms._native.views import View
from dotms._ops.fused import HEADS_AFTER_ROWS, ScaledAttention, SelfAttention

_BLOCK_ROWS = 24


@lowers(SelfAttention, dtypes=[FLOAT32])
def _self_attention(asm: Assembler, op: SelfAttention, joint: View, mask: View | None = None) -> View | None:
    batch, rows, width = joint.shape
    size = width // (3 * op.heads)
    all_heads = asm.reshape(joint, batch, rows, 3 * op.heads, size).transposed(*HEADS_AFTER_ROWS)
    q, k, v = (all_heads.sliced(1, part * op.heads, op.heads) for part in range(3))
    y = _attention(asm, op.attention, q, k.swapped(), v, mask)
    return y and asm.reshape(y, batch, rows, width // 3)


@lowers(ScaledAttention, dtypes=[FLOAT32])
def _attention(
    asm: Assembler, op: ScaledAttention, q: View, keys: View, v: View, mask: View | None = None
) -> View | None:
    machine = asm.machine
    (queries, key_size), (count, value_size) = q.shape[-2:], v.shape[-2:]
    batch: tuple[int, ...] | None = q.shape[:-2]
    for other in (keys, v, mask or q):
        batch = None if batch is None else batch_shape(batch, other.shape[:-2])
    if batch is None or keys.shape[-1] != count or (mask and len(mask.shape) > 1 and mask.shape[-2] > queries):
        return None
    *outer, heads = batch or (1,)
    shape = (math.prod(outer), heads)

    def heads_of(view: View, rows: int, columns: int) -> dict[str, Any]:
        view = asm.reshape(view.broadcast((*batch, rows, columns)), *shape, rows, columns)
        view = view if view.strides[3] == 1 or columns == 1 else asm.dense(view)
        return dict(zip(("data", "batch_stride", "head_stride", "row_stride"), (view, *view.strides[:3]), strict=True))

    y = asm.new(FLOAT32, (*outer, queries, heads, value_size) if op.heads_after_rows else (*batch, queries, value_size))
    all_heads = math.prod(shape)
    cycles = all_heads * queries * count * (key_size + value_size + 16) / (2 * machine.lanes)
    # Each piece of a head packs its keys again, so cut heads only to give all threads the same load.
    threads = machine.threads
    pieces = (
        1 if all_heads >= 4 * threads else lesser(threads // math.gcd(threads, all_heads), machine.task_count(cycles))
    )
    task_rows = divide_up(queries, pieces)
    block_rows = even_piece(task_rows, _BLOCK_ROWS)
    padded = round_up(count, machine.lanes)
    words = key_size * padded + count * round_up(value_size, machine.lanes) + block_rows * (padded + 17)
    asm.emit(
        "Attention", all_heads * divide_up(queries, task_rows), scratch=4 * words,
        q=heads_of(q, queries, key_size), k=heads_of(keys.swapped(), count, key_size), v=heads_of(v, count, value_size),
        mask=mask and heads_of(mask, queries, count),
        y=heads_of(y.transposed(*HEADS_AFTER_ROWS) if op.heads_after_rows else y, queries, value_size),
        heads=heads, queries=queries, keys=count, key_size=key_size, value_size=value_size,
        task_rows=task_rows, block_rows=block_rows, scale=op.scale,
    )  # fmt: skip
    return y
