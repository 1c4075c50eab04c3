"""Give the file's graph the one form that later stages know.

Afterwards each subgraph is a pure function with sorted nodes, and every operator sees the dtypes it computes in.
"""

from collections import Counter, defaultdict

from dotms._errors import UnsupportedError
from dotms._ir.graph import Graph
from dotms._ops.special import Unsupported
from dotms._prepare.control.functions import make_functions
from dotms._prepare.control.order import sort_nodes
from dotms._prepare.control.tensor_arrays import resolve_tensor_arrays
from dotms._prepare.precision.float16 import widen_halves
from dotms._prepare.precision.quantization import resolve_quantization


def prepare(graph: Graph) -> Graph:
    return resolve_numbers(resolve_tensor_arrays(sort_nodes(make_functions(graph))))


def resolve_numbers(graph: Graph) -> Graph:
    return resolve_quantization(widen_halves(graph))


def require_supported(graph: Graph) -> None:
    """Refuse with all the offending operators in one message, a line for each reason."""
    offenders: dict[str, Counter[str]] = defaultdict(Counter)
    for node in graph.nodes:
        if isinstance(node.op, Unsupported):
            offenders[node.op.reason][node.op.name] += 1
    if offenders:
        lines = [f"  {_listing(counts)}: {reason}" for reason, counts in offenders.items()]
        raise UnsupportedError("\n".join(["the model has operators that cannot run:", *lines]))


def _listing(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count} node{'s' * (count > 1)})" for name, count in sorted(counts.items()))
