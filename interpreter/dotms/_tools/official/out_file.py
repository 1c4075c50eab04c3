"""Read the official benchmark program's expected outputs: per tensor, a header line and a line of values."""

import itertools
import math
from collections.abc import Container

import numpy as np

from dotms._errors import InputError
from dotms._ir.dtypes import FLOAT32, STRING, Array

_MOST_DIMS = 32
_LONGEST_QUOTE = 60


def read_out_file(content: bytes, strings: Container[str] = ()) -> dict[str, Array]:
    """Arrays of float32 by name. The tensors named in `strings` hold text, one element a line."""
    lines = enumerate(content.removeprefix(b"\xef\xbb\xbf").splitlines(), 1)
    filled = ((number, line) for number, line in lines if line.strip())
    records: dict[str, Array] = {}
    for number, line in filled:
        name, shape = _header(number, line)
        count = math.prod(shape)
        if name in strings:  # Here a blank line is an empty string.
            values = np.array([text for _, text in itertools.islice(lines, min(count, len(content)))], STRING)
        else:
            number, line = next(filled, (number, b""))
            values = _numbers(number, line)
        if values.size != count:
            raise InputError(f"line {number}: {name!r} {shape} needs {count:,} value(s), but has {values.size:,}")
        records.setdefault(name, values.reshape(shape))
    return records


def _header(number: int, line: bytes) -> tuple[str, list[int]]:
    name, *fields = line.split()
    sizes = [int(field) for field in fields if field.isdigit() and len(field) < 19]
    if not sizes or len(sizes) != len(fields) or sizes[0] != len(sizes) - 1 or sizes[0] > _MOST_DIMS:
        raise InputError(f"line {number}: {_quote(line)} is not a name, a rank and its sizes, such as 'scores 2 1 3'")
    if 0 in sizes[1:]:
        raise InputError(f"line {number}: {_quote(line)} has a size of 0")
    return name.decode(errors="replace"), sizes[1:]


def _numbers(number: int, line: bytes) -> Array:
    fields = line.split()
    with np.errstate(over="ignore"):
        values = np.fromiter(map(_number, fields), FLOAT32, len(fields))
    if not (finite := np.isfinite(values)).all():
        raise InputError(f"line {number}: {_quote(fields[finite.argmin()])} is not a finite float32 number")
    return values


def _number(field: bytes) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def _quote(text: bytes) -> str:
    return repr(text[:_LONGEST_QUOTE].decode(errors="replace")) + "..." * (len(text) > _LONGEST_QUOTE)
