"""Turn records back into a FlatBuffer, through the generated builders."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from dotms._errors import LimitError
from dotms._ir.dtypes import UINT8, Array
from dotms._ir.graph import Schema
from dotms._ir.record import Record
from dotms._read.quantization import QUANT_PARAM
from dotms._read.records import Field, defaults_of, fields_of, generated

_LARGEST_FILE = 2**31 - 1
_ALIGNMENT = 16


class Blob(NamedTuple):
    """The elements of a long vector. They follow the tables, and are made only when it is their turn."""

    length: int
    nbytes: int
    make: Callable[[], Array]


class Encoded:
    """A file that is still to be written. Fields that are None or `absent` are left out."""

    def __init__(self, root: Record, schema: Schema = "current", identifier: bytes | None = b"MSL2") -> None:
        self._builder, self._schema = flatbuffers.Builder(1024), schema
        self._blobs: list[tuple[int, Blob]] = []  # Each after the place of its slot, counted from the tables' end.
        self._builder.Finish(self._table(root), identifier)
        self._tables = bytearray(self._builder.Output())
        self.size = len(self._tables)
        for slot, blob in self._blobs:
            start = self.size + _padding(self.size)
            if (size := start + 4 + blob.nbytes) > _LARGEST_FILE:
                raise LimitError("the new file would pass 2 GiB, which is all that a .ms file can hold")
            struct.pack_into("<I", self._tables, len(self._tables) - slot, start - (len(self._tables) - slot))
            self.size = size

    def pieces(self) -> Iterator[bytes | memoryview]:
        yield memoryview(self._tables)
        size = len(self._tables)
        for _, blob in self._blobs:
            yield (head := bytes(_padding(size)) + struct.pack("<I", blob.length))
            yield np.ravel(blob.make()).view(UINT8).data
            size += len(head) + blob.nbytes

    def _table(self, record: Record) -> int:
        builder, module = self._builder, generated(self._schema, record.table)
        reader = getattr(module, record.table)
        fields = {field.name: field for field in fields_of(reader)}
        given = {
            name: _quant_params(value, self._schema) if name == "quant_params" and _is_array(value) else value
            for name, value in record.fields.items()
            if value is not None and name not in record.absent
        }
        slots = {name: self._value(value, reader, fields[name]) for name, value in given.items()}
        module.Start(builder)
        for name, slot in slots.items():
            getattr(module, f"Add{fields[name].accessor}")(builder, slot)
            if isinstance(given[name], Blob):
                self._blobs.append((builder.Offset(), given[name]))
        return int(module.End(builder))

    def _value(self, value: Any, reader: type, field: Field) -> Any:
        """Write what lives outside the table, and return what goes into its slot."""
        builder = self._builder
        if isinstance(value, Blob):
            return builder.CreateSharedString("")  # Any offset will do until the true one is known.
        if field.kind == "numbers":
            return builder.CreateNumpyVector(np.asarray(value, element_type(reader, field)).ravel())
        if field.kind == "tables":
            offsets = list(map(self._table, value))
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        if isinstance(value, Record):
            return self._table(value)
        return builder.CreateString(value) if isinstance(value, str) else value


def encode(root: Record, schema: Schema = "current", identifier: bytes | None = b"MSL2") -> bytes:
    return b"".join(Encoded(root, schema, identifier).pieces())


def _padding(size: int) -> int:
    """What aligns the elements, which follow their count."""
    return -(size + 4) % _ALIGNMENT


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _quant_params(records: Array, schema: Schema) -> Blob:
    """A decoder has too many to write one at a time: these are offsets, one vtable, and tables of one layout."""
    defaults, count = defaults_of(schema, "QuantParam"), len(records)
    stated = [name for name in records.dtype.names or () if (records[name] != defaults[name]).any()]
    stated.sort(key=lambda name: -QUANT_PARAM[name].itemsize)
    layout = np.dtype([("vtable", "<i4"), *((name, QUANT_PARAM[name]) for name in stated)], align=True)
    places = {name: place[1] for name, place in (layout.fields or {}).items()}
    vtable = np.array([4 + 2 * len(defaults), layout.itemsize, *(places.get(name, 0) for name in defaults)], "<u2")
    first = 4 * count + vtable.nbytes + -(4 * count + vtable.nbytes) % 8

    def make() -> Array:
        starts, tables = first + layout.itemsize * np.arange(count), np.zeros(count, layout)
        tables["vtable"] = starts - 4 * count
        for name in stated:
            tables[name] = records[name]
        head = (starts - 4 * np.arange(count)).astype("<u4").tobytes() + vtable.tobytes()
        return np.frombuffer(head.ljust(first, b"\0") + tables.tobytes(), UINT8)

    return Blob(count, first + count * layout.itemsize, make)


class _TypeProbe:
    """Stands in for a reader's table, so that a vector's accessor returns its element type."""

    def Offset(self, slot: int) -> int:
        return slot

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Any:
        return flatbuffers.number_types.to_numpy_type(flags)


def element_type(reader: type, field: Field) -> Any:
    probe = reader()
    probe._tab = _TypeProbe()
    return getattr(probe, f"{field.accessor}AsNumpy")()
