from pathlib import Path

import numpy as np
import pytest

from support.files import KEY, encrypted


@pytest.fixture(autouse=True)
def _files(dotms):
    Path("secret.ms").write_bytes(encrypted(Path("digits.ms").read_bytes()))
    Path("key.txt").write_text(KEY.hex())
    Path("in").mkdir()
    np.save("in/x.npy", np.ones((1, 8, 8, 1), np.float32))


@pytest.mark.parametrize(
    "command",
    [
        "run secret.ms --random",
        "shapes secret.ms",
        "inspect secret.ms",
        "bench secret.ms --runs 1",
        "batch secret.ms in -o out",
        "diff secret.ms digits.ms",
        "diff digits.ms secret.ms",
        "explain secret.ms --shape 1,8,8,1",
        "upgrade secret.ms -o out",
        "extract secret.ms -o out",
    ],
)
def test_every_command_takes_it(dotms, command):
    assert "--key-file" in dotms.error(*command.split())
    before = set(Path().iterdir())
    assert KEY.hex() not in dotms(*command.split(), "--key-file", "key.txt").output
    assert set(Path().iterdir()) - before <= {Path("out")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_as_windows_saves_it(dotms, encoding):
    Path("key.txt").write_bytes(f"\ufeff{KEY.hex().upper()} \r\n".encode(encoding))
    assert dotms.json("inspect", "secret.ms", "--key-file", "key.txt") == dotms.json("inspect", "digits.ms")


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "0 hexadecimal digits"), (KEY, "must be hexadecimal"), (b"0" * 32, "key is wrong")]
)
def test_a_bad_key_file(dotms, content, message):
    Path("key.txt").write_bytes(content)
    assert message in dotms.error("inspect", "secret.ms", "--key-file", "key.txt")


def test_a_key_typed_in_place_of_the_file_is_not_repeated(dotms):
    message = dotms.error("inspect", "secret.ms", "--key-file", KEY.hex())
    assert "cannot read the file" in message
    assert KEY.hex() not in message
