"""Cut a graph into segments: the longest runs of nodes whose shapes follow from what is known at their start.

A segment ends at a graph break. That is a call, a node whose output shape depends on its data, or a node that needs
the value of a computed tensor, such as a Reshape whose shape comes from data. The next segment starts at a site. Its
plan depends only on the signatures of the tensors that are alive there.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dotms._infer.node import infer_node
from dotms._ir.dims import unknown
from dotms._ir.dtypes import STRING, DType
from dotms._ir.facts import SMALL, AnyFact, ClosureFact, Fact, ListFact, Opaque, TracedFact, fact_of, shapes_fitting
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._ir.tracing import memo_key
from dotms._ir.values import Pattern, Sizes, TensorList, Value
from dotms._ir.weights import Weight
from dotms._ops.control.calls import Call
from dotms._runtime.backend import Loop, Notes
from dotms._runtime.state import Job, Resolver
from dotms._runtime.steps import Step

_MOST_SIZES = 16  # In one tensor: enough for the paddings of any usual rank.


class Need(IntEnum):
    """What a plan reads of a live tensor, beside its dtype and shape."""

    NOTHING = 0
    SIZES = 1  # Its elements, if they are a few integers: some later shape depends on them.
    VALUE = 2  # Its elements, if they are not many: the first node's shapes depend on them.


class ArraySignature(NamedTuple):
    dtype: DType
    shape: Sizes
    elements: Sizes | bytes | None = None


class ListSignature(NamedTuple):
    dtype: DType | None
    element_shape: Pattern
    is_blank: bool
    slot_shape: Sizes | None  # Only a native loop relies on it.


Signature = ArraySignature | ListSignature | None


def signature_of(value: Value, need: Need = Need.NOTHING) -> Signature:
    if type(value) is not np.ndarray:
        return (
            ListSignature(value.dtype, value.common_shape, value.is_blank, value.slot_shape)
            if isinstance(value, TensorList)
            else None
        )
    elements: Sizes | bytes | None = None
    if need and value.dtype.kind == "i" and value.size <= _MOST_SIZES:
        elements = tuple(value.ravel().tolist())
    elif need is Need.VALUE and value.dtype != STRING and value.size <= SMALL:
        elements = value.tobytes()
    return tuple.__new__(ArraySignature, (value.dtype, value.shape, elements))  # Twice as fast as the constructor.


def fact_for(signature: Signature) -> AnyFact:
    """All that holds for every value with this signature."""
    match signature:
        case ArraySignature(dtype, shape, bytes(data)):
            return Fact(dtype, shape, np.frombuffer(data, dtype).reshape(shape))
        case ArraySignature(dtype, shape, tuple(sizes)):
            return Fact.of_dims(dtype, np.fromiter(sizes, object, len(sizes)).reshape(shape))
        case ArraySignature(dtype, shape):
            return Fact(dtype, shape)
        case ListSignature(dtype, element_shape, is_blank):
            return ListFact(dtype, shapes_fitting(element_shape), unknown(), is_blank)
    return ClosureFact()


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    subgraph: int
    position: int
    live: tuple[Tensor, ...]
    needs: tuple[Need, ...]


class Outline:
    """What all plans of one subgraph share."""

    def __init__(self, subgraph: Subgraph, index: int) -> None:
        self.subgraph, nodes = subgraph, subgraph.nodes
        self.entry = Site(index, 0, subgraph.inputs, (Need.NOTHING,) * len(subgraph.inputs))
        self.last_reads = {tensor: position for position, node in enumerate(nodes) for tensor in node.inputs}
        self.last_reads.update(dict.fromkeys(subgraph.outputs, len(nodes)))
        kinds: dict[Hashable, int] = {}
        self._kinds = [kinds.setdefault(_kind(node), len(kinds)) for node in nodes]
        self._constants = {t: fact_of(t.data) for node in nodes for t in node.inputs if t.data is not None}
        self._sizing = _sizing_tensors(nodes)
        self._sites: dict[int, Site] = {}

    def infer(self, start: int, known: dict[Tensor, AnyFact]) -> tuple[list[Job], int]:
        """Add to `known` up to the next graph break. Returns the nodes that must run, and where they end.

        Layers that differ only in their weights are inferred once.
        """
        nodes = self.subgraph.nodes
        jobs: list[Job] = []
        seen: dict[Hashable, tuple[AnyFact, ...]] = {}
        for position in range(start, len(nodes)):
            node = nodes[position]
            inputs = [known.get(tensor) or self._constants[tensor] for tensor in node.inputs]
            key = (
                self._kinds[position],
                *[_identity(known[tensor]) for tensor in node.inputs if not tensor.is_constant],
            )
            if (outputs := seen.get(key)) is None:
                if lacks_values(node, inputs):
                    return jobs, position
                outputs = infer_node(node, inputs)
                if isinstance(node.op, Call) or not all(map(_is_sized, outputs)):
                    return jobs, position
                if all(type(fact) is Fact and fact.is_bare for fact in outputs):
                    seen[key] = outputs
            known.update(zip(node.outputs, outputs, strict=True))
            if not node.op.is_pure or not all(map(_has_value, outputs)):
                jobs.append(Job(node, inputs, outputs, position, key))
        return jobs, len(nodes)

    def facts(self, node: Node, known: dict[Tensor, AnyFact]) -> list[AnyFact]:
        return [known.get(tensor) or self._constants[tensor] for tensor in node.inputs]

    def site(self, position: int, made: Iterable[Tensor], *, reads_values: bool) -> Site:
        """`made` has at least the tensors that are alive before the node at `position`."""
        if position not in self._sites:
            live = tuple(tensor for tensor in made if self.last_reads.get(tensor, -1) >= position)
            first = {tensor for node in self.subgraph.nodes[position : position + 1] for tensor in _value_inputs(node)}
            needs = (Need.VALUE if tensor in first else Need(tensor in self._sizing) for tensor in live)
            site = Site(self.entry.subgraph, position, live, tuple(n if reads_values else Need.NOTHING for n in needs))
            self._sites.setdefault(position, site)
        return self._sites[position]


class Version:
    """A graph that has been optimized for one pattern of input shapes."""

    def __init__(self, graph: Graph, notes: Notes) -> None:
        self.graph, self.notes = graph, notes
        self.outlines = [Outline(subgraph, index) for index, subgraph in enumerate(graph.subgraphs)]


@dataclass(slots=True, eq=False)
class Segment:
    version: Version
    subgraph: Subgraph
    constants: dict[Tensor, Value]  # Known values that the steps, or what follows them, take from the frame.
    steps: Sequence[Step]
    pivot: Node | None  # A node at the break that the executor runs itself.
    spent: Sequence[Tensor]  # Its inputs that nothing reads after it.
    following: Site | None  # None at the end of the subgraph.
    peak_bytes: int
    overhead_bytes: int  # Of Python's own objects for its values.
    traced: dict[Tensor, TracedFact] = field(default_factory=dict)  # Constants that a template fills in.
    resolver: Resolver | None = None
    direct: Callable[..., list[np.ndarray]] | None = None  # If it is the whole graph, a way to run it with no frame.
    loop: Loop | None = None
    may_loop: bool = True

    @property
    def nbytes(self) -> int:
        """About what it takes to keep it."""
        return 2048 + sum(step.kernel.nbytes for step in self.steps) + (self.loop.nbytes if self.loop else 0)


def lacks_values(node: Node, inputs: Sequence[AnyFact]) -> bool:
    return any(not _has_value(inputs[i]) for i in node.op.value_inputs if i < len(inputs))


def _value_inputs(node: Node) -> list[Tensor]:
    return [node.inputs[i] for i in node.op.value_inputs if i < len(node.inputs)]


def _sizing_tensors(nodes: Sequence[Node]) -> set[Tensor]:
    """Those whose values may decide a shape."""
    found: set[Tensor] = set()
    for node in reversed(nodes):
        is_passed_on = node.op.reads_elements and not found.isdisjoint(node.outputs)
        found.update(node.inputs if is_passed_on else _value_inputs(node))
    return found


def _kind(node: Node) -> Hashable:
    """Equal for nodes whose inference reads the same of their constants: a large one's values only as a value input."""

    def constant(position: int, tensor: Tensor) -> Hashable:
        value = tensor.data
        if isinstance(value, Weight) and len(node.inputs) > 1:
            return tensor if position in node.op.value_inputs else (value.dtype, value.shape)
        if not isinstance(value, np.ndarray) or value.dtype == STRING or len(node.inputs) == 1:
            return None if value is None else tensor
        if value.size <= SMALL:
            return value.dtype, value.shape, value.tobytes()
        return tensor if position in node.op.value_inputs else (value.dtype, value.shape)

    return node.op, len(node.outputs), *itertools.starmap(constant, enumerate(node.inputs))


def _identity(fact: AnyFact) -> Hashable:
    return (fact.dtype, memo_key(fact.shape)) if type(fact) is Fact and fact.is_bare else id(fact)  # type: ignore[arg-type]


def _has_value(fact: AnyFact) -> bool:
    return isinstance(fact, Fact) and fact.has_value


def _is_sized(fact: AnyFact) -> bool:
    return fact.is_static if isinstance(fact, Fact) else not isinstance(fact, Opaque)
