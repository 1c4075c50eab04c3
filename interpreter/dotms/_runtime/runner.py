"""Take a prepared graph through simplify, schedule and execute, keeping what can serve again."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dotms._errors import InvalidModelError, LimitError, UnsupportedError
from dotms._ir.dims import Dim, named
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact
from dotms._ir.graph import Graph
from dotms._ir.values import Closure, TensorList, Value
from dotms._runtime.cache import BoundedCache
from dotms._runtime.execute import execute
from dotms._runtime.inputs import blame_shapes, check_shape
from dotms._runtime.planner import Planner
from dotms._runtime.state import RunState
from dotms._runtime.steps import Backend
from dotms._simplify import simplify
from dotms._simplify.constants import Constants

if TYPE_CHECKING:
    from dotms._native.templates import Shortcut

_MOST_VERSIONS = 8
_MOST_SHAPES = 256
_Shapes = tuple[tuple[int, ...], ...]


class Runner:
    def __init__(self, graph: Graph, backend: Backend, constants: Constants) -> None:
        self.graph, self._backend, self._constants = graph, backend, constants
        self._versions = BoundedCache[Hashable, Planner](_MOST_VERSIONS)
        self._version_keys = BoundedCache[_Shapes, Hashable](_MOST_SHAPES)
        self._shortcuts: BoundedCache[_Shapes, Shortcut] = BoundedCache(_MOST_SHAPES)

    def run(self, arrays: Sequence[Array], state: RunState) -> list[Array]:
        """Fresh arrays for the graph's outputs."""
        shapes = tuple([array.shape for array in arrays])
        try:
            if not state.recorder and (shortcut := self._shortcuts.get(shapes)):
                return shortcut(arrays, state)
            planner = self._versions.get(self._version_keys.get(shapes)) or self.planner(shapes)
            if not state.recorder and planner.shortcuts and (found := planner.shortcuts.find(planner, arrays)):
                return self._shortcuts.add(shapes, found)(arrays, state)
            results = execute(planner, arrays, state)
        except InvalidModelError as error:
            raise blame_shapes(error, self.graph.inputs, shapes) from None
        except MemoryError:
            raise LimitError("the system has not enough memory for this run") from None
        if len(results) != len(self.graph.outputs):
            raise InvalidModelError(f"the model has {len(self.graph.outputs)} outputs, but returned {len(results)}")
        taken = set(map(id, arrays))
        return [self.fresh(result, taken) for result in results]

    def planner(self, shapes: _Shapes) -> Planner:
        """The planner for the version of the graph that serves these input shapes."""
        for tensor, shape in zip(self.graph.inputs, shapes, strict=True):
            check_shape(tensor, shape)
        facts = self._generalize(shapes) if self._backend.machine else []
        key = self._version_keys.add(shapes, tuple(fact.shape for fact in facts))
        if (planner := self._versions.get(key)) is None:
            graph = simplify(self.graph, facts, self._constants) if self._backend.machine else self.graph
            planner = self._versions.add(key, Planner(graph, self._backend))
        return planner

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

    def _list_as_array(self, tensors: TensorList) -> Array:
        """One object per slot: an array, or None if it is unset."""
        if 8 * tensors.length > self._backend.max_memory:
            raise LimitError(f"a list of {tensors.length:,} slots needs more than max_memory")
        slots = np.full(tensors.length, None, object)
        for index, element in tensors.items():
            slots[index] = np.array(element, order="C")
        return slots

    def _generalize(self, shapes: _Shapes) -> list[Fact]:
        """Sizes that are as declared stay numbers. Others get names: one for those that agree on the same axis."""
        names: dict[tuple[int, int], Dim] = {}
        facts = []
        for tensor, shape in zip(self.graph.inputs, shapes, strict=True):
            assert tensor.dtype is not None
            declared = tensor.dims if len(tensor.dims) == len(shape) else [-1] * len(shape)
            dims = [
                size if size == declared[axis] else names.setdefault((axis, size), named(f"size{len(names)}"))
                for axis, size in enumerate(shape)
            ]
            facts.append(Fact(tensor.dtype, tuple(dims)))
        return facts
