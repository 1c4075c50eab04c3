"""Spell nodes the way that the official runtime needs them. To dotms they mean the same either way.

Nodes that inference did not accept are left as they are, so the rules here need not validate anything.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT32, INT64
from dotms._ir.facts import AnyFact, Fact, ints
from dotms._ir.graph import Graph, Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor, constant
from dotms._ops.array.repeating import TileFusion
from dotms._ops.array.reshape import Depend, Dropout
from dotms._ops.array.slicing import Crop, SliceFusion
from dotms._ops.array.transpose import Transpose
from dotms._ops.math.activation import Activation
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.arithmetic import AddFusion, DivFusion, MulFusion, SubFusion
from dotms._ops.math.unary import ExpFusion
from dotms._ops.nn.convolution import AdderFusion, Conv2DFusion
from dotms._ops.nn.linear import FullConnection


def follow_conventions(graph: Graph, facts: Mapping[Tensor, AnyFact]) -> Graph:
    def spelled(node: Node) -> list[Node]:
        result = facts.get(node.outputs[0]) if len(node.outputs) == 1 else None
        return _spelled(node, result, facts) if isinstance(result, Fact) else [node]

    return graph.with_nodes(spelled)


def _spelled(node: Node, result: Fact, facts: Mapping[Tensor, AnyFact]) -> list[Node]:
    op, rank = node.op, result.rank
    is_plain_float = result.dtype == FLOAT32 and not any(t.quantization for t in node.inputs + node.outputs)
    match op:
        case FullConnection():
            return [replace(node, op=replace(op, has_bias=len(node.inputs) == 3))]
        case Conv2DFusion(group=0) | AdderFusion(group=0):  # To the official runtime, 0 means one group per filter.
            x, weight = facts.get(node.inputs[0]), node.inputs[1].value
            if isinstance(x, Fact) and isinstance(channels := x.shape[3], int) and isinstance(weight, np.ndarray):
                return [replace(node, op=replace(op, group=channels // weight.shape[3]))]
        case Crop(offsets=(offset,)) if rank:  # It would apply the offset to one axis only.
            return [replace(node, op=replace(op, offsets=(offset,) * (rank - op.axis % rank)))]
        case SliceFusion() if _has_constant_indices(node):
            return [_over_all_axes(node, SliceFusion(tuple(range(rank))), op.axes, rank, neutrals=(0, -1))]
        case TileFusion() if _has_constant_indices(node):
            return [_over_all_axes(node, TileFusion(tuple(range(rank))), op.dims, rank, neutrals=(1,))]
        case Depend() | Dropout() if rank:  # It has no kernel for them.
            order = constant(f"{node.name}/order", np.arange(rank, dtype=INT32))
            return [replace(node, op=Transpose(), inputs=(node.inputs[0], order))]
        case SubFusion() | DivFusion() if is_plain_float and op.activation_type:  # It ignores their activation.
            plain = _before(node, "linear", replace(op, activation_type=ActivationType.NO_ACTIVATION), *node.inputs)
            return [plain, replace(node, op=Activation(op.activation_type), inputs=plain.outputs)]
        case ExpFusion() if is_plain_float and op != ExpFusion():  # It ignores `base` or `scale` in most mixtures.
            return _plain_exponential(node, op)
    return [node]


def _has_constant_indices(node: Node) -> bool:
    return all(tensor.is_constant and tensor.dtype in (INT32, INT64) for tensor in node.inputs[1:])


def _over_all_axes(node: Node, op: Operator, axes: Sequence[int], rank: int, neutrals: Sequence[int]) -> Node:
    """The official runtime mishandles a subset of the axes, so give the others entries that change nothing."""
    vectors = []
    for position, (given, neutral) in enumerate(zip(node.inputs[1:], neutrals, strict=True), start=1):
        assert isinstance(given.value, np.ndarray)
        entries, full = ints(given.value), np.full(rank, neutral, given.dtype)
        full[list(axes or range(len(entries)))] = entries
        vectors.append(constant(f"{node.name}/input_{position}", full))
    return replace(node, op=op, inputs=(node.inputs[0], *vectors))


def _plain_exponential(node: Node, op: ExpFusion) -> list[Node]:
    log_base = 1 if op.base == -1 else math.log(op.base)
    with np.errstate(over="ignore"):
        scale, shift = log_base * np.array([op.scale, op.shift], FLOAT32)
    scaled = _before(node, "scaled", MulFusion(), node.inputs[0], constant(f"{node.name}/scale", scale))
    shifted = _before(node, "shifted", AddFusion(), *scaled.outputs, constant(f"{node.name}/shift", shift))
    return [scaled, shifted, replace(node, op=ExpFusion(), inputs=shifted.outputs)]


def _before(node: Node, role: str, op: Operator, *inputs: Tensor) -> Node:
    """A new step towards the node's result."""
    return Node(f"{node.name}/{role}", op, inputs, (Tensor(f"{node.outputs[0].name}/{role}", FLOAT32),))
