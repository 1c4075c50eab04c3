"""The one writer: a graph as a file of the current schema."""

from collections.abc import Iterable

from dotms._errors import Error
from dotms._ir.graph import Graph, Node
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._ops.special import Primitive
from dotms._write.primitives import primitive_record
from dotms._write.records import Encoded
from dotms._write.tensors import tensor_record


def encode_graph(graph: Graph, *, keeps_external: bool = False) -> Encoded:
    """Weights that came from other files move into this one, unless it `keeps_external`."""
    numbers = {tensor: number for number, tensor in enumerate(graph.tensors)}

    def indices(tensors: Iterable[Tensor]) -> list[int]:
        return [numbers[tensor] for tensor in tensors]

    def node_record(node: Node) -> Record:
        try:
            primitive = primitive_record(node.op)
        except Error as error:
            raise node.blame(error) from None
        return Record(
            "CNode",
            name=node.name,
            primitive=primitive,
            input_index=indices(node.inputs),
            output_index=indices(node.outputs),
            quant_type=node.quant_type,
            device_type=node.op.device if isinstance(node.op, Primitive) else None,
        )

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
                tensor_indices=sorted(set(indices(subgraph.tensors))),
            )
        )
        nodes += map(node_record, subgraph.nodes)
    root = Record(
        "MetaGraph",
        name=graph.origin.name or None,
        version=graph.origin.version or None,
        fmk_type=graph.origin.framework,
        input_index=indices(graph.inputs),
        output_index=indices(graph.outputs),
        nodes=nodes,
        all_tensors=[tensor_record(tensor, keeps_external=keeps_external) for tensor in numbers],
        sub_graph=subgraphs,
    )
    return Encoded(root)
