"""Infer a whole graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dotms._errors import Error
from dotms._infer.fixpoint import Fixpoint, solve
from dotms._ir.facts import AnyFact, ClosureFact, Opaque
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import Call


@dataclass(slots=True)
class Inference:
    """What holds on every run with the given inputs, on every trip and branch."""

    facts: list[dict[Tensor, AnyFact]]
    """Per subgraph: its parameters and computed tensors. Those that inference did not reach are missing."""

    outputs: list[AnyFact] = field(default_factory=list)
    error: Error | None = None
    """Why inference stopped early."""


def infer_graph(graph: Graph, inputs: Sequence[AnyFact], *, lenient: bool = False) -> Inference:
    """Infer a prepared graph. A node that fails has Opaque outputs, since its branch may never be taken.

    If it is certain to run, inference stops there instead, unless `lenient`.
    """
    solution = solve(graph, inputs)
    unknown_outputs: list[AnyFact] = [Opaque()] * len(graph.outputs)
    if solution.failures and not lenient and (stopped := _up_to_certain_failure(graph, solution)):
        return Inference(stopped[0], unknown_outputs, stopped[1])
    results = solution.results.get(0) or ()
    return Inference(solution.facts, list(results) if len(results) == len(graph.outputs) else unknown_outputs)


def _up_to_certain_failure(graph: Graph, solution: Fixpoint) -> tuple[list[dict[Tensor, AnyFact]], Error] | None:
    """Follow the calls that every run makes. If a node on the way fails: the facts before it, and its error."""
    before: list[dict[Tensor, AnyFact]] = [{} for _ in graph.subgraphs]
    entered, stack = {0}, [(0, 0)]
    while stack:
        index, position = stack.pop()
        subgraph, known = graph.subgraphs[index], solution.facts[index]
        if not position:
            before[index] = {tensor: known[tensor] for tensor in subgraph.inputs}
        if position == len(subgraph.nodes):
            continue
        if error := solution.failures.get((index, position)):
            return before, error
        node = subgraph.nodes[position]
        before[index].update((tensor, known[tensor]) for tensor in node.outputs)
        stack.append((index, position + 1))
        closure = known[node.inputs[0]] if isinstance(node.op, Call) else None
        if isinstance(closure, ClosureFact) and closure.subgraphs and len(closure.subgraphs) == 1:
            stack.extend((callee, 0) for callee in closure.subgraphs - entered)
            entered |= closure.subgraphs
    return None
