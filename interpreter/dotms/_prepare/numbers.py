"""Resolve how numbers are stored: float16 weights and quantization."""

from dotms._graph import Graph
from dotms._prepare.halves import widen_halves


def resolve_numbers(graph: Graph) -> Graph:
    return widen_halves(graph)
