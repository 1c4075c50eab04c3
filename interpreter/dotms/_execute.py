"""Stage 7, execute: run segments, and follow calls without using Python's stack."""

import time
from collections.abc import Sequence

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._facts import fact_of
from dotms._graph import Node
from dotms._infer.node import infer_node, run_node
from dotms._job import Job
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
    while True:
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
            continue
        else:
            results = _run_pivot(pivot, [frame[tensor] for tensor in pivot.inputs], planner, state)
        assert segment.pivot is not None
        if len(results) != len(outputs := segment.pivot.outputs):
            raise segment.pivot.blame(InvalidModelError(f"it has {len(outputs)} outputs, but got {len(results)}"))
        frame.update(zip(outputs, results, strict=True))
        segment = planner.resume(segment, results)


def _run_pivot(node: Node, inputs: Sequence[Value], planner: Planner, state: RunState) -> Sequence[Value]:
    """Validate a node now that its inputs' values are known, and run it."""
    start = time.monotonic()
    facts = list(map(fact_of, inputs))
    outputs = infer_node(node, facts, follow_values=False)
    check_memory(node, facts, outputs, planner.backend.max_memory)
    with np.errstate(all="ignore"):
        results = run_node(node, inputs)
    if state.recorder:
        state.recorder([Job(node, facts, list(map(fact_of, results)), -1)], "NumPy", start, time.monotonic())
    return results
