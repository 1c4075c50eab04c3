"""Compare a whole `dotms run` process with minimal scripts on its peers, in wall time and peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import build
import engines
import measure
import numpy as np

PEER_SCRIPT = (
    "import engines, pathlib, sys\n"
    "call, sample, _ = engines.load(sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3]))\n"
    "call(sample)"
)


def cost(command: list[str | Path], cache: Path) -> tuple[float, int]:
    """A process's seconds and peak bytes. It keeps its bytecode in `cache`, as an installed package would have it."""
    variables = os.environ | {"PYTHONPYCACHEPREFIX": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    hidden, start = subprocess.DEVNULL, time.perf_counter()
    with subprocess.Popen(command, stdout=hidden, stderr=hidden, cwd=build.HERE, env=variables) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def compare_processes(root: Path, name: str, threads: str, rounds: int, scratch: Path) -> None:
    folder, sample = root / "networks" / name, scratch / "input.npy"
    np.save(sample, engines.read_sample(folder / "run_0.npz")[0][0])
    program = Path(sys.executable).with_name("dotms")
    commands: dict[str, list[str | Path]] = {
        "dotms": [program, "run", folder / "model.ms", "-i", sample, "--threads", threads]
    }
    for peer in ("official", "onnxruntime"):
        if (python := measure.entrant(root, peer).python).exists():
            commands[peer] = [python, "-c", PEER_SCRIPT, peer, folder, threads]
    _warm_up, *turns = ([cost(command, scratch) for command in commands.values()] for _ in range(rounds + 1))
    for column, (what, unit) in enumerate([("time", "ms"), ("peak memory", "MB")]):
        ours, *theirs = (statistics.median(turn[i][column] for turn in turns) for i in range(len(commands)))
        for peer, value in zip(list(commands)[1:], theirs, strict=True):
            measure.compare(f"{name}, {what}: dotms / {peer}", ours, value, unit)


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--threads", default="2", help="default: 2")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("mobilenet_v2", "resnet50"):
            compare_processes(args.root.absolute(), name, args.threads, args.rounds, Path(scratch))


if __name__ == "__main__":
    main()
