"""Find how far the shapes at one point of a subgraph carry."""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from dotms._infer.node import infer_node
from dotms._ir.dtypes import STRING
from dotms._ir.facts import SMALL, AnyFact, Fact, Opaque, fact_of
from dotms._ir.graph import Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import Call
from dotms._runtime.state import Job


class Stretcher:
    """Layers that differ only in their weights are inferred once per stretch, since new shapes must plan fast."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._nodes = subgraph.nodes
        kinds: dict[Hashable, int] = {}
        self._kinds = [kinds.setdefault(_kind(node), len(kinds)) for node in subgraph.nodes]
        self._constants = {t: fact_of(t.value) for node in subgraph.nodes for t in node.inputs if t.value is not None}

    def infer(self, start: int, known: dict[Tensor, AnyFact]) -> tuple[list[Job], int]:
        """Add to `known` up to the next pivot. Returns the nodes that must run, and the pivot's position or the end."""
        jobs: list[Job] = []
        seen: dict[Hashable, tuple[AnyFact, ...]] = {}
        for position in range(start, len(self._nodes)):
            node = self._nodes[position]
            inputs = [known.get(tensor) or self._constants[tensor] for tensor in node.inputs]
            key = (self._kinds[position], *[_identity(known[tensor]) for tensor in node.inputs if tensor.value is None])
            if (outputs := seen.get(key)) is None:
                outputs = infer_node(node, inputs)
                if _is_pivot(node, inputs, outputs):
                    return jobs, position
                if all(map(_is_bare, outputs)):
                    seen[key] = outputs
            known.update(zip(node.outputs, outputs, strict=True))
            if not node.op.is_pure or not all(map(_has_value, outputs)):
                jobs.append(Job(node, inputs, outputs, position, key))
        return jobs, len(self._nodes)


def _kind(node: Node) -> Hashable:
    """Equal for nodes whose inference reads the same of their constants: a large one's values only as a value input."""

    def constant(position: int, tensor: Tensor) -> Hashable:
        value = tensor.value
        if not isinstance(value, np.ndarray) or value.dtype == STRING or len(node.inputs) == 1:
            return None if value is None else tensor
        if value.size <= SMALL:
            return value.dtype, value.shape, value.tobytes()
        return tensor if position in node.op.value_inputs else (value.dtype, value.shape)

    return node.op, len(node.outputs), *itertools.starmap(constant, enumerate(node.inputs))


def _is_bare(fact: AnyFact) -> bool:
    return type(fact) is Fact and fact.is_bare


def _identity(fact: AnyFact) -> Hashable:
    return (fact.dtype, fact.shape) if type(fact) is Fact and fact.is_bare else id(fact)


def _has_value(fact: AnyFact) -> bool:
    return isinstance(fact, Fact) and fact.has_value


def _is_pivot(node: Node, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact]) -> bool:
    if isinstance(node.op, Call) or any(not _has_value(inputs[i]) for i in node.op.value_inputs if i < len(inputs)):
        return True
    return any(isinstance(fact, Opaque) or (isinstance(fact, Fact) and not fact.is_static) for fact in outputs)
