"""Attention."""

import math
from typing import Any

from dotms._ir.dtypes import FLOAT32
from dotms._ir.tracing import at_least, lesser
from dotms._native.assembler import Assembler
from dotms._native.lowerings.linear import batch_shape
from dotms._native.lowerings.registry import lowers
from dotms._native.machine import divide_up, even_piece, round_up
from dotms._native.views import Sizes, View
from dotms._ops.fused import HEADS_AFTER_ROWS, ScaledAttention, SelfAttention

_BLOCK_ROWS = 24
_FEWEST_PACKED_ROWS = 7  # Fewer queries do not pay for packing the keys and values that they share.


@lowers(SelfAttention, dtypes=[FLOAT32])
def _self_attention(asm: Assembler, op: SelfAttention, joint: View, *masks: View) -> View | None:
    batch, rows, width = joint.shape
    size = width // (3 * op.heads)
    all_heads = asm.reshape(joint, batch, rows, 3 * op.heads, size).transposed(*HEADS_AFTER_ROWS)
    q, k, v = (all_heads.sliced(1, part * op.heads, op.heads) for part in range(3))
    y = _attention(asm, op.attention, q, k.swapped(), v, *masks)
    return y and asm.reshape(y, batch, rows, width // 3)


@lowers(ScaledAttention, dtypes=[FLOAT32])
def _attention(asm: Assembler, op: ScaledAttention, q: View, keys: View, v: View, *masks: View) -> View | None:
    machine = asm.machine
    (queries, key_size), (count, value_size) = q.shape[-2:], v.shape[-2:]
    group = _group_size(q, keys, v)
    batch: Sizes | None = q.shape[:-2]
    shared = [(*view.shape[:-3], 1) if group > 1 else view.shape[:-2] for view in (keys, v)]
    for sizes in (*shared, *(mask.shape[:-2] for mask in masks)):
        batch = None if batch is None else batch_shape(batch, sizes)
    if batch is None or keys.shape[-1] != count or any(mask.shape[-2:-1] > (queries,) for mask in masks):
        return None
    *outer, heads = batch or (1,)

    def heads_of(view: View, rows: int, columns: int, heads: int = heads) -> dict[str, Any]:
        view = view.broadcast((*view.shape[:-1], columns))
        view = view if view.strides[-1] == 1 or columns == 1 else asm.dense(view)
        view = asm.reshape(view.broadcast((*outer, heads, rows, columns)), math.prod(outer), heads, rows, columns)
        return dict(zip(("data", "batch_stride", "head_stride", "row_stride"), (view, *view.strides[:3]), strict=True))

    y = asm.new(FLOAT32, (*outer, queries, heads, value_size) if op.heads_after_rows else (*batch, queries, value_size))
    shared_heads, rows, threads = math.prod(outer) * (heads // group), group * queries, machine.threads
    cycles = shared_heads * rows * count * (key_size + value_size + 16) / (2 * machine.lanes)
    # Each piece of a head packs its keys again, so cut heads only to give all threads the same load.
    has_enough = shared_heads >= 4 * threads
    pieces = 1 if has_enough else lesser(threads // math.gcd(threads, shared_heads), machine.task_count(cycles))
    task_rows = divide_up(rows, pieces)
    block_rows = even_piece(lesser(task_rows, queries), _BLOCK_ROWS)
    packs, padded = at_least(rows, _FEWEST_PACKED_ROWS), round_up(count, machine.lanes)
    values_at = packs * key_size * padded
    scores_at = values_at + packs * count * round_up(value_size, machine.lanes)
    totals_at = scores_at + block_rows * (pitch := padded + 16)
    pairs = zip(op.masks, masks, strict=True)
    asm.emit(
        "Attention", shared_heads * divide_up(rows, task_rows), scratch=4 * (totals_at + block_rows),
        q=heads_of(q, queries, key_size), k=heads_of(keys.swapped(), count, key_size, heads // group),
        v=heads_of(v, count, value_size, heads // group),
        y=heads_of(y.transposed(*HEADS_AFTER_ROWS) if op.heads_after_rows else y, queries, value_size),
        heads=heads, group=group, queries=queries, keys=count, key_size=key_size, value_size=value_size,
        task_rows=task_rows, block_rows=block_rows, packs=packs, scale=op.scale,
        values_at=values_at, scores_at=scores_at, totals_at=totals_at, pitch=pitch, mask_count=len(masks),
        masks=[{"heads": heads_of(mask, queries, count), **how._asdict()} for how, mask in pairs],
    )  # fmt: skip
    return y


def _group_size(q: View, keys: View, v: View) -> int:
    """How many neighbouring heads of the queries read the same keys and values."""
    heads, key_heads, value_heads = (math.prod(view.shape[-3:-2]) for view in (q, keys, v))
    return heads // key_heads if key_heads == value_heads and heads % key_heads == 0 else 1
