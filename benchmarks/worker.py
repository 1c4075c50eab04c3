"""Hold one engine with one network, and time a burst of calls for each line on standard input.

Usage (Python 3.7 or later): worker.py ENGINE NETWORK_FOLDER THREADS
The first reply is "ready", or why not. Each later one is a burst's median in seconds.
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from pathlib import Path

import engines
import numpy as np

BURST_SECONDS = 0.15


def serve(engine: str, folder: Path, threads: int) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Some engines log to standard output.
    try:
        call, expected = engines.load(engine, folder, threads)
    except ModuleNotFoundError:
        print("not installed", file=replies)
        return
    case, answer = json.loads((folder / "case.json").read_text()), call()
    if answer.shape != expected.shape or not np.allclose(answer, expected, case["rtol"], case["atol"]):
        print("wrong answer", file=replies)
        return
    print("ready", file=replies)
    for _ in sys.stdin:
        call()  # Refills the caches after the other engines' turns.
        stop = time.perf_counter() + BURST_SECONDS
        times: list[float] = []
        while time.perf_counter() < stop or not times:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        print(statistics.median(times), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
