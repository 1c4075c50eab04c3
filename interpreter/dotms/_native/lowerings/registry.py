"""The native kernels, by operator and dtype."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from dotms._ir.dtypes import DType
from dotms._ir.operator import Operator
from dotms._native.assembler import Assembler
from dotms._native.views import View

Lowering: TypeAlias = Callable[..., View | Sequence[View] | None]
"""Takes the assembler, the operator and a view of each input; emits instructions and returns the outputs' views.

It returns None for a case that it leaves to NumPy. No input or output is empty, unless it is in `value_inputs`.
"""
_Lowering = TypeVar("_Lowering", bound=Lowering)

LOWERINGS: dict[tuple[type[Operator], DType | None], Lowering] = {}


def lowers(*kinds: type[Operator], dtypes: Sequence[DType | None] = (None,)) -> Callable[[_Lowering], _Lowering]:
    """Register for some operators and their subclasses, by the dtype of input 0. None is any dtype but strings."""

    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update({(kind, dtype): lowering for kind in kinds for dtype in dtypes})
        return lowering

    return register


def lower(asm: Assembler, op: Operator, inputs: Sequence[View], **options: Any) -> View | Sequence[View] | None:
    for kind in type(op).__mro__:
        if lowering := LOWERINGS.get((kind, inputs[0].dtype)) or LOWERINGS.get((kind, None)):
            return lowering(asm, op, *inputs, **options)
    return None
