"""Read text, and write files whole or not at all."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import click

import dotms

UNFINISHED = ".dotms-*.partial"
"""The name of a file while it is being written. Only a killed process leaves one behind."""


def write_atomically(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        path.write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(UNFINISHED.replace("*", os.urandom(8).hex()))
    try:
        with unfinished.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if os.name == "posix" and target.exists():  # Windows could neither move nor delete a read-only copy.
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # The user knows only that name.
    finally:
        if unfinished.exists():
            unfinished.unlink()


def refuse_overwriting(target: Path, sources: Iterable[Path]) -> None:
    if target.exists() and any(map(target.samefile, sources)):
        raise click.UsageError(f"the output would overwrite {str(target)!r}, which this command reads")


def decode_lines(content: bytes) -> list[str]:
    """The lines of UTF-8 text, with any line ending."""
    try:
        return [line.decode("utf-8-sig") for line in content.splitlines()]
    except UnicodeDecodeError:
        raise dotms.InputError("it is not UTF-8 text; save it with that encoding") from None
