"""Sort each subgraph's nodes topologically, and check that every tensor has exactly one source."""

import heapq
from collections import defaultdict
from dataclasses import replace

from dotms._errors import InvalidModelError
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import is_tail_call


def sort_nodes(graph: Graph) -> Graph:
    return replace(graph, subgraphs=tuple(replace(sub, nodes=_sorted(sub)) for sub in graph.subgraphs))


def _sorted(subgraph: Subgraph) -> tuple[Node, ...]:
    """The file's order wherever the dependencies allow it, with a tail call last."""
    nodes = sorted(subgraph.nodes, key=is_tail_call)
    if len(nodes) > 1 and is_tail_call(nodes[-2]):
        raise InvalidModelError(f"subgraph {subgraph.name!r} has more than one tail call")
    writers = _writers(subgraph, nodes)
    readers: dict[int, list[int]] = defaultdict(list)
    waiting = [0] * len(nodes)
    for position, node in enumerate(nodes):
        for writer in {writers[tensor] for tensor in node.inputs if tensor in writers}:
            if is_tail_call(nodes[writer]):
                raise node.blame(InvalidModelError("it reads the result of a tail call, which never returns"))
            readers[writer].append(position)
            waiting[position] += 1
    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(position := heapq.heappop(ready))
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        raise InvalidModelError(f"the graph has a cycle through node {_on_cycle(nodes, writers, waiting).name!r}")
    return tuple(nodes[position] for position in order)


def _writers(subgraph: Subgraph, nodes: list[Node]) -> dict[Tensor, int]:
    parameters = set(subgraph.inputs)
    if len(parameters) < len(subgraph.inputs):
        raise InvalidModelError(f"subgraph {subgraph.name!r} lists one tensor as two of its inputs")
    for tensor in subgraph.inputs:
        if tensor.is_constant:
            raise InvalidModelError(f"tensor {tensor.name!r} is both an input and a constant")
    writers: dict[Tensor, int] = {}
    for position, node in enumerate(nodes):
        for tensor in node.outputs:
            if tensor in writers or tensor in parameters or tensor.is_constant:
                raise node.blame(InvalidModelError(f"it writes tensor {tensor.name!r}, which already has a value"))
            writers[tensor] = position
    for tensor in (*(tensor for node in nodes for tensor in node.inputs), *subgraph.outputs):
        if not tensor.is_constant and tensor not in writers and tensor not in parameters:
            raise InvalidModelError(f"tensor {tensor.name!r} is read, but has no data and no node computes it")
    return writers


def _on_cycle(nodes: list[Node], writers: dict[Tensor, int], waiting: list[int]) -> Node:
    """Walk back through unfinished writers until one repeats."""
    position, seen = next(i for i, count in enumerate(waiting) if count), set()
    while position not in seen:
        seen.add(position)
        position = next(writers[t] for t in nodes[position].inputs if t in writers and waiting[writers[t]])
    return nodes[position]
