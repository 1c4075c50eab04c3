"""A private copy of a file's bytes, which gives its pages back to the system as they fall out of use.

The file itself is not mapped: replacing it would then change a running model, or crash the process.
"""

import itertools
import mmap
import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array

_LARGEST_FILE = 2**31  # FlatBuffers offsets reach no further.
_PIECE = 2**20


class Content:
    def __init__(self, size: int) -> None:
        try:
            self._pages = mmap.mmap(-1, size or 1, access=mmap.ACCESS_COPY)
        except OSError:
            raise MemoryError from None
        self.bytes = memoryview(self._pages)[:size]
        self._advise("MADV_HUGEPAGE", 0, size)  # They fill faster.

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
            raise InvalidModelError(f"cannot read {str(path)!r}: {getattr(error, 'strerror', error)}") from None

    def keep_only(self, vectors: Sequence[Array]) -> None:
        """Free all but these arrays now, and each of them once it and its views are gone. Nothing else may read it."""
        self._advise("MADV_NOHUGEPAGE", 0, len(self.bytes))  # Or the system would fill the holes again.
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
        self._advise("MADV_DONTNEED", start, stop)

    def _advise(self, advice: str, start: int, stop: int) -> None:
        """For the whole pages in a range. Only memory use depends on whether the system takes it."""
        start, stop = start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE
        if start < stop and hasattr(mmap, advice):
            with suppress(OSError):
                self._pages.madvise(getattr(mmap, advice), start, stop - start)


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address
