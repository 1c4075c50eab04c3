"""Rewrite what today's official runtime cannot read: the v0 schema, and loops of Switch and Merge."""

from dotms._ir.graph import Graph
from dotms._prepare import require_supported, resolve_numbers
from dotms._prepare.control.dataflow import is_dataflow
from dotms._prepare.control.functions import make_functions
from dotms._prepare.control.order import sort_nodes
from dotms._write.annotate import annotated, declared_facts
from dotms._write.conventions import follow_conventions
from dotms._write.weights import carry_weights


def is_outdated(populated: Graph) -> bool:
    return populated.origin.schema == "v0" or is_dataflow(populated)


def modernized(populated: Graph) -> Graph:
    require_supported(populated)
    graph = sort_nodes(make_functions(populated))
    resolved = resolve_numbers(graph)
    graph = follow_conventions(carry_weights(graph, resolved), declared_facts(resolved))
    return annotated(graph, graph, declared_facts(resolve_numbers(graph)))
