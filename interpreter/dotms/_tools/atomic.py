"""Write a file whole or not at all."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO


def write_whole(path: Path, fill: Callable[[BinaryIO], object]) -> None:
    unfinished = path.with_name(f".dotms-{os.urandom(8).hex()}.partial")
    try:
        with unfinished.open("wb") as stream:
            fill(stream)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
