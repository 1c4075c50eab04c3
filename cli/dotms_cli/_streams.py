"""Standard output and standard error, either of which may be closed, full, or in a narrow encoding."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Messages(io.FileIO):
    """Drops what it cannot write: a lost message must not stop the work, or change the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


@contextmanager
def standard_streams() -> Iterator[None]:
    """Set them up for the rest of the process."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed when Python started.
            setattr(sys, name, open(os.open(os.devnull, os.O_WRONLY), "w", closefd=False))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model's names may not fit the locale's encoding.
    messages = _Messages(sys.stderr.fileno(), "w", closefd=False)
    sys.stderr = io.TextIOWrapper(messages, sys.stderr.encoding, "backslashreplace", write_through=True)
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # Reported when it first failed. Python would try again on exit, and end with status 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
