"""Recognise activations that a file spells out in arithmetic.

Exporters write GELU, swish and their kin in many arrangements. Rather than list those, take the nodes that compute a
function of one tensor and scalar constants, bring it to a normal form, and compare that with each activation's.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.math.activation import Activation
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.arithmetic import AddFusion, DivFusion, Maximum, Minimum, MulFusion, SubFusion
from dotms._ops.math.unary import Erf, Neg, Square
from dotms._simplify.curves import Curve, TooComplex, X, constant
from dotms._simplify.rewriter import Rewriter

_MOST_NODES = 10
_ARITHMETIC: dict[Operator, Callable[..., Curve]] = {
    AddFusion(): operator.add,
    SubFusion(): operator.sub,
    MulFusion(): operator.mul,
    DivFusion(): operator.truediv,
    Neg(): operator.neg,
    Maximum(): Curve.maximum,
    Minimum(): Curve.minimum,
    Square(): lambda x: x * x,
    Erf(): lambda x: x.through("erf"),
}
_CANDIDATES = [
    *(Activation(ActivationType[name]) for name in ("SWISH", "HSWISH", "HSIGMOID", "GELU", "RELU", "RELU6")),
    Activation(ActivationType.GELU, approximate=True),
]


def recognise(g: Rewriter, node: Node) -> Tensor | None:
    nodes: list[Node] = []
    sources: set[Tensor] = set()
    current: Node | None = node
    while current and _is_part(current.op) and len(nodes) < _MOST_NODES and g.is_float(current.outputs[0]):
        nodes.insert(0, current)
        sources = (sources - {*current.outputs}) | {tensor for tensor in current.inputs if g.scalar(tensor) is None}
        if not sources:
            return None
        x = max(sources, key=g.age)
        is_candidate = len(sources) == 1 and len(nodes) > 1 and g.fact(x).rank == g.fact(node.outputs[0]).rank
        if is_candidate and (found := _identify(g, nodes, x)):
            return g.add(found, x)
        current = g.producer(x)
    return None


def _is_part(op: Operator) -> bool:
    return isinstance(op, Activation) or op in _ARITHMETIC


def _identify(g: Rewriter, nodes: Sequence[Node], x: Tensor) -> Activation | None:
    curves = {x: X}
    try:
        for node in nodes:
            inputs = [curves.get(tensor) or constant(g.scalar(tensor) or 0) for tensor in node.inputs]
            curve = _activated(node.op, *inputs) if isinstance(node.op, Activation) else _ARITHMETIC[node.op](*inputs)
            curves[node.outputs[0]] = curve
    except TooComplex:
        return None
    if curve.knots == (0,) and (slope := curve.pieces[0].get((1, 0))):
        leaky = Activation(ActivationType.LEAKY_RELU, slope)
        return leaky if curve.matches(Curve(({(1, 0): slope}, *X.pieces), (0,))) else None
    return next((candidate for candidate, known in _known_curves() if curve.matches(known)), None)


@functools.cache
def _known_curves() -> list[tuple[Activation, Curve]]:
    return [(candidate, _activated(candidate, X)) for candidate in _CANDIDATES]


def _activated(op: Activation, x: Curve) -> Curve:
    if op.bounds:
        low, high = op.bounds
        x = x if low == -math.inf else x.maximum(low)
        return x if high == math.inf else x.minimum(high)
    match op.activation_type:
        case ActivationType.SIGMOID | ActivationType.TANH:
            return x.through(op.activation_type.name)
        case ActivationType.LEAKY_RELU:
            return x.maximum(0) + x.minimum(0) * op.alpha
        case ActivationType.HSIGMOID:
            return (x + 3).maximum(0).minimum(6) * (1 / 6)
        case ActivationType.HSWISH:
            return x * _activated(Activation(ActivationType.HSIGMOID), x)
        case ActivationType.SWISH:
            return x * x.through("SIGMOID")
        case ActivationType.GELU if op.approximate:
            return x * 0.5 * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).through("TANH") + 1)
        case ActivationType.GELU:
            return x * 0.5 * ((x * math.sqrt(0.5)).through("erf") + 1)
    raise TooComplex
