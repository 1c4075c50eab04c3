"""For windows.sh: time networks with this Python and with Windows's, in turns.

Usage: windows_speed.py NETWORKS WINDOWS_PYTHON
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import dotms

TURNS = 15
BURST_SECONDS = 0.15
LARGEST_RATIO = 1.15


def serve(folder):
    """Answer each line with the shortest time of a burst of runs. Other work on the machine only ever adds time."""
    with np.load(folder / "run_0.npz") as case:
        inputs = [case[f"in_{i}"] for i in range(sum(key.startswith("in_") for key in case))]
    net = dotms.Interpreter(folder / "model.ms", threads=1, backend="native")
    net.run(inputs)
    for _ in sys.stdin:
        marks = [time.perf_counter()]
        while len(marks) < 3 or marks[-1] < marks[0] + BURST_SECONDS:
            net.run(inputs)
            marks.append(time.perf_counter())
        print(np.diff(marks).min(), flush=True)


def start(python, folder):
    command = [python, __file__, "--serve", folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def burst(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline() or sys.exit("A network could not be run."))


def compare(networks, windows_python):
    folders = sorted(path.parent for path in networks.glob("*/model.ms"))
    if not folders:
        sys.exit(f"No folder in {networks} has a model.ms.")
    print(f"{'network':24}{'Linux, ms':>12}{'Wine, ms':>12}{'ratio':>8}")
    slow = []
    for folder in folders:
        with start(sys.executable, folder) as linux, start(windows_python, folder) as windows:
            ours, theirs = np.min([(burst(linux), burst(windows)) for _ in range(TURNS)], axis=0) * 1000
        print(f"{folder.name:24}{ours:12.3f}{theirs:12.3f}{theirs / ours:8.2f}", flush=True)
        if theirs > ours * LARGEST_RATIO:
            slow.append(folder.name)
    if slow:
        sys.exit(f"More than {LARGEST_RATIO - 1:.0%} slower under Wine: {', '.join(slow)}")


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(Path(sys.argv[2]))
    else:
        compare(Path(sys.argv[1]), sys.argv[2])
