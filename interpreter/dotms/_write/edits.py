"""Cut a graph that is in the file's own terms, and drop what it no longer needs."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from dotms._errors import InputError
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._write.annotate import declaring
from dotms._write.primitives import attributes_of, with_attributes


def is_tail_call(node: Node) -> bool:
    return node.op.name == "Call" and attributes_of(node.op)["is_tail_call"]


def _bound_subgraph(node: Node) -> int | None:
    return attributes_of(node.op)["sub_graph_index"] if node.op.name == "PartialFusion" else None


def pruned(graph: Graph, kept: Iterable[Node] = ()) -> Graph:
    """Only the nodes and subgraphs that the outputs or the `kept` nodes need, with writers before their readers."""
    inputs = set(graph.inputs)
    writers = {t: node for node in graph.nodes for t in node.outputs if t not in inputs and not t.is_constant}
    needed, reached = set[Node](), {0}
    pending = [*kept, *map(writers.get, (*graph.outputs, *graph.subgraphs[0].outputs))]
    while pending:
        if (node := pending.pop()) is None or node in needed:
            continue
        needed.add(node)
        pending += map(writers.get, node.inputs)
        index = _bound_subgraph(node)
        if index is not None and index not in reached and 0 <= index < len(graph.subgraphs):
            reached.add(index)
            pending += map(writers.get, graph.subgraphs[index].outputs)
            pending += (call for call in graph.subgraphs[index].nodes if is_tail_call(call))
    numbers = {index: number for number, index in enumerate(sorted(reached))}

    def renumbered(node: Node) -> Node:
        if (index := _bound_subgraph(node)) is None or numbers.get(index, index) == index:
            return node
        return replace(node, op=with_attributes(node.op, sub_graph_index=numbers[index]))

    def trimmed(subgraph: Subgraph) -> Subgraph:
        nodes = sorted((node for node in subgraph.nodes if node in needed), key=is_tail_call)
        return replace(subgraph, nodes=tuple(map(renumbered, in_order(nodes, writers, set(nodes)))))

    return replace(graph, subgraphs=tuple(trimmed(graph.subgraphs[index]) for index in numbers))


def in_order(nodes: Sequence[Node], writers: Mapping[Tensor, Node], among: Collection[Node]) -> Iterator[Node]:
    """These nodes, each after those that it depends on. On a cycle, inference will complain."""
    seen = set()
    stack = [(node, False) for node in reversed(nodes)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node in among and node not in seen:
            seen.add(node)
            stack += [(node, True), *((writers[t], False) for t in reversed(node.inputs) if t in writers)]


def extracted(
    graph: Graph, inputs: Sequence[Tensor], outputs: Sequence[Tensor], facts: Mapping[Tensor, AnyFact]
) -> Graph:
    """The part between some tensors. Without `outputs`, it runs to the model's own."""
    homes = {t: sub for sub in graph.subgraphs for t in (*sub.inputs, *(t for n in sub.nodes for t in n.outputs))}
    main = graph.subgraphs[0]
    home = next((homes[t] for t in (*inputs, *outputs) if t in homes), main)
    goes_on = tuple(outputs) in ((), graph.outputs) and any(map(is_tail_call, home.nodes))
    outputs = tuple(outputs) or graph.outputs
    if not inputs and outputs == graph.outputs:
        return pruned(graph)
    for tensor in (*inputs, *(() if goes_on else outputs)):
        if homes.get(tensor, home) is not home:
            raise InputError(f"tensor {tensor.name!r} is not in subgraph {home.name!r}; a cut must lie within one")
    fed = {tensor: _as_input(tensor, facts.get(tensor)) for tensor in inputs}
    if len(fed) < len(inputs):
        raise InputError("a tensor is given twice as an input")

    start = Subgraph(
        main.name, (), home.outputs if goes_on else outputs, tuple(_unwriting(node, fed) for node in home.nodes)
    )
    others = (replace(sub, nodes=()) if sub is home else sub for sub in graph.subgraphs[1:])
    part = pruned(replace(graph, inputs=(), outputs=outputs, subgraphs=(start, *others)).with_tensors(fed))
    if goes_on:
        _require_no_return(graph, home)
    used = set(part.tensors)
    for tensor in home.inputs:
        if home is not main and tensor in used:
            raise InputError(f"the part needs {tensor.name!r}, a parameter of subgraph {home.name!r}: make it an input")
    interface = (*fed.values(), *(tensor for tensor in graph.inputs if tensor in used))
    return replace(
        part, inputs=interface, subgraphs=(replace(part.subgraphs[0], inputs=interface), *part.subgraphs[1:])
    )


def with_constants(graph: Graph, constants: Mapping[Tensor, Tensor]) -> Graph:
    if any(not constants.keys().isdisjoint(subgraph.inputs) for subgraph in graph.subgraphs[1:]):
        raise InputError("a subgraph's parameter cannot be given a value")
    inputs = tuple(tensor for tensor in graph.inputs if tensor not in constants)
    graph = replace(graph, inputs=inputs, subgraphs=(replace(graph.subgraphs[0], inputs=inputs), *graph.subgraphs[1:]))
    changed = graph.with_nodes(lambda node: [_unwriting(node, constants)]).with_tensors(constants)
    return changed if all(tensor.is_constant for tensor in constants) else pruned(changed)


def _unwriting(node: Node, tensors: Collection[Tensor]) -> Node:
    """A node with several outputs may still be needed for another of them."""
    written = tuple(replace(t, name=f"{t.name}/unused") if t in tensors else t for t in node.outputs)
    return replace(node, outputs=written) if written != node.outputs else node


def _require_no_return(graph: Graph, home: Subgraph) -> None:
    reached, pending = set[int | None](), [home]
    while pending:
        found = {_bound_subgraph(node) for node in pending.pop().nodes} - reached
        reached |= found
        pending += [
            graph.subgraphs[index] for index in found if index is not None and 0 <= index < len(graph.subgraphs)
        ]
    if graph.subgraphs.index(home) in reached:
        raise InputError(f"subgraph {home.name!r} is part of a loop, so the part must also end within it")


def _as_input(tensor: Tensor, fact: AnyFact | None) -> Tensor:
    if tensor.is_constant and not tensor.is_list and not tensor.is_opaque:
        return replace(tensor, data=None, stored={})
    if not isinstance(fact, Fact):
        raise InputError(f"tensor {tensor.name!r} cannot be an input: it is no array of a known dtype and rank")
    return replace(declaring(tensor, fact), stored={})
