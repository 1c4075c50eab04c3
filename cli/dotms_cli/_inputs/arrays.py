"""NumPy's .npy and .npz files. Pickled arrays are never loaded."""

import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from lzma import LZMAError
from tokenize import TokenError

import numpy as np

import dotms
from dotms_cli._inputs.shapes import listed
from dotms_cli._tensors import Array
from dotms_cli._terminal import counted

# A header is a Python literal, so a damaged one can fail in all the ways that parsing Python can.
_HEADER_FAULTS = (ValueError, TypeError, IndexError, OverflowError, SyntaxError, TokenError, RecursionError)
_ARCHIVE_FAULTS = (EOFError, OSError, RuntimeError, zlib.error, LZMAError)


def read_npy(content: bytes) -> Array:
    with _reporting_damage(".npy", MemoryError, *_HEADER_FAULTS):  # A header may claim any size.
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def read_npz(content: bytes, names: Sequence[str], free: Sequence[int]) -> dict[int, Array]:
    """Arrays for some of the `free` positions among the inputs `names`."""
    import zipfile  # Slow to import.

    with (
        _reporting_damage(".npz", zipfile.BadZipFile, *_HEADER_FAULTS, *_ARCHIVE_FAULTS),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        members = {member.orig_filename: member for member in archive.infolist()}  # With backslashes on Windows too.
        keys = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
        chosen = _choose_keys(keys, names, free)
        return {position: read_npy(archive.read(members[f"{key}.npy"])) for position, key in chosen.items()}


def _choose_keys(keys: Sequence[str], names: Sequence[str], free: Sequence[int]) -> dict[int, str]:
    """By the inputs' names, or as in_0, in_1..., or else in the file's order."""
    by_name = {p: names[p] for p in free if names[p] in keys and names.count(names[p]) == 1}
    by_number = {p: f"in_{p}" for p in free if f"in_{p}" in keys}
    if chosen := max(by_name, by_number, key=len):
        return chosen
    if not names:
        return {}
    if not 0 < len(keys) <= len(free) or not set(keys).isdisjoint(names):
        raise dotms.InputError(
            f"cannot tell which of its {counted(len(keys), 'array')} ({listed(keys)}) to use "
            f"for {listed(names[p] for p in free)}; name them after the inputs"
        )
    return dict(zip(free, keys, strict=False))


@contextmanager
def _reporting_damage(kind: str, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        if "allow_pickle" in str(error):
            raise dotms.InputError("it holds pickled objects, which are never loaded; save a plain array") from None
        raise dotms.InputError(f"it is not a valid {kind} file: {str(error) or 'it is cut short'}") from None
