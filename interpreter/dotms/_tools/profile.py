"""Time a model's nodes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dotms._ir.graph import Node
from dotms._runtime.state import PLANNING, Event, Job, Recording
from dotms._tools.survey import multiply_adds

_PLANNING, _COPIES, _PYTHON = "(planning)", "(loop copies)", "(Python)"


@dataclass(frozen=True, slots=True)
class ProfileRow:
    """What some nodes, or an overhead, cost in a run on average."""

    op: str
    nodes: tuple[str, ...]
    kernels: tuple[str, ...]
    """The name "NumPy" marks work outside the C core."""
    calls: int
    """More than 1 in a loop, or for several nodes."""
    seconds: float
    share: float
    """Of the whole run, from 0 to 1."""
    gflops: float | None
    """Two operations per multiply-add of the definition. None for nodes that have no matrix product or convolution."""


@dataclass(frozen=True, slots=True)
class Profile:
    """Where a run's time goes, from `dotms.bench` with `profile=True`."""

    nodes: tuple[ProfileRow, ...]
    """In running order. Nodes that run as one kernel share a row, and those that need no kernel have none."""
    operators: tuple[ProfileRow, ...]
    """The slowest first."""
    overheads: tuple[ProfileRow, ...]
    """The time outside the nodes: "(planning)" and "(loop copies)" if there are any, and "(Python)" for the rest."""
    seconds: float
    """The mean of the profiled runs. The overheads add up to it with the nodes, or with the operators."""
    _spans: Sequence["_Span"] = field(repr=False, compare=False)

    def chrome_trace(self) -> str:
        """The last run, as JSON for Perfetto or chrome://tracing."""
        events = [span.trace_event(self._spans[0].start) for span in self._spans]
        return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


@dataclass(slots=True)
class _Span:
    """One call of a node, or of the nodes that share a kernel. An overhead has no jobs."""

    jobs: dict[Node, Job]
    kernels: list[str]
    start: float
    end: float
    calls: int

    @property
    def op(self) -> str:
        if not self.jobs:
            return _PYTHON if not self.kernels else _PLANNING if self.kernels == [PLANNING.kernel] else _COPIES
        return "+".join(dict.fromkeys(node.op.name for node in self.jobs))

    def trace_event(self, origin: float) -> dict[str, object]:
        jobs = list(self.jobs.values())
        details = {
            "nodes": [node.name for node in self.jobs],
            "kernels": list(dict.fromkeys(self.kernels)),
            "inputs": list(map(str, jobs[0].inputs)) if jobs else [],
            "outputs": list(map(str, jobs[-1].outputs)) if jobs else [],
        }
        times = {"ts": round((self.start - origin) * 1e6, 3), "dur": round((self.end - self.start) * 1e6, 3)}
        category = "node" if jobs else "overhead"
        return {"name": self.op, "cat": category, "ph": "X", "pid": 0, "tid": 0, **times, "args": details}


@dataclass(slots=True)
class _Total:
    """Over all runs. Their sizes and their paths may differ."""

    kernels: dict[str, None] = field(default_factory=dict)
    calls: int = 0
    seconds: float = 0.0
    multiply_adds: int = 0


_Key = tuple[str, tuple[Node, ...]]


class Profiler:
    def __init__(self) -> None:
        self._runs = 0
        self._spans: list[_Span] = []
        self._totals: dict[_Key, _Total] = defaultdict(_Total)

    def add(self, recording: Recording, start: float, end: float) -> None:
        self._runs += 1
        self._spans = list(_with_gaps(_join_kernels(recording.events()), start, end))
        for span in self._spans:
            total = self._totals[span.op, tuple(span.jobs)]
            total.kernels |= dict.fromkeys(kernel for kernel in span.kernels if kernel != PLANNING.kernel)
            total.calls += span.calls
            total.seconds += span.end - span.start
            work = sum(multiply_adds(job.node.op, job.inputs, job.outputs) for job in span.jobs.values())
            total.multiply_adds += span.calls * work if isinstance(work, int) else 0

    def profile(self) -> Profile:
        """Times are means, because medians do not add up."""
        whole = sum(total.seconds for total in self._totals.values())
        nodes = [key for key in self._totals if key[1]]
        by_operator = defaultdict(list)
        for key in nodes:
            by_operator[key[0]].append(key)
        operators = sorted((self._row(keys, whole) for keys in by_operator.values()), key=lambda row: -row.seconds)
        overheads = [self._row([(op, ())], whole) for op in (_PLANNING, _COPIES, _PYTHON) if (op, ()) in self._totals]
        rows = tuple(self._row([key], whole) for key in nodes)
        return Profile(rows, tuple(operators), tuple(overheads), whole / self._runs, self._spans)

    def _row(self, keys: Sequence[_Key], whole: float) -> ProfileRow:
        totals = [self._totals[key] for key in keys]
        seconds, work = sum(total.seconds for total in totals), sum(total.multiply_adds for total in totals)
        return ProfileRow(
            op=keys[0][0],
            nodes=tuple(node.name for node in dict.fromkeys(node for _, nodes in keys for node in nodes)),
            kernels=tuple(dict.fromkeys(kernel for total in totals for kernel in total.kernels)),
            calls=max(1, round(sum(total.calls for total in totals) / self._runs)),
            seconds=seconds / self._runs,
            share=seconds / whole if whole else 0.0,
            gflops=2e-9 * work / seconds if work and seconds else None,
        )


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


def _with_gaps(spans: Iterable[_Span], start: float, end: float) -> Iterator[_Span]:
    """What no span covers was spent in Python."""
    for span in spans:
        if span.start > start:
            yield _Span({}, [], start, span.start, 0)
        yield span
        start = span.end
    yield _Span({}, [], start, max(start, end), 0)
