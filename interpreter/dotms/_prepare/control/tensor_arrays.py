"""Replace tensor arrays by plain data flow. The one release that ran them took only constant indices."""

from dataclasses import replace

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.tensor import Tensor, constant
from dotms._ops.array.reshape import Depend
from dotms._ops.control.lists import TensorArray, TensorArrayRead, TensorArrayWrite

_TOKEN = constant("flow", np.zeros(1, np.float32))  # Stands for handles and flows, which hold nothing.
_INPUT_COUNTS = {TensorArray: 1, TensorArrayWrite: 4, TensorArrayRead: 3}


def resolve_tensor_arrays(graph: Graph) -> Graph:
    return replace(graph, subgraphs=tuple(map(_resolved, graph.subgraphs)))


def _resolved(subgraph: Subgraph) -> Subgraph:
    arrays: dict[Tensor, dict[int, Tensor]] = {}
    nodes = []
    for node in subgraph.nodes:
        if not isinstance(node.op, TensorArray | TensorArrayWrite | TensorArrayRead):
            nodes.append(node)
            continue
        if len(node.inputs) != (count := _INPUT_COUNTS[type(node.op)]) or not node.outputs:
            raise node.blame(InvalidModelError(f"it takes {count} input(s) and needs an output"))
        value = _TOKEN
        if isinstance(node.op, TensorArray):
            arrays[node.outputs[0]] = {}
        else:
            value = _access(node, arrays)
        nodes += [Node(node.name, Depend(), (value,), (output,)) for output in node.outputs]
    return replace(subgraph, nodes=tuple(nodes))


def _access(node: Node, arrays: dict[Tensor, dict[int, Tensor]]) -> Tensor:
    slots, index = arrays.get(node.inputs[0]), node.inputs[1].value
    if slots is None or not isinstance(index, np.ndarray) or index.size != 1 or index.dtype.kind != "i":
        raise node.blame(UnsupportedError("it needs a constant index, and an array that its own subgraph makes"))
    if isinstance(node.op, TensorArrayWrite):
        slots[index.item()] = node.inputs[2]
        return _TOKEN
    if index.item() not in slots:
        raise node.blame(InvalidModelError(f"nothing has been written at index {index.item()}"))
    return slots[index.item()]
