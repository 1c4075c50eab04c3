"""What the runtime asks of a backend, and the NumPy backend, which leaves every node to its operator's own kernel."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

from dotms._ir.dtypes import DType
from dotms._ir.facts import Fact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ir.tracing import Trace
from dotms._ir.values import Closure, Sizes, Value
from dotms._runtime.state import Job, RunState

Notes: TypeAlias = Sequence[tuple[str, str]]
"""The names of nodes, each with the reason why an optimization passed it over."""


class Kernel(Protocol):
    """Computes some consecutive jobs."""

    @property
    def inputs(self) -> Sequence[Tensor]: ...
    @property
    def results(self) -> Sequence[Tensor]: ...
    @property
    def job_count(self) -> int: ...
    @property
    def arena_bytes(self) -> int:
        """What it needs while it runs, beside its inputs and results."""

    @property
    def nbytes(self) -> int:
        """About what it takes to keep it."""

    def __call__(self, values: Sequence[Any], state: RunState) -> Sequence[Value]: ...

    def template(self, trace: Trace) -> Callable[[Sequence[Any]], "Kernel"]:
        """For a kernel that was made with traced sizes: what makes a real one from the values of a replay."""

    def listing(self) -> Iterable[str]:
        """What it does, for people to read."""


@runtime_checkable
class KnowsLayouts(Protocol):
    """A kernel whose results have shapes and dtypes that are known before it runs."""

    @property
    def layouts(self) -> Sequence[tuple[Sizes, DType]]: ...


class Loop(Protocol):
    @property
    def nbytes(self) -> int: ...
    def __call__(self, closure: Closure, state: RunState) -> Closure:
        """Make the call and those that follow it, and return the first that is beyond the loop."""


class Backend(Protocol):
    @property
    def name(self) -> Literal["native", "numpy"]: ...
    @property
    def threads(self) -> int: ...
    @property
    def max_memory(self) -> int: ...
    @property
    def specializes(self) -> bool:
        """Whether to use versions of the graph, templates, and plans for the values of small tensors."""

    def optimize(self, graph: Graph, inputs: Sequence[Fact]) -> tuple[Graph, Notes]:
        """A graph with the same results for all inputs that fit these facts."""

    def take_jobs(self, jobs: Sequence[Job], start: int, last_reads: Mapping[Tensor, int]) -> Kernel | None:
        """One kernel for as many jobs from `start` as it can take, whose results are all that later nodes read."""

    def compile_loop(self, graph: Graph, closure: Closure) -> Loop | None:
        """For a tail call that leads back to itself. It serves all arguments with the same signatures."""


@dataclass(frozen=True, slots=True)
class NumpyBackend:
    """The reference. It takes no shortcut, so that the other backend can be tested against it."""

    max_memory: int
    name: Literal["numpy"] = "numpy"
    threads: int = 1
    specializes: bool = False

    def optimize(self, graph: Graph, inputs: Sequence[Fact]) -> tuple[Graph, Notes]:
        return graph, ()

    def take_jobs(self, jobs: Sequence[Job], start: int, last_reads: Mapping[Tensor, int]) -> None:
        return None

    def compile_loop(self, graph: Graph, closure: Closure) -> None:
        return None
