"""The constants that passes make."""

from collections.abc import Hashable

import numpy as np

from dotms._infer.node import run_node
from dotms._ir.dtypes import STRING, Array
from dotms._ir.facts import SMALL
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor, constant


class Constants:
    """Makes each one once, so that all versions of a graph share them, and so share their packed forms."""

    def __init__(self, budget: int) -> None:
        self._budget = budget  # Bytes.
        self._tensors: dict[Hashable, Tensor] = {}
        self._results: dict[Hashable, tuple[Tensor, ...]] = {}

    def tensor(self, value: Array) -> Tensor:
        is_small = value.size <= SMALL and value.dtype != STRING
        key = (value.dtype, value.shape, value.tobytes()) if is_small else id(value)
        if key not in self._tensors:
            self._tensors[key] = Tensor("constant", value.dtype, value.shape, value)  # Holding it keeps its id taken.
            value.flags.writeable = False
        return self._tensors[key]

    def results(self, node: Node, nbytes: int) -> tuple[Tensor, ...] | None:
        """Run a node whose inputs are all constants, unless that would exceed the budget."""
        key = (node.op, *node.inputs)
        if key not in self._results:
            if nbytes > self._budget:
                return None
            self._budget -= nbytes
            with np.errstate(all="ignore"):
                values = run_node(node, [tensor.value for tensor in node.inputs if tensor.value is not None])
            self._results[key] = tuple(constant(node.name, np.asarray(value)) for value in values)
        return self._results[key]
