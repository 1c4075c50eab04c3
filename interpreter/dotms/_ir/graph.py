"""The immutable model: subgraphs of nodes over tensors, and the release that wrote them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, TypeAlias, TypeVar

from dotms._errors import Error
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor

Schema: TypeAlias = Literal["current", "v0"]

VERSION_PREFIX = "MindSpore Lite "


@dataclass(frozen=True, slots=True)
class Origin:
    schema: Schema
    has_1_0_layout: bool  # No identifier and no subgraphs: a few v0 defaults were different then.
    name: str
    version: str
    framework: int

    @property
    def release(self) -> tuple[int, ...]:
        """The version as three numbers, read as the official runtime does: 2.3.0rc1 is 2.3.0.

        Empty, which is older than any release, if the text does not start with the product's name.
        """
        if not self.version.startswith(VERSION_PREFIX):
            return ()
        parts = [*self.version.removeprefix(VERSION_PREFIX).split(".", 3), "", ""][:3]
        return tuple(int(digits[0]) if (digits := re.match("[0-9]{1,9}", part)) else 0 for part in parts)


_Error = TypeVar("_Error", bound=Error)


class QuantType(IntEnum):
    NONE = 0
    WEIGHT = 4
    ALL = 5
    DYNAMIC = 6


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    name: str
    op: Operator
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    quant_type: QuantType = QuantType.NONE

    def blame(self, error: _Error, inputs: Iterable[object] = ()) -> _Error:
        """The same error, with this node and the facts of its inputs in front."""
        given = ", ".join(map(str, inputs))
        return type(error)(f"node {self.name!r} ({self.op.name}){given and f' with inputs {given}'}: {error}")


@dataclass(frozen=True, slots=True, eq=False)
class Subgraph:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    nodes: tuple[Node, ...]

    @property
    def tensors(self) -> Iterator[Tensor]:
        """With repeats."""
        yield from self.inputs
        for node in self.nodes:
            yield from node.inputs + node.outputs
        yield from self.outputs


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """Running starts in subgraph 0. Once prepared, its results are the model's `outputs`, by position."""

    origin: Origin
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    subgraphs: tuple[Subgraph, ...]

    @property
    def nodes(self) -> Iterator[Node]:
        return (node for subgraph in self.subgraphs for node in subgraph.nodes)

    @property
    def tensors(self) -> list[Tensor]:
        inner = (tensor for subgraph in self.subgraphs for tensor in subgraph.tensors)
        return list(dict.fromkeys((*self.inputs, *inner, *self.outputs)))

    def with_nodes(self, replacements: Callable[[Node], Iterable[Node]]) -> "Graph":
        subgraphs = (
            replace(subgraph, nodes=tuple(new for node in subgraph.nodes for new in replacements(node)))
            for subgraph in self.subgraphs
        )
        return replace(self, subgraphs=tuple(subgraphs))

    def with_tensors(self, new: Mapping[Tensor, Tensor]) -> "Graph":
        def swapped(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tensors if new.keys().isdisjoint(tensors) else tuple(new.get(tensor, tensor) for tensor in tensors)

        def with_swapped(node: Node) -> Node:
            ends = swapped(node.inputs), swapped(node.outputs)
            return node if ends == (node.inputs, node.outputs) else Node(node.name, node.op, *ends, node.quant_type)

        if not new:
            return self
        subgraphs = (
            Subgraph(sub.name, swapped(sub.inputs), swapped(sub.outputs), tuple(map(with_swapped, sub.nodes)))
            for sub in self.subgraphs
        )
        return Graph(self.origin, swapped(self.inputs), swapped(self.outputs), tuple(subgraphs))
