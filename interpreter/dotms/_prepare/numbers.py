"""Resolve how numbers are stored: float16 weights and quantization."""

from dotms._graph import Graph
from dotms._prepare.halves import widen_halves
from dotms._prepare.quantization import resolve_quantization


def resolve_numbers(graph: Graph) -> Graph:
    return resolve_quantization(widen_halves(graph))
