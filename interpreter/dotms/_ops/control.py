"""Control flow: a subgraph is a function, PartialFusion binds it, Switch picks a closure, and Call runs it."""

from dotms._facts import AnyFact, ClosureFact, Opaque
from dotms._ops.base import Operator
from dotms._ops.registry import operator
from dotms._ops.rules import require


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
