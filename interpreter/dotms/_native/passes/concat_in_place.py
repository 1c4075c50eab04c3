"""Let Winograd's convolution read the parts of a concatenation, or a slice of channels, where they already lie."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.views import Buffer, View

_MOST_PARTS = 4  # As in steps.def.


def read_in_place(asm: Assembler, instructions: Sequence[Instruction], kept: Collection[Buffer]) -> list[Instruction]:
    """Drop the copies that only make such an input. `kept` buffers are read from outside."""
    users = defaultdict(list)
    for instruction in instructions:
        for _, view in instruction.pointers:
            users[view.buffer].append(instruction)
    changes: dict[Instruction, Instruction | None] = {}
    for old in instructions:
        if old.kernel != "Winograd" or (x := (fields := old.fields)["parts"][0]["data"]).buffer in kept:
            continue
        copies = users[x.buffer][:-1]
        if users[x.buffer][-1] is old and (parts := _parts_of(x, copies, asm.machine.lanes)):
            fields = fields | {"parts": parts, "part_count": len(parts)}
            new = Instruction(old.kernel, fields, old.jobs, old.tasks, scratch=old.scratch)
            new.may_overwrite(fields["epilogue"]["residual"], fields["y"])
            changes |= {old: new, **dict.fromkeys(copies)}
        elif copies and copies[0].kernel == "Copy":
            asm.note(
                old, "its input is copied: it has too many parts, other readers, or channels that fill no whole vectors"
            )
    return [changed for instruction in instructions if (changed := changes.get(instruction, instruction))]


def _parts_of(x: View, copies: Sequence[Instruction], lanes: int) -> list[dict[str, Any]] | None:
    """The sources of the copies, if they fill the channels of `x` in order and the kernel can read them."""
    if len(copies) > _MOST_PARTS or any(copy.kernel != "Copy" for copy in copies):
        return None
    parts, filled = [], 0
    for copy in copies:
        source, target = copy.fields["x"], copy.fields["y"]
        channels = target.shape[-1] if target.shape else 0
        if filled % lanes or target != x.sliced(3, filled, channels):
            return None
        pixels = source.reshaped((source.size // channels, channels))
        if pixels is None or pixels.strides[1] != 1:
            return None
        parts.append({"data": source, "channels": channels, "pixel_stride": pixels.strides[0]})
        filled += channels
    return parts if filled == x.shape[3] else None
