"""Keep the meaning of quantized weights, which depends on a file's schema and version, in the current schema."""

from collections.abc import Iterator
from dataclasses import replace

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.graph import Graph, Node, Origin, QuantType
from dotms._ir.tensor import Tensor
from dotms._ops.quantized import Quantized
from dotms._prepare.precision.channels import channel_axis
from dotms._prepare.precision.encodings import record_count

_LATEST_RULES = "MindSpore Lite 1.8.0"  # The last release that changed which axis has the channels.


def carry_weights(graph: Graph, resolved: Graph) -> Graph:
    """`resolved` is the graph after `resolve_numbers`, which shows how each node treats its inputs.

    The file keeps its version unless a later one suits its weights better. A weight that is quantized along an axis
    which neither implies becomes float32.
    """
    writers = {node.outputs[0]: node for node in resolved.nodes if node.outputs}
    twins = {node: writers[node.outputs[0]] for node in graph.nodes if node.outputs}

    def misread_in(origin: Origin) -> set[Tensor]:
        return {tensor for node, twin in twins.items() for tensor in _misread(node, twin, graph.origin, origin)}

    own = replace(graph.origin, schema="current")
    origin = min((own, replace(own, version=_LATEST_RULES)), key=lambda option: len(misread_in(option)))
    misread = misread_in(origin)
    subgraphs = (
        replace(subgraph, nodes=tuple(_carried(node, twins.get(node, node), misread) for node in subgraph.nodes))
        for subgraph in graph.subgraphs
    )
    return replace(graph, origin=origin, subgraphs=tuple(subgraphs))


def _is_dequantized(stored: Tensor, used: Tensor) -> bool:
    return stored is not used and stored.quantization is not None and stored.value is not None


def _misread(node: Node, twin: Node, old: Origin, new: Origin) -> Iterator[Tensor]:
    for position, (stored, used) in enumerate(zip(node.inputs, twin.inputs, strict=True)):
        is_weight_only = _is_dequantized(stored, used)
        if record_count(stored) > 1 and (is_weight_only or isinstance(twin.op, Quantized)):
            axes = {_axis(node, position, origin, is_weight_only) for origin in (old, new)}
            if len(axes) > 1:
                yield stored


def _axis(node: Node, position: int, origin: Origin, is_weight_only: bool) -> int | None:
    try:
        return channel_axis(node, position, origin, is_weight_only=is_weight_only)
    except InvalidModelError:
        return None


def _carried(node: Node, twin: Node, misread: set[Tensor]) -> Node:
    """Old files leave `quantType` unset where the official runtime now goes by it."""
    pairs = list(zip(node.inputs, twin.inputs, strict=True))
    for stored, used in pairs:
        if stored in misread and stored is used:
            raise node.blame(UnsupportedError(f"the current schema cannot state the channel axis of {stored.name!r}"))
    quant_type = node.quant_type
    if quant_type is QuantType.NONE and isinstance(twin.op, Quantized):
        quant_type = QuantType.ALL
    elif quant_type is QuantType.NONE and any(_is_dequantized(*pair) for pair in pairs):
        quant_type = QuantType.WEIGHT
    inputs = tuple(used if stored in misread else stored for stored, used in pairs)
    return replace(node, inputs=inputs, quant_type=quant_type)
