"""Rules that remove work: what is known in advance, done twice, or only there to compute a shape."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dotms._ir.dims import Dim, Shape, is_unknown
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.array.reshape import Reshaping
from dotms._ops.fused import Regroup
from dotms._ops.special import RoundToFloat16
from dotms._simplify.rewriter import Rewriter

_GROWTH = 4  # A folded result may be this many times its inputs, which allows for dequantizing them.
_ALWAYS_FOLDED_BYTES = 2**20


def known_value(g: Rewriter, node: Node) -> Sequence[Tensor] | None:
    values = [value for tensor in node.outputs if (value := g.fact(tensor).value) is not None]
    return list(map(g.constants.tensor, values)) if len(values) == len(node.outputs) else None


def constant_inputs(g: Rewriter, node: Node) -> Sequence[Tensor] | None:
    if any(not tensor.is_constant for tensor in node.inputs):
        return None
    nbytes = folded_bytes(node.op, list(map(g.fact, node.inputs)), list(map(g.fact, node.outputs)))
    return None if nbytes is None else g.constants.results(node, nbytes)


def folded_bytes(op: Operator, inputs: Sequence[Any], outputs: Sequence[Any]) -> int | None:
    """The size of the results for these facts, unless they are too large to be worth keeping."""
    if not all(fact.is_static for fact in outputs):
        return None
    nbytes: int = sum(fact.nbytes for fact in outputs)
    limit = max(_ALWAYS_FOLDED_BYTES, _GROWTH * sum(fact.nbytes for fact in inputs))
    return nbytes if max(nbytes, op.scratch_bytes(*inputs) // _GROWTH) <= limit else None


def repeated(g: Rewriter, node: Node) -> Sequence[Tensor] | None:
    """The same operator on the same inputs, or a tensor of the same dimensions as an earlier one."""
    key: Hashable = (
        node.op,
        *(g.constants.tensor(t.data) if isinstance(t.data, np.ndarray) else t for t in node.inputs),
    )
    if len(node.outputs) == 1 and (symbols := (fact := g.fact(node.outputs[0])).symbols) is not None:
        key = (fact.dtype, symbols.shape, *symbols.flat)
    earlier = g.seen.get(key)
    if earlier and len(earlier) == len(node.outputs) and g.producer(earlier[0]):
        return earlier
    g.seen[key] = node.outputs
    return None


def needless_rounding(g: Rewriter, node: Node) -> Tensor | None:
    if not isinstance(node.op, RoundToFloat16):
        return None
    (x,) = node.inputs
    return x if not g.is_float(x) or g.made_by(x, RoundToFloat16, uses=None) else None


def reshape_by_own_sizes(g: Rewriter, node: Node) -> Tensor | None:
    """Let a reshape take its sizes from its input, so that the nodes that computed them can go. Two become one."""
    if not isinstance(node.op, Reshaping):
        return None
    if any(g.fact(given).value is None and any(map(is_unknown, g.fact(given).dims())) for given in node.inputs[1:]):
        return None  # The node must stay, to check what it is given.
    x, after = node.inputs[0], g.fact(node.outputs[0]).shape
    sources = [] if isinstance(node.op, Regroup) else [x]
    if (earlier := g.made_by(x, Regroup, uses=None)) and g.fact(earlier[1].inputs[0]).size == g.fact(x).size:
        sources.insert(0, earlier[1].inputs[0])
    for source in sources:
        if regroup := regrouping(before := g.fact(source).shape, after):
            return source if before == after else g.add(regroup, source)
    return None


def regrouping(before: Shape, after: Shape) -> Regroup | None:
    entries = [entry for dim in after if (entry := _as_product(dim, before))]
    return Regroup(tuple(entries)) if len(entries) == len(after) else None


def _as_product(dim: Dim, shape: Shape) -> tuple[int, tuple[int, ...]] | None:
    axes = []
    for axis, size in enumerate(shape):
        if not isinstance(dim, int) and not isinstance(size, int) and (rest := dim // size) * size == dim:
            dim = rest
            axes.append(axis)
    return (dim, tuple(axes)) if isinstance(dim, int) else None
