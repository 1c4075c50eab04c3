"""Make each subgraph a pure function, and subgraph 0 the function from the model's inputs to its outputs."""

from dataclasses import replace

from dotms._graph import Graph
from dotms._ops.control import Call


def make_functions(graph: Graph) -> Graph:
    main, *others = graph.subgraphs
    ends_in_call = any(isinstance(node.op, Call) and node.op.is_tail_call for node in main.nodes)
    main = replace(main, inputs=graph.inputs, outputs=main.outputs if ends_in_call else graph.outputs)
    return replace(graph, subgraphs=(main, *others))
