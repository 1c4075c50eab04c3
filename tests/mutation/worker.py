"""Try a range of seeds, printing a line of JSON for each: python -m mutation.worker FOLDER FIRST STOP."""

import faulthandler
import json
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path

from mutation.mutants import mutant
from mutation.trial import try_mutant

_ADDRESS_SPACE = 2**30
_PATIENCE = 20  # Seconds per mutant.


def work(folder, seeds):
    corpus = pickle.loads((folder / "corpus.pickle").read_bytes())
    if "ASAN_OPTIONS" not in os.environ:
        faulthandler.enable()
        if sys.platform == "linux":  # Windows has no such cap, and macOS does not enforce it.
            import resource

            resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    warnings.simplefilter("error")
    for seed in seeds:
        faulthandler.dump_traceback_later(_PATIENCE, exit=True)  # This watchdog needs no GIL.
        made, path = mutant(corpus, seed), folder / f"mutant_{seed}.ms"
        try:
            outcome, detail = try_mutant(made, path), ""
            path.unlink()
        except Exception:
            outcome, detail = "fault", f"{made.description}\n{traceback.format_exc(limit=-4)}"
        print(json.dumps([seed, outcome, detail]), flush=True)


if __name__ == "__main__":
    work(Path(sys.argv[1]), range(int(sys.argv[2]), int(sys.argv[3])))
