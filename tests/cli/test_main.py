import os
import subprocess
import sys
import warnings
from importlib.metadata import version

import pytest

COMMAND = [sys.executable, "-m", "dotms_cli"]


def test_version_and_help(dotms):
    assert dotms("--version").stdout == f"dotms {version('dotms')}\n"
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
    def fail(_):
        raise error

    monkeypatch.setattr("dotms.load", fail)
    assert dotms.error("shapes", "digits.ms", status=status) == message


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_plain_line(dotms, monkeypatch):
    monkeypatch.setattr("dotms_cli.commands.shapes.print_json", lambda _: warnings.warn("two\nlines", stacklevel=1))
    assert dotms("shapes", "digits.ms", "--json").stderr == "Warning: two lines\n"


def test_a_closed_pipe_ends_quietly(dotms):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, "shapes", "digits.ms"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_names_survive_a_terminal_that_cannot_show_them(dotms):
    dotms.echo((1,), names=["é"])
    environment = os.environ | {"PYTHONIOENCODING": "koi8-r"}
    assert b"\\xe9" in subprocess.check_output([*COMMAND, "shapes", "echo.ms"], env=environment)


def test_a_command_imports_only_what_it_uses(dotms):
    script = "import sys; from dotms_cli.main import cli; cli(standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script, "run", "xor_v0.ms", "-i", "xor_bits.npy"], text=True
    )
    assert {"PIL", "distributed", "dotms_cli.commands.batch", "dotms_cli.commands.shapes"}.isdisjoint(modules.split())


@pytest.mark.parametrize(
    ("module", "arguments", "commands"),
    [
        ("PIL", ["run", "digits.ms", "-i", "seven.png"], ['pip install ".[images]"', "pip install pillow"]),
        ("distributed", ["batch", "digits.ms", ".", "-o", "out", "--cluster", "unused"], ['pip install ".[cluster]"']),
    ],
)
def test_a_missing_extra_is_named(dotms, monkeypatch, module, arguments, commands):
    monkeypatch.setitem(sys.modules, module, None)
    message = dotms.error(*arguments)
    assert all(command in message for command in commands)
