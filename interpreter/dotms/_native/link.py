"""Give buffers their places, and encode instructions as the program that the C core runs (see program.h)."""

import itertools
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from dotms._core import engine
from dotms._ir.dtypes import Array
from dotms._ir.tracing import Traced, example
from dotms._native.arena import Lifetime, highest, place
from dotms._native.declarations import KERNEL_NUMBERS, codes_of, word_names
from dotms._native.instructions import Instruction
from dotms._native.machine import ALIGNMENT, Machine, round_up
from dotms._native.views import Buffer, WeightBuffer
from dotms._runtime.state import Label

_SCRATCH_SLACK = 256  # Kernels may write a vector past what they use; this also keeps threads off each other's lines.
_STEP_WORDS = 6
_HEADER_WORDS = 3


class Program(NamedTuple):
    code: bytes
    arena_bytes: int
    constants: list[Array]  # The code holds their addresses.
    traced_words: dict[int, int]  # By position. The code holds their examples.
    labels: list[Label]  # Of its steps.
    nbytes: int  # Of the code, and of the constants that only this program keeps.


def link(
    instructions: Sequence[Instruction],
    externals: Sequence[Buffer],
    machine: Machine,
    fixed: Collection[Buffer] = (),
    *,
    is_kept: bool = True,
) -> Program:
    """`externals` are passed to each run, after the arena. `fixed` buffers keep their place throughout. A program that
    is not kept runs once, so the weights that it expands do not count for long.

    A Jump's targets are indices of instructions, or negative exit numbers. After the last instruction comes exit 1.
    """
    instructions = [*instructions, Instruction("Jump", {"if_true": -1})]
    places = {buffer: (index + 1, 0) for index, buffer in enumerate(externals)}
    offsets, scratch_offset = _place_temporaries(instructions, places, fixed)
    places.update((buffer, (0, offset)) for buffer, offset in offsets.items())
    scratch = scratch_for(instructions)
    arena_bytes = scratch_offset + scratch * machine.threads
    sizes = [arena_bytes, *(buffer.nbytes for buffer in externals)]
    machine.check_memory(sum(sizes), "the tensors that are alive together need")
    lengths = (_STEP_WORDS + len(i.words) + 2 * sum(not v.is_constant for _, v in i.pointers) for i in instructions)
    starts = list(itertools.accumulate(lengths, initial=_HEADER_WORDS + len(sizes)))
    words: list[Any] = [len(sizes), scratch_offset, scratch, *sizes]
    layout = [f"{len(words)}q"]
    constants: dict[Buffer, Array] = {}
    for number, instruction in enumerate(instructions):
        parameters, relocations = list(instruction.words), []
        for at, view in instruction.pointers:
            if type(view.buffer) is WeightBuffer:
                machine.expand(view.buffer.weight, is_kept=is_kept)
            if (constant := view.buffer.constant) is None:
                index, base = places[view.buffer]
                relocations += [at, index]
            else:
                base = engine.address(constant)
                constants[view.buffer] = constant
            parameters[at] = base + view.offset * view.dtype.itemsize
        if instruction.kernel == "Jump":
            parameters[1:] = [target if target < 0 else starts[target] for target in parameters[1:]]
        kernel = KERNEL_NUMBERS[instruction.kernel]
        words += [kernel, number, instruction.tasks, instruction.rounds, len(parameters), len(relocations) // 2]
        words += parameters + relocations
        layout.append(f"{_STEP_WORDS}q{codes_of(instruction.kernel)[: len(parameters)]}{len(relocations)}q")
    traced: dict[int, Any] = {position: word for position, word in enumerate(words) if type(word) is Traced}
    for position, word in traced.items():
        words[position] = example(word)
    code, labels = struct.Struct("".join(layout)).pack(*words), [Label(i.label, i.jobs) for i in instructions]
    # The graph's own constants are read-only.
    owned = sum(array.nbytes for buffer, array in constants.items() if buffer.key is None and array.flags.writeable)
    return Program(code, arena_bytes, list(constants.values()), traced, labels, len(code) + owned)


def disassemble(program: Program) -> Iterator[str]:
    """Each step, with its nodes and those of its parameters that are not zero."""
    words, names = memoryview(program.code).cast("q"), {number: name for name, number in KERNEL_NUMBERS.items()}
    at = _HEADER_WORDS + words[0]
    for label in program.labels[:-1]:
        kernel, _, tasks, _, count, relocation_count = words[at : (at := at + _STEP_WORDS)]
        parameters, relocations = words[at : (at := at + count)], words[at : (at := at + 2 * relocation_count)]
        buffers = dict(zip(relocations[::2], relocations[1::2], strict=True))
        fields = []
        for position, ((name, kind), word) in enumerate(zip(word_names(names[kernel]), parameters, strict=False)):
            if position in buffers:
                fields.append(f"{name}={f'buffer{buffers[position]}' if buffers[position] else 'arena'}+{word}")
            elif word:
                number = struct.unpack("d", struct.pack("q", word))[0] if kind == "double" else word
                fields.append(f"{name}={'constant' if kind == '*' else f'{number:g}'}")
        yield f"{label.kernel}  {', '.join(job.node.name for job in label.jobs)}"
        yield f"    tasks={tasks} {' '.join(fields)}"


def scratch_for(instructions: Sequence[Instruction]) -> int:
    """The bytes per thread that serve each of them in turn."""
    return round_up(highest([i.scratch for i in instructions]) + _SCRATCH_SLACK, ALIGNMENT)


def _place_temporaries(
    instructions: Sequence[Instruction], externals: Collection[Buffer], fixed: Collection[Buffer]
) -> tuple[dict[Buffer, int], int]:
    spans = {buffer: [-1, len(instructions)] for buffer in fixed}
    for time, instruction in enumerate(instructions):
        for _, view in instruction.pointers:
            if not view.is_constant and view.buffer not in externals and view.buffer not in fixed:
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
