import io
import json
import os
import shlex
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from dotms import __version__
from dotms._ir.record import Record
from dotms_cli._streams import standard_streams
from dotms_cli.main import cli
from support import Builder
from support.platforms import IS_WINDOWS, needs_posix_shell

COMMAND = [sys.executable, "-m", "dotms_cli"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
needs_full_disk = pytest.mark.skipif(IS_WINDOWS or not os.path.exists("/dev/full"), reason="it needs /dev/full")


def in_shell(line, **environment):
    environment = os.environ | {"PYTHONUNBUFFERED": ""} | environment
    line = f"{(subprocess.list2cmdline if IS_WINDOWS else shlex.join)(COMMAND)} {line}"
    return subprocess.run(line, shell=True, capture_output=True, encoding="utf-8", env=environment)


def save_with_external_weights(location):
    """A model whose 4 KiB of weights count against the memory limit as it loads."""
    g = Builder()
    Path(location).write_bytes(bytes(4096))
    weights = g.tensor("w", [1024], external_data=[Record("ExternalData", location=location, length=4096)])
    Path("external.ms").write_bytes(g.build(g.AddFusion(g.input("x", [1]), weights, name="größe")))


def test_version_and_help(dotms, monkeypatch):
    assert __version__ == version("dotms")
    monkeypatch.setenv("DOTMS_ISA", "baseline")
    assert dotms("--version").stdout == f"dotms {__version__}\nCore: baseline\n"
    monkeypatch.setenv("DOTMS_ISA", "mmx")
    assert dotms("--version", status=1).stderr.startswith("Error: DOTMS_ISA is 'mmx'")
    monkeypatch.setitem(sys.modules, "dotms._native.machine", None)
    assert dotms("--version").stdout.endswith("\nCore: none, so models run on NumPy\n")
    assert {"batch", "run", "shapes"} <= set(dotms("--help").stdout.split())


@pytest.mark.parametrize("name", ["nonsense", "__init__", "run.run"])
def test_an_unknown_command_is_wrong_usage(dotms, name):
    assert "No such command" in dotms.error(name, status=2)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--threads", "0"),
        ("--backend", "gpu"),
        ("--timeout", "nan"),
        ("--max-memory", "lots"),
        ("--max-memory", "0"),
        ("--shape", "image=1,-2"),
        ("--scale", "1/0"),
        ("--mean", "inf"),
        ("--top", "0"),
    ],
)
def test_a_bad_option_is_wrong_usage(dotms, option, value):
    assert option in dotms.error("run", "digits.ms", "--random", option, value, status=2)


def test_a_bad_model_is_one_line(dotms):
    assert dotms.error("shapes", "absent.ms") == "Error: cannot read 'absent.ms': No such file or directory\n"
    assert dotms.error("run", "seven.png", "--random").count("\n") == 1


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
        (MemoryError(), 1, "Error: out of memory\n"),
        (PermissionError(13, "Permission denied", "a\x1bb"), 1, "Error: a\\x1bb: Permission denied\n"),
    ],
)
def test_failures_have_no_traceback(dotms, monkeypatch, error, status, message):
    def fail(_, **options):
        raise error

    monkeypatch.setattr("dotms.load", fail)
    assert dotms.error("shapes", "digits.ms", status=status) == message


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_plain_line(dotms, monkeypatch):
    monkeypatch.setattr("dotms_cli.commands.shapes.print_json", lambda _: warnings.warn("two\nlines", stacklevel=1))
    assert dotms("shapes", "digits.ms", "--json").stderr == "Warning: two lines\n"


@pytest.mark.parametrize(("line", "status"), [("shapes digits.ms", 1), ("benchmark --modelFile=xor_v0.ms", 255)])
def test_a_closed_pipe_ends_quietly(dotms, line, status):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (status, b"")


def test_redirected_text_is_utf8(dotms):
    Path("labels.txt").write_text("\n".join("零一二三四五六七八九"), encoding="utf-8")
    settings = {"LC_ALL": "C.UTF-8", "PYTHONIOENCODING": "", "PYTHONUTF8": "0"}
    results = in_shell("run digits.ms -i seven.png --labels labels.txt", **settings).stdout
    assert "七" in results
    assert "████" in results
    assert "'七.ms'" in in_shell("shapes 七.ms", **settings).stderr


def test_a_console_is_left_to_python(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "utf-8")  # Like Windows's, it does not rest on a FileIO.
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.setattr(sys, "stderr", console)
    with standard_streams():
        assert sys.stdout is sys.stderr is console


def test_ctrl_c_ends_a_running_command(dotms):
    script = (
        "import signal, threading, dotms, dotms_cli.main\n"
        "def bench(*arguments, bench=dotms.bench, **options):\n"
        "    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()\n"
        "    bench(*arguments, **options)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "dotms.bench = bench; dotms_cli.main.main()"
    )
    command = [sys.executable, "-c", script, "bench", "xor_v0.ms", "--runs", "1000000000"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (130, "Interrupted.")


@pytest.mark.parametrize("line", ["shapes in.npy", "run xor_v0.ms -i in.npy", "run xor_v0.ms --random -o in.npy"])
def test_a_folder_given_as_a_file_is_called_one(dotms, line):
    os.mkdir("in.npy")
    assert dotms.error(*line.split()).endswith(": Is a directory\n")


@needs_posix_shell
@pytest.mark.parametrize("redirection", ["2>&-", ">&- 2>&-", pytest.param("2>/dev/full", marks=needs_full_disk)])
def test_lost_messages_stop_no_work_and_change_no_status(dotms, redirection):
    Path("in").mkdir()
    Path("in/ignored.md").touch()
    np.save("in/x.npy", np.ones((1, 8, 8, 1), np.float32))
    assert in_shell(f"batch digits.ms in -o out {redirection}").returncode == 0
    assert Path("out/x.npy.npz").exists()
    assert in_shell(f"nonsense {redirection}").returncode == 2


@needs_full_disk
@pytest.mark.parametrize(
    ("line", "status", "ending"),
    [
        ("--help", 1, ""),
        ("--version", 1, ""),
        ("shapes digits.ms", 1, ""),
        ("benchmark --modelFile=digits.ms --inputShapes=1,8,8,1", 255, "Run Benchmark digits.ms Failed : -1\n"),
    ],
)
def test_results_for_a_full_disk_are_one_error(dotms, line, status, ending):
    result = in_shell(f"{line} >/dev/full")
    assert (result.returncode, result.stderr) == (status, f"Error: No space left on device\n{ending}")


@needs_posix_shell
def test_a_profile_needs_no_standard_output(dotms):
    result = in_shell("benchmark --modelFile=digits.ms --inputShapes=1,8,8,1 --timeProfiling >&-")
    assert (result.returncode, result.stderr) == (0, "")


def test_max_memory_bounds_loading_in_every_command_that_has_it(dotms):
    save_with_external_weights("w.bin")
    lines = {
        "batch": ["external.ms . -o out"],
        "bench": ["external.ms"],
        "convert": [],  # It loads no .ms.
        "diff": ["external.ms digits.ms", "xor_v0.ms external.ms"],
        "explain": ["external.ms"],
        "lint": ["external.ms"],
        "run": ["external.ms --random"],
    }
    for name in cli.list_commands(None):
        if any("--max-memory" in option.opts for option in cli.get_command(None, name).params):
            for line in lines[name]:
                assert dotms.error(name, *line.split(), "--max-memory", "2K").startswith("Error: tensor 'w': ")


@pytest.mark.parametrize(("location", "folder"), [("w.bin", "größen"), ("w.bin", "dumps"), ("wäge.bin", "dumps")])
def test_file_names_from_models_and_settings_are_utf8_in_any_locale(dotms, location, folder):
    save_with_external_weights(location)
    Path("dump.json").write_text(json.dumps({"common_dump_settings": {"dump_mode": 0, "path": folder}}))
    result = in_shell("benchmark --modelFile=external.ms", MINDSPORE_DUMP_CONFIG="dump.json", **ASCII_LOCALE)
    assert (result.returncode, result.stderr) == (0, "")
    assert Path(folder, "default", "größe_output_0_shape_1024_Float32_NHWC.bin").exists()
    assert in_shell(f"diff external.ms {folder}/default", **ASCII_LOCALE).returncode == 0
    assert "would overwrite" in in_shell(f"upgrade external.ms -o {location}", **ASCII_LOCALE).stderr


def test_names_survive_a_terminal_that_cannot_show_them(dotms):
    dotms.echo((1,), names=["é"])
    environment = os.environ | {"PYTHONIOENCODING": "koi8-r"}
    assert b"\\xe9" in subprocess.check_output([*COMMAND, "shapes", "echo.ms"], env=environment)


def test_a_command_imports_only_what_it_uses(dotms):
    script = "import sys; from dotms_cli.main import cli; cli(standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script, "run", "xor_v0.ms", "-i", "xor_bits.npy"], text=True
    )
    assert {"PIL", "soundfile", "distributed", "dotms_cli.commands.batch", "dotms_cli.commands.shapes"}.isdisjoint(
        modules.split()
    )


@pytest.mark.parametrize(
    ("module", "arguments", "commands"),
    [
        ("PIL", ["run", "digits.ms", "-i", "seven.png"], ['pip install ".[images]"', "pip install pillow"]),
        ("PIL", ["run", "digits.ms", "--random", "-o", "y.png"], ['pip install ".[images]"']),
        ("soundfile", ["run", "digits.ms", "--random", "-o", "y.wav"], ['pip install ".[audio]"']),
        ("distributed", ["batch", "digits.ms", ".", "-o", "out", "--cluster", "unused"], ['pip install ".[cluster]"']),
    ],
)
def test_a_missing_extra_is_named(dotms, monkeypatch, module, arguments, commands):
    monkeypatch.setitem(sys.modules, module, None)
    message = dotms.error(*arguments)
    assert all(command in message for command in commands)
