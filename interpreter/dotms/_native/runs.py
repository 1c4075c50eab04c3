"""A run of native nodes as one kernel: one call into the C core, without the GIL."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dotms._core import engine
from dotms._errors import DataFault
from dotms._ir.dtypes import Array, DType
from dotms._ir.tensor import Tensor
from dotms._ir.tracing import Trace
from dotms._native.assembler import Assembler
from dotms._native.link import Program, disassemble, link
from dotms._native.machine import Machine
from dotms._native.passes import optimize
from dotms._native.views import Buffer, Sizes, View
from dotms._runtime.backend import Notes
from dotms._runtime.state import RunState

_JOB_BYTES = 512


def call_program(machine: Machine, program: Program, state: RunState, arrays: Iterable[Array]) -> int:
    """Returns the program's exit number."""
    arena = machine.take_arena(program.arena_bytes)
    seconds = math.inf if state.timeout is None else state.deadline - time.perf_counter()
    totals: Any = np.zeros((len(program.labels), 2)) if state.recording else None
    clock, start = (engine.address(totals), time.perf_counter()) if state.recording else (0, 0)
    try:
        exit_number = engine.run(machine.pool, machine.isa, program.code, seconds, clock, arena, *arrays)
    finally:
        machine.idle_arenas.append(arena)
    if exit_number < 0:
        raise DataFault("a kernel met an index out of range or a division by zero")
    if not exit_number:
        raise state.timed_out()
    if state.recording:
        state.recording.add_many(program.labels, start, totals)
    return exit_number


class NativeRun(NamedTuple):
    machine: Machine
    program: Program
    inputs: Sequence[Tensor]
    results: Sequence[Tensor]
    layouts: Sequence[tuple[Sizes, DType]]  # Of the results.
    job_count: int
    notes: Notes
    nbytes: int

    @classmethod
    def of(cls, asm: Assembler, results: Sequence[Tensor], job_count: int) -> "NativeRun":
        taken = set(asm.inputs.values())
        outputs = [_own_buffer(asm, asm.views[tensor], taken) for tensor in results]
        externals = [*asm.inputs.values(), *(view.buffer for view in outputs)]
        program = link(optimize(asm, taken), externals, asm.machine)
        layouts = [(view.shape, view.dtype) for view in outputs]
        return cls(
            asm.machine,
            program,
            list(asm.inputs),
            results,
            layouts,
            job_count,
            asm.notes,
            program.nbytes + _JOB_BYTES * job_count,
        )

    @property
    def arena_bytes(self) -> int:
        return self.program.arena_bytes

    def __call__(self, values: Sequence[Any], state: RunState) -> list[Array]:
        outputs = list(itertools.starmap(np.empty, self.layouts))
        call_program(self.machine, self.program, state, [*map(np.ascontiguousarray, values), *outputs])
        return outputs

    def template(self, trace: Trace) -> Callable[[Sequence[Any]], "NativeRun"]:
        program = self.program
        words, positions = np.frombuffer(program.code, np.int64), np.array(list(program.traced_words), np.intp)
        distinct, choices = np.unique(
            np.array(list(map(trace.slot_of, program.traced_words.values())), np.intp), return_inverse=True
        )
        slots, arena_slot = distinct.tolist(), trace.slot_of(program.arena_bytes)
        layouts = [(list(map(trace.slot_of, shape)), dtype) for shape, dtype in self.layouts]
        program.traced_words.clear()

        def refill(values: Sequence[Any]) -> NativeRun:
            code = words.copy()
            code[positions] = np.array([values[slot] for slot in slots], np.int64)[choices]
            return self._replace(
                program=program._replace(code=code.tobytes(), arena_bytes=values[arena_slot]),
                layouts=[(tuple([values[slot] for slot in shape]), dtype) for shape, dtype in layouts],
                nbytes=code.nbytes,
            )

        return refill

    def listing(self) -> Iterator[str]:
        yield from disassemble(self.program)
        yield from (f"Not joined  {name}: {reason}" for name, reason in self.notes)


def _own_buffer(asm: Assembler, view: View, taken: set[Buffer]) -> View:
    """The same elements, filling a buffer that is no constant and not in `taken`, to which it is added."""
    if type(view.buffer) is not Buffer or view.is_constant or view.buffer in taken or not view.is_whole:
        view = asm.copied(view)
    taken.add(view.buffer)
    return view
