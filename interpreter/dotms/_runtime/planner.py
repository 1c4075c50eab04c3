"""Plan a graph piece by piece, as the shapes become known.

A segment is the longest stretch of a subgraph whose shapes follow from those at its start. It ends at a pivot:
a Call, or a node whose shapes depend on data. The next segment is looked up by the shapes of the pivot's results.
"""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from dotms._ir.dims import unknown
from dotms._ir.facts import AnyFact, Fact, ListFact, fact_of
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._ir.values import VALUE_BYTES, Closure, TensorList, Value
from dotms._runtime.cache import BoundedCache
from dotms._runtime.segments import Stretcher
from dotms._runtime.state import Step
from dotms._runtime.steps import Backend, build_steps

if TYPE_CHECKING:
    from dotms._native.loops import NativeLoop
    from dotms._native.templates import Shortcuts

_MOST_SEGMENTS = 256
_ENTRIES_BEFORE_LOOP = 3


@dataclass(slots=True, eq=False)
class Segment:
    subgraph: Subgraph
    constants: dict[Tensor, Value]
    steps: list[Step]
    pivot: Node | None  # None at the end of the subgraph.
    resume_at: int
    known: dict[Tensor, AnyFact]  # Up to the pivot. The first segment to follow adds its own facts in place.
    spent: list[Tensor]  # The pivot's inputs that nothing reads after it.
    arena_bytes: int
    peak_bytes: int
    growth: int  # The most that it can add to what the run holds, Python's own objects included.
    successors: Iterator[int] = field(default_factory=itertools.count)
    entries: int = 0  # By tail calls.
    loop: "NativeLoop | None" = None


class Planner:
    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.graph, self.backend = graph, backend
        self._last_reads = {subgraph: _last_reads(subgraph) for subgraph in graph.subgraphs}
        self._stretchers = {subgraph: Stretcher(subgraph) for subgraph in graph.subgraphs}
        # Room for every pivot, so that a model that has many does not evict its own plans.
        self._segments = BoundedCache[Hashable, Segment](_MOST_SEGMENTS + sum(1 for _ in graph.nodes) // 2)

    def enter(self, index: int, arguments: Sequence[Value]) -> Segment:
        """The first segment of a subgraph."""
        key = (index, *map(_signature, arguments))
        if (segment := self._segments.get(key)) is None:
            segment = self._segments.add(key, self.plan_entry(index, list(map(_general_fact, arguments))))
        return segment

    def plan_entry(self, index: int, facts: Sequence[AnyFact]) -> Segment:
        subgraph = self.graph.subgraphs[index]
        return self._plan(subgraph, 0, dict(zip(subgraph.inputs, facts, strict=True)))

    @functools.cached_property
    def shortcuts(self) -> "Shortcuts | None":
        if not self.backend.machine or len(self.graph.subgraphs) > 1:
            return None
        from dotms._native.templates import Shortcuts

        return Shortcuts()

    def resume(self, previous: Segment, results: Sequence[Value]) -> Segment:
        """The segment after a pivot that gave these results."""
        key = (previous, *map(_signature, results))
        if (segment := self._segments.get(key)) is None:
            assert previous.pivot is not None
            known = previous.known.copy() if next(previous.successors) else previous.known
            known.update(zip(previous.pivot.outputs, map(_general_fact, results), strict=True))
            segment = self._segments.add(key, self._plan(previous.subgraph, previous.resume_at, known))
        return segment

    def loop(self, segment: Segment, closure: Closure) -> "NativeLoop | None":
        """The loop that a tail call enters, as one native program, once it has proved to keep its shapes."""
        segment.entries += 1
        if segment.entries == _ENTRIES_BEFORE_LOOP and self.backend.machine:
            from dotms._native.loops import compile_loop

            facts = list(map(_general_fact, closure.arguments))
            segment.loop = compile_loop(self.graph, closure.subgraph, facts, self.backend.machine)
        return segment.loop

    def _plan(self, subgraph: Subgraph, start: int, known: dict[Tensor, AnyFact]) -> Segment:
        jobs, end = self._stretchers[subgraph].infer(start, known)
        pivot = subgraph.nodes[end] if end < len(subgraph.nodes) else None
        last_reads = self._last_reads[subgraph]
        built = build_steps(jobs, last_reads, self.backend)
        constants: dict[Tensor, Value] = {}
        for tensor in (*built.numpy_reads, *(pivot.inputs if pivot else subgraph.outputs)):
            fact = known.get(tensor)
            if (value := fact.value if isinstance(fact, Fact) else tensor.value) is not None:
                constants[tensor] = _read_only(value)
        spent = [tensor for tensor in set(pivot.inputs) if last_reads[tensor] == end] if pivot else []
        growth = built.peak_bytes + VALUE_BYTES * sum(len(job.inputs) + len(job.outputs) for job in jobs)
        sizes = built.arena_bytes, built.peak_bytes, growth
        return Segment(subgraph, constants, built.steps, pivot, end + 1, known, spent, *sizes)


def _last_reads(subgraph: Subgraph) -> dict[Tensor, int]:
    reads = {tensor: position for position, node in enumerate(subgraph.nodes) for tensor in node.inputs}
    return reads | dict.fromkeys(subgraph.outputs, len(subgraph.nodes))


def _signature(value: Value) -> object:
    if type(value) is np.ndarray:
        return value.dtype, value.shape
    return (value.dtype, value.common_shape, value.is_blank) if isinstance(value, TensorList) else None


def _general_fact(value: Value) -> AnyFact:
    """Only what the signature says: the plan must hold for every value that has it."""
    if isinstance(value, np.ndarray):
        return Fact(value.dtype, value.shape)
    fact = fact_of(value)
    return replace(fact, length=unknown(), value=None) if isinstance(fact, ListFact) else fact


def _read_only(value: Value) -> Value:
    """Marks a plan's own arrays, so that a run hands out copies of them."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value
