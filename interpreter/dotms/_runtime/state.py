"""What one call of `Interpreter.run` carries from step to step."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from dotms._errors import LimitError
from dotms._ir.facts import AnyFact
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value


class Job(NamedTuple):
    node: Node
    inputs: Sequence[AnyFact]
    outputs: Sequence[AnyFact]
    position: int  # In its subgraph.
    kind: Hashable = None  # Within a segment, equal for jobs that differ only in their tensors and large constants.


Frame: TypeAlias = dict[Tensor, Value]
"""The values of one invocation of a subgraph."""

Observer: TypeAlias = Callable[[int, Value], None]
"""Gets the key and the input of each Observe node."""

Recorder: TypeAlias = Callable[[Sequence[Job], str, float, float], None]
"""Gets, for each kernel that ran, the nodes that it served, its name, and its start and end on the monotonic clock."""


class RunState:
    __slots__ = ("deadline", "observer", "recorder", "timeout")

    def __init__(self, timeout: float | None, observer: Observer | None = None, recorder: Recorder | None = None):
        self.timeout = timeout
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout
        self.observer = observer
        self.recorder = recorder

    def check_time(self) -> None:
        if self.timeout is not None and time.monotonic() > self.deadline:
            raise self.timed_out()

    def timed_out(self) -> LimitError:
        return LimitError(f"the run took longer than its timeout of {self.timeout:g} s")


Step: TypeAlias = Callable[[Frame, RunState], None]
