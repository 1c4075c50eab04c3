"""Turn FlatBuffer tables into plain records, through the generated readers, checking every offset."""

import functools
import importlib
import re
import struct
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from flatbuffers.number_types import SOffsetTFlags, VOffsetTFlags
from flatbuffers.table import Table

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array
from dotms._ir.graph import Schema
from dotms._ir.record import Record
from dotms._read.quantization import NO_QUANT_PARAMS, gather_quant_params

_MOST_SLOTS = 64  # More than any table of either schema has.
_SMALLEST_VIEW = 2**14  # Bytes.


class Field(NamedTuple):
    name: str
    accessor: str  # The stem of the generated methods' names.
    kind: Literal["single", "numbers", "tables"]


def generated(schema: Schema, name: str) -> ModuleType:
    return importlib.import_module(f"dotms_schema.{schema}.{name}")


@functools.cache
def fields_of(reader: type) -> tuple[Field, ...]:
    """A generated reader's fields, in slot order."""
    methods = [name for name, member in vars(reader).items() if callable(member) and name != "Init"]
    vectors = {name.removesuffix("IsNone") for name in methods if name.endswith("IsNone")}
    helpers = {vector + suffix for vector in vectors for suffix in ("AsNumpy", "Length", "IsNone")}
    return tuple(
        Field(_snake_case(name), name, "numbers" if f"{name}AsNumpy" in methods else "tables")
        if name in vectors
        else Field(_snake_case(name), name, "single")
        for name in methods
        if name not in helpers
    )


@functools.cache
def primitive_names(schema: Schema) -> dict[int, str]:
    members = vars(generated(schema, "PrimitiveType").PrimitiveType)
    return {ordinal: name for name, ordinal in members.items() if isinstance(ordinal, int) and ordinal}


def decode(buffer: memoryview, schema: Schema) -> tuple[Record, list[Array]]:
    """The file's MetaGraph, and those of its vectors that are views of the buffer. All else is copied.

    A node's `primitive.value` is None if its ordinal is unknown.
    """
    decoder = _Decoder(buffer, schema)
    try:
        return decoder.record(generated(schema, "MetaGraph").MetaGraph.GetRootAs(buffer)), decoder.views
    except (struct.error, TypeError, ValueError):  # What the readers raise for an offset outside the buffer.
        raise InvalidModelError(
            f"the file is truncated or damaged: it refers to data outside its {len(buffer):,} bytes"
        ) from None


def decode_table(data: bytes, primitive: str) -> Record:
    """From a buffer that holds only one operator's attributes."""
    reader = getattr(generated("current", primitive), primitive).GetRootAs(data)
    return _Decoder(memoryview(data), "current").attributes(reader)


class _Table(Table):  # type: ignore[misc]
    def __init__(self, buffer: memoryview, position: int) -> None:
        self.Bytes, self.Pos = buffer, position
        self._slots: tuple[int, ...] | None = None

    def Get(self, flags: Any, offset: int) -> Any:
        """Several times faster than the library's, as is `Offset`."""
        if offset < 0:
            raise ValueError(offset)
        return flags.packer_type.unpack_from(self.Bytes, offset)[0]

    def Offset(self, slot: int) -> Any:
        if self._slots is None:
            vtable = self.Pos - self.Get(SOffsetTFlags, self.Pos)
            count = min(self.Get(VOffsetTFlags, vtable) + 1, 2 * _MOST_SLOTS) // 2
            self._slots = struct.unpack_from(f"<{count}H", self.Bytes, vtable)
        return self._slots[slot // 2] if slot < 2 * len(self._slots) else 0

    def String(self, offset: int) -> Any:
        """The library's version would silently cut a string that passes the end of the file."""
        start = self.Indirect(offset)
        (length,) = struct.unpack_from("<I", self.Bytes, start)
        return np.frombuffer(self.Bytes, np.uint8, length + 1, start + 4)[:-1].data


class _Decoder:
    def __init__(self, buffer: memoryview, schema: Schema) -> None:
        self._buffer, self._schema = buffer, schema
        self.views: list[Array] = []
        # Offsets may share a target, so a small file could describe a huge model. Honest ones stay far below these.
        self._tables_left = len(buffer) // 8 + 1024
        self._bytes_left = 4 * len(buffer) + 2**16

    def record(self, reader: Any) -> Record:
        self._spend(tables=1)
        reader._tab = _Table(self._buffer, reader._tab.Pos)
        table: type = type(reader)
        record = Record(table.__name__)
        for name, accessor, kind in fields_of(table):
            if name == "obf_meta_data":  # OpenHarmony has a flag in this slot.
                value: Any = _NO_NUMBERS
            elif kind == "single":
                value = self._single(getattr(reader, accessor)(), record)
            elif kind == "numbers":
                value = self._numbers(getattr(reader, f"{accessor}AsNumpy")())
            elif name == "quant_params":
                value = self._quant_params(reader._tab, len(record.fields))
            else:
                value = self._tables(getattr(reader, accessor), getattr(reader, f"{accessor}Length")())
            record.fields[name] = value
        return record

    def _single(self, value: Any, owner: Record) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, memoryview):
            self._spend(size=len(value))
            return str(value, errors="replace")
        return self._primitive(owner.value_type, value) if isinstance(value, Table) else self.record(value)

    def _numbers(self, vector: Any) -> Any:
        if isinstance(vector, int):  # The readers' sign for an absent vector.
            return _NO_NUMBERS
        self._spend(size=vector.nbytes)
        if vector.nbytes < _SMALLEST_VIEW:
            vector = vector.copy()
            vector.flags.writeable = False
        else:
            vector = np.frombuffer(vector.data, vector.dtype)  # So that every view of it has it as its base.
            self.views.append(vector)
        return vector

    def _tables(self, element: Callable[[int], Any], count: int) -> list[Record]:
        if count:
            element(count - 1)  # A wild count fails here, at once.
        return [self.record(element(index)) for index in range(count)]

    def _quant_params(self, tensor: Any, slot: int) -> Any:
        offset = tensor.Offset(4 + 2 * slot)
        if not offset or not (count := tensor.VectorLen(offset)):
            return NO_QUANT_PARAMS
        self._spend(tables=count)
        return gather_quant_params(self._buffer, tensor.Vector(offset), count, defaults_of(self._schema, "QuantParam"))

    def _primitive(self, ordinal: int, table: Any) -> Record | None:
        if (name := primitive_names(self._schema).get(ordinal)) is None:
            return None
        reader = getattr(generated(self._schema, name), name)()
        reader.Init(self._buffer, table.Pos)
        return self.attributes(reader)

    def attributes(self, reader: Any) -> Record:
        record, table = self.record(reader), reader._tab
        record.absent = frozenset(field for slot, field in enumerate(record.fields) if not table.Offset(4 + 2 * slot))
        return record

    def _spend(self, *, tables: int = 0, size: int = 0) -> None:
        self._tables_left -= tables
        self._bytes_left -= size
        if self._tables_left < 0 or self._bytes_left < 0:
            raise InvalidModelError("the file is damaged: its tables refer to far more data than it holds")


_NO_NUMBERS = np.frombuffer(b"", np.uint8)


@functools.cache
def defaults_of(schema: Schema, table: str) -> dict[str, Any]:
    """What a table with no fields reads as."""
    empty = struct.pack("<IHHi", 8, 4, 4, 4)  # The root's offset, a vtable with no slots, and the table.
    reader = getattr(generated(schema, table), table).GetRootAs(empty)
    return _Decoder(memoryview(empty), schema).record(reader).fields


def _snake_case(accessor: str) -> str:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", accessor).lower()
    return "global_" if name == "global" else name
