"""Widen the float16 constants of nodes that compute in float32."""

from dataclasses import replace

import numpy as np

from dotms._ir.dtypes import FLOAT16, FLOAT32, code_of
from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Tensor
from dotms._ir.weights import Scaled, Stored
from dotms._ops.math.cast import Cast
from dotms._ops.quantized import QuantDTypeCast
from dotms._prepare.precision.weights import with_value


def widen_halves(graph: Graph) -> Graph:
    halves = {tensor for tensor in graph.inputs if tensor.dtype == FLOAT16}
    widened: dict[Tensor, Tensor] = {}

    def widen(tensor: Tensor) -> Tensor:
        if tensor.dtype == FLOAT16 and tensor not in widened and isinstance(data := tensor.data, np.ndarray | Stored):
            with np.errstate(invalid="ignore"):  # A signalling NaN.
                widened[tensor] = with_value(tensor, Scaled(data) if isinstance(data, Stored) else data.astype(FLOAT32))
        return widened.get(tensor, tensor)

    subgraphs = []
    for subgraph in graph.subgraphs:
        if halves:  # Otherwise a parameter declared as float16 can only be given a widened constant.
            halves.update(tensor for tensor in subgraph.inputs if tensor.dtype == FLOAT16)
        nodes = []
        for node in subgraph.nodes:
            is_half = _computes_in_float16(node, halves)
            halves.update(_half_outputs(node, is_half))
            inputs = node.inputs if is_half else tuple(map(widen, node.inputs))
            nodes.append(node if inputs == node.inputs else replace(node, inputs=inputs))
        subgraphs.append(replace(subgraph, nodes=tuple(nodes)))
    return replace(graph, subgraphs=tuple(subgraphs))


def _computes_in_float16(node: Node, halves: set[Tensor]) -> bool:
    """The computed inputs decide. If none is a float, as for OneHot, the declared output does."""
    if not halves.isdisjoint(node.inputs):
        return True
    if any(not tensor.is_constant and _is_float(tensor) for tensor in node.inputs):
        return False
    return any(tensor.dtype == FLOAT16 for tensor in node.outputs)


def _half_outputs(node: Node, is_half: bool) -> list[Tensor]:
    if isinstance(node.op, Cast) and node.inputs and isinstance(code := node.inputs[-1].value, np.ndarray):
        return list(node.outputs) if code.ravel()[:2].tolist() == [code_of(FLOAT16)] else []
    if isinstance(node.op, Cast | QuantDTypeCast):
        return [tensor for tensor in node.outputs if tensor.dtype == FLOAT16]
    return list(filter(_is_float, node.outputs)) if is_half else []


def _is_float(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind == "f"
