"""Turn a job into instructions: by its operator's lowering, or by repeating an earlier layer on other buffers.

Deep networks repeat a few layers many times, so repeating makes planning several times faster.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

from dotms._errors import LimitError
from dotms._ir.facts import AnyFact, Fact
from dotms._native.assembler import Assembler, Preparation
from dotms._native.instructions import Instruction
from dotms._native.lowerings.registry import lower
from dotms._native.views import Buffer, SizesBuffer, View, WeightBuffer
from dotms._runtime.state import Job


def add_job(asm: Assembler, job: Job) -> bool:
    """Lower a node, if it has a native kernel for these facts."""
    node = job.node
    if not job.inputs or not all(map(is_native, job.outputs)):
        return False
    for position, fact in enumerate(job.inputs):
        if not is_native(fact) and not (position in node.op.value_inputs and isinstance(fact, Fact)):
            return False
    inputs, outputs = cast("tuple[Sequence[Fact], Sequence[Fact]]", (job.inputs, job.outputs))
    asm.jobs, checkpoint = [job], asm.checkpoint()
    try:
        views = _lower_or_repeat(asm, job, list(map(asm.view_of, node.inputs, inputs)))
    except LimitError as error:
        raise node.blame(error, job.inputs) from None
    if views is None:
        asm.roll_back(checkpoint)
        return False
    # Only what the graph alone determines is packed for good. A part that sizes choose can take endless forms.
    is_lasting = all(asm.views[tensor].is_lasting for tensor in node.inputs)
    for tensor, view, fact in zip(node.outputs, views, outputs, strict=True):
        assert (view.shape, view.dtype) == (fact.shape, fact.dtype)  # Later kernels' extents rest on this.
        asm.views[tensor] = view if is_lasting else view.transient()
    return True


def _lower_or_repeat(asm: Assembler, job: Job, inputs: Sequence[View]) -> Sequence[View] | None:
    key = (job.kind, _geometry(inputs))
    earlier: _Lowered | None = asm.lowered.get(key)
    if earlier:
        return earlier.repeat(asm, inputs)
    start, asm.preparations, asm.is_repeatable = len(asm.instructions), [], job.kind is not None
    made = lower(asm, job.node.op, inputs)
    outputs = [made] if isinstance(made, View) else made
    if outputs and asm.is_repeatable:
        asm.lowered[key] = _Lowered(inputs, tuple(asm.preparations), asm.instructions[start:], outputs)
    return outputs


def is_native(fact: AnyFact) -> bool:
    return isinstance(fact, Fact) and 0 not in fact.shape and not fact.dtype.hasobject


class _Renaming(dict[Buffer, Buffer]):
    """Temporaries get new buffers as they turn up. Constants that are not listed stay."""

    def __missing__(self, old: Buffer) -> Buffer:
        self[old] = new = old if old.is_constant or isinstance(old, SizesBuffer) else Buffer(old.nbytes)
        return new

    def view(self, old: View) -> View:
        return tuple.__new__(View, (self[old.buffer], *old[1:]))  # Twice as fast as the constructor.


class _Lowered(NamedTuple):
    inputs: Sequence[View]
    preparations: Sequence[Preparation]
    instructions: Sequence[Instruction]
    outputs: Sequence[View]

    def repeat(self, asm: Assembler, inputs: Sequence[View]) -> list[View]:
        renaming = _Renaming({old.buffer: new.buffer for old, new in zip(self.inputs, inputs, strict=True)})
        for source, how, fill, read, result in self.preparations:
            renaming[result.buffer] = asm.prepared(renaming.view(source), how, result.buffer.nbytes, fill, read).buffer
        asm.instructions += [instruction.renamed(renaming.view, asm.jobs) for instruction in self.instructions]
        return list(map(renaming.view, self.outputs))


def _geometry(views: Sequence[View]) -> Hashable:
    """All that a lowering can see of its inputs, apart from the values of constants."""
    buffers = [view.buffer for view in views]
    numbers = {buffer: number for number, buffer in enumerate(buffers)}
    kinds = [
        (buffer.is_constant, buffer.key is None, numbers[buffer], type(buffer) is WeightBuffer and buffer.traits)
        for buffer in buffers
    ]
    return tuple(kinds), tuple([(view.dtype, len(view.shape), view.geometry) for view in views])
