"""Say whether a graph can run."""

from collections import Counter, defaultdict

from dotms._errors import UnsupportedError
from dotms._graph import Graph
from dotms._ops.special import Unsupported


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
