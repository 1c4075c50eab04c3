"""Infer as much of a model as can be, whatever is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from dotms._errors import Error, InputError
from dotms._infer.graph import infer_graph
from dotms._infer.inputs import infer_for_display
from dotms._ir.dims import Dim, unknown
from dotms._ir.facts import AnyFact, Fact, Opaque, fact_of
from dotms._ir.graph import Graph
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._model import Model, chosen_shapes, prepared_graph, stored_graph


@dataclass(frozen=True, slots=True)
class Survey:
    graph: Graph
    """The prepared graph or, if it cannot be prepared, the file's."""
    input_shapes: list[tuple[int, ...]]
    known: list[dict[Tensor, AnyFact]]
    """Per subgraph. Inference goes on past a node that fails."""
    outputs: list[AnyFact]
    error: Error | None

    def facts(self, subgraph: int, tensors: Sequence[Tensor]) -> list[AnyFact]:
        known = self.known[subgraph]
        return [known.get(t, Opaque()) if t.data is None else fact_of(t.data) for t in tensors]


def survey(model: Model, shapes: Mapping[str, Sequence[int]] | None) -> Survey:
    """Raises only if `shapes` does not suit the model's inputs."""
    failure = None
    try:
        model.infer_shapes(shapes)
    except Error as error:
        if isinstance(error, InputError) and error.partial is None:
            raise
        failure = error
    graph = stored_graph(model)
    chosen = chosen_shapes(model, shapes)
    if failure and failure.partial is None:
        return Survey(graph, chosen, [{} for _ in graph.subgraphs], [Opaque()] * len(graph.outputs), failure)
    inputs, inference = infer_for_display(prepared_graph(model), chosen)
    if inference.error:
        inference = infer_graph(prepared_graph(model), inputs, lenient=True)
    return Survey(prepared_graph(model), chosen, inference.facts, inference.outputs, failure)


def multiply_adds(op: Operator, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact]) -> Dim:
    """Unknown for a product whose facts are."""
    if outputs and all(isinstance(fact, Fact) for fact in (*inputs, *outputs)):
        return op.multiply_adds(cast("Sequence[Fact]", inputs), cast("Sequence[Fact]", outputs))
    return 0 if type(op.inner).multiply_adds is Operator.multiply_adds else unknown()
