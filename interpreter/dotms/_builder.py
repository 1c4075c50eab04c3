"""Make a model from nothing, or rewrite one."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from dotms._errors import InputError
from dotms._ir.dtypes import FLOAT32, INT8, STRING, DType, is_storable
from dotms._ir.facts import AnyFact
from dotms._ir.graph import VERSION_PREFIX, Graph, Node, Origin, QuantType, Subgraph
from dotms._ir.limits import MAX_RANK
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor as Inner
from dotms._model import Model, as_shape, editable_graph, edited
from dotms._ops.registry import OPERATORS
from dotms._parts import Tensor
from dotms._write.contents import as_array, new_constant, with_quantization
from dotms._write.edits import in_order, is_tail_call, pruned
from dotms._write.primitives import make_primitive, suggestion

Operand: TypeAlias = Tensor | npt.ArrayLike
_NEW = Origin("current", False, "", f"{VERSION_PREFIX}2.0.0", 0)  # The version settles the weights' channel axes.


@dataclass(slots=True)
class _Function:
    name: str
    inputs: list[Inner] = field(default_factory=list)
    outputs: list[Inner] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)


class Builder:
    """Makes a new model, or a changed copy of `model`.

    Each operator of the schema is a method: `g.Softmax(x, axis=[-1])` is `g.node("Softmax", x, axis=[-1])`. Where a
    method takes a tensor, one of `model` will do. Those that change a tensor also take its name.
    """

    def __init__(self, model: Model | None = None) -> None:
        if model is not None and not isinstance(model, Model):
            raise InputError(f"expected a Model, from `dotms.load`, not {type(model).__name__}")
        self._source = model
        graph = (
            editable_graph(model, modernizes=True) if model else Graph(_NEW, (), (), (Subgraph("main", (), (), ()),))
        )
        self._origin, self._outputs = graph.origin, list(graph.outputs)
        self._functions = [_Function(s.name, list(s.inputs), list(s.outputs), list(s.nodes)) for s in graph.subgraphs]
        self._main = self._open = self._functions[0]
        self._main.inputs = list(graph.inputs)
        self._changed = {tensor: tensor for tensor in graph.tensors}  # Nodes name a tensor by its first form.
        self._named = {node.name: node.outputs[0] for node in reversed(list(graph.nodes)) if node.outputs}
        self._named |= {tensor.name: tensor for tensor in reversed((*graph.inputs, *graph.outputs, *graph.tensors))}
        self._replaced: dict[Inner, Inner] = {}
        self._borrowed: list[Inner] = []  # The weights of other models.
        self._new_outputs: set[Inner] = set()
        self._draft: tuple[Model, dict[Inner, Inner]] | None = None

    def input(self, name: str, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Tensor:
        """Add an input of the model. -1 leaves a size open."""
        tensor = self._add(Inner(self._free(name), _dtype(dtype), _dims(name, shape)))
        self._main.inputs.append(tensor)
        return Tensor(tensor, self)

    def constant(self, value: npt.ArrayLike, name: str | None = None) -> Tensor:
        """A copy of an array. Python's numbers become int32 and float32."""
        name = self._fresh("constant") if name is None else self._free(name)
        return Tensor(self._add(new_constant(name, as_array(value, f"constant {name!r}"))), self)

    def node(self, op: str, /, *inputs: Operand, name: str | None = None, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and return its output: a `Tensor`, or a tuple of them unless `outputs` is 1.

        An input that is no `Tensor` becomes a constant. Attributes are as in `Node.attributes`, and an enumeration may
        be given by name. One that is left out has the schema's default, but `format` is NHWC.
        """
        primitive = make_primitive(op, attributes)
        if not isinstance(outputs, int) or outputs < 0:
            raise InputError(f"outputs must be a count, not {outputs!r}")
        name = self._fresh(op) if name is None else _checked_name(name)
        operands = tuple(self._operand(given, f"{name}/input_{i}") for i, given in enumerate(inputs))
        names = [name] if outputs == 1 else [f"{name}:{i}" for i in range(outputs)]
        results = tuple(self._add(Inner(self._fresh(each), FLOAT32)) for each in names)
        self._open.nodes.append(Node(name, primitive, operands, results))
        self._new_outputs.update(results)
        views = tuple(Tensor(tensor, self) for tensor in results)
        return views[0] if outputs == 1 else views

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if not op[:1].isupper():
            raise AttributeError(f"'Builder' object has no attribute {op!r}")
        return functools.partial(self.node, op)

    def subgraph(self, name: str) -> int:
        """Add a subgraph for `define` to fill. Returns its index, which a PartialFusion takes as `sub_graph_index`."""
        self._functions.append(_Function(_checked_name(name)))
        return len(self._functions) - 1

    def define(self, subgraph: int, parameters: int, body: Callable[..., Any]) -> tuple[Tensor, ...]:
        """Call `body` with so many new tensors. Its nodes go to the subgraph, and what it returns are the results."""
        if subgraph not in range(1, len(self._functions)) or (function := self._functions[subgraph]).outputs:
            raise InputError(f"there is no subgraph {subgraph!r} that is still to be defined")
        function.inputs = [self._add(Inner(self._fresh(f"{function.name}/{i}"), FLOAT32)) for i in range(parameters)]
        outer, self._open = self._open, function
        try:
            results = body(*(Tensor(tensor, self) for tensor in function.inputs))
        finally:
            self._open = outer
        results = results if isinstance(results, tuple | list) else [results]
        function.outputs = [self._operand(given, f"{function.name}/result") for given in results]
        return tuple(Tensor(tensor, self) for tensor in function.outputs)

    def replace(self, old: Tensor | str, new: Operand) -> None:
        """What read `old` reads `new` instead, apart from the nodes that make `new`. An output keeps its name."""
        before = self._successor(old)
        after = self._operand(new, f"{self._changed[before].name}/new")
        if after is before:
            return
        writers = {tensor: node for function in self._functions for node in function.nodes for tensor in node.outputs}
        sources = set(in_order([writers[after]] if after in writers else [], writers, set(writers.values())))

        def swapped(tensors: Sequence[Inner]) -> list[Inner]:
            return [after if tensor is before else tensor for tensor in tensors]

        if before in self._outputs and after not in (*self._outputs, *self._main.inputs):
            name = self._changed[before].name
            self._change(before, name=self._fresh(f"{name}/replaced"))
            self._change(after, name=name)
        home = next((f for f in self._functions if before in f.inputs or writers.get(before) in f.nodes), self._main)
        moved = [node for node in self._main.nodes if node in sources and self._is_new(node) and home is not self._main]
        self._main.nodes = [node for node in self._main.nodes if node not in moved]
        home.nodes += moved
        for function in self._functions:
            function.outputs = swapped(function.outputs)
            function.nodes = [
                replace(node, inputs=tuple(swapped(node.inputs)))
                if before in node.inputs and node not in sources
                else node
                for node in function.nodes
            ]
        self._outputs, self._replaced[before], self._draft = swapped(self._outputs), after, None

    def rename(self, tensor: Tensor | str, name: str) -> None:
        """Give a tensor a name that no other has."""
        if self._changed[found := self._find(tensor)].name != name:
            self._change(found, name=self._free(name))

    def set_shape(self, tensor: Tensor | str, shape: Sequence[int]) -> None:
        """Declare another shape for an input. -1 leaves a size open."""
        if (found := self._find(tensor)) not in self._main.inputs:
            raise InputError(f"tensor {found.name!r} is not an input; the shapes of the others are inferred")
        self._change(found, dims=_dims(found.name, shape))

    def set_quantization(
        self,
        tensor: Tensor | str,
        quantization: Quantization | None,
        *,
        dtype: npt.DTypeLike | None = None,
        bits: int | None = None,
    ) -> None:
        """Say what a tensor's integers stand for. They themselves stay as they are.

        `dtype` is for a node's output, and is int8 unless it was quantized before. `bits` packs a constant.
        """
        now = self._changed[found := self._find(tensor)]
        is_integer = now.dtype is not None and now.dtype.kind in "iu"
        if not now.is_constant and found not in self._main.inputs and quantization:
            now = replace(now, dtype=_dtype(dtype) if dtype else now.dtype if is_integer else INT8)
        if quantization and (now.dtype is None or now.dtype.kind not in "iu"):
            raise InputError(f"tensor {now.name!r} holds no integers, so it cannot have a quantization")
        self._changed[found], self._draft = with_quantization(now, quantization, bits), None

    def build(self, *outputs: Tensor | str) -> Model:
        """The model, checked by inference. Without `outputs`, they are those of the model that was rewritten.

        Nodes that the outputs do not need are left out, and so is an input that was replaced and is no longer read.
        """
        chosen = list(map(self._successor, outputs)) or self._outputs
        if not chosen:
            raise InputError("name the model's outputs: build(y)")
        graph = self._graph(chosen)
        graph = pruned(graph, self._effects())
        used = {tensor for node in graph.nodes for tensor in node.inputs}.union(graph.outputs)
        inputs = tuple(tensor for tensor in graph.inputs if tensor in used or tensor not in self._replaced)
        main = replace(graph.subgraphs[0], inputs=inputs)
        graph = replace(graph, inputs=inputs, subgraphs=(main, *graph.subgraphs[1:]))
        return edited(self._finished(graph), self._source, self._borrowed)

    def _effects(self) -> list[Node]:
        """Nodes such as Assert, which are there for their own sake."""
        read = {tensor for node in self._main.nodes for tensor in node.inputs}.union(self._outputs, self._replaced)
        impure = (node for node in self._main.nodes if not OPERATORS.get(node.op.name, node.op).is_pure)
        return [node for node in impure if read.isdisjoint(node.outputs)]

    def _graph(self, outputs: Sequence[Inner]) -> Graph:
        call = next(filter(is_tail_call, self._main.nodes), None)
        self._main.outputs = list(call.outputs if call else outputs)
        subgraphs = (Subgraph(f.name, tuple(f.inputs), tuple(f.outputs), tuple(f.nodes)) for f in self._functions)
        return Graph(self._origin, tuple(self._main.inputs), tuple(outputs), tuple(subgraphs))

    def _finished(self, graph: Graph) -> Graph:
        dynamic = {tensor for node in graph.nodes if node.op.name == "DynamicQuant" for tensor in node.outputs}

        def marked(node: Node) -> list[Node]:
            if not self._is_new(node):
                return [node]
            quantized = [t for t in map(self._changed.__getitem__, node.inputs + node.outputs) if t.quantization]
            if not dynamic.isdisjoint(node.inputs):
                return [replace(node, quant_type=QuantType.DYNAMIC)]
            if not quantized or node.op.name == "QuantDTypeCast":
                return [node]
            return [
                replace(node, quant_type=QuantType.WEIGHT if all(t.is_constant for t in quantized) else QuantType.ALL)
            ]

        return graph.with_nodes(marked).with_tensors(self._changed)

    def _is_new(self, node: Node) -> bool:
        return not self._new_outputs.isdisjoint(node.outputs)

    def _add(self, tensor: Inner) -> Inner:
        self._changed[tensor] = self._named[tensor.name] = tensor
        self._draft = None
        return tensor

    def _change(self, tensor: Inner, **fields: Any) -> None:
        if self._named.get(name := self._changed[tensor].name) is tensor:
            del self._named[name]
        self._changed[tensor] = replace(self._changed[tensor], **fields)
        self._named[self._changed[tensor].name], self._draft = tensor, None

    def _free(self, name: str) -> str:
        if _checked_name(name) in self._named and self._changed[self._named[name]].name == name:
            raise InputError(f"there is already a tensor {name!r}")
        return name

    def _fresh(self, stem: str) -> str:
        name, number = stem, len(self._changed)
        while name in self._named:
            name, number = f"{stem}_{number}", number + 1
        return name

    def _operand(self, given: Operand, name: str) -> Inner:
        if not isinstance(given, Tensor):
            return self._add(new_constant(self._fresh(name), as_array(given, f"{name!r}")))
        if given._inner not in self._changed and given.is_constant and given._owner is not self._source:
            self._borrowed.append(given._now)
            self._changed[given._inner] = replace(given._now, name=self._fresh(given.name))
            self._named[self._changed[given._inner].name] = given._inner
        return self._successor(given)

    def _successor(self, given: Tensor | str) -> Inner:
        """The tensor, or what has replaced it."""
        found = self._find(given)
        while found in self._replaced:
            found = self._replaced[found]
        return found

    def _find(self, given: Tensor | str) -> Inner:
        if isinstance(given, Tensor) and given._inner in self._changed:
            return given._inner
        if isinstance(given, Tensor) and given._owner is not self._source:
            raise InputError(f"tensor {given.name!r} belongs to another model")
        name = given.name if isinstance(given, Tensor) else given  # An outdated model's tensors were made anew.
        if not isinstance(name, str) or name not in self._named:
            raise InputError(f"there is no tensor or node {name!r}{suggestion(str(name), self._named)}")
        return self._named[name]

    # What a `Tensor` asks its owner.

    def _latest(self, tensor: Inner) -> Inner:
        latest = self._changed[tensor]
        has_channels = latest.quantization and len(latest.quantization.records) > 1
        return self._drafted()[1].get(tensor, latest) if has_channels else latest

    def _fact(self, tensor: Inner) -> AnyFact | None:
        model, tensors = self._drafted()
        return model._fact(tensors.get(tensor, tensor))

    def _readers(self, tensor: Inner) -> list[Node]:
        model, tensors = self._drafted()
        return model._readers(tensors.get(tensor, tensor))

    def _drafted(self) -> tuple[Model, dict[Inner, Inner]]:
        """The graph so far as a model, and what each tensor is there."""
        if not self._draft:
            graph = self._graph(self._outputs or self._main.inputs)
            model = Model(self._finished(graph))
            self._draft = model, dict(zip(graph.tensors, model._file.tensors, strict=True))
        return self._draft


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name or name.encode(errors="replace").decode() != name:
        raise InputError(f"a name must be some text, not {name!r}")
    return name


def _dims(name: str, shape: Sequence[int]) -> tuple[int, ...]:
    if len(dims := as_shape(name, shape)) > MAX_RANK or max(dims, default=0) >= 2**31:
        raise InputError(f"a .ms file cannot hold the shape {list(dims)} of input {name!r}")
    return dims


def _dtype(given: npt.DTypeLike) -> DType:
    try:
        dtype = np.dtype(given)
    except (TypeError, ValueError):
        raise InputError(f"{given!r} is not a dtype") from None
    if not is_storable(dtype := STRING if dtype.kind in "SU" else dtype):
        raise InputError(f"a .ms file cannot hold the dtype {dtype}")
    return dtype
