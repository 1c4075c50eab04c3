"""A private copy of a file's bytes, which gives its pages back to the system as they fall out of use.

The file itself is not mapped: replacing it would then change a running model, or crash the process.
"""

import itertools
import os
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array
from dotms._system import give_back, plain_reason, prefer_huge_pages, private_pages

_LARGEST_FILE = 2**31  # FlatBuffers offsets reach no further.
_PIECE = 2**20


class Content:
    def __init__(self, size: int) -> None:
        try:
            self._pages = private_pages(size or 1)
        except OSError:
            raise MemoryError from None
        self.bytes = memoryview(self._pages)[:size]
        prefer_huge_pages(self._pages, is_wanted=True)  # They fill faster.

    @classmethod
    def of_bytes(cls, given: bytes | bytearray | memoryview) -> "Content":
        data = bytes(given)
        content = cls(len(data))
        content.bytes[:] = data
        return content

    @classmethod
    def of_file(cls, path: Path) -> "Content":
        try:
            with path.open("rb") as stream:
                size = os.fstat(stream.fileno()).st_size
                if size > _LARGEST_FILE:
                    raise InvalidModelError(f"the file has {size:,} bytes, and a .ms file holds at most 2 GiB")
                if not size:  # A pipe has no size. One large read would allocate all that it might get.
                    pieces = iter(lambda: stream.read(_PIECE), b"")
                    return cls.of_bytes(b"".join(itertools.islice(pieces, _LARGEST_FILE // _PIECE)))
                content = cls(size)
                content.bytes = content.bytes[: stream.readinto(content.bytes)]
                return content
        except (OSError, ValueError) as error:
            raise InvalidModelError(f"cannot read {str(path)!r}: {plain_reason(error)}") from None

    def keep_only(self, vectors: Sequence[Array]) -> None:
        """Free all but these arrays now, and each of them once it and its views are gone. Nothing else may read it."""
        prefer_huge_pages(self._pages, is_wanted=False)  # Or the system would fill the holes again.
        base = _address(np.frombuffer(self.bytes, np.uint8))
        ordered = sorted(vectors, key=_address)
        starts, reach = [_address(vector) - base for vector in ordered] + [len(self.bytes)], 0
        for vector, (start, following) in zip(ordered, itertools.pairwise(starts), strict=True):
            self._free(reach, start)
            if reach <= start and start + vector.nbytes <= following:  # Vectors that share bytes keep them.
                weakref.finalize(vector, self._free, start, start + vector.nbytes).atexit = False
            reach = max(reach, start + vector.nbytes)
        self._free(reach, len(self.bytes))

    def _free(self, start: int, stop: int) -> None:
        give_back(self._pages, start, stop)


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address
