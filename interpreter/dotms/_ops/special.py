"""Operators that dotms itself puts into graphs."""

from typing import Any, NoReturn

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dtypes import FLOAT16, FLOAT32
from dotms._ir.facts import AnyFact, Fact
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


@parameters
class RoundToFloat16(Operator):
    """Gives float32 the nearest values that float16 has, or infinity beyond its range. Anything else passes."""

    takes_any_value = True
    keeps_samples_apart = True

    def infer(self, x: AnyFact) -> AnyFact:
        return x.like() if isinstance(x, Fact) and x.dtype == FLOAT32 else x

    def run(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray) or x.dtype != FLOAT32:
            return x
        with np.errstate(all="ignore"):
            return x.astype(FLOAT16).astype(FLOAT32)

    def elementwise_inputs(self, count: int) -> int:
        return 1
