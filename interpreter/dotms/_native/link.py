"""Give buffers their places, and encode instructions as the program that the C core runs (see program.h)."""

import functools
import itertools
import struct
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from dotms._core import engine
from dotms._ir.dtypes import Array
from dotms._ir.tracing import Traced, example, greater
from dotms._native.arena import Lifetime, place
from dotms._native.declarations import KERNEL_NUMBERS, codes_of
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
    traced_words: dict[int, int]  # By position. The code holds their examples.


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
    words: list[Any] = [len(sizes), scratch_offset, scratch, *sizes]
    layout = [f"{len(words)}q"]
    constants = []
    for instruction in instructions:
        parameters, relocations = list(instruction.words), []
        for at, view in instruction.pointers:
            if (constant := view.buffer.constant) is None:
                index, base = places[view.buffer]
                relocations += [at, index]
            else:
                base = engine.address(constant)
                constants.append(constant)
            parameters[at] = base + view.offset * view.dtype.itemsize
        if instruction.kernel == "Jump":
            parameters[1:] = [target if target < 0 else starts[target] for target in parameters[1:]]
        number = KERNEL_NUMBERS[instruction.kernel]
        words += [number, instruction.tasks, instruction.rounds, len(parameters), len(relocations) // 2]
        words += parameters + relocations
        layout.append(f"{_STEP_WORDS}q{codes_of(instruction.kernel)}{len(relocations)}q")
    traced: dict[int, Any] = {position: word for position, word in enumerate(words) if type(word) is Traced}
    for position, word in traced.items():
        words[position] = example(word)
    return Program(struct.Struct("".join(layout)).pack(*words), arena_bytes, constants, traced)


def scratch_for(instructions: Sequence[Instruction]) -> int:
    """The bytes per thread that serve each of them in turn."""
    return round_up(
        functools.reduce(greater, dict.fromkeys(i.scratch for i in instructions)) + _SCRATCH_SLACK, ALIGNMENT
    )


def _place_temporaries(
    instructions: Sequence[Instruction], externals: Collection[Buffer], pinned: Collection[Buffer]
) -> tuple[dict[Buffer, int], int]:
    spans = {buffer: [-1, len(instructions)] for buffer in pinned}
    for time, instruction in enumerate(instructions):
        for _, view in instruction.pointers:
            if not view.is_constant and view.buffer not in externals and view.buffer not in pinned:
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
