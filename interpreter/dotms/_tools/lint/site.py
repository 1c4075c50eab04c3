"""What a rule may ask about a node. A question that has no answer yet raises `Undetermined`, and the rule is silent."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dotms._ir.dims import Undetermined
from dotms._ir.dtypes import Array, dtype_name
from dotms._ir.facts import AnyFact, Fact, Opaque, fact_of
from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Tensor
from dotms._write.primitives import attributes_of


class Wiring:
    """The file's graph, and how its nodes are joined."""

    def __init__(self, graph: Graph, release: str) -> None:
        self.graph, self.release = graph, release
        self.inputs, self.outputs = set(graph.inputs), set(graph.outputs)
        self.subgraph_of = {node: index for index, sub in enumerate(graph.subgraphs) for node in sub.nodes}
        self.operators = {node.op.name for node in graph.nodes}
        self.writers = {tensor: node for node in graph.nodes for tensor in node.outputs}
        self.readers: dict[Tensor, list[Node]] = defaultdict(list)
        self.parameters: dict[Tensor, list[Tensor]] = defaultdict(list)
        """Those that a tensor is passed as."""
        self.callers: dict[int, set[int]] = defaultdict(set)
        self._callees: dict[int, set[int]] = defaultdict(set)
        self.memo: dict[str, Any] = {}
        """For what a rule works out once for the whole graph."""
        self._attributes: dict[int, Mapping[str, Any]] = {}
        for node in graph.nodes:
            for tensor in node.inputs:
                self.readers[tensor].append(node)
            if (callee := self._callee(node)) is not None:
                self.callers[callee].add(self.subgraph_of[node])
                self._callees[self.subgraph_of[node]].add(callee)
                for argument, parameter in zip(node.inputs, graph.subgraphs[callee].inputs, strict=False):
                    self.parameters[argument].append(parameter)

    def attributes(self, node: Node) -> Mapping[str, Any]:
        if id(node.op) not in self._attributes:
            self._attributes[id(node.op)] = attributes_of(node.op)
        return self._attributes[id(node.op)]

    def _callee(self, node: Node) -> int | None:
        """The subgraph that a PartialFusion binds."""
        index = self.attributes(node).get("sub_graph_index", -1) if node.op.name == "PartialFusion" else -1
        return int(index) if 0 <= index < len(self.graph.subgraphs) else None

    def callees(self, subgraph: int) -> set[int]:
        return self._callees[subgraph]

    def is_in_loop(self, subgraph: int) -> bool:
        if (key := f"loop {subgraph}") not in self.memo:
            reached: set[int] = set()
            pending = self.callees(subgraph)
            while pending:
                reached |= pending
                pending = {index for caller in pending for index in self.callees(caller)} - reached
            self.memo[key] = subgraph in reached
        return bool(self.memo[key])


@dataclass(frozen=True, slots=True)
class Site:
    """One node, with what is inferred of its tensors or what they held in a run."""

    wiring: Wiring
    node: Node
    known: Callable[[Tensor], AnyFact | None]
    is_valid: bool = True
    """False if inference did not get through the node, so that its inputs may be anything."""

    def __getitem__(self, attribute: str) -> Any:
        """As the file has it. An enumeration gives its name."""
        attributes = self.wiring.attributes(self.node)
        if attribute not in attributes:
            raise Undetermined
        return getattr(attributes[attribute], "name", attributes[attribute])

    @property
    def op(self) -> str:
        return self.node.op.name

    @property
    def count(self) -> int:
        """Of its inputs."""
        return len(self.node.inputs)

    @property
    def subgraph(self) -> int:
        return self.wiring.subgraph_of[self.node]

    @property
    def readers(self) -> Iterator[Node]:
        return (reader for tensor in self.node.outputs for reader in self.wiring.readers.get(tensor, ()))

    @property
    def x(self) -> Fact:
        return self.input(0)

    @property
    def y(self) -> Fact:
        if not self.node.outputs:
            raise Undetermined
        return self.fact(self.node.outputs[0])

    @property
    def dtype(self) -> str:
        """Of its first input."""
        return dtype_name(self.x.dtype)

    def tensor(self, position: int) -> Tensor:
        if not 0 <= position < self.count:
            raise Undetermined
        return self.node.inputs[position]

    def any_fact(self, tensor: Tensor) -> AnyFact:
        if not self.is_valid:
            raise Undetermined
        return (self.known(tensor) if tensor.data is None else fact_of(tensor.data)) or Opaque()

    def fact(self, tensor: Tensor) -> Fact:
        if not isinstance(fact := self.any_fact(tensor), Fact):
            raise Undetermined
        return fact

    def input(self, position: int) -> Fact:
        return self.fact(self.tensor(position))

    def array(self, position: int) -> Array:
        return self.input(position).array()

    def ints(self, position: int) -> tuple[int, ...]:
        return tuple(self.array(position).astype("int64").ravel().tolist())

    def number(self, position: int) -> float:
        """An input's first element."""
        if not (array := self.array(position)).size:
            raise Undetermined
        return float(array.flat[0])

    def sizes(self, attribute: str, count: int, default: int) -> tuple[int, ...]:
        """A list that the file may leave out."""
        given = tuple(self[attribute] or ())
        return given[:count] if len(given) >= count else (default,) * count

    def at(self, node: Node) -> "Site":
        return Site(self.wiring, node, self.known, self.is_valid)
