"""Stage 3, prepare: give the file's graph the one form that later stages know.

Afterwards each subgraph is a pure function with sorted nodes, and every operator sees the dtypes it computes in.
"""

from dotms._graph import Graph
from dotms._prepare.functions import make_functions
from dotms._prepare.numbers import resolve_numbers
from dotms._prepare.order import sort_nodes
from dotms._prepare.tensor_arrays import resolve_tensor_arrays


def prepare(graph: Graph) -> Graph:
    return resolve_numbers(resolve_tensor_arrays(sort_nodes(make_functions(graph))))
