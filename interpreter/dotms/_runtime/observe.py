"""Make inner tensors visible."""

from collections.abc import Sequence
from dataclasses import replace

from dotms._errors import InputError
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import is_tail_call
from dotms._ops.special import Observe


def find_tensors(graph: Graph, names: Sequence[str]) -> tuple[Tensor, ...]:
    """By their own names or, for a node's first output, by the node's."""
    nodes = [node for node in graph.nodes if node.outputs and not is_tail_call(node)]
    tensors = [*graph.outputs, *graph.inputs, *(t for node in nodes for t in (*node.outputs, *node.inputs))]
    known = {node.name: node.outputs[0] for node in reversed(nodes)} | {t.name: t for t in reversed(tensors)}
    for name in names:
        if name not in known:
            import difflib

            similar = " or ".join(map(repr, difflib.get_close_matches(name, known)))
            raise InputError(f"the model has no tensor or node {name!r}{similar and f'; did you mean {similar}?'}")
    return tuple(known[name] for name in names)


def watching(graph: Graph, tensors: Sequence[Tensor]) -> Graph:
    """The graph with an Observe node, keyed by its position in `tensors`, wherever one of them gets a value."""
    keys = {tensor: key for key, tensor in enumerate(tensors)}

    def observers(made: Sequence[Tensor]) -> list[Node]:
        return [Node(tensor.name, Observe(keys[tensor]), (tensor,), ()) for tensor in made if tensor in keys]

    def watched(subgraph: Subgraph) -> Subgraph:
        nodes = observers(subgraph.inputs)
        for node in subgraph.nodes:
            nodes += [node] if is_tail_call(node) else [node, *observers(node.outputs)]
        return replace(subgraph, nodes=tuple(nodes))

    return replace(graph, subgraphs=tuple(map(watched, graph.subgraphs)))
