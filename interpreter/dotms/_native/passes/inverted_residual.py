"""Join a depthwise convolution with the convolutions around it, so that the tensors between them stay in cache."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from dotms._ir.tracing import lesser, roughly
from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.link import scratch_for
from dotms._native.machine import ALIGNMENT, Machine, divide_up, round_up
from dotms._native.views import Buffer, View

_WORTHWHILE_BYTES = 256 * 1024  # A smaller tensor stays in L2 anyway.
_BAND_PIXELS = 48  # Enough rows of A to pay for reading the weights.


def fuse_bands(asm: Assembler, instructions: Sequence[Instruction], kept: Collection[Buffer]) -> list[Instruction]:
    """`kept` buffers are read from outside."""
    uses = Counter(view.buffer for instruction in instructions for _, view in instruction.pointers)

    def is_private(written: View, read: View) -> bool:
        buffer = written.buffer
        is_whole = all(
            view.buffer is buffer and not view.offset and view.size * view.dtype.itemsize == buffer.nbytes
            for view in (written, read)
        )
        return is_whole and uses[buffer] == 2 and buffer not in kept

    result: list[Instruction] = []
    pending = list(reversed(instructions))
    while pending:
        current = pending.pop()
        if current.kernel == "Depthwise" and not _is_worthwhile(current.fields):
            asm.note(current, "its input is small enough to stay in cache without running by bands")
        elif current.kernel == "Depthwise":
            x, y, channels = current.fields["x"], current.fields["y"], current.fields["channels"]
            before, after = result[-1] if result else None, pending[-1] if pending else None
            expands = before and _can_expand(before, channels) and is_private(before.fields["y"], x)
            projects = after and _can_project(after, channels) and is_private(y, after.fields["x"])
            if expands or projects:
                current = _fused(
                    result.pop() if expands else None, current, pending.pop() if projects else None, asm.machine
                )
            else:
                asm.note(current, "no plain convolution next to it is the only user of the tensor between them")
        result.append(current)
    return result


def _is_worthwhile(depthwise: dict[str, Any]) -> bool:
    x = depthwise["x"]
    return roughly(lesser(x.buffer.nbytes // x.shape[0], _WORTHWHILE_BYTES)) >= _WORTHWHILE_BYTES


def _is_one_gemm(instruction: Instruction) -> bool:
    """Narrow weights would be expanded again for every band."""
    return instruction.kernel == "Gemm" and instruction.fields["y"].shape[0] == 1 and "codes" not in instruction.fields


def _can_expand(gemm: Instruction, channels: int) -> bool:
    fields = gemm.fields
    return (
        _is_one_gemm(gemm)
        and fields["columns"] == fields["y_stride"] == channels
        and not fields["epilogue"]["residual"]
    )


def _can_project(gemm: Instruction, channels: int) -> bool:
    fields = gemm.fields
    return _is_one_gemm(gemm) and "gathers" not in fields and fields["x_stride"] == fields["x"].shape[2] == channels


def _fused(
    expand: Instruction | None, depthwise: Instruction, project: Instruction | None, machine: Machine
) -> Instruction:
    fields = depthwise.fields
    vertical, horizontal, images = fields["vertical"], fields["horizontal"], fields["y"].shape[0]
    pixel_bytes = fields["channels"] * fields["y"].dtype.itemsize
    band_rows = lesser(vertical.output, round_up(divide_up(_BAND_PIXELS, horizontal.output), fields["strip_rows"]))
    reach = (band_rows - 1) * vertical.stride + (vertical.kernel - 1) * vertical.dilation + 1
    ring_rows = lesser(reach, vertical.size) if expand else vertical.size
    # Each task expands again the rows that it shares with its neighbour, so there is one per thread.
    parts = [part for part in (expand, depthwise, project) if part]
    team = lesser(machine.threads, sum(part.tasks for part in parts))
    task_rows = divide_up(vertical.output, divide_up(team, images))
    ring_offset = scratch_for(parts)
    band_offset = ring_offset + round_up(ring_rows * horizontal.size * pixel_bytes if expand else 0, ALIGNMENT)
    ends = {"x": None if expand else fields["x"], "y": None if project else fields["y"]}
    joined = {
        "expand": expand and expand.fields | {"y": None},
        "filter": fields | ends | {"task_rows": task_rows},
        "project": project and project.fields | {"x": None},
        "band_rows": band_rows, "ring_rows": ring_rows, "ring_offset": ring_offset, "band_offset": band_offset,
    }  # fmt: skip
    tasks = images * divide_up(vertical.output, task_rows)
    scratch = band_offset + band_rows * horizontal.output * pixel_bytes
    return Instruction("Bottleneck", joined, [job for part in parts for job in part.jobs], tasks, scratch=scratch)
