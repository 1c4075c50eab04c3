"""Hold one engine with one network, and time a burst of calls for each line on standard input.

Usage (Python 3.7 or later): worker.py ENGINE NETWORK_FOLDER THREADS
The first reply is "ready", or why not. Each later one is a burst's time in seconds.
"""

from __future__ import annotations

import itertools
import json
import os
import statistics
import sys
import time
from pathlib import Path

import engines
import numpy as np

BURST_SECONDS = 0.15
BURST_SIZES = 8  # A count, not a time, so that every engine meets the same sizes.


def seconds(call: engines.Call, inputs: list[np.ndarray]) -> float:
    start = time.perf_counter()
    call(inputs)
    return time.perf_counter() - start


def repeating_burst(call: engines.Call, sample: list[np.ndarray]) -> float:
    call(sample)  # Refills the caches after the other engines' turns.
    stop = time.perf_counter() + BURST_SECONDS
    times = [seconds(call, sample)]
    while time.perf_counter() < stop:
        times.append(seconds(call, sample))
    return statistics.median(times)


def serve(engine: str, folder: Path, threads: int) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Some engines log to standard output.
    try:
        call, sample, expected = engines.load(engine, folder, threads)
    except ModuleNotFoundError:
        print("not installed", file=replies)
        return
    larger = (engines.grown(engine, folder, steps) for steps in itertools.count(1))
    if engines.grows(folder):  # So that the answer which is checked comes after a change of size.
        for inputs in itertools.islice(larger, 2):
            call(inputs)
    case, answer = json.loads((folder / "case.json").read_text()), call(sample)
    answer, expected = answer.squeeze(), expected.squeeze()  # The converter can drop an axis of 1.
    if answer.shape != expected.shape or not np.allclose(answer, expected, case["rtol"], case["atol"]):
        print("wrong answer", file=replies)
        return
    print("ready", file=replies)
    for _ in sys.stdin:
        if engines.grows(folder):
            burst = list(itertools.islice(larger, BURST_SIZES))
            print(statistics.mean(seconds(call, inputs) for inputs in burst), file=replies)
        else:
            print(repeating_burst(call, sample), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
