"""Spread seeds over worker processes, and attribute each crash or hang to its seed."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mutation import PROJECT
from mutation.corpus import build_corpus

_BATCH = 500


class Result(NamedTuple):
    seed: int
    outcome: str  # "refused", "loaded", "ran" or "fault".
    detail: str


def prepare(folder, *, harvest):
    """The corpus in the folder, which is built unless it is already there."""
    if not (path := folder / "corpus.pickle").exists():
        path.write_bytes(pickle.dumps(build_corpus(folder, harvest=harvest)))
    return pickle.loads(path.read_bytes())


def run(folder, seeds, jobs=1, variables=None):
    """Yield each seed's result. The mutants at fault stay in the folder."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | (variables or {})
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), str(PROJECT / "tests")]))
    batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
    with ThreadPoolExecutor(jobs) as pool:
        for results in pool.map(lambda batch: _run_batch(folder, batch, environment), batches):
            yield from results


def _run_batch(folder, seeds, environment):
    results = []
    while left := seeds[len(results) :]:
        command = [sys.executable, "-m", "mutation.worker", str(folder), str(left.start), str(left.stop)]
        worker = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        results += [Result(*json.loads(line)) for line in worker.stdout.splitlines()]
        if worker.returncode:
            seed = seeds[min(len(results), len(seeds) - 1)]
            if worker.returncode > 0 and not worker.stdout and not (folder / f"mutant_{seed}.ms").exists():
                raise RuntimeError(f"the harness itself failed at seed {seed}:\n{worker.stderr}")
            results.append(Result(seed, "fault", f"the worker ended with status {worker.returncode}\n{worker.stderr}"))
    return results
