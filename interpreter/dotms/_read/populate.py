"""Turn a file's records into a graph of primitives, and those into operators. FlatBuffers and schemas end here."""

import dataclasses
from collections.abc import Hashable

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dtypes import code_of
from dotms._ir.graph import Graph, Node, Origin, QuantType, Subgraph
from dotms._ir.operator import Operator
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor, constant
from dotms._ops.registry import OPERATORS, POPULATE, Recipe, Source
from dotms._ops.special import Primitive, Unsupported
from dotms._read.channels import with_channel_axes
from dotms._read.file import File
from dotms._read.records import primitive_names

_QUANT_TYPES = {1: QuantType.ALL, 2: QuantType.WEIGHT, 3: QuantType.ALL} | {kind.value: kind for kind in QuantType}


def graph_of(file: File) -> Graph:
    """The graph as the file has it. Each node's operator is a `Primitive`."""
    root, schema = file.root, file.origin.schema
    primitives: dict[Hashable, Primitive] = {}  # Most nodes have a twin, and can share its table.

    def tensors(indices: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(file.tensors[index] for index in indices.tolist())

    def node_of(index: int, record: Record) -> Node:
        name = record.name or f"node {index}"
        if record.primitive is None or not (ordinal := record.primitive.value_type):
            raise InvalidModelError(f"node {name!r} has no operator")
        table, known = record.primitive.value, primitive_names(schema).get(ordinal)
        if known and table is None:
            raise InvalidModelError(f"node {name!r} ({known}): its table of attributes is missing")
        device = record.fields.get("device_type", -1)
        if (key := (ordinal, device, _as_key(table))) not in primitives:
            primitives[key] = Primitive(known or f"operator {ordinal}", schema, table, device)
        quant_type = _QUANT_TYPES.get(record.quant_type, QuantType.NONE)
        return Node(name, primitives[key], tensors(record.input_index), tensors(record.output_index), quant_type)

    nodes = tuple(node_of(index, record) for index, record in enumerate(root.nodes))
    inputs, outputs = tensors(root.input_index), tensors(root.output_index)
    subgraphs = tuple(
        Subgraph(
            record.name or f"subgraph {index}",
            tensors(record.input_indices),
            tensors(record.output_indices),
            tuple(nodes[position] for position in record.node_indices.tolist()),
        )
        for index, record in enumerate(root.sub_graph)
    )
    return Graph(file.origin, inputs, outputs, subgraphs or (Subgraph("main", inputs, outputs, nodes),))


def _as_key(value: object) -> Hashable:
    if isinstance(value, Record):
        return value.absent, *map(_as_key, value.fields.values())
    if isinstance(value, list):
        return tuple(map(_as_key, value))
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)


def populate(graph: Graph) -> tuple[Graph, Graph]:
    """The graph in the current schema's terms, and the same with operators. Both know their tensors' channel axes.

    In the first, v0's primitives are operators too, unless they cannot run.
    """
    groups = {node: _populate_node(node, graph.origin) for node in graph.nodes}
    resolved = with_channel_axes((node for group in groups.values() for node in group), graph.origin)
    populated = graph.with_nodes(groups.__getitem__).with_tensors(resolved)
    if graph.origin.schema == "v0":
        graph = graph.with_nodes(lambda node: [node] if isinstance(groups[node][0].op, Unsupported) else groups[node])
    return graph.with_tensors(resolved), populated


def _populate_node(node: Node, origin: Origin) -> list[Node]:
    if not isinstance(node.op, Primitive):
        return [node]
    try:
        made = _interpret(node.op, node, origin)
    except UnsupportedError as error:
        made = Unsupported(node.op.name, str(error))
    except InvalidModelError as error:
        raise node.blame(error) from None
    if not isinstance(made, Recipe):
        return [Node(node.name, made, node.inputs, node.outputs, node.quant_type)]
    inputs = tuple(
        given if isinstance(given, Tensor) else constant(f"{node.name}/input_{position}", given)
        for position, given in enumerate(made.inputs)
    )
    node = Node(node.name, made.op, inputs, node.outputs, node.quant_type)
    return _with_casts(node) if made.cast_to_declared else [node]


def _interpret(primitive: Primitive, node: Node, origin: Origin) -> Operator | Recipe:
    if primitive.table is None:
        raise UnsupportedError("no known release has an operator with this ordinal")
    if (entry := POPULATE.get((primitive.schema, primitive.name))) is None:
        raise UnsupportedError("dotms has no kernel for it")
    for tensor in node.inputs:
        if tensor.is_opaque:
            raise UnsupportedError(f"it reads a constant with the unknown data type code {tensor.stored['data_type']}")
    return entry.populate(Source(primitive.table, node.inputs, node.outputs, origin))


def _with_casts(node: Node) -> list[Node]:
    outputs, casts = list(node.outputs), []
    for position, declared in enumerate(node.outputs):
        if declared.dtype is not None:
            outputs[position] = Tensor(f"{declared.name}/uncast", dims=declared.dims)
            code = constant(f"{declared.name}/dtype", np.array([code_of(declared.dtype)], np.int32))
            casts.append(Node(f"{node.name}/cast", OPERATORS["Cast"](), (outputs[position], code), (declared,)))
    return [dataclasses.replace(node, outputs=tuple(outputs)), *casts]
