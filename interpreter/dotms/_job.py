"""A node that is ready to be given a kernel."""

from collections.abc import Sequence
from typing import NamedTuple

from dotms._facts import AnyFact
from dotms._graph import Node


class Job(NamedTuple):
    node: Node
    inputs: Sequence[AnyFact]
    outputs: Sequence[AnyFact]
    position: int  # In its subgraph.
