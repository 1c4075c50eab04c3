"""Portable passes, once per model. They keep the results, apart from float rounding."""

from collections.abc import Sequence
from dataclasses import replace

from dotms._infer.graph import infer_graph
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ops.fused import Overwrite, Window
from dotms._simplify import (
    activations,
    attention,
    canonical,
    chains,
    data_shapes,
    dynamic,
    epilogues,
    folding,
    norms,
    transposes,
    weights,
)
from dotms._simplify.constants import Constants
from dotms._simplify.rewriter import Rewriter, Rule

TIDYING: list[Rule] = [folding.known_value, folding.constant_inputs, folding.repeated, transposes.merge]

_STEADYING: list[Rule] = [folding.needless_rounding, data_shapes.slide_window, data_shapes.overwrite]
# Patterns are found in plain forms first, because fusing an epilogue would hide them.
_PASSES: list[list[Rule]] = [
    [
        folding.needless_rounding,
        *TIDYING,
        folding.reshape_by_own_sizes,
        data_shapes.pad_rows,
        data_shapes.count_in_integers,
        dynamic.round_trip,
        canonical.arithmetic,
        canonical.activation,
        canonical.parametric_relu,
        canonical.per_channel_affine,
        transposes.swap_in_place,
        transposes.sink,
        transposes.sink_squeeze,
        activations.recognise,
        norms.recognise,
    ],
    [
        *TIDYING,
        weights.hoist_scalar,
        weights.absorb_affine,
        weights.absorb_padding,
        attention.recognise,
        attention.share_heads,
        attention.absorb_transpose,
    ],
    [*TIDYING, attention.join_heads, epilogues.residual, epilogues.activation],
    [*TIDYING, dynamic.integer_product, chains.join],
]


def simplify(graph: Graph, inputs: Sequence[Fact], constants: Constants) -> tuple[Graph, list[tuple[str, str]]]:
    """A graph for all inputs that fit these facts, and the reasons why rules declined some of its nodes."""
    facts = infer_graph(graph, inputs, lenient=True).facts
    steadied, notes = rewrite(graph, facts, constants, [_STEADYING])
    if any(isinstance(node.op, Window | Overwrite) for node in steadied.nodes):
        # A loop may now keep shapes that it seemed to change.
        facts = infer_graph(steadied, inputs, lenient=True).facts
    graph, more_notes = rewrite(steadied, facts, constants, _PASSES)
    names = {node.name for node in graph.nodes}
    return graph, [note for note in dict.fromkeys(notes + more_notes) if note[0] in names]


def rewrite(
    graph: Graph, facts: Sequence[dict[Tensor, AnyFact]], constants: Constants, passes: Sequence[Sequence[Rule]]
) -> tuple[Graph, list[tuple[str, str]]]:
    subgraphs, notes = [], []
    for subgraph, known in zip(graph.subgraphs, facts, strict=True):
        for rules in passes if known or not subgraph.inputs else []:  # Without facts, it is never called.
            subgraph = (rewriter := Rewriter(subgraph, known, constants)).rewrite(rules)
            notes += rewriter.notes
        subgraphs.append(subgraph)
    return replace(graph, subgraphs=tuple(subgraphs)), notes
