"""The populate registry: how each primitive of each schema becomes an operator."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dtypes import Array
from dotms._ir.graph import Origin, Schema
from dotms._ir.operator import Operator, parameters
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor

_Op = TypeVar("_Op", bound=Operator)


@dataclass(frozen=True, slots=True)
class Source:
    """One node of a file, as a populate function sees it."""

    table: Record
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    origin: Origin

    def build(self, kind: type[_Op], **overrides: Any) -> _Op:
        """Fill the operator's fields from `overrides`, else from like-named fields of the table, else by default.

        A field named `output_count` gets the node's number of outputs.
        """
        given = {**self.table.fields, "output_count": len(self.outputs), **overrides}
        fields = [field for field in dataclasses.fields(kind) if field.name in given]
        return kind(**{field.name: _convert(given[field.name], field) for field in fields})


@dataclass(frozen=True, slots=True)
class Recipe:
    """An operator whose inputs differ from those that the file lists. Arrays become new constants."""

    op: Operator
    inputs: Sequence[Tensor | Array]
    cast_to_declared: bool = False  # Whether a Cast gives each output the dtype that the file declares.


Populate: TypeAlias = Callable[[Source], Operator | Recipe]


@dataclass(frozen=True, slots=True)
class Entry:
    populate: Populate
    makes: tuple[type[Operator], ...]


OPERATORS: dict[str, type[Operator]] = {}
"""The operators that files can hold, by their name in the current schema."""

POPULATE: dict[tuple[Schema, str], Entry] = {}


@dataclass_transform(frozen_default=True)
def operator(*, v0: str | None = None) -> Callable[[type[_Op]], type[_Op]]:
    """Register a class under its own name, and as the `v0` primitive if that has like-named fields."""

    def register(kind: type[_Op]) -> type[_Op]:
        OPERATORS[kind.__name__] = parameters(kind)
        entry = Entry(lambda source: source.build(kind), (kind,))
        POPULATE["current", kind.__name__] = entry
        if v0:
            POPULATE["v0", v0] = entry
        return kind

    return register


def populates(schema: Schema, primitive: str, *makes: type[Operator]) -> Callable[[Populate], Populate]:
    """Register a function for a primitive whose fields or inputs need translating."""

    def register(populate: Populate) -> Populate:
        POPULATE[schema, primitive] = Entry(populate, makes)
        return populate

    return register


def _convert(value: Any, field: dataclasses.Field[Any]) -> Any:
    kind = field.type
    if isinstance(kind, type) and issubclass(kind, IntEnum):
        try:
            return kind(value)
        except ValueError:
            raise UnsupportedError(f"{field.name} has the unknown value {value}") from None
    if value is None:  # An absent string or table.
        return "" if kind is str else ()
    return bool(value) if kind is bool else _plain(value)


def _plain(value: Any) -> Any:
    """Vectors become tuples, so that operators are hashable."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Record):  # Vec2D and Vec.
        return _plain(value.data)
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value
