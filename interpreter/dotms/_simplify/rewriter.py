"""Apply rules to a subgraph in one sweep.

A rule looks at a node and back at its producers, which are final. It builds an equivalent with `add`, and returns
the tensors that stand for the node's outputs. New nodes meet the rules in turn, and nodes that lose their last
reader go.

A rule must hold for every input, apart from float rounding: by the structure that it matches, or by proof.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from dotms._errors import Error, LimitError
from dotms._infer.node import infer_node
from dotms._ir.dims import Undetermined
from dotms._ir.dtypes import FLOAT32, Array
from dotms._ir.facts import AnyFact, Fact, Opaque, fact_of
from dotms._ir.graph import Node, Subgraph
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._simplify.constants import Constants

_Op = TypeVar("_Op", bound=Operator)
Rule: TypeAlias = Callable[["Rewriter", Node], Tensor | Sequence[Tensor] | None]

_REWRITES_PER_NODE = 16  # Far more than real graphs need. It keeps the sweep linear for any graph.


class Declined(Exception):
    """Raised by a rule whose pattern nearly matches, with the reason why it does not."""


class Rewriter:
    def __init__(self, subgraph: Subgraph, facts: dict[Tensor, AnyFact], constants: Constants) -> None:
        self.constants = constants
        self.seen: dict[Hashable, tuple[Tensor, ...]] = {}  # For the rule that merges repeated work.
        self._subgraph, self._facts = subgraph, facts
        self._uses = Counter(tensor for node in subgraph.nodes for tensor in node.inputs) + Counter(subgraph.outputs)
        self._aliases: dict[Tensor, Tensor] = {}
        self._producers: dict[Tensor, Node] = {}
        self._kept: dict[Node, int] = {}  # With a number that grows along the subgraph.
        self._added: list[Node] = []
        self._name = ""
        self._reasons: dict[Node, str] = {}

    @property
    def notes(self) -> list[tuple[str, str]]:
        """The names of the nodes that rules declined and that are still there, with the reasons."""
        return [(node.name, reason) for node, reason in self._reasons.items() if node in self._kept]

    def rewrite(self, rules: Sequence[Rule]) -> Subgraph:
        for parameter in self._subgraph.inputs:  # A loop passes its weights round unchanged.
            if isinstance(fact := self._facts.get(parameter), Fact) and fact.value is not None:
                with suppress(LimitError):
                    self._alias(parameter, self.constants.tensor(fact.value))
        pending, budget = list(reversed(self._subgraph.nodes)), _REWRITES_PER_NODE * len(self._subgraph.nodes)
        serial = 0
        while pending:
            node = pending.pop()
            if any(tensor in self._aliases for tensor in node.inputs):
                node = replace(node, inputs=tuple(map(self._resolve, node.inputs)))
            if self._is_dead(node):
                self._release(node)
            elif budget and node.op.is_pure and self._apply(rules, node):
                budget -= 1
                pending += reversed(self._added)
            else:
                self._kept[node] = serial = serial + 1
                self._producers.update(dict.fromkeys(node.outputs, node))
        outputs = tuple(map(self._resolve, self._subgraph.outputs))
        return replace(self._subgraph, nodes=tuple(self._kept), outputs=outputs)

    def fact(self, tensor: Tensor) -> Fact:
        if not isinstance(fact := self._any_fact(tensor), Fact):
            raise Undetermined
        return fact

    def is_float(self, tensor: Tensor) -> bool:
        return self.fact(tensor).dtype == FLOAT32

    def scalar(self, tensor: Tensor) -> float | None:
        """The value of a float32 constant with one element."""
        value = tensor.data
        return (
            float(value.item()) if isinstance(value, np.ndarray) and (value.size, value.dtype) == (1, FLOAT32) else None
        )

    def producer(self, tensor: Tensor) -> Node | None:
        return self._producers.get(tensor)

    def made_by(self, tensor: Tensor, kind: type[_Op], *, uses: int | None = 1) -> tuple[_Op, Node] | None:
        """The producer, if it is of this kind and the tensor has that many readers (None: any number)."""
        node = self._producers.get(tensor)
        return (node.op, node) if node and isinstance(node.op, kind) and uses in (None, self._uses[tensor]) else None

    def age(self, tensor: Tensor) -> int:
        """Greater for a tensor that is made later; 0 for inputs and constants."""
        node = self._producers.get(tensor)
        return self._kept[node] if node else 0

    def add(self, op: Operator, *inputs: Tensor | Array, name: str = "") -> Tensor:
        return self.add_many(op, inputs, 1, name)[0]

    def add_many(
        self, op: Operator, inputs: Sequence[Tensor | Array], count: int, name: str = ""
    ) -> tuple[Tensor, ...]:
        """A new node, named like the one being rewritten unless told otherwise."""
        tensors = tuple(given if isinstance(given, Tensor) else self.constants.tensor(given) for given in inputs)
        node = Node(name or self._name, op, tensors, tuple(Tensor(name or self._name) for _ in range(count)))
        self._facts.update(zip(node.outputs, infer_node(node, list(map(self.fact, tensors))), strict=True))
        self._added.append(node)
        return node.outputs

    def _any_fact(self, tensor: Tensor) -> AnyFact:
        return self._facts.get(tensor, Opaque()) if tensor.data is None else fact_of(tensor.data)

    def _apply(self, rules: Sequence[Rule], node: Node) -> bool:
        if not all(isinstance(self._any_fact(tensor), Fact) for tensor in node.outputs):
            return False
        for rule in rules:
            self._added, self._name = [], node.name
            try:
                made = rule(self, node)
            except Declined as reason:
                self._reasons[node] = str(reason)
                continue
            except (Undetermined, Error):  # The node stays, and reports any fault of its own if it is ever run.
                continue
            if made is None:
                continue
            self._uses.update(tensor for added in self._added for tensor in added.inputs)
            for old, new in zip(node.outputs, [made] if isinstance(made, Tensor) else made, strict=True):
                if any(new in added.outputs for added in self._added):
                    self._facts[new] = self._facts[old]  # Later facts are in the old one's terms.
                self._alias(old, new)
            self._release(node)
            return True
        return False

    def _alias(self, old: Tensor, new: Tensor) -> None:
        self._aliases[old] = new
        self._uses[new] += self._uses.pop(old, 0)

    def _resolve(self, tensor: Tensor) -> Tensor:
        while tensor in self._aliases:
            tensor = self._aliases[tensor]
        return tensor

    def _is_dead(self, node: Node) -> bool:
        return node.op.is_pure and not any(self._uses[tensor] for tensor in node.outputs)

    def _release(self, node: Node) -> None:
        released = list(node.inputs)
        while released:
            self._uses[tensor := released.pop()] -= 1
            if (producer := self._producers.get(tensor)) and self._is_dead(producer):
                del self._kept[producer]
                for output in producer.outputs:
                    del self._producers[output]
                released += producer.inputs


def int32(*values: int) -> Array:
    return np.array(values, np.int32)
