"""Stage 5, simplify: portable passes, once per model. They keep the results, apart from float rounding."""

from collections.abc import Sequence
from dataclasses import replace

from dotms._infer.graph import infer_graph
from dotms._ir.facts import Fact
from dotms._ir.graph import Graph
from dotms._simplify import activations, attention, canonical, epilogues, folding, layer_norm, transposes, weights
from dotms._simplify.constants import Constants
from dotms._simplify.rewriter import Rewriter, Rule

_TIDYING: list[Rule] = [folding.known_value, folding.constant_inputs, folding.repeated, transposes.merge]

# Patterns are found in plain forms first, because fusing an epilogue would hide them.
_PASSES: list[list[Rule]] = [
    [
        *_TIDYING,
        folding.reshape_by_own_sizes,
        canonical.arithmetic,
        canonical.activation,
        canonical.per_channel_affine,
        transposes.sink,
        activations.recognise,
        layer_norm.recognise,
    ],
    [
        *_TIDYING,
        weights.hoist_scalar,
        weights.absorb_affine,
        weights.absorb_padding,
        attention.recognise,
        attention.share_heads,
        attention.absorb_transpose,
    ],
    [*_TIDYING, attention.join_heads, epilogues.residual, epilogues.activation],
]


def simplify(graph: Graph, inputs: Sequence[Fact], constants: Constants) -> tuple[Graph, list[tuple[str, str]]]:
    """A graph for all inputs that fit these facts, and the reasons why rules declined some of its nodes."""
    subgraphs, notes = [], []
    for subgraph, facts in zip(graph.subgraphs, infer_graph(graph, inputs, lenient=True).facts, strict=True):
        for rules in _PASSES if facts or not subgraph.inputs else []:  # Without facts, it is never called.
            subgraph = (rewriter := Rewriter(subgraph, facts, constants)).rewrite(rules)
            notes += rewriter.notes
        subgraphs.append(subgraph)
    names = {node.name for subgraph in subgraphs for node in subgraph.nodes}
    return replace(graph, subgraphs=tuple(subgraphs)), [note for note in dict.fromkeys(notes) if note[0] in names]
