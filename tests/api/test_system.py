"""What differs between operating systems."""

import errno
import mmap
import os
import sys
import time

import numpy as np
import pytest

import dotms
from dotms import _system
from support import BACKENDS, Builder

V1 = "5:cpuset:/other\n4:cpu,cpuacct:/pod/box\n0::/pod/box\n"


def v1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": f"{quota}\n", f"cpu/{group}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        (None, {}, 16),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 16),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/\n", {"cpu.max": "5 0\n"}, 16),
        ("0::/\n", {"cpu.max": ""}, 16),
        ("0::/pod/box\n", {"pod/box/cpu.max": "max 100000\n", "pod/cpu.max": "150000 50000\n"}, 3),
        ("0::/pod/box\n", {"pod/box/cpu.max": "400000 100000\n", "cpu.max": "800000 100000\n"}, 4),
        ("0::/pod/box\n", {"pod/other/cpu.max": "100000 100000\n"}, 16),
        (V1, v1("pod/box", -1) | v1("other", 100000), 16),
        (V1, v1("pod/box", 700000) | v1("pod", 500000), 5),
        (V1, v1(".", 250000), 3),  # Docker mounts the container's own group as the topmost.
    ],
)
def test_usable_cores_respect_a_quota(tmp_path, monkeypatch, memberships, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": memberships} if memberships else files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    assert _system.usable_cores(tmp_path) == cores


def test_threads_default_to_the_quota(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(_system, "_cpu_quotas", lambda _: [3])
    assert dotms.Interpreter(absolute(), backend="native").threads == 3


def absolute():
    g = Builder()
    return g.build(g.Abs(g.input("x", (4,))))


def test_peak_memory_is_in_bytes():
    touched = np.ones(2**26, np.uint8)
    assert touched.nbytes < _system.peak_memory() < 2**36


def test_pages_go_back_whole_and_their_neighbours_stay():
    psutil = pytest.importorskip("psutil")
    size, edge = 2**26, mmap.PAGESIZE
    pages = _system.private_pages(size)
    view = np.frombuffer(pages, np.uint8)
    view[:] = 7
    before = psutil.Process().memory_info().rss
    _system.give_back(pages, 1, size - 1)
    assert (view[:edge] == 7).all()
    assert (view[-edge:] == 7).all()
    if sys.platform != "darwin":  # It counts reusable pages as resident until it needs them.
        assert psutil.Process().memory_info().rss < before - size / 2


def test_a_folder_given_as_a_model_is_called_one(tmp_path):
    with pytest.raises(dotms.InvalidModelError, match=f": {os.strerror(errno.EISDIR)}$"):
        dotms.load(tmp_path)


def test_a_folder_in_the_way_of_a_file_is_called_one(tmp_path):
    (file := tmp_path / "file").touch()
    (folder := tmp_path / "folder").mkdir()
    with pytest.raises((IsADirectoryError, PermissionError)) as caught:
        file.replace(folder)
    assert _system.plain_reason(caught.value) == os.strerror(errno.EISDIR)
    assert _system.plain_reason(PermissionError(errno.EACCES, "Permission denied", str(file))) == "Permission denied"


@pytest.mark.parametrize(
    ("name", "on_windows"),
    [
        ("conv:0", "conv%3A0"),
        ('<>"|?*', "%3C%3E%22%7C%3F%2A"),
        ("aux.head.bn", "aux%2Ehead.bn"),
        ("Com1 .x", "Com1 %2Ex"),
        ("aux", "aux"),  # More of the file's name follows.
        ("conv.aux.bn", "conv.aux.bn"),
    ],
)
def test_only_windows_escapes_what_it_forbids(monkeypatch, name, on_windows):
    for platform, expected in [("linux", name), ("darwin", name), ("win32", on_windows)]:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            stem = _system.file_stem(name)
        assert stem == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_time_comes_from_a_clock_that_is_coarse_on_windows(monkeypatch, backend):
    with monkeypatch.context() as patch:
        for clock in ("monotonic", "time", "process_time"):
            patch.delattr(time, clock)
        net = dotms.Interpreter(absolute(), backend=backend, timeout=60)
        (result,) = net.run([np.float32([-1, 2, -3, 4])])
        timings = dotms.bench(absolute(), [result], runs=2, profile=True, backend=backend)
    assert result.tolist() == [1, 2, 3, 4]
    assert timings.minimum > 0


def test_the_instruction_set_follows_the_cap(monkeypatch):
    monkeypatch.setenv("DOTMS_ISA", "baseline")
    assert dotms.instruction_set() == "baseline"
    monkeypatch.setitem(sys.modules, "dotms._native.machine", None)
    assert dotms.instruction_set() is None
