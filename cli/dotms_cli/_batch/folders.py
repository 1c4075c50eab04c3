"""A batch's two folders: which inputs there are, and which already have a result.

Each result carries a stamp of the model, options and input that made it. It is written with the result, in one
atomic step, so no separate record of progress can fall out of step with the files.
"""

import hashlib
import os
import pickle
from dataclasses import dataclass
from pathlib import Path

import dotms
from dotms_cli._batch.job import Task
from dotms_cli._files import UNFINISHED, write_atomically
from dotms_cli._inputs.folder import read_regular_file


def fingerprint(model: dotms.Model, *settings: object) -> bytes:
    """Of the loaded model rather than its file, because weights may lie in other files."""
    digest = hashlib.sha256(repr((dotms.__version__, settings)).encode())
    digest.update(pickle.dumps(model))
    return digest.digest()


@dataclass(frozen=True, slots=True)
class Folders:
    inputs: Path
    results: Path
    fingerprint: bytes

    def prepare(self, names: list[str]) -> None:
        """Make the results folder, and clear away what a killed job was writing."""
        self.results.mkdir(parents=True, exist_ok=True)
        for folder in {self._result_path(name).parent for name in names}:
            for leftover in folder.glob(UNFINISHED):
                leftover.unlink(missing_ok=True)

    def task(self, name: str) -> Task | None:
        """None if the result is there and current."""
        content = read_regular_file(self.inputs / name)
        digest = hashlib.sha256(self.fingerprint + os.fsencode(name))
        digest.update(content)
        stamp = f"dotms batch {digest.hexdigest()}".encode()
        return None if _ends_with(self._result_path(name), stamp) else Task(name, content, stamp)

    def save(self, name: str, result: bytes) -> None:
        path = self._result_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, result)

    def discard(self, name: str) -> None:
        """Remove an earlier result, which would pass for that of an input that now fails."""
        if os.path.isfile(path := self._result_path(name)):
            path.unlink()

    def _result_path(self, name: str) -> Path:
        return self.results / f"{name}.npz"  # With the input's extension, since a.png and a.jpg may both exist.


def _ends_with(path: Path, stamp: bytes) -> bool:
    """A zip file's comment is its last bytes."""
    if not path.is_file() or path.stat().st_size < len(stamp):
        return False
    with path.open("rb") as stream:
        stream.seek(-len(stamp), os.SEEK_END)
        return stream.read() == stamp
