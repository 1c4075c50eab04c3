"""Say whether a graph can run."""

from collections import Counter

from dotms._errors import UnsupportedError
from dotms._graph import Graph
from dotms._ops.special import Unsupported


def require_supported(graph: Graph) -> None:
    """Refuse with all the offending operators in one message."""
    offenders = Counter(node.op for node in graph.nodes if isinstance(node.op, Unsupported))
    if offenders:
        lines = [f"  {op.name} ({count} node{'s' * (count > 1)}): {op.reason}" for op, count in offenders.items()]
        raise UnsupportedError("\n".join(["the model has operators that cannot run:", *lines]))
