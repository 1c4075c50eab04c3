"""What the core finds out about the processor, and how it uses many threads."""

import os
import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as FEATURES

import dotms
from dotms._core import engine
from dotms._native.machine import Machine
from support import Builder
from support.trial import INSTRUCTION_SETS, Trial

NEEDS = {  # In NumPy's names, from the fastest.
    "avx512vnni": "AVX512F AVX512BW AVX512DQ AVX512VL AVX512VNNI",
    "avx512": "AVX512F AVX512BW AVX512DQ AVX512VL",
    "avx2": "AVX2 FMA3 F16C",
    "dotprod": "ASIMDDP",
    "baseline": "",
}
L2 = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")


def test_the_best_instruction_set_that_numpy_sees_is_in_use(monkeypatch):
    monkeypatch.delenv("DOTMS_ISA", raising=False)
    best = next(name for name, needs in NEEDS.items() if all(map(FEATURES.get, needs.split())))
    in_use = Machine(1, 2**20).isa_name
    assert in_use == best or (in_use, best) == ("avx2vnni", "avx2")  # NumPy does not look for AVX-VNNI.
    assert INSTRUCTION_SETS[-1] == in_use


@pytest.mark.skipif(sys.platform != "linux" or not L2.exists(), reason="only Linux says it plainly")
def test_the_cache_has_the_size_that_the_system_reports():
    sizes = {1024 * int(path.read_text().strip("K\n")) for path in L2.parents[3].glob("cpu*/cache/index2/size")}
    assert engine.L2_BYTES in sizes


@pytest.mark.parametrize(("cycles", "most"), [(3000, 1), (20_000, 4), (200_000, 14), (10**9, 256)])
def test_small_work_takes_few_of_many_threads(cycles, most):
    assert Machine(64, 2**20).task_count(cycles) == most


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="counts threads in /proc")
def test_a_small_model_starts_only_the_threads_that_it_uses():
    def threads_started(rows):
        g = Builder()
        model = g.build(g.MatMulFusion(g.input("x", (rows, 64)), np.ones((64, 64), np.float32)))
        before = set(os.listdir("/proc/self/task"))
        net = dotms.Interpreter(model, threads=48)
        for _ in range(20):
            assert (net.run([np.ones((rows, 64), np.float32)])[0] == 64).all()
        return len(set(os.listdir("/proc/self/task")) - before)

    assert threads_started(1) == 0
    assert 0 < threads_started(128) < 12


@pytest.mark.parametrize("threads", [5, 16, 61])
def test_teams_of_changing_size_give_the_same_answer(threads):
    g = Trial()
    x = g.random(1, 40, 40, 16)
    for depth, channels in [(16, 96), (96, 8), (8, 64)]:
        x = g.Conv2DFusion(x, g.weights(channels, 3, 3, depth), kernel_size=[3, 3], pad_mode=1, activation_type=1)
        x = g.MaxPoolFusion(x, kernel_size=[2, 2], strides=[2, 2])
    g.check(g.Softmax(x, axis=[-1]), setups=[(INSTRUCTION_SETS[-1], threads)])
