"""Simulate a device's float16 mode: kernels still compute in float32, but all that they read and write is rounded.

Constants are rounded once per Interpreter. Results are rounded in the graph that the planner gets, so that tools see
the file's own nodes and tensors, with rounded values. Each rounding is a node, and no rule looks through it.
"""

from dataclasses import replace

import numpy as np

from dotms._ir.dtypes import FLOAT16, FLOAT32
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.operator import Rearrangement
from dotms._ir.tensor import Tensor
from dotms._ir.values import TensorList
from dotms._ir.weights import UNCHANGED, Scaled, Stored, Weight, parts_of
from dotms._ops.control.lists import ListOperator
from dotms._ops.dynamic_quant import DynamicDequantize, DynamicQuant
from dotms._ops.special import RoundToFloat16


def round_constants(graph: Graph) -> Graph:
    """All but those that say how a node works, such as a Resize's scales, and the weights of integer products."""
    rounded: dict[Tensor, Tensor] = {}
    dynamic = {node.outputs[0] for node in graph.nodes if isinstance(node.op, DynamicDequantize)}

    def of(tensor: Tensor) -> Tensor:
        if tensor not in rounded:
            rounded[tensor] = _rounded_constant(tensor)
        return rounded[tensor]

    def with_rounded(node: Node) -> Node:
        kept = {*node.op.value_inputs}
        if node.inputs and node.inputs[0] in dynamic and node.op.takes_epilogue:
            kept.add(1)
        return replace(node, inputs=tuple(t if position in kept else of(t) for position, t in enumerate(node.inputs)))

    subgraphs = (
        replace(subgraph, nodes=tuple(map(with_rounded, subgraph.nodes)), outputs=tuple(map(of, subgraph.outputs)))
        for subgraph in graph.subgraphs
    )
    return replace(graph, outputs=tuple(map(of, graph.outputs)), subgraphs=tuple(subgraphs))


def round_results(graph: Graph) -> Graph:
    """Round the inputs too. Declared dtypes are only hints, so it is the rounding that lets other types pass."""

    def with_rounding(node: Node) -> list[Node]:
        if not _computes(node):
            return [node]
        exact = tuple(map(replace, node.outputs))
        roundings = (Node(node.name, RoundToFloat16(), (a,), (b,)) for a, b in zip(exact, node.outputs, strict=True))
        return [replace(node, outputs=exact), *roundings]

    main, *others = graph.with_nodes(with_rounding).subgraphs
    given = {tensor: replace(tensor) for tensor in main.inputs if tensor.dtype == FLOAT32}
    first = (Node(tensor.name, RoundToFloat16(), (exact,), (tensor,)) for tensor, exact in given.items())
    main = Subgraph(main.name, tuple(given.get(t, t) for t in main.inputs), main.outputs, (*first, *main.nodes))
    return replace(graph, inputs=tuple(given.get(t, t) for t in graph.inputs), subgraphs=(main, *others))


def _computes(node: Node) -> bool:
    """Calls, lists and rearrangements pass on what is already rounded. Dynamic quantization stands for integers."""
    passes_on = node.op.takes_any_value or isinstance(node.op, Rearrangement | ListOperator)
    is_integer = isinstance(node.op, DynamicQuant | DynamicDequantize)
    return not is_integer and (not passes_on or node.op.inner is not node.op)


def _rounded_constant(tensor: Tensor) -> Tensor:
    data = tensor.data
    if data is None or data.dtype != FLOAT32:
        return tensor
    if isinstance(data, TensorList):
        items = TensorList(data.dtype, data.element_shape, data.length)
        for index, item in data.items():
            items = items.put(index, RoundToFloat16().run(item))
        return replace(tensor, data=items)
    if isinstance(data, Weight):
        codes, terms = parts_of(data)
        if terms is UNCHANGED and codes.format == "float16":
            return tensor
        with np.errstate(all="ignore"):
            return replace(tensor, data=Scaled(Stored.of(data.array().astype(FLOAT16))))
    value = RoundToFloat16().run(data)
    value.flags.writeable = False
    return replace(tensor, data=value)
