"""A loaded model, and what can be known about it without running it."""

import operator
from collections.abc import Mapping, Sequence

from dotms._errors import Error, InputError, InvalidModelError
from dotms._infer.graph import Inference
from dotms._infer.inputs import complete_shapes, infer_for_display, input_facts
from dotms._infer.node import facts_of
from dotms._ir.dims import unknown
from dotms._ir.facts import AnyFact, Fact, Opaque
from dotms._ir.graph import Graph
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import is_tail_call
from dotms._prepare import prepare
from dotms._read.file import ModelSource, read_file
from dotms._read.populate import populate
from dotms._runtime.inputs import blame_shapes, check_shape, position_of
from dotms._shapes import NodeShapes, Shapes, TensorInfo, describe

_Interface = tuple[tuple[TensorInfo, ...], tuple[TensorInfo, ...], Sequence[Fact]]


def load(source: ModelSource, *, max_memory: int = DEFAULT_MAX_MEMORY) -> "Model":
    """Read a model from a path or from bytes. It loads even if some of its operators cannot run.

    `max_memory` bounds the bytes that its compressed and external weights may unpack to. A file that cannot be read
    raises `InvalidModelError`.
    """
    return Model(populate(read_file(source, max_memory)))


class Model:
    """An immutable model, made by `dotms.load`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # Made on first use. `functools.cached_property` takes a lock, which a fork could leave taken for good.
        self._prepared: Graph | None = None
        self._interface: _Interface | None = None

    def __reduce__(self) -> tuple[type["Model"], tuple[Graph]]:
        return Model, (self._graph,)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """In the file's order. Open sizes have names, or are expressions in the names of those that they depend on."""
        return self._described()[0]

    @property
    def input_names(self) -> tuple[str, ...]:
        """In the file's order. Unlike `inputs`, this needs no inference, which takes a second on a large decoder."""
        return tuple(tensor.name for tensor in self._graph.inputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """As inferred for the declared inputs; where inference cannot tell, as the file declares them."""
        return self._described()[1]

    def infer_shapes(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Shapes:
        """Every node's outputs, for the declared input shapes or those given by name. -1 keeps a size dynamic.

        If a node fails, the error's `partial` holds the nodes before it.
        """
        chosen = chosen_shapes(self, shapes)
        inputs, inference = infer_for_display(prepared_graph(self), chosen)
        report = self._report(inputs, inference)
        if error := inference.error:
            if isinstance(error, InvalidModelError):
                error = blame_shapes(error, self._graph.inputs, chosen)
            error.partial = report
            raise error
        return report

    def complete_shapes(
        self, shapes: Sequence[Sequence[int] | None] | None = None, *, grow: Mapping[str, int] | None = None
    ) -> list[tuple[int, ...]]:
        """A shape for each input, such that sizes which depend on each other agree.

        `shapes` has those that are settled, in the inputs' order, with None or -1 for the rest. A size that does not
        follow from them is 1 on the first axis, 3 for channels and otherwise 32. `grow` then adds to sizes by name.
        """
        tensors = self._graph.inputs
        if shapes is not None and len(shapes) != len(tensors):
            raise InputError(f"the model takes {len(tensors)} input(s), but got {len(shapes)} shape(s)")
        pairs = zip(tensors, shapes or [None] * len(tensors), strict=True)
        chosen = [tensor.dims if shape is None else as_shape(tensor.name, shape) for tensor, shape in pairs]
        return complete_shapes(self._described()[2], chosen, grow or {})

    def _described(self) -> _Interface:
        if self._interface:
            return self._interface
        graph = self._graph
        declared = [tensor.dims for tensor in graph.inputs]
        try:
            inputs, inference = infer_for_display(prepared_graph(self), declared)
            inferred = inference.outputs
        except Error:  # A graph that cannot be prepared still has an interface to show.
            inputs, inferred = input_facts(graph.inputs, declared), [Opaque()] * len(graph.outputs)
        outputs = [
            declared_fact(t) if isinstance(f, Opaque) else f for t, f in zip(graph.outputs, inferred, strict=True)
        ]
        described = tuple(map(describe, graph.inputs, inputs)), tuple(map(describe, graph.outputs, outputs))
        self._interface = (*described, inputs)
        return self._interface

    def _report(self, inputs: Sequence[Fact], inference: Inference) -> Shapes:
        nodes = []
        for index, (subgraph, known) in enumerate(zip(prepared_graph(self).subgraphs, inference.facts, strict=True)):
            for node in subgraph.nodes:
                if not all(tensor in known or tensor.is_constant for tensor in node.inputs + node.outputs):
                    break
                results = () if is_tail_call(node) else node.outputs  # A tail call's output is a dummy.
                ends = (tuple(map(describe, tensors, facts_of(tensors, known))) for tensors in (node.inputs, results))
                nodes.append(NodeShapes(node.name, node.op.name, next(ends), next(ends), index))
        return Shapes(
            tuple(nodes),
            tuple(map(describe, self._graph.inputs, inputs)),
            tuple(map(describe, self._graph.outputs, inference.outputs)),
        )


def stored_graph(model: Model) -> Graph:
    """The graph as the file has it."""
    return model._graph


def prepared_graph(model: Model) -> Graph:
    """The graph that is inferred and run."""
    if model._prepared is None:
        model._prepared = prepare(model._graph)
    return model._prepared


def chosen_shapes(model: Model, shapes: Mapping[str, Sequence[int]] | None) -> list[tuple[int, ...]]:
    """Those of its inputs: as given by name, or else as declared."""
    chosen = [tensor.dims for tensor in model._graph.inputs]
    for name, shape in (shapes or {}).items():
        position = position_of(name, model._graph.inputs)
        chosen[position] = as_shape(name, shape)
        check_shape(model._graph.inputs[position], chosen[position])
    return chosen


def declared_fact(tensor: Tensor) -> AnyFact:
    if tensor.dtype is None or not tensor.dims:
        return Opaque()
    return Fact(tensor.dtype, tuple(size if size >= 0 else unknown() for size in tensor.dims))


def as_shape(name: str, shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise InputError(f"the shape of input {name!r} must be a sequence of integers, not {shape!r}") from None
    if min(sizes, default=0) < -1:
        raise InputError(f"the shape of input {name!r} has a negative size: {list(sizes)}")
    return sizes
