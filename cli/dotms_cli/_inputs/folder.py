"""Find and read the input files of a folder."""

import os
from collections.abc import Callable
from pathlib import Path

import dotms
from dotms_cli._inputs.reader import InputReader
from dotms_cli._terminal import counted, tell


def input_names(
    folder: Path, reader: InputReader, on_error: Callable[[OSError], None], results: Path | None = None
) -> list[str]:
    """The files at any depth that the model could take, but for hidden ones and those under `results`."""
    names: list[str] = []
    ignored: list[str] = []
    skipped = results and results.resolve()
    for parent, folders, files in os.walk(folder, onerror=on_error):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and Path(parent, f).resolve() != skipped)
        for name in (os.path.relpath(Path(parent, f), folder) for f in sorted(files) if not f.startswith(".")):
            (names if reader.accepts(name) else ignored).append(name)
    if ignored:
        tell(f"Ignoring {counted(len(ignored), 'file')} of other kinds, such as {ignored[0]}.")
    if not names:
        raise dotms.InputError(f"{folder}: it has no .npy, .npz, .bin, image or sound files that the model takes")
    return names


def read_regular_file(path: Path) -> bytes:
    if path.exists() and not path.is_file():  # Reading a pipe could wait for ever.
        raise dotms.InputError("it is not a regular file")
    return path.read_bytes()
