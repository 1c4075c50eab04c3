"""A node that is ready to be given a kernel."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from dotms._facts import AnyFact
from dotms._graph import Node


class Job(NamedTuple):
    node: Node
    inputs: Sequence[AnyFact]
    outputs: Sequence[AnyFact]
    position: int  # In its subgraph.
    kind: Hashable = None  # Within a segment, equal for jobs that differ only in their tensors and large constants.
