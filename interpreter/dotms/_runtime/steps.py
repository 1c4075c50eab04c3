"""Choose a kernel for each node of a segment, and join the nodes into steps."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from dotms._errors import LimitError
from dotms._infer.node import run_node
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.special import Observe
from dotms._runtime.state import Frame, Job, RunState, Step

if TYPE_CHECKING:
    from dotms._native.machine import Machine


@dataclass(frozen=True, slots=True)
class Backend:
    max_memory: int
    machine: "Machine | None"  # None runs everything on NumPy.


@dataclass(slots=True)
class Steps:
    steps: list[Step] = field(default_factory=list)
    numpy_reads: list[Tensor] = field(default_factory=list)  # Those with known values must be put in the frame.
    arena_bytes: int = 0
    peak_bytes: int = 0  # The most that the steps hold at once.


def build_steps(jobs: Sequence[Job], last_reads: Mapping[Tensor, int], backend: Backend) -> Steps:
    built, start, held = Steps(), 0, _Held(backend.max_memory)
    while start < len(jobs):
        if backend.machine:
            start += _add_native_run(built, jobs, start, last_reads, backend.machine, held)
        if start < len(jobs):
            _add_numpy_step(built, jobs[start], last_reads, held)
            start += 1
    built.peak_bytes = held.peak
    return built


def check_memory(node: Node, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact], limit: int, held: int = 0) -> int:
    """The bytes that the node needs, if there is room for them."""
    needed = sum(map(_nbytes, outputs)) + node.op.scratch_bytes(*inputs)
    if held + needed > limit:
        beside = f" beside {held:,} in use" if needed <= limit else ""
        raise node.blame(LimitError(f"it needs {needed:,} bytes{beside}, and max_memory is {limit:,}"), inputs)
    return needed


def _nbytes(fact: AnyFact) -> int:
    return fact.nbytes if isinstance(fact, Fact) and fact.is_static else 0


class _Held:
    """The bytes that a segment's steps have put in the frame and not yet taken out."""

    def __init__(self, limit: int) -> None:
        self.limit, self.total, self.peak = limit, 0, 0
        self._sizes: dict[Tensor, int] = {}

    def update(self, born: Mapping[Tensor, AnyFact], dying: Sequence[Tensor]) -> None:
        self._sizes.update(sizes := {tensor: _nbytes(fact) for tensor, fact in born.items()})
        self.total += sum(sizes.values()) - sum(self._sizes.pop(tensor, 0) for tensor in dying)


def _add_native_run(
    built: Steps, jobs: Sequence[Job], start: int, last_reads: Mapping[Tensor, int], machine: "Machine", held: _Held
) -> int:
    """Take as many jobs as have native kernels, and return their number."""
    from dotms._native.assembler import Assembler
    from dotms._native.passes.split_batch import add_by_samples
    from dotms._native.runs import NativeRun, add_job

    asm, end = Assembler(machine), start
    while end < len(jobs) and (added := add_by_samples(asm, jobs, end, last_reads) or add_job(asm, jobs[end])):
        end += added
    if end == start:
        return 0
    last = jobs[end - 1]
    made = (pair for job in jobs[start:end] for pair in zip(job.node.outputs, job.outputs, strict=True))
    results = {tensor: fact for tensor, fact in made if last_reads.get(tensor, -1) > last.position}
    dying = [tensor for tensor in asm.inputs if last_reads[tensor] <= last.position]
    try:
        run = NativeRun(asm, list(results), dying)
        held.peak = max(held.peak, held.total + run.program.arena_bytes + sum(map(_nbytes, results.values())))
        machine.check_memory(held.peak, "it needs")
    except LimitError as error:
        largest = max(jobs[start:end], key=lambda job: sum(map(_nbytes, job.outputs)))
        raise largest.node.blame(error, largest.inputs) from None
    held.update(results, dying)
    built.steps.append(run)
    built.arena_bytes = max(built.arena_bytes, run.program.arena_bytes)
    return end - start


def _add_numpy_step(built: Steps, job: Job, last_reads: Mapping[Tensor, int], held: _Held) -> None:
    node = job.node
    held.peak = max(held.peak, held.total + check_memory(node, job.inputs, job.outputs, held.limit, held.total))
    dying = [t for t in {*node.inputs, *node.outputs} if last_reads.get(t, -1) <= job.position and t.value is None]
    held.update(dict(zip(node.outputs, job.outputs, strict=True)), dying)
    built.numpy_reads += node.inputs

    def step(frame: Frame, state: RunState) -> None:
        inputs = [frame[tensor] for tensor in node.inputs]
        if not isinstance(node.op, Observe):
            state.check_time()
            start = time.monotonic()
            with np.errstate(all="ignore"):
                frame.update(zip(node.outputs, run_node(node, inputs), strict=True))
            if state.recorder:
                state.recorder([job], "NumPy", start, time.monotonic())
        elif state.observer:
            state.observer(node.op.key, inputs[0])
        for tensor in dying:
            del frame[tensor]

    built.steps.append(step)
