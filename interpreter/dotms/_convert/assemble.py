"""From an ONNX source to a finished graph: its interface, its translation, and the names in the file."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from dotms._convert.emitter import Emitter, Value
from dotms._convert.optimize import optimize
from dotms._convert.source import Source, stored_dtype
from dotms._convert.translate import Translator
from dotms._errors import InputError, UnsupportedError
from dotms._infer.inputs import input_facts
from dotms._ir.dtypes import FLOAT32
from dotms._ir.graph import VERSION_PREFIX, Graph, Node, Origin
from dotms._ir.limits import MAX_RANK
from dotms._ir.tensor import Layout, Tensor, constant
from dotms._model import as_shape
from dotms._ops.array.queries import Shape
from dotms._ops.array.reshape import Reshape
from dotms._ops.array.transpose import Transpose
from dotms._ops.control.calls import PartialFusion
from dotms._prepare.control.functions import make_functions
from dotms._tools.lint.labels import TO_NCHW, TO_NHWC
from dotms._write.contents import new_constant
from dotms._write.edits import is_tail_call, pruned

_ORIGIN = Origin("current", False, "", f"{VERSION_PREFIX}2.0.0", 2)  # From ONNX. The version fixes the channel axes.
_Shapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]


def assemble(source: Source, shapes: _Shapes, *, nhwc: bool, max_memory: int) -> Graph:
    g, declared = Emitter(), [given for given in source.model.graph.input if given.name not in source.initializers]
    chosen = _chosen_shapes(declared, shapes)
    tensors = [_input(given, chosen.get(given.name), nhwc) for given in declared]
    facts = input_facts(tensors, [tensor.dims for tensor in tensors])
    g.current.inputs = [Value(g, tensor, fact) for tensor, fact in zip(tensors, facts, strict=True)]
    translator, inputs = Translator(g, source), {}
    for given, value in zip(declared, g.current.inputs, strict=True):
        g.name = f"{given.name}/nchw"
        inputs[given.name] = value.transpose(*TO_NCHW) if is_turned(value.tensor) else value
        if given.type.tensor_type.elem_type == onnx.TensorProto.INT64:
            translator.integers.from_inputs.add(inputs[given.name].tensor)
    results = tuple(value.tensor for value in translator.translate(inputs))
    subgraphs = (each.finished(results if each is g.current else each.nodes[-1].outputs) for each in g.functions)
    graph = pruned(Graph(replace(_ORIGIN, name=source.path.stem), tuple(tensors), results, tuple(subgraphs)))
    del g, translator, inputs, results  # They hold the weights that folding has replaced.
    graph = optimize(make_functions(graph), max_memory)
    return _named(_with_arguments(_with_own_outputs(graph)), [output.name for output in source.model.graph.output])


def is_turned(tensor: Tensor) -> bool:
    """Whether an input is NHWC where the source's is NCHW."""
    return tensor.layout == Layout.NHWC and len(tensor.dims) == len(TO_NHWC)


def _chosen_shapes(inputs: Sequence[Any], shapes: _Shapes) -> dict[str, Sequence[int]]:
    names = [given.name for given in inputs]
    if not isinstance(shapes, Mapping):
        if len(shapes) > len(names):
            raise InputError(f"the model has {len(names)} input(s), but got {len(shapes)} shapes")
        return dict(zip(names, shapes, strict=False))
    axes = {given.name: [dim.dim_param for dim in given.type.tensor_type.shape.dim] for given in inputs}
    sizes = {name: as_shape(name, shape) for name, shape in shapes.items() if name not in names}
    known = dict.fromkeys(filter(None, itertools.chain(names, *axes.values())))
    for name, size in sizes.items():
        if name not in known or len(size) != 1:
            raise InputError(f"{name!r} is not an input, or a named size with one number; there are {list(known)}")
    fixed = {name: [sizes.get(axis, [-1])[0] for axis in own] for name, own in axes.items() if sizes.keys() & own}
    return fixed | {name: shapes[name] for name in names if name in shapes}


def _input(given: Any, chosen: Sequence[int] | None, nhwc: bool) -> Tensor:
    name, declared = given.name, given.type.tensor_type
    if not given.type.HasField("tensor_type"):
        raise UnsupportedError(f"input {name!r} is not a tensor")
    try:
        dtype = stored_dtype(declared.elem_type)
    except UnsupportedError as error:
        raise UnsupportedError(f"input {name!r}: {error}") from None
    dims = tuple(max(dim.dim_value, -1) if dim.HasField("dim_value") else -1 for dim in declared.shape.dim)
    if chosen is not None:
        chosen = as_shape(name, chosen)
        fits = len(chosen) == len(dims) and all(-1 in (a, b) or a == b for a, b in zip(dims, chosen, strict=True))
        if declared.HasField("shape") and not fits:
            raise InputError(f"input {name!r} is declared as {list(dims)}, so it cannot be {list(chosen)}")
        dims = tuple(map(max, dims, chosen)) if fits else chosen
    elif not declared.HasField("shape"):
        raise InputError(f"input {name!r} has no declared shape; give one, with -1 for the sizes that stay open")
    if len(dims) > MAX_RANK or max(dims, default=0) >= 2**31:
        raise UnsupportedError(f"a .ms file cannot hold the shape {list(dims)} of input {name!r}")
    if nhwc and len(dims) == len(TO_NHWC):
        return Tensor(name, dtype, tuple(dims[axis] for axis in TO_NHWC))
    # The official runtime refuses to convolve anything that comes from an input with the label NCHW.
    return Tensor(name, dtype, dims, layout=Layout.NCHW if len(dims) == len(TO_NHWC) else Layout.NHWC)


def _with_own_outputs(graph: Graph) -> Graph:
    """Each output needs a tensor to carry its name, so one that is an input or a repeat is copied."""
    (last,) = (subgraph for subgraph in graph.subgraphs if not any(map(is_tail_call, subgraph.nodes)))
    outputs, copies = list[Tensor](), list[Node]()
    for tensor in last.outputs:
        if tensor.is_constant:
            tensor = replace(tensor)
        elif tensor in (*graph.inputs, *outputs):
            shape, copy = Tensor(tensor.name), Tensor(tensor.name)
            copies += [Node("copy", Shape(), (tensor,), (shape,)), Node("copy", Reshape(), (tensor, shape), (copy,))]
            tensor = copy
        outputs.append(tensor)
    finished = replace(last, outputs=tuple(outputs), nodes=(*last.nodes, *copies))
    subgraphs = tuple(finished if subgraph is last else subgraph for subgraph in graph.subgraphs)
    return replace(graph, outputs=finished.outputs, subgraphs=subgraphs)


def _with_arguments(graph: Graph) -> Graph:
    """The official runtime refuses to call a subgraph with nothing, so such a one gets a parameter that it ignores."""

    def bound(node: Node) -> list[Node]:
        is_bare = isinstance(node.op, PartialFusion) and not node.inputs
        return [replace(node, inputs=(constant(f"{node.name}/unused", np.zeros(1, FLOAT32)),)) if is_bare else node]

    main, *others = graph.with_nodes(bound).subgraphs
    called = (replace(each, inputs=each.inputs or (Tensor(f"{each.name}/unused"),)) for each in others)
    return replace(graph, subgraphs=(main, *called))


def _named(graph: Graph, output_names: Sequence[str]) -> Graph:
    """Of the nodes for one of the source's, the last that computes keeps its name, so that `diff` can match it."""
    nodes = sorted(graph.nodes, key=lambda node: not isinstance(node.op, Transpose))
    keepers, unique_node = {node.name: node for node in nodes}, _uniquifier(node.name for node in nodes)
    names = {n: n.name if keepers[n.name] is n else unique_node(f"{n.name}/{n.op.name}") for n in graph.nodes}
    fixed = dict(zip(graph.outputs, output_names, strict=True))
    unique = _uniquifier([*output_names, *(tensor.name for tensor in graph.inputs)])
    stems = {t: name + f":{i}" * (i > 0) for node, name in names.items() for i, t in enumerate(node.outputs)}

    def final(tensor: Tensor) -> Tensor:
        name = fixed.get(tensor) or unique(stems.get(tensor, tensor.name))
        if isinstance(value := tensor.data, np.ndarray):
            return new_constant(name, np.require(value, requirements=["C", "A"]))
        return replace(tensor, name=name, dtype=None if tensor.is_list else FLOAT32)

    renamed = graph.with_nodes(lambda node: [replace(node, name=names[node])])
    return renamed.with_tensors({tensor: final(tensor) for tensor in graph.tensors if tensor not in graph.inputs})


def _uniquifier(taken: Any) -> Callable[[str], str]:
    uses = Counter(set(taken))

    def unique(stem: str) -> str:
        name = stem
        while uses[name]:
            uses[stem] += 1
            name = f"{stem}_{uses[stem] - 1}"
        uses[name] = 1
        return name

    return unique
