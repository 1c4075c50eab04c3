"""Recognise activations that a file spells out in arithmetic.

Exporters write GELU, swish and their kin in many algebraic arrangements. Rather than list those, take the nodes
that compute a function of one tensor and scalar constants, run them on a grid, and compare with each activation.
"""

import functools
from collections.abc import Sequence

import numpy as np

from dotms._ir.dtypes import Array
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.math.activation import Activation
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.arithmetic import AddFusion, DivFusion, Maximum, Minimum, MulFusion, SubFusion
from dotms._ops.math.unary import Erf, Neg, Square
from dotms._simplify.rewriter import Rewriter

_AFFINE = (AddFusion, SubFusion, MulFusion, DivFusion, Neg)
_PARTS = (*_AFFINE, Maximum, Minimum, Square, Erf, Activation)
_MOST_NODES = 10
_TOLERANCE = 2e-6  # Files round constants such as 1/6 to float32. The two forms of GELU differ by 100 times more.
_CANDIDATES = [
    *(Activation(ActivationType[name]) for name in ("SWISH", "HSWISH", "HSIGMOID", "GELU", "RELU", "RELU6")),
    Activation(ActivationType.GELU, approximate=True),
]


def recognise(g: Rewriter, node: Node) -> Tensor | None:
    nodes: list[Node] = []
    sources: set[Tensor] = set()
    current: Node | None = node
    while current and isinstance(current.op, _PARTS) and len(nodes) < _MOST_NODES and g.is_float(current.outputs[0]):
        nodes.insert(0, current)
        sources = (sources - {*current.outputs}) | {tensor for tensor in current.inputs if g.scalar(tensor) is None}
        if not sources:
            return None
        x = max(sources, key=g.age)
        is_candidate = len(sources) == 1 and len(nodes) > 1 and not all(isinstance(part.op, _AFFINE) for part in nodes)
        if is_candidate and g.fact(x).rank == g.fact(node.outputs[0]).rank and (found := _identify(g, nodes, x)):
            return g.add(found, x)
        current = g.producer(x)
    return None


@functools.cache
def _grid() -> Array:
    """Dense where activations bend, and out to the end of float32's range. It starts with -1."""
    sizes = np.concatenate([[1], np.arange(0, 8, 1 / 16), np.geomspace(1e-30, 1e38, 69)])
    return np.concatenate([-sizes, sizes])


@functools.cache
def _curve(candidate: Activation) -> Array:
    return candidate.run(_grid())


def _identify(g: Rewriter, nodes: Sequence[Node], x: Tensor) -> Activation | None:
    grid = _grid()
    values = {x: grid}
    with np.errstate(all="ignore"):
        for node in nodes:
            values[node.outputs[0]] = node.op.run(*(values.get(t, np.array(g.scalar(t))) for t in node.inputs))
        curve = values[nodes[-1].outputs[0]]
        leaky = Activation(ActivationType.LEAKY_RELU, -float(curve[0]))
        for candidate, expected in [*((known, _curve(known)) for known in _CANDIDATES), (leaky, leaky.run(grid))]:
            if (np.abs(curve - expected) <= _TOLERANCE * (np.abs(expected) + np.minimum(np.abs(grid), 1))).all():
                return candidate
    return None
