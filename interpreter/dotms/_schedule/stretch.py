"""Find how far the shapes at one point of a subgraph carry."""

from collections.abc import Sequence

from dotms._facts import AnyFact, Fact, Opaque
from dotms._graph import Node, Subgraph
from dotms._infer.node import facts_of, infer_node
from dotms._job import Job
from dotms._ops.control import Call
from dotms._tensor import Tensor


def infer_stretch(subgraph: Subgraph, start: int, known: dict[Tensor, AnyFact]) -> tuple[list[Job], int]:
    """Add to `known` up to the next pivot. Returns the nodes that must run, and the pivot's position or the end."""
    jobs: list[Job] = []
    for position in range(start, len(subgraph.nodes)):
        node = subgraph.nodes[position]
        inputs = facts_of(node.inputs, known)
        outputs = infer_node(node, inputs)
        if _is_pivot(node, inputs, outputs):
            return jobs, position
        known.update(zip(node.outputs, outputs, strict=True))
        if not node.op.is_pure or not all(map(_has_value, outputs)):
            jobs.append(Job(node, inputs, outputs, position))
    return jobs, len(subgraph.nodes)


def _has_value(fact: AnyFact) -> bool:
    return isinstance(fact, Fact) and fact.value is not None


def _is_pivot(node: Node, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact]) -> bool:
    if isinstance(node.op, Call) or any(not _has_value(inputs[i]) for i in node.op.value_inputs if i < len(inputs)):
        return True
    return any(isinstance(fact, Opaque) or (isinstance(fact, Fact) and not fact.is_static) for fact in outputs)
