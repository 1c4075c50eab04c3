"""Lower a layer by repeating what an earlier one of the same kind and shapes became, with its own buffers.

Deep networks repeat a few layers many times, and every new input shape is planned afresh.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from dotms._native.assembler import Assembler, Preparation
from dotms._native.instructions import Instruction
from dotms._native.views import Buffer, View


class _Renaming(dict[Buffer, Buffer]):
    """Temporaries get new buffers as they turn up. Constants that are not listed stay."""

    def __missing__(self, old: Buffer) -> Buffer:
        self[old] = new = old if old.is_constant else Buffer(old.nbytes)
        return new

    def view(self, old: View) -> View:
        return tuple.__new__(View, (self[old.buffer], *old[1:]))  # Twice as fast as the constructor.


class Lowered(NamedTuple):
    inputs: Sequence[View]
    preparations: Sequence[Preparation]
    instructions: Sequence[Instruction]
    outputs: Sequence[View]

    def repeat(self, asm: Assembler, inputs: Sequence[View]) -> list[View]:
        renaming = _Renaming({old.buffer: new.buffer for old, new in zip(self.inputs, inputs, strict=True)})
        for source, how, fill, result in self.preparations:
            renaming[result.buffer] = asm.prepared(renaming.view(source), how, result.buffer.nbytes, fill).buffer
        asm.instructions += [instruction.renamed(renaming.view, asm.jobs) for instruction in self.instructions]
        return list(map(renaming.view, self.outputs))


def geometry(views: Sequence[View]) -> Hashable:
    """All that a lowering can see of its inputs, apart from the values of constants."""
    buffers = [view.buffer for view in views]
    numbers = {buffer: number for number, buffer in enumerate(buffers)}
    return *[view[1:] for view in views], *[(b.nbytes, b.is_constant, numbers[b]) for b in buffers]
