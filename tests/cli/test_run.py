import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from dotms_cli.main import cli
from support import Builder, assert_same
from support.platforms import IS_WINDOWS, needs_links


def echo_of(dotms, array):
    """The arguments of a run whose output is `array`."""
    dotms.echo(array.shape, dtype=array.dtype)
    np.save("x.npy", array)
    return "run", "echo.ms", "-i", "x.npy"


def test_no_input_lists_what_the_model_expects(dotms):
    result = dotms("run", "digits.ms", status=2)
    assert result.stdout == "input  type                     layout\nimage  float32[batch, 8, 8, 1]  NHWC\n"
    assert "--random" in result.stderr
    assert dotms.json("run", "digits.ms", status=2)["inputs"][0]["shape"] == ["batch", 8, 8, 1]


def test_a_model_with_no_inputs_just_runs(dotms):
    g = Builder()
    Path("m.ms").write_bytes(g.build(g.OneHot([1], 2, 1.0, 0.0, axis=-1, name="y")))
    assert_same(dotms.arrays("m.ms")["y"], [[0.0, 1.0]])


def test_summary(dotms):
    arguments = echo_of(dotms, np.float32([1, np.nan, 2, -np.inf, 6, 3, 3]))
    assert dotms(*arguments).stdout.splitlines() == [
        "output  type        min  max  mean  NaN or inf  values",
        "x       float32[7]    1    6     3           2  1 nan 2 -inf 6 3 ...",
    ]
    statistics = {"min": 1, "max": 6, "mean": 3, "non_finite": 2, "first": [1, None, 2, None, 6, 3]}
    assert dotms.json(*arguments) == {"outputs": [{"name": "x", "dtype": "float32", "shape": [7], **statistics}]}


@pytest.mark.parametrize("array", [np.zeros((0, 2), np.float32), np.array(7), np.bool_([1, 0]), np.float16([np.nan])])
@pytest.mark.parametrize("options", [(), ("--top", 2)])
def test_any_output_can_be_shown(dotms, array, options):
    arguments = (*echo_of(dotms, array), *options)
    assert f"{array.dtype}{list(array.shape)}" in dotms(*arguments).stdout
    assert dotms.json(*arguments)["outputs"][0]["shape"] == list(array.shape)


def test_top_ranks_each_row_with_nan_last(dotms):
    arguments = echo_of(dotms, np.float32([[np.nan, 5, 9], [4, 4, -1]]).reshape(2, 3, 1, 1))
    top = dotms.json(*arguments, "--top", 2)["outputs"][0]["top"]
    assert [[(best["class"], best["score"]) for best in row] for row in top] == [[(2, 9), (1, 5)], [(0, 4), (1, 4)]]


@pytest.mark.parametrize("text", ["cat\ncrème\nowl", "\ufeffcat\r\ncrème \r\nowl\r\n\r\n", "cat\rcrème\rowl\r"])
def test_labels(dotms, text):
    Path("labels.txt").write_bytes(text.encode())
    assert dotms(*echo_of(dotms, np.float32([[0.25, 0.75, 0]])), "--labels", "labels.txt").stdout.splitlines() == [
        "x  float32[1, 3]",
        "class  label   score",
        "    1  crème  0.7500  " + "█" * 15,
        "    0  cat    0.2500  " + "█" * 5,
        "    2  owl    0.0000",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nb\n", "2 labels, but the model has 10 classes"), (b"\n", "no labels"), ("a".encode("utf-16"), "not UTF-8")],
)
def test_unsuitable_labels(dotms, content, message):
    Path("labels.txt").write_bytes(content)
    assert message in dotms.error("run", "digits.ms", "-i", "seven.png", "--labels", "labels.txt")


def test_saving_keeps_the_order_whatever_the_names(dotms):
    names = ["z", "file", "allow_pickle", "/a/b:0", "z", "z.npy", "../up", "nul\0", "长" * 30000, "", "z_4"]
    dotms.echo(*[(size,) for size in range(len(names))], names=names)
    saved = dotms.arrays("echo.ms", "--random")
    assert [array.size for array in saved.values()] == list(range(len(names)))
    escaped = "nul/x00" if IS_WINDOWS else "nul\\x00"  # There, numpy.load shows backslashes as slashes.
    assert list(saved)[:8] == ["z", "file", "allow_pickle", "/a/b:0", "z_4", "z.npy_5", "__/up", escaped]


def test_a_failed_save_leaves_the_old_file(dotms, monkeypatch):
    def no_room(_):
        raise OSError(28, "No space left on device")

    Path("out.npz").write_bytes(b"old")
    before = sorted(os.listdir())
    monkeypatch.setattr(os, "fsync", no_room)
    assert dotms.error("run", "xor_v0.ms", "--random", "-o", "out.npz") == "Error: out.npz: No space left on device\n"
    assert (sorted(os.listdir()), Path("out.npz").read_bytes()) == (before, b"old")


def test_a_backslash_in_a_name_is_saved_and_found_again(dotms):
    dotms.echo((1,), (2,), names=["a\\b", "a/b"])
    dotms("run", "echo.ms", "--random", "-o", "first.npz")
    with zipfile.ZipFile("first.npz") as saved:
        assert [member.orig_filename for member in saved.infolist()] == ["a\\b.npy", "a/b.npy"]
    dotms.echo((2,), (1,), names=["a/b", "a\\b"])
    assert [output["shape"] for output in dotms.json("run", "echo.ms", "-i", "first.npz")["outputs"]] == [[2], [1]]


def test_saving_over_a_read_only_file_leaves_nothing_behind(dotms):
    Path("out.npz").write_bytes(b"old")
    Path("out.npz").chmod(0o444)
    before = sorted(os.listdir())
    CliRunner().invoke(cli, ["run", "xor_v0.ms", "--random", "-o", "out.npz"])  # Only Windows refuses.
    assert sorted(os.listdir()) == before
    assert IS_WINDOWS or Path("out.npz").stat().st_mode & 0o777 == 0o444


@needs_links
def test_saving_follows_a_link(dotms):
    Path("out.npz").symlink_to("real.npz")
    dotms.arrays("xor_v0.ms", "--random")
    assert Path("out.npz").is_symlink()
    assert Path("real.npz").is_file()


@pytest.mark.parametrize("target", ["xor_v0.ms", "./xor_bits.npy"])
def test_saving_never_overwrites_what_was_read(dotms, target):
    assert "would overwrite" in dotms.error("run", "xor_v0.ms", "-i", "xor_bits.npy", "-o", target, status=2)


def test_quantize(dotms):
    dotms.echo((3,), dtype=np.int8, quant=[(0.5, 10)])
    np.save("x.npy", np.float32([-1, 0.6, 1000]))
    assert "expects int8[3]" in dotms.error("run", "echo.ms", "-i", "x.npy")
    assert "--quantize" in dotms.error("run", "echo.ms", "-i", "x.npy")
    assert_same(dotms.fed("-i", "x.npy", "--quantize"), [-1, 0.5, 58.5])
