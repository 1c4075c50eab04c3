"""The official runtime passes a layout's label from node to node, and only a transpose to NHWC clears NCHW."""

import numpy as np

from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Layout
from dotms._write.primitives import attributes_of

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
IMAGE_OPERATORS = "AvgPoolFusion Conv2DFusion Conv2dTransposeFusion DepthToSpace LRN MaxPoolFusion Resize SpaceToDepth"


def mislabelled(graph: Graph) -> set[Node]:
    """The image operators whose input arrives with the label NCHW."""
    labelled, found = {tensor for tensor in graph.inputs if tensor.layout == Layout.NCHW}, set()
    takes_images = set(IMAGE_OPERATORS.split())
    for node in graph.nodes:
        is_labelled = next((tensor in labelled for tensor in node.inputs if not tensor.is_constant), False)
        if node.op.name == "PartialFusion":
            index = attributes_of(node.op)["sub_graph_index"]
            parameters = graph.subgraphs[index].inputs if 0 <= index < len(graph.subgraphs) else ()
            labelled.update(new for old, new in zip(node.inputs, parameters, strict=False) if old in labelled)
        elif node.op.name in takes_images:
            found.update([node] * is_labelled)
        elif (order := _order(node)) == TO_NCHW or (is_labelled and order != TO_NHWC):
            labelled.update(node.outputs)
    return found


def _order(node: Node) -> tuple[int, ...] | None:
    given = node.inputs[-1].data if node.op.name == "Transpose" and node.inputs else None
    return tuple(given.ravel()[: len(TO_NHWC) + 1].tolist()) if isinstance(given, np.ndarray) else None
