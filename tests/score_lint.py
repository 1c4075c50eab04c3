"""Score `dotms.lint` against the official runtime's verdicts.

Usage: score_lint.py CASES VERDICTS.tsv [RELEASE]
Each line of the table is a folder under CASES, a tab, and `matches`, `fails` or `wrong`. The folder holds `model.ms`,
and `run_*.npz` files with the arrays `in_0`, `in_1` and so on.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

import dotms


def rules_broken(folder, release):
    """Without inputs, and with each run's."""
    model = dotms.load(folder / "model.ms")
    static, observed = {finding.rule for finding in dotms.lint(model, release=release)}, set()
    for path in sorted(folder.glob("run_*.npz")):
        with np.load(path) as run:
            inputs = [run[f"in_{i}"] for i in range(len(model.input_names))]
        observed |= {finding.rule for finding in dotms.lint(model, inputs, release=release)}
    return static, observed


def main(cases, verdicts, release="2.0.0"):
    total, without_inputs, with_inputs = Counter(), Counter(), Counter()
    for line in Path(verdicts).read_text(encoding="utf-8").splitlines():
        name, verdict = line.split("\t")
        static, observed = rules_broken(Path(cases, name), release)
        kind = "matches" if verdict == "matches" else "fails or is wrong"
        total[kind] += 1
        without_inputs[kind] += bool(static)
        with_inputs[kind] += bool(observed)
        if bool(observed) == (verdict == "matches"):
            print("false alarm" if observed else "missed", name, *sorted(observed), flush=True)
    for kind, count in total.items():
        flagged = with_inputs[kind]
        print(f"{kind}: {flagged} of {count} flagged ({flagged / count:.1%}); {without_inputs[kind]} without inputs")


if __name__ == "__main__":
    main(*sys.argv[1:])
