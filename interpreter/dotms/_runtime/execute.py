"""Stage 7, execute: run segments, follow calls without using Python's stack, and count what the run holds."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._infer.node import infer_node, run_node
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, fact_of
from dotms._ir.graph import Node
from dotms._ir.values import VALUE_BYTES, Closure, TensorList, Value, footprint
from dotms._ops.control.calls import Call
from dotms._runtime.planner import Planner, Segment
from dotms._runtime.state import Frame, Job, RunState
from dotms._runtime.steps import check_memory

MAX_CALL_DEPTH = 10_000


def execute(planner: Planner, inputs: Sequence[Value], state: RunState) -> Sequence[Value]:
    """The results of subgraph 0."""
    callers: list[tuple[Segment, Frame]] = []
    segment = planner.enter(0, inputs)
    frame: Frame = dict(zip(segment.subgraph.inputs, inputs, strict=True))
    results: Sequence[Value]
    # `room` takes every allocation to stay. Only when it runs out is what the run really holds counted.
    room = limit = planner.backend.max_memory
    while True:
        if (room := room - segment.growth) < 0:
            place = f"subgraph {segment.subgraph.name!r}"
            room = room_after(segment.peak_bytes, _frames(frame, callers), inputs, limit, place)
        frame.update(segment.constants)
        for step in segment.steps:
            step(frame, state)
        state.check_time()
        if (pivot := segment.pivot) is None:
            results = [frame[tensor] for tensor in segment.subgraph.outputs]
            if not callers:
                return results
            segment, frame = callers.pop()
        elif isinstance(pivot.op, Call):
            closure = frame[pivot.inputs[0]]
            assert isinstance(closure, Closure)  # Inference saw its kind.
            if not pivot.op.is_tail_call:
                if len(callers) == MAX_CALL_DEPTH:
                    raise pivot.blame(LimitError(f"calls are nested more than {MAX_CALL_DEPTH:,} deep"))
                callers.append((segment, frame))
            segment = planner.enter(closure.subgraph, closure.arguments)
            if pivot.op.is_tail_call and not state.recorder and (loop := planner.loop(segment, closure)):
                closure = loop(closure.arguments, state)
                segment = planner.enter(closure.subgraph, closure.arguments)
            frame = dict(zip(segment.subgraph.inputs, closure.arguments, strict=True))
            del closure  # It would keep the arguments alive after their last use.
            continue
        else:
            facts = [fact_of(frame[tensor]) for tensor in pivot.inputs]
            needed = check_memory(pivot, facts, infer_node(pivot, facts, follow_values=False), limit)
            if (room := room - needed) < 0:
                room = room_after(needed, _frames(frame, callers), inputs, limit, f"node {pivot.name!r}")
            results = _run_pivot(pivot, facts, frame, state)
            room -= sum(result.nbytes for result in results if type(result) is np.ndarray)  # Data may have sized them.
        assert segment.pivot is not None
        for tensor in segment.spent:
            del frame[tensor]
        if len(results) != len(outputs := segment.pivot.outputs):
            raise segment.pivot.blame(InvalidModelError(f"it has {len(outputs)} outputs, but got {len(results)}"))
        frame.update(zip(outputs, results, strict=True))
        segment, results = planner.resume(segment, results), ()


def _frames(frame: Frame, callers: Sequence[tuple[Segment, Frame]]) -> list[Frame]:
    return [frame, *(waiting for _, waiting in callers)]


def _run_pivot(node: Node, facts: Sequence[AnyFact], frame: Frame, state: RunState) -> Sequence[Value]:
    start = time.monotonic()
    with np.errstate(all="ignore"):
        results = run_node(node, [frame[tensor] for tensor in node.inputs])
    if state.recorder:
        state.recorder([Job(node, facts, list(map(fact_of, results)), -1)], "NumPy", start, time.monotonic())
    return results


def room_after(needed: int, frames: Iterable[Frame], inputs: Sequence[Value], limit: int, place: str) -> int:
    """What is left of the limit once `place` has taken what it needs. The model's inputs and constants are free."""
    pending = [value for frame in frames for tensor, value in frame.items() if tensor.value is None]
    seen, held = {id(_owner(value)) for value in inputs if isinstance(value, np.ndarray)}, 0
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray):
            value = _owner(value)
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Closure):
            held += VALUE_BYTES + 8 * len(value.arguments)
            pending += value.arguments
        elif isinstance(value, TensorList):
            held += value.nbytes
        elif value.flags.writeable:
            held += footprint(value)
    if held + needed > limit:
        raise LimitError(f"{place} needs {needed:,} bytes beside {held:,} in use, and max_memory is {limit:,}")
    return limit - held - needed


def _owner(array: Array) -> Array:
    """A view keeps all of its base alive."""
    return array.base if isinstance(array.base, np.ndarray) else array
