import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from dotms_cli._batch import cluster as cluster_module
from dotms_cli._batch.job import Job
from dotms_cli._inputs import Preparation
from support.platforms import needs_fifos, needs_links

BATCH = ("batch", "digits.ms", "in", "-o", "out")


@pytest.fixture
def digits(dotms):
    """Fills the folder `in`, and gives the trainer's probabilities for each file."""
    os.mkdir("in")
    with np.load("digits.npz") as held_out:
        images, probabilities = held_out["image"][:6], held_out["probabilities"][:6]
    for number, image in enumerate(images):
        np.save(f"in/{number}.npy", image[None])
    return {f"{number}.npy": row[None] for number, row in enumerate(probabilities)}


def result(name):
    with np.load(f"out/{name}.npz") as saved:
        return saved["probabilities"]


def check_results(expected):
    assert sorted(os.listdir("out")) == [f"{name}.npz" for name in expected]
    for name, probabilities in expected.items():
        np.testing.assert_allclose(result(name), probabilities, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_bytes(b"oops"),
        pytest.param(lambda path: path.symlink_to("nowhere"), marks=needs_links),
        pytest.param(lambda path: os.mkfifo(path), marks=needs_fifos),
    ],
)
def test_a_bad_file_is_reported_and_the_rest_go_on(dotms, digits, make):
    make(Path("in/0bad.npy"))
    np.save("in/3shape.npy", np.zeros(3))
    report = dotms(*BATCH, status=1)
    assert report.stdout == "6 done, 0 already done, 2 failed\n"
    failed = [line.split(": ")[1] for line in report.stderr.splitlines() if line.startswith("Failed")]
    assert failed == ["0bad.npy", "3shape.npy"]
    check_results(digits)


def test_names_do_not_collide(dotms, digits):
    os.mkdir("in/deep er")
    for path in ("in/0.PNG", "in/deep er/0.png", "in/.hidden.png", "in/notes.md"):
        shutil.copy("seven.png", path)
    assert "Ignoring 1 file of other kinds, such as notes.md" in dotms(*BATCH).stderr
    assert [result(name).argmax() for name in ("0.npy", "0.PNG", "deep er/0.png")] == [digits["0.npy"].argmax(), 7, 7]


def test_an_interrupted_job_resumes(dotms, digits, monkeypatch):
    def interrupt_at_the_third(job, task, process=Job.process):
        if task.name == "2.npy":
            raise KeyboardInterrupt
        return process(job, task)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "process", interrupt_at_the_third)
        dotms(*BATCH, status=130)
    Path("out/.dotms-1234.partial").touch()
    resumed = subprocess.check_output([sys.executable, "-m", "dotms_cli", *BATCH, "--threads", "1"], text=True)
    assert resumed == "4 done, 2 already done, 0 failed\n"
    check_results(digits)


def test_stale_results_are_made_again(dotms, digits):
    dotms(*BATCH)
    before = os.stat("in/0.npy")
    shutil.copy("in/1.npy", "in/0.npy")
    os.utime("in/0.npy", ns=(before.st_atime_ns, before.st_mtime_ns))  # Only the content tells.
    os.truncate("out/2.npy.npz", 200)
    assert dotms.json(*BATCH) == {"done": 2, "already_done": 4, "failed": []}
    check_results(digits | {"0.npy": digits["1.npy"]})

    assert dotms.json(*BATCH, "--mean", "1")["done"] == 6
    dotms.echo((1, 8, 8, 1))
    os.replace("echo.ms", "digits.ms")
    assert dotms.json(*BATCH, "--mean", "1")["done"] == 6


def test_an_input_that_turns_bad_loses_its_result(dotms, digits):
    dotms(*BATCH)
    Path("in/5.npy").write_bytes(b"")
    assert [failure["file"] for failure in dotms.json(*BATCH, status=1)["failed"]] == ["5.npy"]
    del digits["5.npy"]
    check_results(digits)


def test_results_are_never_taken_for_inputs(dotms, digits):
    inside = ("batch", "digits.ms", "in", "-o", "in/out")
    dotms(*inside)
    assert dotms.json(*inside) == {"done": 0, "already_done": 6, "failed": []}
    assert "a folder of their own" in dotms.error("batch", "digits.ms", "in", "-o", "in/.", status=2)


def test_no_inputs(dotms):
    assert "no such folder" in dotms.error(*BATCH)
    os.mkdir("in")
    assert "it has no .npy" in dotms.error(*BATCH)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")  # Dask's own.
def test_cluster(dotms, digits, monkeypatch, tmp_path_factory):
    receivers = []
    monkeypatch.setattr(cluster_module._JobHolder, "setup", lambda _, worker: receivers.append(worker), raising=False)
    Path("in/bad.npy").touch()
    folder = Path.cwd()
    monkeypatch.chdir(tmp_path_factory.mktemp("workers"))  # The job's paths lead nowhere from here.
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_port": 0, "dashboard_address": None}
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, scheduler_kwargs=no_dashboard, **loopback
    ) as c:
        command = [sys.executable, "-m", "dotms_cli", *BATCH, "--cluster", c.scheduler_address]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
        assert (finished.returncode, finished.stdout) == (1, "6 done, 0 already done, 1 failed\n"), finished.stderr
        assert len(receivers) == len(set(receivers)) == 2
        assert not any(name.startswith("dotms") for worker in receivers for name in worker.plugins)
    monkeypatch.chdir(folder)
    assert "Failed: bad.npy: it is not a valid .npy file" in finished.stderr
    check_results(digits)
    assert dotms.json(*BATCH, status=1)["already_done"] == 6


def test_options_that_are_not_set_leave_the_stamps_of_earlier_batches_valid():
    first = "Preparation(shapes=(), mean=None, scale=None, channel_order='rgb', quantize=False"
    assert repr(Preparation()) == f"{first})"
    assert repr(Preparation(fit="crop")) == f"{first}, fit='crop')"
