"""A node's attributes as plain Python values, and the current schema's table that holds them."""

import dataclasses
import difflib
import functools
import numbers
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from dotms._errors import InputError, UnsupportedError
from dotms._ir.operator import Operator
from dotms._ir.record import Record
from dotms._ir.tensor import Format, Layout
from dotms._ops.registry import OPERATORS
from dotms._ops.special import Primitive
from dotms._read.records import decode_table, defaults_of, fields_of, generated, primitive_names
from dotms._write.records import element_type, encode

_FORMAT = IntEnum("Format", {member.name: member.value for member in Format})  # type: ignore[misc]


@functools.cache
def ordinals() -> dict[str, int]:
    return {name: ordinal for ordinal, name in primitive_names("current").items()}


def attributes_of(op: Operator) -> dict[str, Any]:
    """Vectors are tuples, and a Custom node's `attr` maps names to bytes."""
    if not isinstance(op, Primitive):
        own = {field.name: getattr(op, field.name) for field in dataclasses.fields(op)}
        if op.name not in ordinals():
            return own
        # An operator's fields have the schema's names. Those that the schema lacks follow from the node's tensors.
        op = make_primitive(op.name, {name: own[name] for name in defaults_of("current", op.name) if name in own})
    enums = _enums(op.name) if op.schema == "current" else {}
    return {
        name: enums[name]._value2member_map_.get(value, value) if name in enums else _plain(name, value)
        for name, value in (op.table.fields if op.table else {}).items()
    }


def with_attributes(op: Operator, **changes: Any) -> Operator:
    if isinstance(op, Primitive) and op.table is not None:
        table = Record(op.table.table, **op.table.fields | changes)
        table.absent = op.table.absent.difference(changes)
        return dataclasses.replace(op, table=table)
    return dataclasses.replace(op, **changes)


def primitive_record(op: Operator) -> Record:
    if isinstance(op, Primitive) and op.table is None:
        raise UnsupportedError("it is an unknown operator, whose attributes cannot be copied")
    if op.name not in ordinals() or (isinstance(op, Primitive) and op.schema != "current"):
        raise UnsupportedError("the current schema has no such operator")
    table = op.table if isinstance(op, Primitive) else make_primitive(op.name, attributes_of(op)).table
    return Record("Primitive", value_type=ordinals()[op.name], value=table)


def make_primitive(name: str, attributes: Mapping[str, Any]) -> Primitive:
    """Just as a file with these attributes would be read. Enumerations may be given by name."""
    if name not in ordinals():
        raise InputError(f"the schema has no operator {name!r}{suggestion(name, ordinals())}")
    defaults = defaults_of("current", name)
    for attribute in attributes.keys() - defaults.keys():
        raise InputError(f"{name} has no attribute {attribute!r}; it has {', '.join(defaults) or 'none'}")
    given = {"format": Layout.NHWC, **attributes} if "format" in defaults else attributes
    try:
        stored = {attribute: _stored(name, attribute, value) for attribute, value in given.items()}
        table = decode_table(encode(Record(name, **stored), identifier=None), name)
    except (TypeError, ValueError, OverflowError, AttributeError) as error:
        raise InputError(f"the attributes do not suit {name}: {error}") from None
    return Primitive(name, "current", table)


def suggestion(name: str, known: Iterable[str]) -> str:
    similar = " or ".join(map(repr, difflib.get_close_matches(name, list(known))))
    return similar and f"; did you mean {similar}?"


@functools.cache
def _enums(name: str) -> dict[str, type[IntEnum]]:
    types = {field.name: field.type for field in dataclasses.fields(OPERATORS[name])} if name in OPERATORS else {}
    enums = {field: kind for field, kind in types.items() if isinstance(kind, type) and issubclass(kind, IntEnum)}
    return enums | {"format": _FORMAT}


def _plain(name: str, value: Any) -> Any:
    if name == "attr" and isinstance(value, list):
        return {entry.name or "": entry.data.tobytes() for entry in value}
    if isinstance(value, Record):  # Vec2D and Vec.
        return _plain(name, value.data) if "data" in value.fields else value.fields
    if isinstance(value, np.ndarray):
        return tuple(value.tolist())
    return tuple(_plain(name, item) for item in value) if isinstance(value, list) else value


def _stored(op: str, name: str, value: Any) -> Any:
    default = defaults_of("current", op)[name]
    kind = next(field.kind for field in fields_of(getattr(generated("current", op), op)) if field.name == name)
    if enum := _enums(op).get(name):
        if value not in enum.__members__ and value not in enum._value2member_map_:
            raise ValueError(f"{name} is {value!r}, not one of {', '.join(enum.__members__)}")
        return enum[value] if isinstance(value, str) else int(value)
    if kind == "tables":
        return [Record("Attribute", name=key, data=np.frombuffer(data, np.uint8)) for key, data in value.items()]
    if kind == "numbers":
        return _numbers(name, value, _element_kind(op, name)) if np.size(value) else None
    if default is None:  # A string, or a table of rows.
        if isinstance(value, str) != _is_text(op, name) and value not in (None, ()):
            raise TypeError(f"{name} cannot be {value!r}")
        if isinstance(value, str) or value is None:
            return value or None
        return Record("Vec2D", data=[Record("Vec", data=_numbers(name, row, "i")) for row in value]) if value else None
    if not isinstance(value, numbers.Real if isinstance(default, float) else numbers.Integral | np.bool_):
        raise TypeError(f"{name} must be of type {type(default).__name__}, not {value!r}")
    return type(default)(value)


def _numbers(name: str, value: Any, kind: str) -> Any:
    vector = np.atleast_1d(value)
    if vector.ndim > 1 or (vector.size and vector.dtype.kind not in ("biuf" if kind == "f" else "biu")):
        raise TypeError(f"{name} must be a list of {'numbers' if kind == 'f' else 'integers'}, not {value!r}")
    return vector.tolist()


def _element_kind(op: str, name: str) -> str:
    reader = getattr(generated("current", op), op)
    return str(element_type(reader, next(field for field in fields_of(reader) if field.name == name)).kind)


def _is_text(op: str, name: str) -> bool:
    """The generated accessor of a string is the only one that calls `String`."""
    reader = getattr(generated("current", op), op)
    accessor = next(field.accessor for field in fields_of(reader) if field.name == name)
    return "String" in getattr(reader, accessor).__code__.co_names
