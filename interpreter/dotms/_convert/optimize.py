"""Simplify a translated graph with the simplifier's own rules, and write the result in the schema's operators."""

from collections.abc import Sequence

import numpy as np

from dotms._convert.device import DEVICE_RULES, with_image_labels, with_own_targets
from dotms._convert.idioms import IDIOM_RULES, SIZE_RULES
from dotms._convert.layout import LAYOUT_RULES
from dotms._infer.graph import infer_graph
from dotms._infer.inputs import input_facts
from dotms._ir.dims import Dim, is_unknown
from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Tensor
from dotms._ops.array.gather import Gather
from dotms._ops.array.joining import Concat
from dotms._ops.array.queries import Shape
from dotms._ops.array.reshape import Reshape, Squeeze, Unsqueeze
from dotms._ops.array.transpose import Transpose
from dotms._ops.fused import Regroup
from dotms._ops.math.activation import Activation
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.arithmetic import AddFusion, MulFusion
from dotms._ops.nn.convolution import Conv2DFusion, Conv2dTransposeFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.nn.normalization import ScaleFusion
from dotms._simplify import TIDYING, activations, canonical, folding, norms, rewrite, transposes, weights
from dotms._simplify.constants import Constants
from dotms._simplify.rewriter import Rewriter, Rule, int32
from dotms._write.primitives import with_attributes

_FUSING = (Conv2DFusion, Conv2dTransposeFusion, MatMulFusion, AddFusion, MulFusion, ScaleFusion)
_CLAMPS: dict[object, ActivationType] = {(0, np.inf): ActivationType.RELU, (0, 6): ActivationType.RELU6}


def optimize(graph: Graph, max_memory: int) -> Graph:
    patterns = [canonical.arithmetic, activations.recognise, norms.recognise_layer_norm]
    passes: list[list[Rule]] = [
        [*TIDYING, *IDIOM_RULES, *patterns],  # First, since a transpose that sinks into a pattern hides it.
        [*TIDYING, *SIZE_RULES, folding.reshape_by_own_sizes, *LAYOUT_RULES, *patterns],
        [*TIDYING, weights.hoist_scalar, weights.absorb_affine, weights.absorb_padding, _transpose_as_reshape],
        [*TIDYING, folding.reshape_by_own_sizes, _scale, _fused_clamp],
        [folding.constant_inputs, folding.repeated, _reshape, *DEVICE_RULES],
    ]
    inputs = input_facts(graph.inputs, [tensor.dims for tensor in graph.inputs])
    facts = infer_graph(graph, inputs, lenient=True).facts
    return with_own_targets(with_image_labels(rewrite(graph, facts, Constants(max_memory), passes)[0]))


def _transpose_as_reshape(g: Rewriter, node: Node) -> Tensor | None:
    """One that moves only axes of size 1 leaves the elements in their order."""
    if not (perm := transposes.perm_of(g, node)):
        return None
    shape = g.fact(node.inputs[0]).shape
    if (moved := [axis for axis in perm if shape[axis] != 1]) != sorted(moved):
        return None
    entries = ((size, ()) if isinstance(size := shape[axis], int) else (1, (axis,)) for axis in perm)
    return g.add(Regroup(tuple(entries)), node.inputs[0])


def _scale(g: Rewriter, node: Node) -> Tensor | None:
    """A batch norm that no layer could absorb is one pass. The official kernel does not load if a size is open."""
    if node.op != AddFusion() or not (product := g.made_by(node.inputs[0], MulFusion)) or product[0] != MulFusion():
        return None
    (x, factor), offset = product[1].inputs, node.inputs[1]
    terms = list(map(g.fact, (factor, offset)))
    if not g.fact(x).is_static:
        return None
    if not (factor.is_constant and offset.is_constant and g.is_float(x) and (channels := g.fact(x).shape[-1:])):
        return None
    if any((term.size,) != channels or term.shape[-1:] != channels or term.rank > g.fact(x).rank for term in terms):
        return None
    return g.add(ScaleFusion(g.fact(x).rank - 1), x, *(g.add(Reshape(), term, int32(-1)) for term in (factor, offset)))


def _fused_clamp(g: Rewriter, node: Node) -> Tensor | None:
    if not isinstance(node.op, Activation) or node.op.bounds not in _CLAMPS or not g.is_float(node.inputs[0]):
        return None
    for kind in _FUSING:
        if (found := g.made_by(node.inputs[0], kind)) and not vars(found[0])["activation_type"]:
            op = with_attributes(found[0], activation_type=_CLAMPS[node.op.bounds])
            return g.add(op, *found[1].inputs, name=found[1].name)
    return None


def _reshape(g: Rewriter, node: Node) -> Tensor | None:
    """In a form from which inference gets the sizes back, and without computing a shape if that can be avoided."""
    if not isinstance(node.op, Regroup):
        return None
    (x,), entries = node.inputs, node.op.entries
    before, after = g.fact(x).shape, g.fact(node.outputs[0]).shape
    open_axes = [axis for axis, (_, sources) in enumerate(entries) if sources]
    sizes = [-1 if sources else factor for factor, sources in entries]
    if after and len(open_axes) <= 1 and all(factor for factor, _ in entries):
        return g.add(Reshape(), x, int32(*sizes))
    if added := _extra_axes(after, before):
        return g.add(Unsqueeze(added), x)
    if dropped := _extra_axes(before, after) if after else tuple(range(len(before))):
        return g.add(Squeeze(dropped), x)
    if (added := _extra_axes(after, long := [size for size in before if size != 1])) and len(long) < len(before):
        return g.add(Unsqueeze(added), g.add(Squeeze(_extra_axes(before, long)), x))
    # A 0 copies a size unless the tensor is empty, as a cache or a selection may well be. With a -1, that is an error.
    copied = [axis for axis in open_axes if entries[axis] == (1, (axis,))]
    rest = [axis for axis in open_axes if axis not in copied] or [axis for axis in range(len(after)) if sizes[axis] > 0]
    if len(open_axes) - len(copied) <= 1 and rest and 0 not in sizes and _is_layer_result(g, x):
        sizes = [0 if axis in copied else -1 if axis == rest[0] else size for axis, size in enumerate(sizes)]
        return g.add(Reshape(), x, int32(*sizes))
    return g.add(Reshape(), x, g.add(Concat(0), *(_size(g, x, *entry) for entry in entries)))


def _extra_axes(longer: Sequence[Dim], shorter: Sequence[Dim]) -> tuple[int, ...]:
    """The axes of size 1 that are all the difference, if there are such."""
    left, extra = list(shorter), []
    for axis, size in enumerate(longer):
        if left[:1] == [size]:
            del left[0]
        else:
            extra.append(axis)
    return tuple(extra) if not left and all(longer[axis] == 1 for axis in extra) else ()


def _is_layer_result(g: Rewriter, x: Tensor) -> bool:
    source = found[1].inputs[0] if (found := g.made_by(x, Transpose, uses=None)) else x
    node = g.producer(source)
    return bool(node and isinstance(node.op, MatMulFusion | Conv2DFusion)) and not any(map(is_unknown, g.fact(x).shape))


def _size(g: Rewriter, x: Tensor, factor: int, axes: Sequence[int]) -> Tensor:
    terms = [g.add(Gather(), g.add(Shape(), x), int32(axis), int32(0)) for axis in axes]
    size, *others = terms if terms and factor == 1 else [*terms, g.constants.tensor(int32(factor))]
    for other in others:
        size = g.add(MulFusion(), size, other)
    return size
