"""Turn a file's records into a graph of operators. FlatBuffers and schema versions end here."""

import dataclasses

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dtypes import code_of
from dotms._ir.graph import Graph, Node, QuantType, Subgraph
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor, constant
from dotms._ops.registry import OPERATORS, POPULATE, Recipe, Source
from dotms._ops.special import Unsupported
from dotms._read.channels import with_channel_axes
from dotms._read.file import File
from dotms._read.records import primitive_names

_QUANT_TYPES = {1: QuantType.ALL, 2: QuantType.WEIGHT, 3: QuantType.ALL} | {kind.value: kind for kind in QuantType}


def populate(file: File) -> Graph:
    """Tensors that get a channel axis are also replaced in `file.tensors`, so that it keeps listing the graph's."""

    def tensors(indices: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(file.tensors[index] for index in indices.tolist())

    root = file.root
    groups = [
        _populate_node(
            file, record, record.name or f"node {index}", tensors(record.input_index), tensors(record.output_index)
        )
        for index, record in enumerate(root.nodes)
    ]
    if resolved := with_channel_axes((node for group in groups for node in group), file.origin):
        file.tensors[:] = [resolved.get(tensor, tensor) for tensor in file.tensors]
        groups = [[_with_tensors(node, resolved) for node in group] for group in groups]
    inputs, outputs = tensors(root.input_index), tensors(root.output_index)
    subgraphs = tuple(
        Subgraph(
            record.name or f"subgraph {index}",
            tensors(record.input_indices),
            tensors(record.output_indices),
            tuple(node for position in record.node_indices.tolist() for node in groups[position]),
        )
        for index, record in enumerate(root.sub_graph)
    )
    whole = Subgraph("main", inputs, outputs, tuple(node for group in groups for node in group))
    return Graph(file.origin, inputs, outputs, subgraphs or (whole,))


def _populate_node(
    file: File, record: Record, name: str, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]
) -> list[Node]:
    if record.primitive is None or not record.primitive.value_type:
        raise InvalidModelError(f"node {name!r} has no operator")
    ordinal, table = record.primitive.value_type, record.primitive.value
    primitive = primitive_names(file.origin.schema).get(ordinal)
    try:
        if primitive is None:
            raise UnsupportedError("no known release has an operator with this ordinal")
        if table is None:
            raise InvalidModelError("its table of attributes is missing")
        if (entry := POPULATE.get((file.origin.schema, primitive))) is None:
            raise UnsupportedError("dotms has no kernel for it")
        made = entry.populate(Source(table, inputs, outputs, file.origin))
    except UnsupportedError as error:
        made = Unsupported(primitive or f"operator {ordinal}", str(error))
    except InvalidModelError as error:
        raise InvalidModelError(f"node {name!r} ({primitive}): {error}") from None
    recipe = made if isinstance(made, Recipe) else Recipe(made, inputs)
    inputs = tuple(
        given if isinstance(given, Tensor) else constant(f"{name}/input_{position}", given)
        for position, given in enumerate(recipe.inputs)
    )
    node = Node(name, recipe.op, inputs, outputs, _QUANT_TYPES.get(record.quant_type, QuantType.NONE))
    return _with_casts(node) if recipe.cast_to_declared else [node]


def _with_tensors(node: Node, new: dict[Tensor, Tensor]) -> Node:
    inputs, outputs = (tuple(new.get(tensor, tensor) for tensor in ends) for ends in (node.inputs, node.outputs))
    return dataclasses.replace(node, inputs=inputs, outputs=outputs)


def _with_casts(node: Node) -> list[Node]:
    outputs, casts = list(node.outputs), []
    for position, declared in enumerate(node.outputs):
        if declared.dtype is not None:
            outputs[position] = Tensor(f"{declared.name}/uncast", dims=declared.dims)
            code = constant(f"{declared.name}/dtype", np.array([code_of(declared.dtype)], np.int32))
            casts.append(Node(f"{node.name}/cast", OPERATORS["Cast"](), (outputs[position], code), (declared,)))
    return [dataclasses.replace(node, outputs=tuple(outputs)), *casts]
