"""Resolve how numbers are stored: float16 weights and quantization."""

from dotms._graph import Graph


def resolve_numbers(graph: Graph) -> Graph:
    return graph
