"""Give buffers their places, and encode instructions as the program that the C core runs (see program.h)."""

import itertools
import struct
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dotms._core import engine
from dotms._dtypes import Array
from dotms._native.arena import Lifetime, place
from dotms._native.declarations import KERNEL_NUMBERS, pack
from dotms._native.instructions import Instruction
from dotms._native.machine import ALIGNMENT, Machine, round_up
from dotms._native.views import Buffer

_SCRATCH_SLACK = 256  # Kernels may write a vector past what they use; this also keeps threads off each other's lines.
_STEP_WORDS = 5
_HEADER_WORDS = 3


class Program(NamedTuple):
    code: bytes
    arena_bytes: int
    constants: list[Array]  # The code holds their addresses.


def link(
    instructions: Sequence[Instruction], externals: Sequence[Buffer], machine: Machine, pinned: Collection[Buffer] = ()
) -> Program:
    """`externals` are passed to each run, after the arena. `pinned` buffers keep their place throughout.

    A Jump's targets are indices of instructions, or negative exit numbers. After the last instruction comes exit 1.
    """
    instructions = [*instructions, Instruction("Jump", {"if_true": -1})]
    places = {buffer: (index + 1, 0) for index, buffer in enumerate(externals)}
    offsets, scratch_offset = _place_temporaries(instructions, places, pinned)
    places.update((buffer, (0, offset)) for buffer, offset in offsets.items())
    scratch = scratch_for(instructions)
    arena_bytes = scratch_offset + scratch * machine.threads
    sizes = [arena_bytes, *(buffer.nbytes for buffer in externals)]
    machine.check_memory(sum(sizes), "the tensors that are alive together need")
    lengths = (_STEP_WORDS + len(i.words) + 2 * sum(not v.is_constant for _, v in i.pointers) for i in instructions)
    starts = list(itertools.accumulate(lengths, initial=_HEADER_WORDS + len(sizes)))
    parts = [_integers(len(sizes), scratch_offset, scratch, *sizes)]
    constants = []
    for instruction in instructions:
        words, relocations = list(instruction.words), []
        for at, view in instruction.pointers:
            if (constant := view.buffer.constant) is None:
                index, base = places[view.buffer]
                relocations += [at, index]
            else:
                base = engine.address(constant)
                constants.append(constant)
            words[at] = base + view.offset * view.dtype.itemsize
        if instruction.kernel == "Jump":
            words[1:] = [target if target < 0 else starts[target] for target in words[1:]]
        number = KERNEL_NUMBERS[instruction.kernel]
        head = _integers(number, instruction.tasks, instruction.rounds, len(words), len(relocations) // 2)
        parts += [head, pack(instruction.kernel, words), _integers(*relocations)]
    return Program(b"".join(parts), arena_bytes, constants)


def scratch_for(instructions: Sequence[Instruction]) -> int:
    """The bytes per thread that serve each of them in turn."""
    return round_up(max(instruction.scratch for instruction in instructions) + _SCRATCH_SLACK, ALIGNMENT)


def _integers(*values: int) -> bytes:
    return struct.pack(f"{len(values)}q", *values)


def _place_temporaries(
    instructions: Sequence[Instruction], externals: Collection[Buffer], pinned: Collection[Buffer]
) -> tuple[dict[Buffer, int], int]:
    spans = {buffer: [-1, len(instructions)] for buffer in pinned}
    for time, instruction in enumerate(instructions):
        for _, view in instruction.pointers:
            if view.buffer.constant is None and view.buffer not in externals and view.buffer not in pinned:
                spans.setdefault(view.buffer, [time, time])[1] = time
    homes: dict[Buffer, Buffer] = {}  # A result that overwrites a dying source lives in that source's place.
    for time, instruction in enumerate(instructions):
        if instruction.overwrite:
            source, result = (view.buffer for view in instruction.overwrite)
            home = homes.get(source, source)
            if home in spans and result in spans and spans[home][1] == time == spans[result][0]:
                homes[result] = home
                spans[home][1] = spans.pop(result)[1]
    offsets, size = place([Lifetime(round_up(buffer.nbytes, ALIGNMENT), *span) for buffer, span in spans.items()])
    placed = dict(zip(spans, offsets, strict=True))
    return placed | {result: placed[home] for result, home in homes.items()}, size
