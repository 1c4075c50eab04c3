"""The part of arm64/count.sh that runs under the emulator."""

import os
import sys
from pathlib import Path
from unittest import mock

import engines


def instructions_so_far() -> int:
    os.getppid()
    return int(Path(os.environ["COUNT_FILE"]).read_text())


def millions(engine: str, folder: Path, **variables: str) -> str:
    with mock.patch.dict(os.environ, variables):
        call, sample, _ = engines.load(engine, folder, 1)
    call(sample)
    start = instructions_so_far()
    call(sample)
    return f"{(instructions_so_far() - start) / 1e6:.0f}"


def main() -> None:
    print(f"{'Millions of instructions':26}{'dotms':>8}{'without dot products':>22}{'onnxruntime':>13}")
    for folder in map(Path, sys.argv[1:]):
        best, plain = millions("dotms", folder), millions("dotms", folder, DOTMS_ISA="baseline")
        peer = millions("onnxruntime", folder) if (folder / "model.onnx").exists() else "-"
        print(f"{folder.name:26}{best:>8}{plain:>22}{peer:>13}", flush=True)


if __name__ == "__main__":
    main()
