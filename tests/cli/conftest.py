import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from dotms_cli.main import cli
from support import Builder

SAMPLES = Path(__file__).parents[2] / "models"


class Shell:
    """Runs `dotms` in a scratch folder that holds the samples."""

    def __call__(self, *arguments, status=0, color=False):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, color=color)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout, parse_constant=pytest.fail)

    def error(self, *arguments, status=1):
        result = self(*arguments, status=status)
        assert not result.stdout
        return result.stderr

    def arrays(self, *arguments):
        """What `dotms run` saves, by name."""
        self("run", *arguments, "-o", "out.npz")
        with np.load("out.npz") as saved:
            return dict(saved)

    def fed(self, *arguments):
        """What the first input of the `echo` model receives."""
        return next(iter(self.arrays("echo.ms", *arguments).values()))

    def echo(self, *shapes, dtype=np.float32, names="xyz", **fields):
        """Write echo.ms, whose outputs are its inputs."""
        g = Builder()
        inputs = [g.input(name, shape, dtype, **fields) for name, shape in zip(names, shapes, strict=False)]
        Path("echo.ms").write_bytes(g.build(*inputs))


@pytest.fixture
def dotms(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Shell()
