"""What one call of `Interpreter.run` carries from step to step."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from dotms._errors import LimitError
from dotms._ir.facts import AnyFact
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value

Frame: TypeAlias = dict[Tensor, Value]
"""The values of one invocation of a subgraph."""

Observer: TypeAlias = Callable[[int, Value], None]
"""Gets the key and the input of each Observe node."""


class Job(NamedTuple):
    """A node that is ready to be given a kernel."""

    node: Node
    inputs: Sequence[AnyFact]
    outputs: Sequence[AnyFact]
    position: int  # In its subgraph.
    kind: Hashable = None  # Within a segment, equal for jobs that differ only in their tensors and large constants.


class Label(NamedTuple):
    kernel: str
    jobs: Sequence[Job]  # Those that it serves.


PLANNING = Label("planning", ())

Resolver: TypeAlias = Callable[[], Callable[[Job], Job]]
"""Makes the function that gives a template's jobs the sizes of one of its segments."""


class Event(NamedTuple):
    """The calls of one kernel. Those of a native loop are added up, and laid end to end."""

    kernel: str
    jobs: Sequence[Job]
    start: float  # On the clock of `time.perf_counter`.
    seconds: float
    calls: int


class Recording:
    """The times of a run. It does not change the run's path, and leaves its own work until `events` is read."""

    def __init__(self) -> None:
        self.resolver: Resolver | None = None  # Of the segment that is running.
        self._batches: list[tuple[Resolver | None, Sequence[Label], float, Sequence[Sequence[float]]]] = []

    def add(self, label: Label, start: float) -> None:
        """One call that ends now."""
        self.add_many([label], start, [(time.perf_counter() - start, 1)])

    def add_many(self, labels: Sequence[Label], start: float, totals: Sequence[Sequence[float]]) -> None:
        """`totals` has the seconds and the calls of each."""
        self._batches.append((self.resolver, labels, start, totals))

    def events(self) -> Iterator[Event]:
        for resolver, labels, start, totals in self._batches:
            resolve = resolver() if resolver else None
            for (kernel, jobs), (seconds, calls) in zip(labels, totals, strict=False):
                if calls and kernel != "Jump":
                    yield Event(
                        kernel, list(map(resolve, jobs)) if resolve else jobs, start, float(seconds), int(calls)
                    )
                    start += float(seconds)


class RunState:
    __slots__ = ("deadline", "loop_waits", "observer", "recording", "timeout")

    def __init__(self, timeout: float | None, observer: Observer | None = None, recording: Recording | None = None):
        self.timeout = timeout
        self.deadline = math.inf if timeout is None else time.perf_counter() + timeout
        self.observer = observer
        self.recording = recording
        self.loop_waits: dict[int, int] = {}  # By a native loop's id: the trips to make before it is entered again.

    def check_time(self) -> None:
        if self.timeout is not None and time.perf_counter() > self.deadline:
            raise self.timed_out()

    def timed_out(self) -> LimitError:
        return LimitError(f"the run took longer than its timeout of {self.timeout:g} s")
