import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import assert_same

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def write_npy(path, array):
    with open(path, "wb") as stream:
        np.save(stream, array)


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f4"), X.astype(np.float64), X.astype(">f8")])
def test_npy_in_any_layout(dotms, array):
    dotms.echo((2, 3))
    np.save("x.npy", array)
    assert_same(dotms.fed("-i", "x.npy"), X)


@pytest.mark.parametrize("path", ["X.NPY", "my input.npy", "lr=0.1.npy", "x=1.npy", "données 图.npy"])
@pytest.mark.parametrize("prefix", ["", "x="])
def test_any_path(dotms, path, prefix):
    dotms.echo((2, 3))
    write_npy(path, X)
    assert_same(dotms.fed("-i", prefix + path), X)


def test_named_files_choose_before_the_others(dotms):
    dotms.echo((2, 3), (2, 3), names=["a=b", "a"])
    np.save("1.npy", X)
    np.save("2.npy", -X)
    assert_same(dotms.fed("-i", "1.npy", "-i", "2.npy"), X)
    assert_same(dotms.fed("-i", "1.npy", "-i", "a=b=2.npy"), -X)


@pytest.mark.parametrize(
    ("files", "status", "message"),
    [
        (["w=1.npy"], 1, "no input 'w'; its inputs are 'x', 'y'"),
        (["x=absent.npy"], 1, "Error: absent.npy: No such file"),
        (["a=b.npy"], 1, "Error: a=b.npy: No such file"),
        (["1.npy"], 1, "nothing was given for 'y'"),
        (["1.npy"] * 3, 1, "the model takes 2 inputs"),
        (["x=1.npy"] * 2, 2, "given twice"),
        (["digits.ms"], 1, "extension is not one of"),
        (["."], 1, "Is a directory"),
    ],
)
def test_files_that_do_not_match_the_inputs(dotms, files, status, message):
    dotms.echo((2, 3), (2, 3))
    np.save("1.npy", X)
    assert message in dotms.error("run", "echo.ms", *(f"--input={file}" for file in files), status=status)


@pytest.mark.parametrize(
    "arrays",
    [{"y": -X, "other": 0, "x": X}, {"out_0": 0, "in_1": -X, "in_0": X}, {"second": X, "first": -X}],
    ids=["by name", "by number", "in order"],
)
def test_npz(dotms, arrays):
    dotms.echo((2, 3), (2, 3))
    np.savez_compressed("both.npz", **arrays)
    x, y = dotms.arrays("echo.ms", "-i", "both.npz").values()
    assert_same(x, X)
    assert_same(y, -X)


def test_a_named_file_overrides_an_npz(dotms):
    dotms.echo((2, 3), (2, 3))
    np.savez("both.npz", x=X, y=X)
    np.savez("one.npz", -X)
    assert_same(dotms.fed("-i", "both.npz", "-i", "x=one.npz"), -X)


@pytest.mark.parametrize("arrays", [{"a": X, "b": X}, {}])
def test_an_npz_is_not_guessed_at(dotms, arrays):
    dotms.echo((2, 3))
    np.savez("x.npz", **arrays)
    assert "cannot tell which" in dotms.error("run", "echo.ms", "-i", "x.npz")


@pytest.mark.parametrize(("save", "path"), [(np.save, "x.npy"), (np.savez, "x.npz")])
def test_pickles_are_never_loaded(dotms, save, path):
    save(path, np.array([{}], object))
    assert "pickled objects, which are never loaded" in dotms.error("run", "xor_v0.ms", "-i", path)


@pytest.mark.parametrize("path", ["xor_bits.npy", "bits.npz", "seven.png"])
def test_truncated_files_give_a_message(dotms, path):
    np.savez_compressed("bits.npz", np.load("xor_bits.npy"))
    model, content = "digits.ms" if path == "seven.png" else "xor_v0.ms", Path(path).read_bytes()
    for length in (0, 5, 40, len(content) // 2):
        Path(path).write_bytes(content[:length])
        assert dotms.error("run", model, "-i", path).startswith(f"Error: {path}: ")


def test_a_header_cannot_ask_for_all_memory(dotms):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**60,)})
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    assert "x.npz: it is not a valid .npy file" in dotms.error("run", "xor_v0.ms", "-i", "x.npz")


@pytest.mark.parametrize(
    ("declared", "options"),
    [((2, 3), []), ((-1, 3), []), ((-1, -1), ["--shape", "x=2,3"]), ((1, 3), ["--shape", "-1x3"])],
)
@pytest.mark.parametrize("path", ["x.BIN", "m.ms.bin_1"])
def test_raw(dotms, declared, options, path):
    dotms.echo(declared)
    X.tofile(path)
    assert_same(dotms.fed("-i", path, *options), X)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ((2, 4), "it has 24 bytes, but input 'x' expects float32[2, 4], which is 32 bytes"),
        ((-1, 4), "float32[batch, 4], which is a multiple of 16 bytes"),
        ((-1, -1), "give them with --shape"),
    ],
)
def test_raw_of_the_wrong_size(dotms, declared, message):
    dotms.echo(declared)
    X.tofile("x.bin")
    assert message in dotms.error("run", "echo.ms", "-i", "x.bin")


def test_shape_is_never_ignored(dotms):
    assert "--shape asks for [3, 2]" in dotms.error("run", "xor_v0.ms", "-i", "xor_bits.npy", "--shape", "3,2")
    assert "at most once" in dotms.error("run", "xor_v0.ms", "--random", "--shape", "3,2", "--shape", "3,2", status=2)


def test_strings(dotms):
    dotms.echo((-1,), dtype=object)
    for path in ("x.txt", "x.bin"):
        Path(path).write_bytes("one\r\nçà\r\n".encode())
    np.save("x.npy", ["one", "çà"])
    assert dotms.fed("-i", "x.txt").tolist() == dotms.fed("-i", "x.npy").tolist() == [b"one", "çà".encode()]
    assert dotms.fed("-i", "x.bin").tolist() == ["one\r\nçà\r\n".encode()]
    assert "string[2]  'one' 'çà'" in dotms("run", "echo.ms", "-i", "x.txt").stdout
    assert "only string inputs" in dotms.error("run", "xor_v0.ms", "-i", "x.txt")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint8, np.int32, np.int64, bool, object])
def test_random_is_repeatable(dotms, dtype):
    dotms.echo((-1, -1), (), dtype=dtype)
    first = dotms.fed("--random")
    assert first.shape == (1, 32)
    assert len(np.unique(first)) > 1
    np.testing.assert_array_equal(dotms.fed("--random"), first)
    assert dotms.fed("--random", "--shape", "x=2,5").shape == (2, 5)


def test_random_respects_the_memory_limit(dotms):
    dotms.echo((1000, 1000))
    message = dotms.error("run", "echo.ms", "--random", "--max-memory", "1MiB")
    assert "needs 4,000,000 bytes, and --max-memory is 1,048,576" in message
