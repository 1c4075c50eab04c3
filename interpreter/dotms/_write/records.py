"""Turn records back into a FlatBuffer, through the generated builders."""

from typing import Any

import flatbuffers
import numpy as np

from dotms._ir.graph import Schema
from dotms._ir.record import Record
from dotms._read.records import Field, fields_of, generated


def encode(root: Record, schema: Schema, identifier: bytes | None) -> bytes:
    """Fields that a record leaves out, and empty vectors, are absent from the file."""
    builder = flatbuffers.Builder(1024)
    builder.Finish(_write_table(builder, root, schema), identifier)
    return bytes(builder.Output())


def _write_table(builder: Any, record: Record, schema: Schema) -> int:
    module = generated(schema, record.table)
    reader = getattr(module, record.table)
    fields = {field.name: field for field in fields_of(reader)}
    slots = [
        (fields[name], _write_value(builder, value, reader, fields[name], schema))
        for name, value in record.fields.items()
        if value is not None and (fields[name].kind == "single" or len(value))
    ]
    module.Start(builder)
    for field, value in slots:
        getattr(module, f"Add{field.accessor}")(builder, value)
    return int(module.End(builder))


def _write_value(builder: Any, value: Any, reader: type, field: Field, schema: Schema) -> Any:
    """Write what lives outside the table, and return what goes into its slot."""
    if field.kind == "numbers":
        return builder.CreateNumpyVector(np.asarray(value, _element_type(reader, field)).ravel())
    if field.kind == "tables":
        if isinstance(value, np.ndarray):
            value = [
                Record("QuantParam", **dict(zip(value.dtype.fields or (), row, strict=True))) for row in value.tolist()
            ]
        offsets = [_write_table(builder, element, schema) for element in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if isinstance(value, Record):
        return _write_table(builder, value, schema)
    return builder.CreateString(value) if isinstance(value, str) else value


class _TypeProbe:
    """Stands in for a reader's table, so that a vector's accessor returns its element type."""

    def Offset(self, slot: int) -> int:
        return slot

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Any:
        return flatbuffers.number_types.to_numpy_type(flags)


def _element_type(reader: type, field: Field) -> Any:
    probe = reader()
    probe._tab = _TypeProbe()
    return getattr(probe, f"{field.accessor}AsNumpy")()
