"""The sound models that mutants are made from."""

import os
import pickle
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np

import dotms
from dotms._read.identify import identify
from dotms._read.records import decode
from mutation import PROJECT, networks

_HARVESTED = ("ops", "prepare", "read", "infer")
_MOST_PER_FAMILY = 200
_TOO_SLOW = "digit_finder.ms"  # On a busy machine it can pass the time limit of a trial.


class Specimen(NamedTuple):
    name: str
    data: bytes
    inputs: list


def build_corpus(folder, *, harvest):
    """Lists of families, which are lists of specimens. A mutant picks evenly at each level.

    `harvest` adds every model that the operator tests run, grouped by the operators in it.
    """
    (folder / networks.WEIGHT_FILE).write_bytes(networks.EXTERNAL_WEIGHT.tobytes())
    paths = sorted(path for path in (PROJECT / "models").glob("*.ms") if path.name != _TOO_SLOW)
    for name, data in networks.models():
        paths.append(folder / f"{name}.ms")
        paths[-1].write_bytes(data)
    whole = [[Specimen(path.name, path.read_bytes(), _inputs_for(path))] for path in paths]
    if not harvest:
        return [whole]
    harvested = _harvest(folder / "harvest.pickle")
    return [whole, harvested, harvested]


def _inputs_for(path):
    rng = np.random.default_rng(0)
    inputs = []
    for info in dotms.load(path).inputs:
        shape = [size if isinstance(size, int) else 3 for size in info.shape]
        spread = {"f": (-1, 1), "b": (0, 2)}.get(info.dtype.kind, (0, 127) if info.dtype.itemsize == 1 else (1, 3))
        inputs.append(rng.uniform(*spread, shape).astype(info.dtype))
    return inputs


def _harvest(path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "mutation.harvest", "-p", "no:cacheprovider"]
    subprocess.run(
        [*command, f"--harvest={path}", *(f"tests/{name}" for name in _HARVESTED)],
        cwd=PROJECT,
        env=os.environ | {"PYTHONPATH": str(PROJECT / "tests")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    families = defaultdict(list)
    for specimen in map(Specimen._make, pickle.loads(path.read_bytes())):
        families[operators_in(specimen.data)].append(specimen)
    return [family[:: 1 + len(family) // _MOST_PER_FAMILY] for family in families.values()]


def operators_in(data):
    """As (schema, primitive) pairs."""
    schema = identify(buffer := memoryview(data))
    tables = (node.primitive.value for node in decode(buffer, schema)[0].nodes)
    return frozenset((schema, table.table) for table in tables if table)
