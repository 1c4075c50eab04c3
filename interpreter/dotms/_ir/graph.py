"""The immutable model: subgraphs of nodes over tensors, and the release that wrote them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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
