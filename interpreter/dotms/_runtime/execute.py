"""Run segments, follow calls without using Python's stack, and count what the run holds."""

import time
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._infer.node import infer_node, run_node
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, Fact, fact_of
from dotms._ir.values import VALUE_BYTES, Closure, TensorList, Value, footprint
from dotms._ops.control.calls import Call
from dotms._runtime.planner import Planner
from dotms._runtime.segments import Segment, Version
from dotms._runtime.state import Frame, Job, Label, RunState
from dotms._runtime.steps import check_memory, output_bytes

MAX_CALL_DEPTH = 10_000
_LONGEST_CYCLE = 32  # Tail calls in one trip of a loop.


def execute(planner: Planner, segment: Segment, inputs: Sequence[Value], state: RunState) -> Sequence[Value]:
    """The results of subgraph 0, given its first segment."""
    callers: list[tuple[Segment, Frame]] = []
    frame: Frame = dict(zip(segment.subgraph.inputs, inputs, strict=True))
    results: Sequence[Value] = ()
    lately_entered: deque[Segment] = deque(maxlen=_LONGEST_CYCLE)
    # `room` takes every allocation to stay. Only when it runs out is what the run really holds counted.
    room = limit = planner.backend.max_memory
    while True:
        if (room := room - segment.peak_bytes - segment.overhead_bytes) < 0:
            place = f"subgraph {segment.subgraph.name!r}"
            room = _room_after(segment.peak_bytes, _frames(frame, callers), inputs, limit, place)
        _run_steps(segment, frame, state)
        pivot = segment.pivot
        if segment.following is None:
            results = [frame[tensor] for tensor in segment.subgraph.outputs]
            if not callers:
                return results
            segment, frame = callers.pop()
        elif pivot and isinstance(pivot.op, Call):
            closure = frame[pivot.inputs[0]]
            assert isinstance(closure, Closure)  # Inference saw its kind.
            if pivot.op.is_tail_call:
                frame.clear()
                segment, closure = _tail_call(planner, segment.version, closure, lately_entered, state)
            else:
                if len(callers) == MAX_CALL_DEPTH:
                    raise pivot.blame(LimitError(f"calls are nested more than {MAX_CALL_DEPTH:,} deep"))
                callers.append((segment, frame))
                segment = planner.enter(segment.version, closure, state)
            frame = dict(zip(segment.subgraph.inputs, closure.arguments, strict=True))
            del closure  # It would keep the arguments alive after their last use.
            continue
        elif pivot:
            facts = [fact_of(frame[tensor]) for tensor in pivot.inputs]
            job = Job(pivot, facts, infer_node(pivot, facts, follow_values=False), -1)
            check_memory([job], needed := output_bytes(job) + pivot.op.scratch_bytes(*facts), limit)
            if (room := room - needed) < 0:
                room = _room_after(needed, _frames(frame, callers), inputs, limit, f"node {pivot.name!r}")
            results = _run_pivot(job, frame, state)
            room -= sum(result.nbytes for result in results if type(result) is np.ndarray)  # Data may have sized them.
            del facts, job
        if pivot := segment.pivot:
            for tensor in segment.spent:
                del frame[tensor]
            if len(results) != len(pivot.outputs):
                raise pivot.blame(InvalidModelError(f"it has {len(pivot.outputs)} outputs, but got {len(results)}"))
            frame.update(zip(pivot.outputs, results, strict=True))
        segment, results = planner.resume(segment, frame, state), ()


def _run_steps(segment: Segment, frame: Frame, state: RunState) -> None:
    if state.recording:
        state.recording.resolver = segment.resolver
    frame.update(segment.constants)
    for kernel, dying in segment.steps:
        frame.update(zip(kernel.results, kernel([frame[tensor] for tensor in kernel.inputs], state), strict=True))
        for tensor in dying:
            del frame[tensor]
    state.check_time()


def _tail_call(
    planner: Planner, version: Version, closure: Closure, lately_entered: deque[Segment], state: RunState
) -> tuple[Segment, Closure]:
    """The call to go on with, and its segment. Once a call has come round with the same shapes, it may be a loop."""
    segment = planner.enter(version, closure, state)
    if segment.may_loop and segment in lately_entered:
        planner.compile_loop(segment, closure, state)
    lately_entered.append(segment)
    if segment.loop is None:
        return segment, closure
    closure = segment.loop(closure, state)
    return planner.enter(version, closure, state), closure


def _run_pivot(job: Job, frame: Frame, state: RunState) -> Sequence[Value]:
    start = time.perf_counter()
    with np.errstate(all="ignore"):
        results = run_node(job.node, [frame[tensor] for tensor in job.node.inputs])
    if state.recording:
        state.recording.add(
            Label("NumPy", [job._replace(inputs=_bare(job.inputs), outputs=_bare(map(fact_of, results)))]), start
        )
    return results


def _bare(facts: Iterable[AnyFact]) -> list[AnyFact]:
    """A recording must not keep the values alive."""
    return [fact.like() if isinstance(fact, Fact) else fact for fact in facts]


def _frames(frame: Frame, callers: Sequence[tuple[Segment, Frame]]) -> list[Frame]:
    return [frame, *(waiting for _, waiting in callers)]


def _room_after(needed: int, frames: Iterable[Frame], inputs: Sequence[Value], limit: int, place: str) -> int:
    """What is left of the limit once `place` has taken what it needs. The model's inputs and constants are free."""
    pending = [value for frame in frames for tensor, value in frame.items() if not tensor.is_constant]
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
