"""Store the weights of products and embeddings in fewer bits."""

from collections import defaultdict
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from dotms._ir.dtypes import FLOAT16, FLOAT32, INT8, Array
from dotms._ir.graph import Graph, Node, QuantType
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor
from dotms._ir.weights import Weight
from dotms._write.contents import new_constant, with_quantization

Weights: TypeAlias = Literal["float16", "int8", "int4"]

_WEIGHTED = {"Conv2DFusion": (1,), "Conv2dTransposeFusion": (1,), "MatMulFusion": (1,), "Gather": (0,)}
_ALSO_AS_HALVES = {"LSTM": (1, 2), "GRU": (1, 2)}
_FEWEST_ELEMENTS = 1024
_FEWEST_PER_CHANNEL = 32  # A channel's record takes about as many bytes.
_PIECE = 2**20


def compressed(graph: Graph, kind: Weights) -> Graph:
    positions = _WEIGHTED | (_ALSO_AS_HALVES if kind == "float16" else {})
    axes: dict[Tensor, set[int | None]] = defaultdict(set)  # None where a reader does not take it as a weight.
    for node in graph.nodes:
        for position, tensor in enumerate(node.inputs):
            if isinstance(data := tensor.data, np.ndarray | Weight) and data.dtype == FLOAT32:
                is_weight = position in positions.get(node.op.name, ()) and data.size >= _FEWEST_ELEMENTS
                axes[tensor].add(_channel_axis(graph, node, position) if is_weight else None)
    smaller = {}
    for tensor, found in axes.items():
        if None not in found and (len(found) == 1 or kind == "float16"):
            array = np.asarray(tensor.value)
            made = _as_halves(tensor, array) if kind == "float16" else _as_codes(tensor, array, found.pop() or 0, kind)
            smaller[tensor] = made or tensor

    def marked(node: Node) -> list[Node]:
        has_codes = any(smaller.get(tensor, tensor).quantization for tensor in node.inputs)
        return [replace(node, quant_type=QuantType.WEIGHT) if has_codes else node]

    return graph.with_nodes(marked).with_tensors(smaller)


def _channel_axis(graph: Graph, node: Node, position: int) -> int:
    values = [tensor.data for tensor in node.inputs]
    axis = node.op.quantized_axis(position, values, graph.origin.release, on_integers=False)
    return axis % max(len(node.inputs[position].dims), 1)


def _as_halves(tensor: Tensor, array: Array) -> Tensor | None:
    fits = max(-array.min(), array.max()) <= np.finfo(FLOAT16).max
    return new_constant(tensor.name, array.astype(FLOAT16)) if fits else None


def _as_codes(tensor: Tensor, array: Array, axis: int, kind: Weights) -> Tensor | None:
    """Each channel's range, stretched to hold zero, is spread over all the codes."""
    bits, others = 8 if kind == "int8" else 4, tuple(other for other in range(array.ndim) if other != axis)
    low, high = (np.float64(extreme(array, others, keepdims=True, initial=0)) for extreme in (np.min, np.max))
    if array.size < _FEWEST_PER_CHANNEL * array.shape[axis] or not np.isfinite(high - low).all():
        return None
    lowest, highest = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    scale = np.where(high > low, (high - low) / (highest - lowest), 1)
    zero_point, codes = np.rint(lowest - low / scale), np.empty(array.shape, INT8)
    step = max(_PIECE * len(array) // array.size, 1)
    for rows in (slice(start, start + step) for start in range(0, len(array), step)):
        own = rows if axis == 0 else slice(None)
        codes[rows] = (np.rint(array[rows] / scale[own]) + zero_point[own]).clip(lowest, highest)
    quantization = Quantization(tuple(scale.ravel().tolist()), tuple(zero_point.astype(int).ravel().tolist()))
    return with_quantization(new_constant(tensor.name, codes), quantization, bits)
