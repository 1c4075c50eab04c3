"""Run a graph that is one native program by one call, and make that program for new sizes without planning.

From its second shape on, such a graph is planned with traced sizes. The result is a template, which serves all sizes
that would have taken inference, the lowerings and the linker the same way.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from dotms._ir.dtypes import Array, DType
from dotms._ir.facts import Fact
from dotms._ir.tracing import Trace
from dotms._native.link import Program
from dotms._native.machine import Machine
from dotms._native.runs import NativeRun, call_program
from dotms._native.views import Sizes
from dotms._runtime.planner import Planner, Segment
from dotms._runtime.state import RunState

_MOST_TEMPLATES = 16
_FREE_TRACES = 4  # A trace costs about two plans, so any more must be earned by replays.


class Shortcut(NamedTuple):
    machine: Machine
    program: Program
    layouts: list[tuple[Sizes, DType]]  # Of the graph's outputs.
    buffers: list[int]  # The program's, as positions among the graph's inputs and outputs.

    def __call__(self, arrays: Sequence[Array], state: RunState) -> list[Array]:
        results = [np.empty(shape, dtype) for shape, dtype in self.layouts]
        everything = [*arrays, *results]
        call_program(self.machine, self.program, state, [np.ascontiguousarray(everything[i]) for i in self.buffers])
        return results


class _Template:
    def __init__(self, trace: Trace, example: Shortcut) -> None:
        self._trace, self._example, program = trace, example, example.program
        self._positions = np.array(list(program.traced_words), np.intp)
        slots, self._choices = np.unique(list(map(trace.slot_of, program.traced_words.values())), return_inverse=True)
        self._slots, self._arena_slot = slots.tolist(), trace.slot_of(program.arena_bytes)
        self._layouts = [(list(map(trace.slot_of, shape)), dtype) for shape, dtype in example.layouts]

    def fill(self, sizes: Sequence[int]) -> Shortcut | None:
        if (values := self._trace.replay(sizes)) is None:
            return None
        words = np.frombuffer(self._example.program.code, np.int64).copy()
        words[self._positions] = np.array([values[slot] for slot in self._slots], np.int64)[self._choices]
        program = Program(words.tobytes(), values[self._arena_slot], self._example.program.constants, {})
        layouts = [(tuple([values[slot] for slot in slots]), dtype) for slots, dtype in self._layouts]
        return self._example._replace(program=program, layouts=layouts)


class Shortcuts:
    """For one planner, which holds it and is passed in: a cycle would keep the threads and weights alive."""

    def __init__(self) -> None:
        self._first_sizes: list[int] | None = None
        self._templates: list[_Template] = []
        self._credit = _FREE_TRACES

    def find(self, planner: Planner, arrays: Sequence[Array]) -> Shortcut | None:
        sizes = [size for array in arrays for size in array.shape]
        for template in self._templates:
            if shortcut := template.fill(sizes):
                self._credit = min(self._credit + 1, _MOST_TEMPLATES)
                return shortcut
        if self._first_sizes is not None and self._credit > 0:
            traced = _trace(planner, arrays, sizes, self._first_sizes)
            self._credit -= 1
            if traced:
                self._templates = [traced, *self._templates][:_MOST_TEMPLATES]
                return traced.fill(sizes)
        shortcut = _shortcut(planner, planner.enter(0, arrays))
        if shortcut and self._first_sizes is None:
            self._first_sizes = sizes
        return shortcut


def _trace(
    planner: Planner, arrays: Sequence[Array], sizes: Sequence[int], first_sizes: Sequence[int]
) -> _Template | None:
    shortcut = None
    with closing(Trace(sizes)) as trace, suppress(TypeError):  # From code that insists on a real int.
        # Sizes that have not changed, or that agree on an axis, are taken to stay so. That shortens the trace.
        kept = iter([first if size == first else size for size, first in zip(trace.sizes, first_sizes, strict=True)])
        shapes: list[Sizes] = []
        for array in arrays:
            shapes.append(tuple(_shared(next(kept), axis, shapes) for axis in range(array.ndim)))
        facts = [Fact(array.dtype, shape) for array, shape in zip(arrays, shapes, strict=True)]
        shortcut = _shortcut(planner, planner.plan_entry(0, facts))
    return _Template(trace, shortcut) if shortcut else None


def _shortcut(planner: Planner, segment: Segment) -> Shortcut | None:
    """If the segment is one native run whose results are the graph's outputs, each once."""
    run = segment.steps[0] if len(segment.steps) == 1 and not segment.pivot else None
    inputs, outputs = segment.subgraph.inputs, segment.subgraph.outputs
    if not isinstance(run, NativeRun) or not len(run.results) == len(outputs) == len(planner.graph.outputs):
        return None
    if set(run.results) != set(outputs):
        return None
    layouts = dict(zip(run.results, run.layouts, strict=True))
    positions = {tensor: position for position, tensor in enumerate((*inputs, *outputs))}
    buffers = [positions[tensor] for tensor in (*run.inputs, *run.results)]
    return Shortcut(run.machine, run.program, [layouts[tensor] for tensor in outputs], buffers)


def _shared(size: int, axis: int, shapes: Sequence[Sizes]) -> int:
    return next((shape[axis] for shape in shapes if axis < len(shape) and shape[axis] == size), size)
