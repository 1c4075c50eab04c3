"""Build a model together with seeded inputs, and compare the native backend with the NumPy one."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np

import dotms
from dotms._core import engine
from dotms._interpreter import runner_of
from dotms._native.machine import ALIGNMENT, Machine
from dotms._runtime.state import Recording
from support.builder import Builder, as_array

INSTRUCTION_SETS = [name for name, *_ in engine.INSTRUCTION_SETS]
SETUPS = [(isa, threads) for isa in INSTRUCTION_SETS for threads in (1, 3)]
_POISON = 255  # As floats, NaN: a kernel that reads what nothing wrote spoils its result.
_GUARD_BYTES = 4096


class Trial(Builder):
    def __init__(self, seed=0):
        super().__init__()
        self.rng, self.feeds = np.random.default_rng(seed), []

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high, count=None):
        """One integer or a list of them, with both ends included."""
        return np.asarray(self.rng.integers(low, high + 1, count)).tolist()

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def normal(self, *shape):
        return np.asarray(self.rng.standard_normal(shape, np.float32))

    def weights(self, *shape):
        """Scaled so that sums over all but the first axis stay near 1."""
        return self.normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def array(self, shape, dtype):
        """Integers cover their whole range."""
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return self.normal(*shape).astype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        return np.asarray(self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))

    def feed(self, value, declared=None, **fields):
        """A model input that will get this value. `declared` is its shape in the file."""
        self.feeds.append(array := as_array(value))
        shape = array.shape if declared is None else declared
        return self.input(f"x{len(self.feeds)}", shape, array.dtype, **fields)

    def random(self, *shape):
        return self.feed(self.normal(*shape))

    def sometimes_fed(self, value):
        return self.feed(value) if self.chance(0.3) else value

    def check(self, *outputs, ran=(), only=None, setups=SETUPS, allow_numpy=False, tolerance=2e-5, steps=0):
        """Compare on each instruction set and number of threads. Returns the names of the kernels that ran.

        `ran` names kernels that must run, and `only` all that do, in order. The `tolerance` of floats is relative to
        the largest result. A few integers may be off by `steps`.
        """
        model = dotms.load(self.build(*outputs))
        expected = list(dotms.Interpreter(model, backend="numpy").run(self.feeds))
        seen = set()
        for isa, threads in setups:
            results, kernels = run_natively(model, self.feeds, isa, threads)
            where = f"on {isa} with {threads} threads, by {kernels}"
            for got, want in zip(results, expected, strict=True):
                assert_close(got, want, tolerance, steps, where)
            assert set(ran) <= set(kernels), where
            assert only is None or kernels == only, where
            assert allow_numpy or "NumPy" not in kernels, where
            seen.update(kernels)
        return seen


@contextmanager
def poisoned_arenas():
    """Checks that runs keep to their arenas."""
    guards = []

    def take_poisoned_arena(machine, nbytes):
        arena = np.full(nbytes + ALIGNMENT + _GUARD_BYTES, _POISON, np.uint8)
        guards.append(arena[-engine.address(arena) % ALIGNMENT + nbytes :])
        return arena

    with mock.patch.object(Machine, "take_arena", take_poisoned_arena):
        yield
    assert all((guard == _POISON).all() for guard in guards), "a kernel wrote beyond the arena"


def run_natively(model, feeds, isa, threads=1):
    """The results and the kernels' names. Checks that the run keeps to its arena, and its results to themselves."""
    recording, originals = Recording(), [x.tobytes() for x in feeds]
    with mock.patch.dict(os.environ, DOTMS_ISA=isa), poisoned_arenas():
        interpreter = dotms.Interpreter(model, backend="native", threads=threads)
        assert runner_of(interpreter).backend.machine.isa_name == isa
        results = interpreter.run(feeds)
        # A second run, which finds its plans made, names the kernels.
        again = runner_of(interpreter).run(feeds, recording=recording)
    kernels = [event.kernel for event in recording.events() if event.jobs]
    for first, second in zip(results, again, strict=True):
        np.testing.assert_array_equal(first, second, "a second run gave another result")
    assert [x.tobytes() for x in feeds] == originals, "an input was changed"
    for index, result in enumerate(results):
        assert not any(np.shares_memory(result, other) for other in (*feeds, *results[:index]))
    return results, kernels


def assert_close(got, want, tolerance=2e-5, steps=0, where=""):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), where
    if np.array_equal(got, want):
        return
    if want.dtype.kind == "f":
        largest = float(np.abs(want[np.isfinite(want)]).max(initial=1))
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest, err_msg=where)
        return
    distance = np.abs(got.astype(np.int64) - want)
    assert distance.max() <= steps, where
    assert np.count_nonzero(distance) <= 2 + want.size // 50, where
