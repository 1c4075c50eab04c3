"""Write a file whole or not at all."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO


def write_whole(path: Path, fill: Callable[[BinaryIO], object], *, is_durable: bool = False) -> None:
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        with path.open("wb") as stream:
            fill(stream)
        return
    path = Path(os.path.realpath(path))
    unfinished = path.with_name(f".dotms-{os.urandom(8).hex()}.partial")
    try:
        with unfinished.open("wb") as stream:
            fill(stream)
            if is_durable:
                stream.flush()
                os.fsync(stream.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
