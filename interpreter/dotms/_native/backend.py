"""The native backend, as the runtime sees it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from dotms._errors import LimitError
from dotms._ir.facts import Fact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ir.values import Closure
from dotms._native.assembler import Assembler
from dotms._native.loops import compile_loop
from dotms._native.lower import add_job
from dotms._native.machine import Machine
from dotms._native.passes.split_batch import add_by_samples
from dotms._native.runs import NativeRun
from dotms._runtime.backend import Kernel, Loop, Notes
from dotms._runtime.state import Job
from dotms._runtime.steps import output_bytes
from dotms._simplify import simplify
from dotms._simplify.constants import Constants


class NativeBackend:
    name: Literal["native"] = "native"
    specializes = True

    def __init__(self, threads: int, max_memory: int) -> None:
        self.threads, self.max_memory = threads, max_memory
        self.machine = Machine(threads, max_memory)
        self._constants = Constants(max_memory // 2)

    def optimize(self, graph: Graph, inputs: Sequence[Fact]) -> tuple[Graph, Notes]:
        return simplify(graph, inputs, self._constants)

    def take_jobs(self, jobs: Sequence[Job], start: int, last_reads: Mapping[Tensor, int]) -> Kernel | None:
        asm, end = Assembler(self.machine), start
        while end < len(jobs) and (added := add_by_samples(asm, jobs, end, last_reads) or add_job(asm, jobs[end])):
            end += added
        if not (taken := jobs[start:end]):
            return None
        results = [t for job in taken for t in job.node.outputs if last_reads.get(t, -1) > taken[-1].position]
        try:
            return NativeRun.of(asm, results, len(taken))
        except LimitError as error:
            largest = max(taken, key=output_bytes)
            raise largest.node.blame(error, largest.inputs) from None

    def compile_loop(self, graph: Graph, closure: Closure) -> Loop | None:
        return compile_loop(graph, closure, self.machine)
