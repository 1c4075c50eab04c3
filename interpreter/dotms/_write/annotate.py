"""Store inferred dtypes and shapes on a graph's computed tensors, for viewers and the official runtime."""

from collections.abc import Mapping
from dataclasses import replace

from dotms._errors import UnsupportedError
from dotms._infer.graph import infer_graph
from dotms._infer.inputs import input_facts
from dotms._ir.facts import AnyFact, Fact, ListFact
from dotms._ir.graph import Graph, Node
from dotms._ir.limits import MAX_RANK
from dotms._ir.tensor import Tensor
from dotms._ops.math.ranking import TopKFusion
from dotms._ops.special import Unsupported
from dotms._write.primitives import with_attributes
from dotms._write.tensors import list_header, stored_dims


def declared_facts(prepared: Graph, *, checks: bool = False) -> dict[Tensor, AnyFact]:
    """For the declared input shapes, as far as inference gets. If it `checks`, a node that must fail is an error."""
    inputs = input_facts(prepared.inputs, [tensor.dims for tensor in prepared.inputs])
    inference = infer_graph(prepared, inputs, lenient=not checks)
    if isinstance(inference.error, UnsupportedError) and any(isinstance(n.op, Unsupported) for n in prepared.nodes):
        return declared_facts(prepared)  # Such a model is still worth saving.
    if inference.error:
        raise inference.error
    return {tensor: fact for known in inference.facts for tensor, fact in known.items()}


def annotated(graph: Graph, populated: Graph, facts: Mapping[Tensor, AnyFact]) -> Graph:
    """`populated` is the same graph with operators. A tensor that has no fact keeps what it declares."""
    graph = with_stated_axes(graph, populated)
    kept = set(graph.inputs)
    for node in populated.nodes:  # Their declared shapes decide that an axis of 0 means the first.
        if isinstance(node.op, TopKFusion) and node.op.axis == 0 and graph.origin.release[:1] == (1,):
            kept.update(node.inputs[:1] + node.outputs[:1])
    return graph.with_tensors({t: declaring(t, fact) for t, fact in facts.items() if t not in kept})


def with_stated_axes(graph: Graph, populated: Graph) -> Graph:
    """Releases 1.x wrote 0 for TopKFusion's last axis, which the official runtime now takes for the first."""
    axes = {node.outputs: node.op.axis for node in populated.nodes if isinstance(node.op, TopKFusion)}

    def stated(node: Node) -> list[Node]:
        return [replace(node, op=with_attributes(node.op, axis=axes[node.outputs])) if node.outputs in axes else node]

    return graph.with_nodes(stated) if axes else graph


def declaring(tensor: Tensor, fact: AnyFact) -> Tensor:
    stored = {name: value for name, value in tensor.stored.items() if name != "data_type"}
    if isinstance(fact, ListFact) and "data" not in stored:
        return replace(tensor, is_list=True, stored=stored | {"data": list_header(fact.dtype, fact.element_shape, 0)})
    if isinstance(fact, Fact) and fact.rank <= MAX_RANK and not tensor.is_list:
        return replace(tensor, dtype=fact.dtype, dims=stored_dims(fact.shape), stored=stored)
    return tensor
