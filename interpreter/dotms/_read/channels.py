"""Along which axis a tensor's records run. Files do not say: it follows from the operator and the release."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array
from dotms._ir.graph import Node, Origin, QuantType
from dotms._ir.tensor import Tensor
from dotms._ir.weights import Weight

LATEST_RULES = (1, 8, 0)  # The last release that changed the rule.


def with_channel_axes(nodes: Iterable[Node], origin: Origin) -> dict[Tensor, Tensor]:
    """A replacement for each tensor that is quantized per channel. One whose axis cannot be told still loads."""
    readers: dict[Tensor, list[tuple[Node, int]]] = defaultdict(list)
    for node in nodes:
        for position, tensor in enumerate(node.inputs):
            if tensor.quantization and len(tensor.quantization.records) > 1:
                readers[tensor].append((node, position))
    replacements = {}
    for tensor, places in readers.items():
        assert tensor.quantization is not None
        try:
            quantization = replace(tensor.quantization, axis=_shared_axis(tensor, places, origin))
        except InvalidModelError as error:
            quantization = replace(tensor.quantization, axis=None, axis_problem=str(error))
        replacements[tensor] = replace(tensor, quantization=quantization)
    return replacements


def implied_axis(node: Node, position: int, origin: Origin) -> int:
    """The axis that a file of this origin means for one input of the node. On a constant, it fits the records."""
    tensor = node.inputs[position]
    assert tensor.quantization is not None
    candidates = _candidates(node, position, origin)
    if not isinstance(value := tensor.data, np.ndarray | Weight):
        return candidates[0]
    channels, rank = len(tensor.quantization.records), len(value.shape)
    fitting = [axis % rank for axis in candidates if -rank <= axis < rank and value.shape[axis] == channels]
    if not fitting:
        raise InvalidModelError(
            f"tensor {tensor.name!r} has {channels} quantization records for axis {candidates[0]} "
            f"of {list(value.shape)}"
        )
    if origin.schema == "current" and not origin.version and len(set(fitting)) > 1:
        # Data that suits both axes comes from a converter, and the one that writes no version has the latest rule.
        return (_shown_axes(value, fitting) or fitting[:1])[-1]
    return fitting[0]


def _candidates(node: Node, position: int, origin: Origin) -> list[int]:
    """The official runtime's choice, then any other that converters have made."""
    values = [tensor.data for tensor in node.inputs]
    is_dynamic = node.quant_type is QuantType.DYNAMIC
    on_integers = is_dynamic or _computes_on_integers(node)

    def axis_in(release: tuple[int, ...]) -> int:
        return node.op.quantized_axis(position, values, release, on_integers=on_integers)

    if origin.schema == "v0":
        return [axis_in(()) if on_integers else 0, axis_in(LATEST_RULES)]
    if is_dynamic or not origin.version:  # The 2.0.0 converter writes no version, yet follows the latest rule.
        return [axis_in(()), axis_in(LATEST_RULES)]
    return [axis_in(origin.release)]


def _computes_on_integers(node: Node) -> bool:
    """Old files leave such nodes unmarked, and newer ones may declare their tensors as floats."""
    ends = node.inputs if node.quant_type is QuantType.WEIGHT else node.inputs + node.outputs
    return any(
        node.quant_type is QuantType.ALL or (tensor.dtype is not None and tensor.dtype.kind in "iu")
        for tensor in ends
        if not tensor.is_constant and tensor.quantization
    )


def _shared_axis(tensor: Tensor, places: Sequence[tuple[Node, int]], origin: Origin) -> int:
    """The records were made for one of the tensor's readers, and mean the same to the others."""
    # Calls and lists only pass a tensor on, so they say nothing about its channels.
    places = [(node, position) for node, position in places if not node.op.takes_any_value] or places
    implied, errors = set(), []
    for node, position in places:
        try:
            implied.add(implied_axis(node, position, origin))
        except InvalidModelError as error:
            errors.append(error)
    if not (axes := sorted(implied)):
        raise errors[0]
    if len(axes) > 1 and isinstance(tensor.data, np.ndarray | Weight):
        axes = _shown_axes(tensor.data, axes) or axes
    elif len(axes) > 1 and tensor.dims:  # A computed tensor's axes may count from either end.
        axes = sorted({axis % len(tensor.dims) for axis in axes})
    if len(axes) > 1:
        raise InvalidModelError(f"the nodes that read tensor {tensor.name!r} imply different channel axes: {axes}")
    return axes[0]


def _shown_axes(data: Array | Weight, axes: Sequence[int]) -> list[int]:
    """Those that the data speaks for most: a converter stretches each channel to an end of the range, or to both."""
    if data.dtype.kind != "i" or not data.size:
        return []
    q = data.array() if isinstance(data, Weight) else data
    end = 2 ** max(int(q.max()), ~int(q.min())).bit_length() - 1  # Weights of fewer bits have been unpacked.

    def ends_reached(axis: int) -> int:
        others = tuple(other for other in range(q.ndim) if other != axis)
        low, high = q.min(others), q.max(others)
        reached = np.add(low <= -end, high >= end, dtype=np.int8)[low < high]  # A constant channel has no range.
        return int(reached.min()) if reached.size else 0

    scores = list(map(ends_reached, axes))
    return [axis for axis, score in zip(axes, scores, strict=True) if 0 < score == max(scores)]
