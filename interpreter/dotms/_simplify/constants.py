"""The constants that passes make."""

from collections.abc import Hashable

import numpy as np

from dotms._errors import LimitError
from dotms._infer.node import run_node
from dotms._ir.dtypes import FLOAT32, STRING, Array
from dotms._ir.facts import SMALL
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor, constant
from dotms._ir.values import VALUE_BYTES
from dotms._ir.weights import Weight, scaled


class Constants:
    """Makes each one once, so that all versions of a graph share them, and so share their packed forms.

    Beyond its budget it raises a LimitError, on which the rewriter leaves the node as it is.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget  # Bytes.
        self._tensors: dict[Hashable, Tensor] = {}
        self._results: dict[Hashable, tuple[Tensor, ...]] = {}

    def tensor(self, value: Array) -> Tensor:
        """Small ones are equal by content. A large one must be the value of a tensor of the graph."""
        is_small = value.size <= SMALL and value.dtype != STRING
        key = (value.dtype, value.shape, value.tobytes()) if is_small else id(value)
        if key not in self._tensors:
            self._spend(VALUE_BYTES + is_small * value.nbytes)
            self._tensors[key] = Tensor("constant", value.dtype, value.shape, value)  # Holding it keeps its id taken.
            value.flags.writeable = False
        return self._tensors[key]

    def filled(self, value: float, count: int) -> Tensor:
        """A float32 vector."""
        if (value, count) not in self._tensors:
            self._spend(VALUE_BYTES + 4 * count)
            self._tensors[value, count] = constant("constant", np.full(count, value, FLOAT32))
        return self._tensors[value, count]

    def scaled(self, weight: Tensor, factors: Array, axis: int) -> Tensor | None:
        """A `Weight` times float64 factors along an axis, which changes its terms and leaves its codes."""
        assert isinstance(weight.data, Weight)
        if (key := (weight, axis, factors.tobytes())) not in self._tensors:
            if (product := scaled(weight.data, factors, axis)) is None:
                return None
            self._spend(VALUE_BYTES + factors.nbytes + 2 * product.terms.scale.nbytes)
            self._tensors[key] = constant(weight.name, product)
        return self._tensors[key]

    def results(self, node: Node, nbytes: int) -> tuple[Tensor, ...]:
        """Run a node whose inputs are all constants."""
        key = (node.op, *node.inputs)
        if key not in self._results:
            self._spend(VALUE_BYTES + nbytes)
            with np.errstate(all="ignore"):
                values = run_node(node, [tensor.value for tensor in node.inputs if tensor.value is not None])
            self._results[key] = tuple(constant(node.name, np.asarray(value)) for value in values)
        return self._results[key]

    def _spend(self, nbytes: int) -> None:
        if nbytes > self._budget:
            raise LimitError("the folded constants would need more than half of max_memory")
        self._budget -= nbytes
