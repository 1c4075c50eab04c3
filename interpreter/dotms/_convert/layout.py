"""More nodes that a transpose can sink through. To dotms it is only a view, but on a device it is a copy."""

from collections.abc import Sequence
from dataclasses import replace

from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.array.gather import Gather
from dotms._ops.array.queries import Shape
from dotms._ops.array.splitting import Split
from dotms._ops.array.strided_slice import StridedSlice
from dotms._ops.array.transpose import Transpose
from dotms._ops.math.ranking import ArgMaxFusion, ArgMinFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._simplify.rewriter import Rewriter, Rule, int32
from dotms._simplify.transposes import perm_of

_CHANNELS_FIRST = (0, 3, 1, 2)


def _sink(g: Rewriter, node: Node) -> Sequence[Tensor] | None:
    if not node.inputs or not (producer := g.producer(node.inputs[0])) or not (perm := perm_of(g, producer)):
        return None
    op, x, others = node.op, producer.inputs[0], node.inputs[1:]
    if isinstance(op, Shape):
        return [g.add(Gather(), g.add(op, x), int32(*perm), int32(0))]
    if perm != _CHANNELS_FIRST:  # No convolution waits to cancel another.
        return None
    if isinstance(op, Split) or (isinstance(op, ArgMaxFusion | ArgMinFusion) and op.keep_dims):
        made = g.add_many(replace(op, axis=perm[op.axis]), [x, *others], len(node.outputs))
    elif isinstance(op, StridedSlice) and len(others) == 4:
        axes = int32(*(perm[axis] for axis in g.fact(others[2]).ints()))
        made = (g.add(op, x, *others[:2], axes, others[3]),)
    elif isinstance(op, Gather) and g.fact(others[0]).rank == 1:
        made = (g.add(op, x, others[0], int32(perm[g.fact(others[1]).ints()[0]])),)
    else:
        return None
    return [g.add(Transpose(), tensor, int32(*perm)) for tensor in made]


def _transposed_operand(g: Rewriter, node: Node) -> Tensor | None:
    """A product can read its second operand transposed, as attention's keys are."""
    if not isinstance(op := node.op, MatMulFusion) or not (found := g.made_by(node.inputs[1], Transpose)):
        return None
    perm = perm_of(g, found[1]) or ()
    if op.transpose_b or len(perm) < 2 or perm[-2] != len(perm) - 1:
        return None
    source = g.add(Transpose(), found[1].inputs[0], int32(*perm[:-2], perm[-1], perm[-2]), name=found[1].name)
    return g.add(replace(op, transpose_b=True), node.inputs[0], source, *node.inputs[2:])


LAYOUT_RULES: list[Rule] = [_sink, _transposed_operand]
