"""Give each job of a segment a kernel, and count the memory that the steps hold."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dotms._errors import Error, LimitError
from dotms._infer.node import run_node
from dotms._ir.facts import AnyFact, Fact, fact_of
from dotms._ir.tensor import Tensor
from dotms._ir.tracing import Trace, greater
from dotms._ir.values import VALUE_BYTES, Value
from dotms._ops.special import Observe
from dotms._ops.supplied import Supplied
from dotms._runtime.backend import Backend, Kernel
from dotms._runtime.state import Job, Label, RunState


class Step(NamedTuple):
    kernel: Kernel
    dying: Sequence[Tensor]  # They leave the frame after it.


class NumpyKernel:
    job_count, arena_bytes, nbytes = 1, 0, 4 * VALUE_BYTES

    def __init__(self, job: Job) -> None:
        self._job, self._node = job, job.node
        self.inputs, self.results = job.node.inputs, job.node.outputs

    def __call__(self, values: Sequence[Any], state: RunState) -> Sequence[Value]:
        if isinstance(op := self._node.op, Observe):
            if state.observer:
                state.observer(op.key, values[0])
            return ()
        state.check_time()
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            results = run_node(self._node, values)
        if isinstance(inner := op.inner, Supplied):
            try:
                inner.check_planned(results, self._job.outputs)
            except Error as error:
                raise self._node.blame(error, map(fact_of, values)) from None
        if state.recording:
            state.recording.add(Label("NumPy", [self._job]), start)
        return results

    def template(self, trace: Trace) -> Callable[[Sequence[Any]], Kernel]:
        return lambda _: self

    def listing(self) -> Iterable[str]:
        return [f"NumPy  {self._node.name}: no native kernel takes {self._node.op.name} with these inputs"]


def build_steps(jobs: Sequence[Job], last_reads: Mapping[Tensor, int], backend: Backend) -> tuple[list[Step], int]:
    """The steps, and the most bytes that they hold at once."""
    steps: list[Step] = []
    sizes: dict[Tensor, int] = {}  # Of what the steps have put in the frame and not yet taken out.
    start = held = peak = 0
    while start < len(jobs):
        kernel = backend.take_jobs(jobs, start, last_reads) or NumpyKernel(jobs[start])
        taken = jobs[start : (start := start + kernel.job_count)]
        facts = {tensor: fact for job in taken for tensor, fact in zip(job.node.outputs, job.outputs, strict=True)}
        made = {tensor: _nbytes(facts[tensor]) for tensor in kernel.results}
        scratch = taken[0].node.op.scratch_bytes(*taken[0].inputs) if isinstance(kernel, NumpyKernel) else 0
        needed = sum(made.values()) + kernel.arena_bytes + scratch
        check_memory(taken, needed, backend.max_memory, held)
        peak = greater(peak, held + needed)
        touched = dict.fromkeys((*kernel.inputs, *kernel.results))
        dying = [t for t in touched if last_reads.get(t, -1) <= taken[-1].position and not t.is_constant]
        sizes.update(made)
        held += sum(made.values()) - sum(sizes.pop(tensor, 0) for tensor in dying)
        steps.append(Step(kernel, dying))
    return steps, peak


def check_memory(jobs: Sequence[Job], needed: int, limit: int, held: int = 0) -> None:
    """Blames the job with the largest outputs."""
    if held + needed > limit:
        beside = f" beside {held:,} in use" if needed <= limit else ""
        job = max(jobs, key=output_bytes)
        raise job.node.blame(LimitError(f"it needs {needed:,} bytes{beside}, and max_memory is {limit:,}"), job.inputs)


def output_bytes(job: Job) -> int:
    return sum(map(_nbytes, job.outputs))


def _nbytes(fact: AnyFact) -> int:
    return fact.nbytes if isinstance(fact, Fact) and fact.is_static else 0
