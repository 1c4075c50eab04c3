"""A run of native nodes, as one step: one call into the C core, without the GIL."""

import itertools
import math
import time
from collections.abc import Collection, Iterable, Sequence
from typing import cast

import numpy as np

import dotms._native.lowerings  # noqa: F401
from dotms._core import engine
from dotms._errors import LimitError
from dotms._ir.dtypes import Array, DType
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.tensor import Tensor
from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.link import Program, link
from dotms._native.lowerings.registry import lower
from dotms._native.machine import Machine
from dotms._native.passes.concat_in_place import read_in_place
from dotms._native.passes.inverted_residual import fuse_bands
from dotms._native.repeats import Lowered, geometry
from dotms._native.views import Buffer, Sizes, View
from dotms._runtime.state import Frame, Job, RunState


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
    for tensor, view, fact in zip(node.outputs, views, outputs, strict=True):
        assert (view.shape, view.dtype) == (fact.shape, fact.dtype)  # Later kernels' extents rest on this.
        asm.views[tensor] = view
    return True


def _lower_or_repeat(asm: Assembler, job: Job, inputs: Sequence[View]) -> Sequence[View] | None:
    key = (job.kind, geometry(inputs))
    earlier: Lowered | None = asm.lowered.get(key)
    if earlier:
        return earlier.repeat(asm, inputs)
    start, asm.preparations, asm.is_repeatable = len(asm.instructions), [], job.kind is not None
    made = lower(asm, job.node.op, inputs)
    outputs = [made] if isinstance(made, View) else made
    if outputs and asm.is_repeatable:
        asm.lowered[key] = Lowered(inputs, tuple(asm.preparations), asm.instructions[start:], outputs)
    return outputs


def is_native(fact: AnyFact) -> bool:
    return isinstance(fact, Fact) and 0 not in fact.shape and not fact.dtype.hasobject


def joined_instructions(asm: Assembler, kept: Collection[Buffer]) -> list[Instruction]:
    """Its instructions, with fewer tensors between them. `kept` buffers are read from outside."""
    return fuse_bands(read_in_place(asm.instructions, kept, asm.machine), kept, asm.machine)


def call_program(
    machine: Machine, program: Program, state: RunState, arrays: Iterable[Array], clock: Array | None = None
) -> int:
    """Returns the program's exit number."""
    arena = machine.take_arena(program.arena_bytes)
    seconds = math.inf if state.timeout is None else state.deadline - time.monotonic()
    try:
        exit_number = engine.run(
            machine.pool,
            machine.isa,
            program.code,
            seconds,
            0 if clock is None else engine.address(clock),
            arena,
            *arrays,
        )
    finally:
        machine.idle_arenas.append(arena)
    if not exit_number:
        raise state.timed_out()
    return exit_number


class NativeRun:
    def __init__(self, asm: Assembler, results: Sequence[Tensor], dying: Sequence[Tensor]) -> None:
        """`results` go to the frame, and `dying` tensors leave it."""
        self.machine, self.results, self._dying = asm.machine, results, dying
        taken = set(asm.inputs.values())
        outputs = [own_buffer(asm, asm.views[tensor], taken) for tensor in results]
        instructions = joined_instructions(asm, taken)
        self.inputs = list(asm.inputs)
        self.program = link(instructions, [*asm.inputs.values(), *(view.buffer for view in outputs)], asm.machine)
        self.layouts: list[tuple[Sizes, DType]] = [(view.shape, view.dtype) for view in outputs]
        self._labels = [(instruction.jobs, instruction.label) for instruction in instructions]

    def __call__(self, frame: Frame, state: RunState) -> None:
        outputs = list(itertools.starmap(np.empty, self.layouts))
        arrays = [*[np.ascontiguousarray(frame[tensor]) for tensor in self.inputs], *outputs]
        clock = np.zeros(len(self._labels) + 1) if state.recorder else None
        call_program(self.machine, self.program, state, arrays, clock)
        if state.recorder and clock is not None:
            for (jobs, kernel), (start, end) in zip(self._labels, itertools.pairwise(clock.tolist()), strict=True):
                state.recorder(jobs, kernel, start, end)
        frame.update(zip(self.results, outputs, strict=True))
        for tensor in self._dying:
            del frame[tensor]


def own_buffer(asm: Assembler, view: View, taken: set[Buffer]) -> View:
    """The same elements, filling a buffer that is no constant and not in `taken`, to which it is added."""
    if view.is_constant or view.buffer in taken or not view.is_whole:
        view = asm.copied(view)
    taken.add(view.buffer)
    return view
