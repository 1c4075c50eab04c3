"""Infer a whole graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dotms._errors import Error
from dotms._facts import AnyFact, Opaque
from dotms._graph import Graph
from dotms._infer.node import facts_of, infer_node
from dotms._tensor import Tensor


@dataclass(slots=True)
class Inference:
    """What holds on every run with the given inputs, on every trip and branch."""

    facts: list[dict[Tensor, AnyFact]]
    """Per subgraph: its parameters and computed tensors. Those that inference did not reach are missing."""

    outputs: list[AnyFact] = field(default_factory=list)
    error: Error | None = None
    """Why inference stopped early."""


def infer_graph(graph: Graph, inputs: Sequence[AnyFact]) -> Inference:
    inference = Inference([{} for _ in graph.subgraphs], [Opaque()] * len(graph.outputs))
    main, known = graph.subgraphs[0], inference.facts[0]
    known.update(zip(main.inputs, inputs, strict=True))
    try:
        for node in main.nodes:
            known.update(zip(node.outputs, infer_node(node, facts_of(node.inputs, known)), strict=True))
    except Error as error:
        inference.error = error
    else:
        if len(main.outputs) == len(graph.outputs):
            inference.outputs = facts_of(main.outputs, known)
    return inference
