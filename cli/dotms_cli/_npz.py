"""Encode named arrays as an .npz file. `numpy.savez` takes names as keywords, and would pickle strings."""

import io
import re
import zipfile
from collections.abc import Iterable

import numpy as np

from dotms_cli._tensors import Array
from dotms_cli._terminal import printable

_LONGEST_KEY = 1000


def encode_npz(arrays: Iterable[tuple[str, Array]], comment: bytes = b"") -> bytes:
    """The arrays keep their order, and their names as far as a zip file can."""
    buffer = io.BytesIO()
    taken: set[str] = set()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment
        for position, (name, array) in enumerate(arrays):
            key = _harmless(name) or f"output_{position}"
            while not taken.isdisjoint((key, f"{key}.npy")):  # numpy.load finds an array under both.
                key = f"{key}_{position}"
            taken.update((key, f"{key}.npy"))
            entry = zipfile.ZipInfo()
            entry.filename = f"{key}.npy"  # On Windows, the constructor would turn backslashes into slashes.
            with archive.open(entry, "w", force_zip64=True) as member:
                np.save(member, array.astype(bytes) if array.dtype == object else array, allow_pickle=False)
    return buffer.getvalue()


def _harmless(name: str) -> str:
    """No `..` component, which would lead out of the folder where somebody unpacks the file."""
    return re.sub(r"(?<![^/\\])\.\.(?=[/\\])", "__", printable(name)[:_LONGEST_KEY])
