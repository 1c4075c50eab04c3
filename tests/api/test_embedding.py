"""What an application that embeds an Interpreter relies on."""

import ctypes
import ctypes.util
import gc
import multiprocessing
import os
import pickle
import platform
import re
import signal
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder

WEIGHT = np.random.default_rng(0).standard_normal((96, 160)).astype(np.float32)
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")


def layer():
    g = Builder()
    return g.build(g.Activation(g.MatMulFusion(g.input("x", (-1, 96)), WEIGHT), activation_type=10))


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 96)).astype(np.float32) / 8


def is_right(net, count=64):
    x = rows(count)
    return np.allclose(net.run([x])[0], np.tanh(x.astype(np.float64) @ WEIGHT), atol=1e-5)


def counter():
    """Counts from 0 until it equals its input, so for ever if that is 0.5."""
    g = Builder()
    test, body, done = (g.declare_subgraph() for _ in range(3))
    g.returns(g.Call(g.PartialFusion(0.0, g.input("limit", ()), sub_graph_index=test)))
    with g.define(test, 2) as (count, limit):
        branches = g.PartialFusion(count, limit, sub_graph_index=body), g.PartialFusion(count, sub_graph_index=done)
        g.returns(g.Call(g.Switch(g.NotEqual(count, limit), *branches)))
    with g.define(body, 2) as (count, limit):
        g.returns(g.Call(g.PartialFusion(g.AddFusion(count, 1.0), limit, sub_graph_index=test)))
    with g.define(done, 1) as (result,):
        g.returns(result)
    return g.build(result)


def thread_ids():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_share_one_interpreter(backend):
    net = dotms.Interpreter(layer(), threads=2, backend=backend)
    cases = [
        (x, np.tanh(x.astype(np.float64) @ WEIGHT)) for x in map(rows, range(1, 91 if backend == "native" else 12))
    ]

    def call_often(seed):
        chosen = (cases[(seed * 7 + i) % len(cases)] for i in range(500))
        return all(np.abs(net.run([x])[0] - expected).max() < 1e-5 for x, expected in chosen)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call_often, range(8)))


def test_a_native_run_lets_other_threads_work():
    net, failures = dotms.Interpreter(counter(), threads=1, timeout=0.5), []

    def loop_until_timeout():
        try:
            net.run([np.float32(0.5)])
        except dotms.LimitError as error:
            failures.append(error)

    looping = threading.Thread(target=loop_until_timeout)
    looping.start()
    assert net.run([np.float32(100)])[0] == 100
    looping.join()
    assert len(failures) == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pickle_keeps_the_model_and_the_options(backend, tmp_path):
    (path := tmp_path / "model.ms").write_bytes(layer())
    net = dotms.Interpreter(path, threads=3, backend=backend, max_memory=2**22)
    assert is_right(net)
    path.write_bytes(b"")
    twin = pickle.loads(pickle.dumps(net))
    assert (twin.backend, twin.threads) == (net.backend, net.threads)
    assert is_right(twin)
    assert is_right(net, 5)
    with pytest.raises(dotms.LimitError):
        twin.run([rows(20_000)])


def test_the_constants_of_a_pickled_model_cannot_be_changed_through_an_output():
    g = Builder()
    net = pickle.loads(pickle.dumps(dotms.Interpreter(g.build(g.constant(WEIGHT)), backend="numpy")))
    net.run([])[0][:] = 0
    np.testing.assert_array_equal(net.run([])[0], WEIGHT)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only POSIX has fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_and_drops_its_parents_interpreter():
    net = dotms.Interpreter(layer(), threads=3)
    assert is_right(net)
    if not (child := os.fork()):
        signal.alarm(20)
        worked = is_right(net) and is_right(net, 200)
        del net
        os._exit(0 if worked else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert is_right(net)


def test_a_spawned_child_gets_an_interpreter():
    x = rows(64)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        outputs = pool.apply(dotms.Interpreter(layer(), threads=2).run, ([x],))
    np.testing.assert_allclose(outputs[0], np.tanh(x @ WEIGHT), atol=1e-5)


@needs_proc
def test_workers_sleep_when_idle_and_end_with_their_interpreter():
    # BLAS starts its own threads at the first large product after a fork, so do that product before counting.
    assert is_right(dotms.Interpreter(layer(), backend="numpy"), 400)
    gc.collect()
    before = thread_ids()
    net = dotms.Interpreter(layer(), threads=4)
    for _ in range(1000):  # A worker starts the last one, and on a busy machine a run can end before that.
        assert is_right(net, 400)
        if len(workers := thread_ids() - before) >= 3:
            break
    assert len(workers) == 3

    def eventually(condition):
        return any(condition() or time.sleep(0.01) for _ in range(1000))

    assert eventually(lambda: all(") S " in Path(f"/proc/self/task/{tid}/stat").read_text() for tid in workers))
    gc.disable()
    try:
        del net
        assert eventually(lambda: not workers & thread_ids())
    finally:
        gc.enable()


@pytest.mark.parametrize("backend", BACKENDS)
def test_memory_is_flat_over_runs_and_freed_with_the_interpreter(backend):
    assert is_right(dotms.Interpreter(layer(), backend=backend))  # Imports what a run needs.
    data, x = layer(), rows(32)
    tracemalloc.start()
    try:
        net = dotms.Interpreter(data, backend=backend)
        net.run([x])
        warm = tracemalloc.get_traced_memory()[0]
        for _ in range(500):
            net.run([x])
        assert tracemalloc.get_traced_memory()[0] < warm + 20_000
        alive = weakref.ref(net)
        del net
        assert alive() is None
        assert tracemalloc.get_traced_memory()[0] < WEIGHT.nbytes
    finally:
        tracemalloc.stop()


def test_plans_for_old_shapes_are_forgotten():
    net = dotms.Interpreter(layer(), threads=1)
    net.run([rows(900)])
    tracemalloc.start()
    try:
        sizes = []
        for count in range(1, 900):
            net.run([np.zeros((count, 96), np.float32)])
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[-1] < 1.3 * sizes[550]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the rounding mode's number is x86's")
def test_the_callers_floating_point_mode_is_kept():
    library, upward = ("ucrtbase", 0x200) if sys.platform == "win32" else (ctypes.util.find_library("m"), 0x800)
    libm = ctypes.CDLL(library)
    net, x, tiny = dotms.Interpreter(layer(), threads=2), rows(64), np.float32(1e-40)
    expected = net.run([x])[0]
    assert tiny * np.float32(2) > 0  # Subnormal numbers still count.
    libm.fesetround(upward)
    try:
        got, nudged = net.run([x])[0], np.float32(1) + np.float32(1e-20)
    finally:
        libm.fesetround(0)
    assert nudged > 1
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_ctrl_c_ends_an_endless_loop_and_the_interpreter_goes_on(backend):
    net = dotms.Interpreter(counter(), backend=backend, timeout=30)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        net.run([np.float32(0.5)])
    assert net.run([np.float32(50)])[0] == 50


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_error_leaves_it_usable(backend):
    net = dotms.Interpreter(layer(), backend=backend)
    with pytest.raises(dotms.InputError, match=r"'x' expects float32\[-1, 96\], but got shape \[4, 95\]"):
        net.run([np.zeros((4, 95), np.float32)])
    assert is_right(net)


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"threads": 1.5}, {"backend": "gpu"}, {"max_memory": -1}, {"timeout": float("nan")}]
)
def test_bad_options_are_named(options):
    with pytest.raises(dotms.InputError, match=next(iter(options))):
        dotms.Interpreter(layer(), **options)


@pytest.mark.parametrize("first", [0, 2])
def test_the_guides_examples_print_what_the_guide_shows(first, monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[2])
    guide = Path("docs/embedding.md").read_text(encoding="utf-8")
    code, shown = re.findall(r"```(?:python|text)\n(.*?)```", guide, re.DOTALL)[first : first + 2]
    exec(code, {})
    assert capsys.readouterr().out == shown
