"""Cut a failing case down to few settings, runs, outputs and nodes."""

import time
from collections import Counter
from dataclasses import replace

import dotms
from graphs.compare import first_fault


def minimised(case, fault, seconds=20):
    """A smaller case with the same kind of fault, and that fault."""
    deadline = time.monotonic() + seconds
    while True:
        for smaller in _smaller_cases(case):
            if time.monotonic() > deadline:
                return case, fault
            found = first_fault(smaller := smaller.pruned(), Counter())
            if found and found.kind == fault.kind:
                case, fault = smaller, found
                break
        else:
            return case, fault


def _smaller_cases(case):
    runs, outputs = case.runs, case.outputs
    if len(case.settings) > 1:
        yield from (replace(case, settings=(setting,)) for setting in case.settings)
    if len(runs) > 1:
        yield from (replace(case, runs=[run]) for run in runs)
        yield from (replace(case, runs=runs[:i] + runs[i + 1 :]) for i in reversed(range(len(runs))))
    if len(outputs) > 1:
        yield from (replace(case, outputs=outputs[:i] + outputs[i + 1 :]) for i in range(len(outputs)))
    yield from (replace(case, outputs=node.outputs) for node in case.nodes[:-1])
    yield from _with_a_node_fed(case)


def _with_a_node_fed(case):
    """Cases in which one node's results are inputs."""
    try:
        values = [case.evaluate(run) for run in case.runs]
    except dotms.Error:
        return
    for node in case.nodes[-2::-1]:
        if node.op == "DynamicQuant":  # An input would lack its scales.
            continue
        for t in node.outputs:
            sizes = zip(*(known[t].shape for known in values), strict=False)
            t.declared = tuple(seen[0] if len(set(seen)) == 1 else -1 for seen in sizes)
        runs = [run | {t: known[t] for t in node.outputs} for run, known in zip(case.runs, values, strict=True)]
        yield replace(case, runs=runs)
