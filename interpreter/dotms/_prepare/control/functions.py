"""Make each subgraph a pure function, and subgraph 0 the function from the model's inputs to its outputs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from dotms._errors import InvalidModelError, LimitError
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import Call, PartialFusion, Switch, SwitchLayer, is_tail_call
from dotms._ops.control.select import Select
from dotms._prepare.control.dataflow import is_dataflow, rewrite_dataflow

_MOST_CAPTURES = 500_000  # A chain of subgraphs that each pass on all the earlier ones' tensors grows quadratically.


def make_functions(graph: Graph) -> Graph:
    for node, index in _bindings(graph):
        if not 0 <= index < len(graph.subgraphs):
            raise node.blame(InvalidModelError(f"it names subgraph {index}, but there are {len(graph.subgraphs)}"))
    if is_dataflow(graph):
        graph = rewrite_dataflow(graph)
    _check_calls(graph)
    graph = _with_interface(graph)
    finishers = _finishers(graph)
    for subgraph in (graph.subgraphs[index] for index in finishers):
        if len(subgraph.outputs) != len(graph.outputs):
            raise InvalidModelError(
                f"the model has {len(graph.outputs)} outputs, "
                f"but can finish in subgraph {subgraph.name!r}, which returns {len(subgraph.outputs)}"
            )
    closed = _pass_free_tensors(graph)
    # Files name their outputs by the tensors of the subgraph that returns them, which may now be new parameters.
    returning = (closed.subgraphs[i].outputs for i in finishers if graph.subgraphs[i].outputs == graph.outputs)
    return replace(closed, outputs=next(returning, graph.outputs))


def _bindings(graph: Graph) -> Iterator[tuple[Node, int]]:
    return ((node, node.op.sub_graph_index) for node in graph.nodes if isinstance(node.op, PartialFusion))


def _tail_call(subgraph: Subgraph) -> Node | None:
    return next(filter(is_tail_call, subgraph.nodes), None)


def _check_calls(graph: Graph) -> None:
    for node, index in _bindings(graph):
        if (count := len(graph.subgraphs[index].inputs)) != len(node.inputs):
            raise node.blame(InvalidModelError(f"it passes {len(node.inputs)} arguments to a subgraph of {count}"))
    for node in graph.nodes:
        if isinstance(node.op, Call) and len(node.inputs) != 1:
            raise node.blame(InvalidModelError(f"it takes 1 input, but has {len(node.inputs)}"))


def _with_interface(graph: Graph) -> Graph:
    """Give subgraph 0 the model's inputs and outputs. A subgraph that ends in a tail call lists that call's dummies."""
    declared = graph.subgraphs[0].inputs

    def reordered(node: Node) -> Node:
        if not (isinstance(node.op, PartialFusion) and node.op.sub_graph_index == 0):
            return node
        if set(declared) != set(graph.inputs):
            raise node.blame(InvalidModelError("it binds subgraph 0, whose parameters are not the model's inputs"))
        arguments = dict(zip(declared, node.inputs, strict=True))
        return replace(node, inputs=tuple(arguments[tensor] for tensor in graph.inputs))

    main = replace(graph.subgraphs[0], inputs=graph.inputs, outputs=graph.outputs)
    subgraphs = []
    for subgraph in (main, *graph.subgraphs[1:]):
        outputs = call.outputs if (call := _tail_call(subgraph)) else subgraph.outputs
        subgraphs.append(replace(subgraph, outputs=outputs, nodes=tuple(map(reordered, subgraph.nodes))))
    return replace(graph, subgraphs=tuple(subgraphs))


def _finishers(graph: Graph) -> list[int]:
    """The subgraphs in which the tail calls from subgraph 0 can end."""
    finishers, seen, pending = [], {0}, [0]
    while pending:
        subgraph = graph.subgraphs[index := pending.pop()]
        if call := _tail_call(subgraph):
            callees = set(_callees(subgraph, call)) - seen
            seen |= callees
            pending += sorted(callees)
        else:
            finishers.append(index)
    return finishers


def _callees(subgraph: Subgraph, call: Node) -> Iterator[int]:
    """Those that the subgraph itself binds. A closure that it is handed is only known at run time."""
    writers = {tensor: (node, i) for node in subgraph.nodes for i, tensor in enumerate(node.outputs)}
    pending = list(call.inputs)
    while pending:
        if (found := writers.pop(pending.pop(), None)) is None:
            continue
        node, position = found
        if isinstance(node.op, PartialFusion):
            yield node.op.sub_graph_index
        elif isinstance(node.op, Switch | SwitchLayer | Select):
            pending += node.inputs[1 + position :: len(node.outputs)]


def _pass_free_tensors(graph: Graph) -> Graph:
    """Turn each tensor that a subgraph reads from its caller into a parameter."""
    captures = _captures(graph) if len(graph.subgraphs) > 1 else []
    if not any(captures):
        return graph
    subgraphs = (_closed(subgraph, free, captures) for subgraph, free in zip(graph.subgraphs, captures, strict=True))
    return replace(graph, subgraphs=tuple(subgraphs))


def _captures(graph: Graph) -> list[list[Tensor]]:
    """Per subgraph, the tensors that it needs and does not have, for itself or for the subgraphs that it binds."""
    binders: dict[int, dict[int, None]] = defaultdict(dict)
    available: list[set[Tensor]] = []
    needs: list[tuple[int, Tensor]] = []
    for index, subgraph in enumerate(graph.subgraphs):
        available.append({*subgraph.inputs, *(tensor for node in subgraph.nodes for tensor in node.outputs)})
        reads = (*(tensor for node in subgraph.nodes for tensor in node.inputs), *subgraph.outputs)
        needs += [(index, tensor) for tensor in reads if not tensor.is_constant]
        for node in subgraph.nodes:
            if isinstance(node.op, PartialFusion):
                binders[node.op.sub_graph_index][index] = None
    uses = Counter(index for _, index in _bindings(graph))
    captures: list[list[Tensor]] = [[] for _ in graph.subgraphs]
    added = 0
    while needs:
        index, tensor = needs.pop()
        if index and tensor not in available[index]:  # What subgraph 0 lacks is an error, which sorting reports.
            available[index].add(tensor)
            captures[index].append(tensor)
            needs += [(binder, tensor) for binder in binders[index]]
            if (added := added + uses[index]) > _MOST_CAPTURES:
                raise LimitError(f"the subgraphs would need more than {_MOST_CAPTURES:,} extra arguments")
    return captures


def _closed(subgraph: Subgraph, free: list[Tensor], captures: list[list[Tensor]]) -> Subgraph:
    parameters = {tensor: replace(tensor) for tensor in free}

    def local(*tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(parameters.get(tensor, tensor) for tensor in tensors)

    def passing(node: Node) -> Node:
        extra = captures[node.op.sub_graph_index] if isinstance(node.op, PartialFusion) else []
        return replace(node, inputs=local(*node.inputs, *extra))

    inputs = (*subgraph.inputs, *parameters.values())
    return Subgraph(subgraph.name, inputs, local(*subgraph.outputs), tuple(map(passing, subgraph.nodes)))
