"""Keep the meaning of quantized weights, which depends on a file's schema and version, in the current schema."""

from collections.abc import Iterator
from dataclasses import replace

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.graph import VERSION_PREFIX, Graph, Node, Origin, QuantType
from dotms._ir.tensor import Tensor
from dotms._ops.detection.boxes import DetectionPostProcess
from dotms._ops.quantized import Quantized
from dotms._prepare.precision.encodings import record_count
from dotms._read.channels import LATEST_RULES, implied_axis

_LATEST_VERSION = VERSION_PREFIX + ".".join(map(str, LATEST_RULES))


def carry_weights(graph: Graph, resolved: Graph) -> Graph:
    """`resolved` is the graph after `resolve_numbers`, which shows how each node treats its inputs.

    The file keeps its version unless a later one suits its weights better. A weight that is quantized along an axis
    which neither implies becomes float32.
    """
    writers = {node.outputs[0]: node for node in resolved.nodes if node.outputs}
    twins = {node: writers[node.outputs[0]] for node in graph.nodes if node.outputs}

    def misread_in(origin: Origin) -> set[Tensor]:
        return {tensor for node, twin in twins.items() for tensor in _misread(node, twin, origin)}

    own = replace(graph.origin, schema="current")
    origin = min((own, replace(own, version=_LATEST_VERSION)), key=lambda option: len(misread_in(option)))
    misread = misread_in(origin)
    return replace(graph, origin=origin).with_nodes(lambda node: [_carried(node, twins.get(node, node), misread)])


def _is_dequantized(stored: Tensor, used: Tensor) -> bool:
    return stored is not used and stored.quantization is not None and stored.is_constant


def _reads_records(node: Node) -> bool:
    """Its official kernel dequantizes for itself. A node that is marked, or in an old file, has lost them by then."""
    return isinstance(node.op, DetectionPostProcess)


def _misread(node: Node, twin: Node, origin: Origin) -> Iterator[Tensor]:
    """The inputs that a file of this origin would give another meaning, such as another channel axis."""
    node = _marked(node, twin)
    for position, (stored, used) in enumerate(zip(node.inputs, twin.inputs, strict=True)):
        if _reads_records(node) and _is_dequantized(stored, used) and origin.release < LATEST_RULES:
            yield stored
        elif record_count(stored) > 1 and (_is_dequantized(stored, used) or isinstance(twin.op, Quantized)):
            assert stored.quantization is not None
            if _axis(node, position, origin) != stored.quantization.axis:
                yield stored


def _axis(node: Node, position: int, origin: Origin) -> int | None:
    try:
        return implied_axis(node, position, origin)
    except InvalidModelError:
        return None


def _marked(node: Node, twin: Node) -> Node:
    """Old files leave `quantType` unset where the official runtime now goes by it."""
    if node.quant_type is QuantType.NONE and isinstance(twin.op, Quantized):
        return replace(node, quant_type=QuantType.ALL)
    has_weights = any(map(_is_dequantized, node.inputs, twin.inputs)) and not _reads_records(node)
    if node.quant_type is QuantType.NONE and has_weights:
        return replace(node, quant_type=QuantType.WEIGHT)
    return node


def _carried(node: Node, twin: Node, misread: set[Tensor]) -> Node:
    pairs = list(zip(node.inputs, twin.inputs, strict=True))
    for stored, used in pairs:
        if stored in misread and stored is used:
            raise node.blame(UnsupportedError(f"the current schema cannot state the channel axis of {stored.name!r}"))
    return replace(_marked(node, twin), inputs=tuple(used if stored in misread else stored for stored, used in pairs))
