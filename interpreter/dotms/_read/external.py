"""Read a constant's bytes from a weight file in the model's folder."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from dotms._errors import InputError, InvalidModelError
from dotms._ir.dtypes import Array
from dotms._ir.record import Record
from dotms._read.budget import Budget
from dotms._system import plain_reason


def read_external(entries: Sequence[Record], folder: Path | None, budget: Budget) -> Array:
    entry, *others = entries
    if others:
        raise InvalidModelError(f"it has {len(entries)} entries of external data instead of one")
    location, offset, length = entry.location or "", entry.offset, entry.length
    if length == 0:  # The converter's mark on tensors that have no data.
        return np.empty(0, np.uint8)
    if folder is None:
        raise InputError(f"its data is in the file {location!r}: load the model from its path, not from bytes")
    try:
        with _confined(location, folder).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if offset < 0 or not 0 < length <= size - offset:
                raise InvalidModelError(f"its {length:,} bytes at {offset:,} are outside the {size:,} of {location!r}")
            budget.spend(length)
            data = np.empty(length, np.uint8)
            stream.seek(offset)
            return data[: stream.readinto(data.data)]
    except (OSError, ValueError) as error:
        raise InvalidModelError(f"cannot read its weight file {location!r}: {plain_reason(error)}") from None


def file_name(text: str) -> str:
    """A name from a model or a settings file, such that it is UTF-8 on disk whatever the locale."""
    return os.fsdecode(text.encode())


def _confined(location: str, folder: Path) -> Path:
    spelling = PureWindowsPath(location)  # It knows both separators, so every system refuses the same names.
    if spelling.anchor or ".." in spelling.parts:
        raise InvalidModelError(f"its weight file {location!r} must be a relative path inside the model's folder")
    path = Path(os.path.realpath(folder / file_name(location), strict=True))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise InvalidModelError(f"its weight file {location!r} is a link that leaves the model's folder")
    if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would block.
        raise InvalidModelError(f"its weight file {location!r} is not a regular file")
    return path
