"""A loaded model, and what can be known about it without running it."""

import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy.typing as npt

from dotms._errors import Error, InputError, InvalidModelError
from dotms._infer.graph import Inference, infer_graph
from dotms._infer.inputs import complete_shapes, infer_for_display, input_facts
from dotms._infer.node import facts_of
from dotms._ir.facts import AnyFact, Fact, Opaque
from dotms._ir.graph import Graph
from dotms._ir.graph import Node as InnerNode
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.tensor import Tensor as Inner
from dotms._ops.control.calls import is_tail_call
from dotms._prepare import prepare
from dotms._prepare.control.dataflow import is_dataflow
from dotms._read.encrypted import Key
from dotms._read.file import NO_PATHS, ModelSource, Paths, read_file
from dotms._read.populate import graph_of, populate
from dotms._runtime.inputs import blame_shapes, check_shape, position_of
from dotms._shapes import NodeShapes, Shapes, TensorInfo, declared_fact, describe

if TYPE_CHECKING:  # Running a model needs none of what reads or changes its parts.
    from dotms._parts import Node, Tensor, Tensors

_Interface = tuple[tuple[TensorInfo, ...], tuple[TensorInfo, ...], Sequence[Fact]]


def load(source: ModelSource, *, max_memory: int = DEFAULT_MAX_MEMORY, key: bytes | str | None = None) -> "Model":
    """Read a model from a path or from bytes. It loads even if some of its operators cannot run.

    `max_memory` bounds the bytes that its compressed and external weights may unpack to. A file that cannot be read
    raises `InvalidModelError`. `key` opens an encrypted file: its raw bytes, or a str of hexadecimal. A plain file
    ignores it.
    """
    hidden = None if key is None else Key(key)
    del key  # Some tracebacks show each frame's variables.
    file = read_file(source, max_memory, hidden)
    return Model(graph_of(file), file.paths)


class Model:
    """An immutable model, made by `dotms.load` or a `Builder`."""

    def __init__(self, graph: Graph, _paths: Paths = NO_PATHS) -> None:
        self._file, self._graph = populate(graph)
        self._paths = _paths
        # Made on first use. `functools.cached_property` takes a lock, which a fork could leave taken for good.
        self._prepared: Graph | None = None
        self._interface: _Interface | None = None
        self._facts: dict[Inner, AnyFact] | None = None
        self._nodes: tuple[Node, ...] | None = None
        self._tensors: Tensors | None = None

    def __reduce__(self) -> tuple[type["Model"], tuple[Graph]]:
        return Model, (self._file,)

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

    @property
    def nodes(self) -> tuple["Node", ...]:
        """In the file's order, with those that cannot run."""
        from dotms._parts import nodes_of

        if self._nodes is None:
            self._nodes = nodes_of(self._file, self)
        return self._nodes

    @property
    def tensors(self) -> Mapping[str, "Tensor"]:
        """By name: inputs, constants and computed tensors. If a name repeats, the second is listed as `name#2`."""
        return self._named()

    def extract(
        self, inputs: Sequence["str | Tensor"] | None = None, outputs: Sequence["str | Tensor"] | None = None
    ) -> "Model":
        """The part that computes `outputs` from `inputs`: tensors, their names, or the names of their nodes.

        `outputs` default to the model's. After `inputs` come those of the model's own that the part still needs.
        """
        from dotms._write.edits import extracted

        model = self._without_dataflow()
        first, last = (list(map(model._named().find, _listed(given))) for given in (inputs, outputs))
        return edited(extracted(editable_graph(model), first, last, model._all_facts()), model)

    def with_values(self, values: Mapping[str, npt.ArrayLike]) -> "Model":
        """A copy in which the named tensors are these constants. They keep their dtypes and their quantization.

        Floats for a quantized weight make it a float one. An input that gets a value is an input no more.
        """
        from dotms._write.contents import as_array, with_value
        from dotms._write.edits import with_constants

        model, constants = self._without_dataflow(), {}
        for name, value in values.items():
            tensor = model._named().find(name)
            fact = None if tensor.is_constant else model._fact(tensor)
            dtype = fact.dtype if isinstance(fact, Fact) else tensor.dtype
            array = as_array(value, f"the value for {name!r}", narrows=dtype is None)
            constants[tensor] = with_value(tensor, array, dtype, model._readers(tensor))
        return edited(with_constants(editable_graph(model), constants), model)

    def to_bytes(self) -> bytes:
        """The file that `save` writes."""
        from dotms._write.graph import encode_graph

        return b"".join(encode_graph(writable_graph(self)).pieces())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the current schema, whole or not at all, with its weights inside and not encrypted.

        It refuses to overwrite a file that the model came from.
        """
        from dotms._write.atomic import write_whole
        from dotms._write.graph import encode_graph

        target = Path(path)
        sources = (source for source in (self._paths.model, *self._paths.weights) if source and source.exists())
        if os.path.exists(target) and any(map(target.samefile, sources)):
            raise InputError(f"the model came from {str(target)!r}; save it under another name")
        encoded = encode_graph(writable_graph(self))
        try:
            write_whole(target, lambda stream: stream.writelines(encoded.pieces()), is_durable=True)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write {str(target)!r}: {getattr(error, 'strerror', error)}") from None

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

    def _named(self) -> "Tensors":
        from dotms._parts import Tensors

        if self._tensors is None:
            self._tensors = Tensors(self._file, self)
        return self._tensors

    def _without_dataflow(self) -> "Model":
        """Loops of Switch and Merge are cycles, which no cut can follow."""
        return Model(writable_graph(self), self._paths) if is_dataflow(self._graph) else self

    def _all_facts(self) -> dict[Inner, AnyFact]:
        if self._facts is None:
            try:
                known = infer_graph(prepared_graph(self), self._described()[2], lenient=True).facts
            except Error:  # Its tensors still have what they declare.
                known = [dict(zip(self._graph.inputs, map(declared_fact, self._graph.inputs), strict=True))]
            self._facts = {tensor: fact for facts in known for tensor, fact in facts.items()}
        return self._facts

    # What a `Tensor` asks its owner.

    def _latest(self, tensor: Inner) -> Inner:
        return tensor

    def _fact(self, tensor: Inner) -> AnyFact | None:
        return self._all_facts().get(tensor)

    def _readers(self, tensor: Inner) -> list[InnerNode]:
        return [node for node in self._file.nodes if tensor in node.inputs]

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


def file_graph(model: Model) -> Graph:
    """The file's graph, with its primitives as they were written."""
    return model._file


def stored_graph(model: Model) -> Graph:
    """The file's graph, with operators."""
    return model._graph


def writable_graph(model: Model) -> Graph:
    """The file's graph, in a form that the current schema can hold."""
    from dotms._write.modernize import is_outdated, modernized

    return modernized(model._graph) if is_outdated(model._graph) else model._file


def editable_graph(model: Model, *, modernizes: bool = False) -> Graph:
    """The file's graph, such that its meaning does not rest on the shapes that it declares."""
    from dotms._write.annotate import with_stated_axes

    return with_stated_axes(writable_graph(model) if modernizes else model._file, model._graph)


def source_files(model: Model) -> Paths:
    return model._paths


def edited(graph: Graph, source: Model | None, borrowed: Sequence[Inner] = ()) -> Model:
    """A model of a changed graph. It must pass inference, as far as its operators can run."""
    from dotms._write.annotate import annotated, declared_facts
    from dotms._write.contents import require_same_axes

    draft = Model(graph)
    require_same_axes([*borrowed, *(source._file.tensors if source else ())], draft._file.tensors)
    facts = declared_facts(prepared_graph(draft), checks=True)
    return Model(annotated(draft._file, draft._graph, facts), source._paths if source else NO_PATHS)


def _listed(given: "Sequence[str | Tensor] | None") -> "Sequence[str | Tensor]":
    return () if given is None else given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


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


def as_shape(name: str, shape: Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise InputError(f"the shape of input {name!r} must be a sequence of integers, not {shape!r}") from None
    if min(sizes, default=0) < -1:
        raise InputError(f"the shape of input {name!r} has a negative size: {list(sizes)}")
    return sizes
