"""Measure what changing input shapes cost: unseen lengths and many lengths on minilm, and batches."""

import resource
from functools import partial
from pathlib import Path

import engines
import measure
import numpy as np

import dotms

BATCHED = ("keyword_spotting", "mobilenet_v2", "mobilenet_v2_int8", "resnet50", "minilm", "efficientnet_b0", "unet")


def tokens(batch: int, length: int) -> list[np.ndarray]:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length), np.int32)
    return [ids, np.ones_like(ids)]


def warm_interpreter(path: Path) -> dotms.Interpreter:
    """One that has packed its weights, which happens once whatever the shapes."""
    interpreter = dotms.Interpreter(path, threads=1)
    interpreter.run(tokens(1, 2))
    return interpreter


def unseen_lengths(path: Path, lengths: range, rounds: int) -> None:
    totals = []
    for _ in range(rounds):
        run = warm_interpreter(path).run
        calls = [partial(run, tokens(1, length)) for length in lengths]
        totals.append(np.mean([measure.in_turns(1, call, call) for call in calls], axis=0))
    measure.compare(f"lengths {lengths[0]} to {lengths[-1]}, mean time: unseen / planned", *np.median(totals, axis=0))


def many_lengths(path: Path) -> None:
    """The longest comes first, so that any later growth is due to the number of lengths."""
    interpreter, peaks = warm_interpreter(path), []
    for length in [512, *np.random.default_rng(0).permutation(range(13, 512))]:
        interpreter.run(tokens(1, length))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    for count in (1, 250):
        measure.compare(f"peak memory: after {len(peaks)} lengths / after {count}", peaks[-1], peaks[count - 1], "MB")


def arena_bytes(model: dotms.Model, inputs: list[np.ndarray]) -> int:
    shapes = {tensor.name: array.shape for tensor, array in zip(model.inputs, inputs, strict=True)}
    size = dotms.inspect(model, shapes=shapes).arena_bytes
    assert size is not None
    return size


def batches(folder: Path, rounds: int) -> None:
    """Ten calls of batch 1 make one turn, so that both sides last as long and start with the same caches."""
    interpreter = dotms.Interpreter(folder / "model.ms", threads=1)
    single, _ = engines.read_sample(folder / "run_0.npz")
    batch = [np.repeat(array, 10, axis=0) for array in single]
    calls = (partial(interpreter.run, batch), lambda: [interpreter.run(single) for _ in range(10)])
    measure.in_turns(1, *calls)
    ten, singles = measure.in_turns(rounds, *calls)
    measure.compare(f"{folder.name}, time: batch 10 / batch 1", ten, singles / 10)
    ten, one = (arena_bytes(interpreter.model, inputs) for inputs in (batch, single))
    measure.compare(f"{folder.name}, arena: batch 10 / batch 1", ten, one, "MB")


def main() -> None:
    args = measure.parser(__doc__).parse_args()
    path = args.root / "networks" / "minilm" / "model.ms"
    many_lengths(path)  # First, while the process's peak is its own.
    for lengths in (range(8, 32), range(32, 160, 3)):
        unseen_lengths(path, lengths, args.rounds)
    for name in BATCHED:
        batches(args.root / "networks" / name, args.rounds)


if __name__ == "__main__":
    main()
