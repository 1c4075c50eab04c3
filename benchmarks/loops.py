"""Time a while loop against the official runtime, and see how filling a tensor list grows with its length."""

import json
import math
import tempfile
from functools import partial
from pathlib import Path

import measure
import numpy as np
import synthetic

import dotms

TRIPS, SLOTS = 20_000, 2_000
ROW = np.array([1, 2, 3], np.float32)


def write_loop(folder: Path) -> Path:
    folder.mkdir()
    (folder / "model.ms").write_bytes(synthetic.summing_loop())
    np.savez(folder / "run_0.npz", in_0=ROW, in_1=np.array([TRIPS], np.int32), out_0=ROW * (TRIPS + 1))
    (folder / "case.json").write_text(json.dumps({"rtol": 0, "atol": 0}))
    return folder


def fill_lists(rounds: int) -> None:
    interpreter = dotms.Interpreter(synthetic.filling_loop(), threads=1)
    calls = []
    for slots in (10 * SLOTS, SLOTS):
        calls.append(partial(interpreter.run, [ROW, np.array(slots, np.int32)]))
        np.testing.assert_array_equal(calls[-1]()[0], np.tile(ROW, (slots, 1)))
    long, short = measure.in_turns(rounds, *calls)
    measure.compare(f"filling a list: {10 * SLOTS:,} slots / {SLOTS:,}", long, short)


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("cases", nargs="*", type=Path, metavar="CASE", help="more folders, laid out like a network's")
    args = parser.parse_args()
    entrants = {engine: measure.entrant(args.root, engine) for engine in ("dotms", "official")}
    with tempfile.TemporaryDirectory() as scratch:
        for folder in [write_loop(Path(scratch, f"while_{TRIPS}")), *args.cases]:
            times = measure.race(folder, entrants, 1, args.rounds)
            ours, theirs = (times.get(engine, math.nan) for engine in entrants)
            measure.compare(f"{folder.name}: dotms / official", ours, theirs)
    fill_lists(args.rounds)


if __name__ == "__main__":
    main()
