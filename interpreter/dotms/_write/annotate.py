"""Store inferred shapes in a current-schema file's own records, which keeps all that dotms does not interpret."""

from collections.abc import Iterator, Mapping

from dotms._errors import UnsupportedError
from dotms._ir.facts import AnyFact
from dotms._ir.graph import Graph
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._ops.math.ranking import TopKFusion
from dotms._read.file import File
from dotms._write.tensors import inferred_fields


def annotated_record(file: File, graph: Graph, facts: Mapping[Tensor, AnyFact]) -> Record:
    for node in file.root.nodes:
        if node.primitive.value is None:
            raise UnsupportedError(f"node {node.name!r} has an unknown operator, whose attributes cannot be copied")
    kept = set(_telling_tensors(graph))
    tensors = [
        record if tensor.is_list or tensor in kept else changed(record, **inferred_fields(facts.get(tensor)))
        for tensor, record in zip(file.tensors, file.root.all_tensors, strict=True)
    ]
    return changed(file.root, all_tensors=tensors, nodes=list(_with_stated_axes(file, graph)))


def changed(record: Record, **fields: object) -> Record:
    return Record(record.table, **record.fields | fields)


def _telling_tensors(graph: Graph) -> Iterator[Tensor]:
    """Their declared shapes decide that a TopKFusion's axis 0 means the first axis, so they must stay."""
    for node in graph.nodes:
        if isinstance(node.op, TopKFusion) and node.op.axis == 0:
            yield from node.inputs[:1] + node.outputs[:1]


def _with_stated_axes(file: File, graph: Graph) -> Iterator[Record]:
    """Releases 1.x wrote 0 for TopKFusion's last axis, which the official runtime now takes for the first."""
    axes = {node.outputs: node.op.axis for node in graph.nodes if isinstance(node.op, TopKFusion)}
    for node in file.root.nodes:
        table, outputs = node.primitive.value, tuple(file.tensors[index] for index in node.output_index)
        if table.table == "TopKFusion" and outputs in axes:
            node = changed(node, primitive=changed(node.primitive, value=changed(table, axis=axes[outputs])))
        yield node
