"""A pytest plugin that saves each small model that a test runs to the end, with its inputs."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import dotms
from dotms import _interpreter
from dotms._model import stored_graph
from dotms._runtime.inputs import convert_inputs

_MOST_BYTES = 2**15


def pytest_addoption(parser):
    parser.addoption("--harvest", type=Path)


@pytest.fixture(scope="session", autouse=True)
def _harvesting(request):
    load, run, found = dotms.load, dotms.Interpreter.run, {}

    def load_and_remember(source, **options):
        model = load(source, **options)
        model.harvested_from = None if "key" in options else source  # Mutants are encrypted last.
        return model

    def run_and_save(net, inputs, *arguments, **options):
        results = run(net, inputs, *arguments, **options)
        data = getattr(net.model, "harvested_from", None)
        if isinstance(data, bytes) and not options:
            arrays = list(map(np.array, convert_inputs(inputs, stored_graph(net.model).inputs)))
            if len(data) + sum(array.nbytes for array in arrays) <= _MOST_BYTES:
                found.setdefault(data, (request.session.current_test, data, arrays))
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dotms, "load", load_and_remember)
        patch.setattr(_interpreter, "load", load_and_remember)
        patch.setattr(dotms.Interpreter, "run", run_and_save)
        yield
    request.config.getoption("harvest").write_bytes(pickle.dumps(list(found.values())))


def pytest_runtest_setup(item):
    item.session.current_test = item.originalname
