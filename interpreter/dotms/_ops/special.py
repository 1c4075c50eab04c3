"""Operators that dotms itself puts into graphs."""

from typing import Any, NoReturn

from dotms._errors import UnsupportedError
from dotms._ir.facts import AnyFact
from dotms._ir.graph import Schema
from dotms._ir.operator import Operator, parameters
from dotms._ir.record import Record


@parameters
class Primitive(Operator):
    """An operator as a file has it, not yet interpreted. Its table is None if no schema has its ordinal."""

    primitive: str
    schema: Schema
    table: Record | None
    device: int = -1

    @property
    def name(self) -> str:
        return self.primitive


@parameters
class Unsupported(Operator):
    """Stands for a primitive that cannot run, so that its model still loads."""

    primitive: str
    reason: str

    takes_any_value = True
    is_pure = False

    @property
    def name(self) -> str:
        return self.primitive

    def infer(self, *inputs: Any) -> NoReturn:
        raise UnsupportedError(self.reason)


@parameters
class Observe(Operator):
    """Shows its input to the run's observer. Being a reader, it keeps passes from fusing that tensor away."""

    key: int

    takes_any_value = True
    is_pure = False

    def infer(self, value: AnyFact) -> tuple[()]:
        return ()
