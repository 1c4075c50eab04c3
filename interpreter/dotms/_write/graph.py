"""The current schema's records of a graph whose subgraphs are sorted functions."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dotms._errors import UnsupportedError
from dotms._ir.facts import AnyFact
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.record import Record
from dotms._ir.tensor import Layout, Tensor
from dotms._read.records import fields_of, generated, primitive_names
from dotms._write.tensors import tensor_record


def graph_record(graph: Graph, facts: Mapping[Tensor, AnyFact]) -> Record:
    """`facts` are those of computed tensors. A tensor that has none keeps what it declares."""
    numbers = {tensor: number for number, tensor in enumerate(tensors_of(graph))}

    def indices(tensors: Iterable[Tensor]) -> list[int]:
        return [numbers[tensor] for tensor in tensors]

    nodes: list[Record] = []
    subgraphs = []
    for subgraph in graph.subgraphs:
        subgraphs.append(
            Record(
                "SubGraph",
                name=subgraph.name,
                input_indices=indices(subgraph.inputs),
                output_indices=indices(subgraph.outputs),
                node_indices=range(len(nodes), len(nodes) + len(subgraph.nodes)),
                tensor_indices=sorted(set(indices(_mentioned(subgraph)))),
            )
        )
        nodes += [
            Record(
                "CNode",
                name=node.name,
                primitive=_primitive(node),
                input_index=indices(node.inputs),
                output_index=indices(node.outputs),
                quant_type=node.quant_type,
            )
            for node in subgraph.nodes
        ]
    return Record(
        "MetaGraph",
        name=graph.origin.name or None,
        version=graph.origin.version or None,
        fmk_type=graph.origin.framework,
        input_index=indices(graph.inputs),
        output_index=indices(graph.outputs),
        nodes=nodes,
        all_tensors=[tensor_record(tensor, facts.get(tensor)) for tensor in numbers],
        sub_graph=subgraphs,
    )


def tensors_of(graph: Graph) -> list[Tensor]:
    inner = (tensor for subgraph in graph.subgraphs for tensor in _mentioned(subgraph))
    return list(dict.fromkeys((*graph.inputs, *inner, *graph.outputs)))


def _mentioned(subgraph: Subgraph) -> Iterator[Tensor]:
    yield from subgraph.inputs
    for node in subgraph.nodes:
        yield from node.inputs + node.outputs
    yield from subgraph.outputs


@functools.cache
def _ordinals() -> dict[str, int]:
    return {name: ordinal for ordinal, name in primitive_names("current").items()}


def _primitive(node: Node) -> Record:
    """An operator's fields have the schema's names. Those that the schema lacks are implied by the node's tensors."""
    name = node.op.name
    if name not in _ordinals():
        raise node.blame(UnsupportedError("the current schema has no such operator"))
    known = {"format": Layout.NHWC} | {f.name: getattr(node.op, f.name) for f in dataclasses.fields(node.op)}
    slots = (field.name for field in fields_of(getattr(generated("current", name), name)))
    table = Record(name, **{slot: _stored(known[slot]) for slot in slots if slot in known})
    return Record("Primitive", value_type=_ordinals()[name], value=table)


def _stored(value: Any) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], tuple):
        return Record("Vec2D", data=[Record("Vec", data=row) for row in value])
    return None if value in ("", ()) else value
