"""Run a prepared graph on a backend. The API and the tools all go through here."""

from collections.abc import Callable, Sequence

import numpy as np

from dotms._errors import DataFault, Error, InputError, InvalidModelError, LimitError, UnsupportedError
from dotms._ir.dtypes import Array
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ir.values import Closure, Sizes, TensorList, Value
from dotms._prepare.precision.simulation import round_results
from dotms._runtime.backend import Backend, NumpyBackend
from dotms._runtime.execute import execute
from dotms._runtime.inputs import blame_shapes
from dotms._runtime.observe import watching
from dotms._runtime.planner import Planner
from dotms._runtime.segments import Segment
from dotms._runtime.state import Observer, Recording, RunState


class Runner:
    def __init__(self, graph: Graph, backend: Backend, timeout: float | None, *, in_float16: bool = False) -> None:
        self.graph, self.backend, self.timeout, self.in_float16 = graph, backend, timeout, in_float16
        self.planner = Planner(round_results(graph) if in_float16 else graph, backend)

    def with_graph(self, graph: Graph) -> "Runner":
        """For a part or a variant of the graph, with the same threads and weights."""
        return Runner(graph, self.backend, self.timeout, in_float16=self.in_float16)

    def run(
        self,
        arrays: Sequence[Array],
        *,
        observer: Observer | None = None,
        recording: Recording | None = None,
        state: RunState | None = None,
    ) -> list[Array]:
        """Fresh arrays for the graph's outputs."""
        shapes, state = tuple([array.shape for array in arrays]), state or RunState(self.timeout, observer, recording)
        try:
            segment = self.planner.segments.get(shapes) or self.planner.start(shapes, state)
            if segment.direct:
                if recording:
                    recording.resolver = segment.resolver
                return segment.direct(arrays, state)
            results = execute(self.planner, segment, arrays, state)
        except DataFault:
            return self._reference().run(arrays, state=state)
        except (InvalidModelError, InputError) as error:
            raise self._explained(error, shapes, arrays, state) from None
        except MemoryError:
            raise LimitError("the system has not enough memory for this run") from None
        if len(results) != len(self.graph.outputs):
            raise InvalidModelError(f"the model has {len(self.graph.outputs)} outputs, but returned {len(results)}")
        taken = set(map(id, arrays))
        return [self.fresh(result, taken) for result in results]

    def observe(
        self, arrays: Sequence[Array], tensors: Sequence[Tensor], show: Callable[[Tensor, Value], None]
    ) -> None:
        """Run, and show each value that these tensors get."""
        watcher = self.with_graph(watching(self.graph, tensors))
        watcher.run(arrays, observer=lambda key, value: show(tensors[key], value))

    def first_segment(self, shapes: Sequence[Sizes]) -> Segment:
        """Raises what a run would raise before it reads any data."""
        state = RunState(None)
        try:
            return self.planner.segments.get(tuple(shapes)) or self.planner.start(tuple(shapes), state)
        except InvalidModelError as error:
            raise self._explained(error, shapes, None, state) from None

    def fresh(self, value: Value, taken: set[int]) -> Array:
        """An array that nothing else refers to. `taken` has the ids of those that the caller already holds."""
        if isinstance(value, Closure):
            raise UnsupportedError("an output is a closure, which has no value to return")
        if isinstance(value, TensorList):
            return self._list_as_array(value)
        flags = value.flags
        if id(value) in taken or not (flags.owndata and flags.writeable and flags.c_contiguous):
            return np.array(value, order="C")
        taken.add(id(value))
        return value

    def _reference(self) -> "Runner":
        return Runner(self.graph, NumpyBackend(self.backend.max_memory), self.timeout, in_float16=self.in_float16)

    def _explained(
        self, error: Error, shapes: Sequence[Sizes], arrays: Sequence[Array] | None, state: RunState
    ) -> Error:
        """An optimized graph has other nodes than the file, so the reference meets the fault again and words it."""
        if self.backend.specializes:
            reference = self._reference().planner
            state.observer = state.recording = None
            try:
                segment = reference.start(tuple(shapes), state)
                if arrays is not None:
                    execute(reference, segment, arrays, state)
            except (InvalidModelError, InputError) as in_file:
                error = in_file
            except (Error, MemoryError):  # It did not get that far.
                pass
        return blame_shapes(error, self.graph.inputs, shapes) if isinstance(error, InvalidModelError) else error

    def _list_as_array(self, tensors: TensorList) -> Array:
        """One object per slot: an array, or None if it is unset."""
        if 8 * tensors.length > self.backend.max_memory:
            raise LimitError(f"a list of {tensors.length:,} slots needs more than max_memory")
        slots = np.full(tensors.length, None, object)
        for index, element in tensors.items():
            slots[index] = np.array(element, order="C")
        return slots
