"""Time a model's nodes."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dotms._ir.graph import Node
from dotms._runtime.state import Event, Job, Recording
from dotms._tools.survey import multiply_adds


@dataclass(frozen=True, slots=True)
class ProfileRow:
    """What some nodes cost in one run."""

    op: str
    nodes: tuple[str, ...]
    kernels: tuple[str, ...]
    """The name "NumPy" marks work outside the C core."""
    calls: int
    """More than 1 in a loop, or for several nodes."""
    seconds: float
    share: float
    """Of the time of all kernels, from 0 to 1."""
    gflops: float | None
    """Two operations per multiply-add of the definition. None for nodes that have no matrix product or convolution."""


@dataclass(frozen=True, slots=True)
class Profile:
    """Where a run's time goes, from `dotms.bench` with `profile=True`."""

    nodes: tuple[ProfileRow, ...]
    """In running order. Nodes that run as one kernel share a row, and those that need no kernel have none."""
    operators: tuple[ProfileRow, ...]
    """The slowest first."""
    _spans: Sequence["_Span"] = field(repr=False, compare=False)

    def chrome_trace(self) -> str:
        """The last run, as JSON for Perfetto or chrome://tracing."""
        origin = self._spans[0].start if self._spans else 0
        events = [span.trace_event(origin) for span in self._spans]
        return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


@dataclass(slots=True)
class _Span:
    """One call of a node, or of the nodes that share a kernel."""

    jobs: dict[Node, Job]
    kernels: list[str]
    start: float
    end: float
    calls: int

    @property
    def op(self) -> str:
        return "+".join(dict.fromkeys(node.op.name for node in self.jobs))

    def trace_event(self, origin: float) -> dict[str, object]:
        jobs = list(self.jobs.values())
        details = {
            "nodes": [node.name for node in self.jobs],
            "kernels": list(dict.fromkeys(self.kernels)),
            "inputs": list(map(str, jobs[0].inputs)),
            "outputs": list(map(str, jobs[-1].outputs)),
        }
        times = {"ts": round((self.start - origin) * 1e6, 3), "dur": round((self.end - self.start) * 1e6, 3)}
        return {"name": self.op, "cat": "node", "ph": "X", "pid": 0, "tid": 0, **times, "args": details}


class Profiler:
    def __init__(self) -> None:
        self._spans: list[_Span] = []
        self._seconds: dict[tuple[Node, ...], list[float]] = defaultdict(list)

    def add(self, recording: Recording) -> None:
        self._spans = _join_kernels(event for event in recording.events() if event.jobs)
        for nodes, spans in _by_nodes(self._spans).items():
            self._seconds[nodes].append(sum(span.end - span.start for span in spans))

    def profile(self) -> Profile:
        """Each node's time is its median over the runs."""
        groups = _by_nodes(self._spans)
        seconds = {nodes: statistics.median(self._seconds[nodes]) for nodes in groups}
        total = sum(seconds.values())

        def row(members: Sequence[tuple[Node, ...]]) -> ProfileRow:
            spans = [span for nodes in members for span in groups[nodes]]
            return _row(spans, sum(seconds[nodes] for nodes in members), total)

        by_operator = defaultdict(list)
        for nodes, spans in groups.items():
            by_operator[spans[0].op].append(nodes)
        operators = sorted(map(row, by_operator.values()), key=lambda operator: -operator.seconds)
        return Profile(tuple(row([nodes]) for nodes in groups), tuple(operators), self._spans)


def _join_kernels(events: Iterable[Event]) -> list[_Span]:
    """A node may take several native kernels, each starting at the very time that the last one ended."""
    spans: list[_Span] = []
    for kernel, jobs, start, seconds, calls in events:
        if not (spans and spans[-1].end == start and any(job.node in spans[-1].jobs for job in jobs)):
            spans.append(_Span({}, [], start, start, calls))
        spans[-1].jobs |= {job.node: job for job in jobs}
        spans[-1].kernels.append(kernel)
        spans[-1].end = start + seconds
    return spans


def _by_nodes(spans: Iterable[_Span]) -> dict[tuple[Node, ...], list[_Span]]:
    groups = defaultdict(list)
    for span in spans:
        groups[tuple(span.jobs)].append(span)
    return groups


def _row(spans: Sequence[_Span], seconds: float, total: float) -> ProfileRow:
    jobs = [job for span in spans for job in span.jobs.values()]
    work = sum(multiply_adds(job.node.op, job.inputs, job.outputs) for job in jobs)
    return ProfileRow(
        op=spans[0].op,
        nodes=tuple(node.name for node in dict.fromkeys(job.node for job in jobs)),
        kernels=tuple(dict.fromkeys(kernel for span in spans for kernel in span.kernels)),
        calls=sum(span.calls for span in spans),
        seconds=seconds,
        share=seconds / total if total else 0.0,
        gflops=2e-9 * work / seconds if isinstance(work, int) and work and seconds else None,
    )
