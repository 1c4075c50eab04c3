"""Stage 7, execute: run segments, and follow calls without using Python's stack."""

import time
from collections.abc import Sequence

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._facts import AnyFact, fact_of
from dotms._graph import Node
from dotms._infer.node import infer_node, run_node
from dotms._job import Job
from dotms._memory import room_after
from dotms._ops.control import Call
from dotms._run_state import Frame, RunState
from dotms._schedule.planner import Planner, Segment
from dotms._schedule.steps import check_memory
from dotms._values import Closure, Value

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
