"""Time the file that `dotms convert` writes against the official converter's, in dotms and in the official runtime."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import engines
import measure
import numpy as np

import dotms


def stage(network: Path, folder: Path, model: Path) -> Path:
    """A network's folder as the workers read it, with this model."""
    folder.mkdir()
    inputs, expected = engines.read_sample(network / "source.npz")
    named: Any = {f"in_{i}": x.astype(np.int32) if x.dtype == np.int64 else x for i, x in enumerate(inputs)}
    np.savez(folder / "source.npz", out_0=expected, **named)
    turned: Any = dict(zip(named, engines.channels_last(list(named.values())), strict=True))
    np.savez(folder / "run_0.npz", out_0=expected, **turned)
    (folder / "model.ms").symlink_to(model.absolute())
    for name in ("case.json", "growth.json"):
        if (network / name).exists():
            shutil.copy(network / name, folder)
    return folder


def compare(root: Path, network: Path, scratch: Path, threads: int, rounds: int) -> None:
    inputs = engines.channels_last(engines.read_sample(network / "source.npz")[0])
    dotms.convert(network / "model.onnx", inputs=inputs, nhwc=True).save(scratch / "model.ms")
    folders = {
        "our file": stage(network, scratch / "ours", scratch / "model.ms"),
        "official file": stage(network, scratch / "theirs", network / "model.ms"),
    }
    for engine in engines.READING_MS:
        entrants = {
            f"{engine}, {file}": replace(measure.entrant(root, engine), folder=folders[file]) for file in folders
        }
        if len(times := measure.race(network, entrants, threads, rounds)) == len(entrants):
            ours, theirs = times.values()
            measure.compare(f"{network.name} in {engine}", ours, theirs)


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("networks", type=Path, nargs="*", help="folders of networks (default: those in DIR/networks)")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    for network in arguments.networks or sorted((arguments.root / "networks").iterdir()):
        if (network / "model.onnx").exists():
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    compare(arguments.root, network, Path(scratch), arguments.threads, arguments.rounds)
                except dotms.UnsupportedError as error:
                    print(f"{network.name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
