"""Standard output and standard error, either of which may be closed, full, or in a narrow encoding."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO


class _Messages(io.FileIO):
    """Drops what it cannot write: a lost message must not stop the work, or change the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class _WindowsResults(io.FileIO):
    """Reports a closed pipe as other systems do."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


@contextmanager
def standard_streams() -> Iterator[None]:
    """Set them up for the rest of the process."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed when Python started.
            setattr(sys, name, open(os.open(os.devnull, os.O_WRONLY), "w", closefd=False))  # noqa: SIM115
    if sys.platform == "win32" and _takes_bytes(sys.stdout):
        results = io.BufferedWriter(_WindowsResults(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(results, _encoding(sys.stdout))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model's names may not fit the locale's encoding.
    if _takes_bytes(sys.stderr):
        messages = _Messages(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(messages, _encoding(sys.stderr), "backslashreplace", write_through=True)
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # Reported when it first failed. Python would try again on exit, and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _takes_bytes(stream: TextIO) -> bool:
    """A Windows console does not: Python writes to it in UTF-16, and bytes would come out garbled."""
    buffer = getattr(stream, "buffer", None)
    return isinstance(getattr(buffer, "raw", buffer), io.FileIO)


def _encoding(stream: TextIO) -> str:
    """Windows's default for a file or a pipe is a code page, which lacks bars and most scripts."""
    is_chosen = os.environ.get("PYTHONIOENCODING", "").partition(":")[0]
    return "utf-8" if sys.platform == "win32" and not is_chosen else stream.encoding
