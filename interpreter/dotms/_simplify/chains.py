"""Join elementwise nodes into chains, each of which is one pass over memory."""

from collections import Counter

from dotms._ir.dtypes import BOOL, FLOAT32, INT32
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.fused import Chain, Link
from dotms._ops.math.cast import Cast
from dotms._simplify.rewriter import Declined, Rewriter

_MOST_LINKS = 24
_MOST_INPUTS = 12  # As in steps.def.
_MOST_SIZES = 16  # An integer tensor no larger may be a shape, which inference must be able to follow.


def join(g: Rewriter, node: Node) -> Tensor | None:
    """Take in a producer that nothing else reads."""
    if not _can_join(g, node):
        return None
    shape = g.fact(node.outputs[0]).shape
    for tensor, reads in Counter(node.inputs).items():
        if not (found := g.made_by(tensor, Operator, uses=reads)) or not _can_join(g, found[1]):
            continue
        own = g.fact(tensor).shape
        # It would be computed again for each element that it is stretched to.
        if len(own) < len(shape) or any(size == 1 != whole for size, whole in zip(own, shape, strict=True)):
            continue
        return _joined(g, found[1], node)
    return None


def _can_join(g: Rewriter, node: Node) -> bool:
    count = node.op.elementwise_inputs(len(node.inputs))
    is_plain = count == len(node.inputs) or (isinstance(node.op, Cast) and node.inputs[1].is_constant)
    if not (isinstance(node.op, Chain) or (count and is_plain)) or node.op.inner is not node.op:
        return False
    facts = list(map(g.fact, (*node.inputs, *node.outputs)))
    y = facts[-1]
    may_be_shape = y.dtype == INT32 and y.is_static and y.rank <= 1 and int(y.size) <= _MOST_SIZES
    return not may_be_shape and all(fact.dtype in (FLOAT32, INT32, BOOL) and fact.symbols is None for fact in facts)


def _joined(g: Rewriter, first: Node, second: Node) -> Tensor:
    inputs = list(dict.fromkeys(tensor for tensor in first.inputs + second.inputs if tensor is not first.outputs[0]))
    places = {tensor: position for position, tensor in enumerate(inputs)}
    links: list[Link] = []
    for node in (first, second):
        alone = Link(node.op, tuple(range(len(node.inputs))), g.fact(node.outputs[0]).dtype)
        renumbered = [places[tensor] for tensor in node.inputs]
        for link in node.op.links if isinstance(node.op, Chain) else [alone]:
            renumbered.append(len(inputs) + len(links))
            links.append(link._replace(sources=tuple(renumbered[source] for source in link.sources)))
        places[node.outputs[0]] = renumbered[-1]
    if len(links) > _MOST_LINKS or len(inputs) > _MOST_INPUTS:
        raise Declined("not joined with the elementwise nodes before it: the chain would be too long")
    return g.add(Chain(tuple(links)), *inputs)
