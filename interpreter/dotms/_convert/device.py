"""Spell a simplified graph so that it avoids the defects that `lint` knows. To dotms it means the same."""

from dataclasses import replace

import numpy as np

from dotms._ir.dims import is_nonnegative
from dotms._ir.dtypes import FLOAT32, INT32
from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Tensor, constant
from dotms._ops.array.joining import Concat
from dotms._ops.array.masking import Where
from dotms._ops.array.padding import PadFusion
from dotms._ops.array.queries import Shape
from dotms._ops.array.reshape import Reshape, Squeeze, Unsqueeze
from dotms._ops.array.transpose import Transpose
from dotms._ops.math.activation import PReLUFusion
from dotms._ops.math.arithmetic import AddFusion, DivFusion, FloorDiv, Maximum, Minimum, MulFusion, SubFusion
from dotms._ops.math.reduction import ReduceFusion, ReduceMode
from dotms._ops.math.unary import Cos, Neg, Rsqrt, Sin, Sqrt, Square
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._simplify.rewriter import Rewriter, Rule, int32
from dotms._tools.lint.arrays import overwriting
from dotms._tools.lint.labels import TO_NHWC, mislabelled


def _cosine(g: Rewriter, node: Node) -> Tensor | None:
    """The official Cos has only three digits near pi. Its Sin has all."""
    if not isinstance(node.op, Cos) or not g.is_float(x := node.inputs[0]):
        return None
    half, one, two = (np.array(number, FLOAT32) for number in (0.5, 1, 2))
    return g.add(SubFusion(), one, g.add(MulFusion(), g.add(Square(), g.add(Sin(), g.add(MulFusion(), x, half))), two))


def _largest(g: Rewriter, node: Node) -> Tensor | None:
    """Along any axis but the last, the official ReduceMax starts from 0."""
    if not isinstance(op := node.op, ReduceFusion) or op.mode is not ReduceMode.ReduceMax:
        return None
    x, axes = node.inputs
    if not g.is_float(x) or (axes.is_constant and g.fact(axes).ints() == (g.fact(x).rank - 1,)):
        return None
    return g.add(Neg(), g.add(replace(op, mode=ReduceMode.ReduceMin), g.add(Neg(), x), axes))


def _single_choices(g: Rewriter, node: Node) -> Tensor | None:
    """The official Where repeats one element only if it has rank 0."""
    if not isinstance(node.op, Where) or len(node.inputs) != 3 or (result := g.fact(node.outputs[0])).size == 1:
        return None
    if not (singles := [tensor for tensor in node.inputs if g.fact(tensor).size == 1 and g.fact(tensor).rank]):
        return None
    y = g.add(node.op, *(g.add(Squeeze(tuple(range(g.fact(t).rank))), t) if t in singles else t for t in node.inputs))
    return g.add(Unsqueeze(tuple(range(missing))), y) if (missing := result.rank - g.fact(y).rank) else y


def _size_division(g: Rewriter, node: Node) -> Tensor | None:
    """The official runtime turns arithmetic on sizes into a matrix of floats, which keeps a quotient's fraction."""
    if node.op != DivFusion() or g.fact(node.inputs[0]).dtype != INT32 or g.fact(node.inputs[0]).symbols is None:
        return None
    is_plain = all(is_nonnegative(size) for tensor in node.inputs for size in g.fact(tensor).dims())
    return g.add(FloorDiv(), *node.inputs) if is_plain else None


def _exact_root(g: Rewriter, node: Node) -> Tensor | None:
    """The official Rsqrt has only four digits."""
    if not isinstance(node.op, Rsqrt):
        return None
    return g.add(DivFusion(), np.ones((), FLOAT32), g.add(Sqrt(), *node.inputs))


def _even_padding(g: Rewriter, node: Node) -> Tensor | None:
    """The official convolutions go wrong if the padding is as wide as the kernel."""
    op = node.op
    if not isinstance(op, Conv2DFusion) or not op.pad_list:
        return None
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(op.kernel_size, op.dilation, strict=True)]
    if all(pad < reaches[side // 2] for side, pad in enumerate(op.pad_list)):
        return None
    padded = g.add(PadFusion(), node.inputs[0], int32(0, 0, *op.pad_list, 0, 0).reshape(4, 2))
    return g.add(replace(op, pad_list=(0, 0, 0, 0)), padded, *node.inputs[1:])


def _open_prelu(g: Rewriter, node: Node) -> Tensor | None:
    """The official PReLU counts its channels when the model is loaded, which fails if any size is open."""
    if node.op != PReLUFusion() or g.fact(x := node.inputs[0]).is_static or not g.is_float(x):
        return None
    zero = np.zeros((), FLOAT32)
    return g.add(AddFusion(), g.add(Maximum(), x, zero), g.add(MulFusion(), g.add(Minimum(), x, zero), node.inputs[1]))


def _kept_transpose(g: Rewriter, node: Node) -> Tensor | None:
    """The official runtime drops a transpose before a Reshape if it swaps equal sizes."""
    if not isinstance(node.op, Reshape) or not (found := g.made_by(node.inputs[0], Transpose)):
        return None
    before, after = g.fact(source := found[1].inputs[0]), g.fact(node.inputs[0])
    if not g.producer(source) or any(new not in (old, 1) for old, new in zip(before.sizes, after.sizes, strict=True)):
        return None
    return g.add(node.op, g.add(Unsqueeze((0,)), node.inputs[0]), *node.inputs[1:])


DEVICE_RULES: list[Rule] = [
    _open_prelu, _exact_root, _even_padding, _cosine, _largest, _single_choices, _size_division, _kept_transpose,
]  # fmt: skip


def with_own_targets(graph: Graph) -> Graph:
    """The official ScatterNdUpdate writes into its input, so it gets a copy of one that is read again."""
    nodes = overwriting(graph)

    def copying(node: Node) -> list[Node]:
        if node not in nodes:
            return [node]
        copy = Node(node.name, Concat(0), node.inputs[:1], (Tensor(node.name),))
        return [copy, replace(node, inputs=(*copy.outputs, *node.inputs[1:]))]

    return graph.with_nodes(copying)


def with_image_labels(graph: Graph) -> Graph:
    """Where no transpose to NHWC has cleared the label of an image, add one that moves nothing."""
    nodes = mislabelled(graph)

    def relabelled(node: Node) -> list[Node]:
        if node not in nodes:
            return [node]
        steps = _cleared(node.inputs[0], node.name)
        return [*steps, replace(node, inputs=(*steps[-1].outputs, *node.inputs[1:]))]

    return graph.with_nodes(relabelled)


def _cleared(x: Tensor, name: str) -> list[Node]:
    shape, row, column, y = (Tensor(name) for _ in range(4))
    return [
        Node(name, Shape(), (x,), (shape,)),
        Node(name, Reshape(), (x, constant(f"{name}/row", int32(1, 1, 1, -1))), (row,)),
        Node(name, Transpose(), (row, constant(f"{name}/order", int32(*TO_NHWC))), (column,)),
        Node(name, Reshape(), (column, shape), (y,)),
    ]
