"""Control flow: a subgraph is a function, PartialFusion binds it, Switch picks a closure, and Call runs it."""

import functools
from collections.abc import Sequence

from dotms._errors import InvalidModelError
from dotms._ir.dims import differ
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, ClosureFact, Fact, Opaque
from dotms._ir.graph import Node
from dotms._ir.join import join
from dotms._ir.operator import Operator
from dotms._ir.values import Closure, Value
from dotms._ops.registry import operator
from dotms._ops.rules import INTEGERS, require, require_kind


@operator(v0="Partial")
class PartialFusion(Operator):
    """Bind a subgraph to its arguments. Nothing runs yet."""

    sub_graph_index: int = 0

    takes_any_value = True

    def infer(self, *arguments: AnyFact) -> ClosureFact:
        return ClosureFact(frozenset({self.sub_graph_index}))

    def run(self, *arguments: Value) -> Closure:
        return Closure(self.sub_graph_index, arguments)


@operator(v0="Switch")
class Switch(Operator):
    takes_any_value = True

    def infer(self, condition: AnyFact, if_true: AnyFact, if_false: AnyFact) -> AnyFact:
        options = _closures([if_false, if_true])
        chosen = known_scalar(condition, "b", "the condition")
        return join(*options) if chosen is None else options[chosen]

    def run(self, condition: Array, if_true: Closure, if_false: Closure) -> Closure:
        return if_true if condition.item() else if_false


@operator(v0="Merge")
class SwitchLayer(Operator):
    """Pick a closure by index. Release 1.2 gave this ordinal to Merge, so it stands for Merge until `prepare`."""

    takes_any_value = True

    def infer(self, index: AnyFact, first: AnyFact, *others: AnyFact) -> AnyFact:
        options = _closures([first, *others])
        chosen = known_scalar(index, INTEGERS, "the index")
        return functools.reduce(join, options) if chosen is None else options[_in_range(chosen, len(options))]

    def run(self, index: Array, *options: Closure) -> Closure:
        return options[_in_range(index.item(), len(options))]


@operator()
class Call(Operator):
    """Run a closure. It has no kernel: the executor enters the subgraph."""

    is_tail_call: bool = True
    output_count: int = 1

    takes_any_value = True
    is_pure = False

    def infer(self, closure: AnyFact) -> tuple[AnyFact, ...]:
        require(isinstance(closure, ClosureFact | Opaque), "its input must be a closure")
        return (Opaque(),) * self.output_count


def is_tail_call(node: Node) -> bool:
    return isinstance(node.op, Call) and node.op.is_tail_call


def known_scalar(fact: AnyFact, kinds: str, role: str) -> int | None:
    """Validate an input that must be one bool or integer, and give its value if that is known."""
    if isinstance(fact, Opaque):
        return None
    if not isinstance(fact, Fact) or differ(fact.size, 1):
        raise InvalidModelError(f"{role} must be a tensor of one element")
    require_kind(fact, kinds, role)
    return None if fact.value is None else fact.integer(role)


def _closures(options: Sequence[AnyFact]) -> list[AnyFact]:
    require(all(isinstance(option, ClosureFact | Opaque) for option in options), "it must choose between closures")
    return [option if isinstance(option, ClosureFact) else ClosureFact() for option in options]


def _in_range(index: int, count: int) -> int:
    if not 0 <= index < count:
        raise InvalidModelError(f"index {index} is out of range for {count} closures")
    return index
