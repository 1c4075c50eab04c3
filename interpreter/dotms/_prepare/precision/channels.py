"""Along which axis a tensor's records run. Files do not say: it follows from the operator and the release."""

import re
from typing import Any

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.facts import ints
from dotms._ir.graph import Node, Origin, QuantType

_LATEST = (1, 8)  # The last release that changed the rule.


def channel_axis(node: Node, position: int, origin: Origin, *, is_weight_only: bool) -> int:
    """The axis for one input of the node. On a constant, it is checked against the number of records."""
    tensor = node.inputs[position]
    assert tensor.quantization is not None
    channels = len(tensor.quantization.records)
    latest = _axis_in(_LATEST, node, position)
    if node.op.name == "MatMulFusion" and (not is_weight_only or node.quant_type is QuantType.DYNAMIC):
        candidates = [latest]
    elif origin.schema == "v0" or node.quant_type is QuantType.DYNAMIC:
        candidates = [0, latest]
    elif origin.version:
        candidates = [_axis_in(_release(origin.version), node, position)]
    else:  # The 2.0.0 converter writes no version, yet follows the latest rule.
        candidates = [_axis_in((), node, position), latest]
    if not isinstance(tensor.value, np.ndarray):
        return candidates[0]
    shape = tensor.value.shape
    for axis in candidates:
        if -len(shape) <= axis < len(shape) and shape[axis] == channels:
            return axis % len(shape)
    raise InvalidModelError(
        f"tensor {tensor.name!r} has {channels} quantization records for axis {candidates[0]} of {list(shape)}"
    )


def _release(version: str) -> tuple[int, ...]:
    """Empty, which is older than any release, if the text has another form."""
    match = re.fullmatch(r"MindSpore Lite (\d{1,9})\.(\d{1,9})\.\d+", version)
    return tuple(map(int, match.groups())) if match else ()


def _axis_in(release: tuple[int, ...], node: Node, position: int) -> int:
    op: Any = node.op
    match op.name, position:
        case "MatMulFusion", 0 | 1:
            is_first_axis = not op.transpose_a if position == 0 else op.transpose_b
            return (0 if is_first_axis else 1) - (2 if release >= (1, 6) else 0)
        case "Gather", 0 if release >= (1, 6) and len(node.inputs) > 2:
            if not isinstance(axis := node.inputs[2].value, np.ndarray) or not axis.size:
                raise InvalidModelError("its table is quantized per channel, so its axis must be a constant")
            return ints(axis.flat[:1])[0]
        case "Conv2dTransposeFusion", 1 if release >= (1, 8):
            return 0 if op.group == op.in_channel == op.out_channel else -1
    return 0
