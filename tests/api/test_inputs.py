import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same


def echo(dtype=np.float32, shape=(-1,)):
    """A model whose output is its input."""
    g = Builder()
    return dotms.Interpreter(g.build(g.input("x", shape, dtype)), backend="numpy")


def pair(names=("a", "b")):
    g = Builder()
    return dotms.Interpreter(g.build(*(g.input(name, (1,), np.int32) for name in names)), backend="numpy")


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (np.float64([0.1, -np.inf, np.nan, 1e-300]), np.float32),
        (np.float16([1.5]), np.float32),
        (np.array([1.5, -2], ">f4"), np.float32),
        (np.int64([-(2**31), 2**31 - 1]), np.int32),
        (np.uint8([255]), np.int32),
        (np.int64([0, 255]), np.uint8),
        ([1, 2], np.int32),
        ([0.5], np.float32),
        ([True], bool),
        ([], np.int32),
    ],
)
def test_the_same_kind_is_cast(given, dtype):
    assert_same(echo(dtype).run([given])[0], np.array(given, dtype))


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (np.int64([2**31]), np.int32),
        (np.int32([-1]), np.uint8),
        (np.int64([-1]), np.uint64),
        (np.uint64([2**63]), np.int64),
        (np.uint8([128]), np.int8),
        (np.float64([1e39]), np.float32),
    ],
)
def test_overflow_is_refused(given, dtype):
    with pytest.raises(dotms.InputError, match=f"'x' expects {np.dtype(dtype)}.*got {given.dtype}.*overflow"):
        echo(dtype).run([given])


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (np.uint8([1]), np.float32),
        (np.float32([1]), np.int32),
        ([1], bool),
        ([True], np.int32),
        ([1j], np.float32),
        (["1"], np.float32),
        ([None], np.float32),
        ([2**70], np.int64),
    ],
)
def test_another_kind_is_refused(given, dtype):
    with pytest.raises(dotms.InputError, match=rf"'x' expects {np.dtype(dtype)}\[-1\], but got \w+\[1\]"):
        echo(dtype).run([given])


def test_ragged_lists_are_refused():
    with pytest.raises(dotms.InputError, match="'x' is not an array"):
        echo().run([[[1.0], [1.0, 2.0]]])


@pytest.mark.parametrize("wrap", [list, np.array, lambda texts: np.array(texts, object)])
def test_text_becomes_utf_8(wrap):
    assert echo(object).run([wrap(["é", ""])])[0].tolist() == [b"\xc3\xa9", b""]


def test_bytes_stay_as_they_are():
    assert echo(object).run([[b"\xff\0"]])[0].tolist() == [b"\xff\0"]


@pytest.mark.parametrize(("given", "message"), [([1], "not text"), (["\ud800"], "not valid text")])
def test_a_string_input_takes_only_text(given, message):
    with pytest.raises(dotms.InputError, match=message):
        echo(object).run([given])


def test_a_wrong_rank_is_refused():
    with pytest.raises(dotms.InputError, match=r"'x' expects float32\[1, 3\], but got shape \[3\]"):
        echo(shape=(1, 3)).run([np.zeros(3, np.float32)])


@pytest.mark.parametrize(
    ("declared", "given", "hint"),
    [
        ((1, 8, 9, 3), (1, 3, 8, 9), "looks like NCHW"),
        ((1, 8, 9, 3), (5, 3, 8, 9), "looks like NCHW"),
        ((-1, -1, -1, 3), (2, 3, 8, 9), "looks like NCHW"),
        ((1, 3, 8, 9), (1, 8, 9, 3), "looks like NHWC"),
    ],
)
def test_the_other_image_layout_gets_a_hint(declared, given, hint):
    with pytest.raises(dotms.InputError, match=f"'x' expects.*{hint}.*transpose"):
        echo(shape=declared).run([np.zeros(given, np.float32)])


@pytest.mark.parametrize("given", [(4, 8, 9, 3), (1, 3, 3, 3), (1, 16, 16, 3)])
def test_other_sizes_run_if_the_graph_takes_them(given):
    assert echo(shape=(1, 8, 9, 3)).run([np.zeros(given, np.float32)])[0].shape == given


def test_sizes_that_the_graph_cannot_take_are_the_callers_fault():
    g = Builder()
    net = dotms.Interpreter(g.build(g.Fill(g.input("x", (1,)), [2], name="fill")), backend="numpy")
    with pytest.raises(dotms.InputError, match=r"'x' expects float32\[1\], but got shape \[2\].*node 'fill'"):
        net.run([np.zeros(2, np.float32)])


@pytest.mark.parametrize("given", [[[1], [2]], ([1], [2]), {"b": [2], "a": [1]}])
def test_inputs_go_by_position_or_by_name(given):
    assert [output.tolist() for output in pair().run(given)] == [[1], [2]]


def test_a_bare_array_is_one_input():
    assert_same(echo(shape=(1, 2)).run(np.float32([[1, 2]]))[0], [[1.0, 2.0]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[1]], "takes 2 input.*'a', 'b', but got 1"),
        ({"a": [1]}, "no array was given for input 'b'"),
        ({"a": [1], "c": [2]}, "no input 'c'; its inputs are 'a', 'b'"),
        ("ab", "list of arrays or a mapping"),
        (None, "not NoneType"),
    ],
)
def test_missing_and_stray_inputs_are_named(given, message):
    with pytest.raises(dotms.InputError, match=message):
        pair().run(given)


def test_inputs_that_share_a_name_go_by_position_only():
    net = pair(names="aa")
    assert net.run([[1], [2]])[1].tolist() == [2]
    with pytest.raises(dotms.InputError, match="several inputs named 'a'"):
        net.run({"a": [1]})


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "rearrange",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::2],
        lambda x: np.broadcast_to(x[0], (3, 4)),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
    ],
    ids=["fortran", "strided", "broadcast", "misaligned"],
)
def test_any_memory_order_works_and_outputs_are_fresh(backend, rearrange):
    g = Builder()
    handle = g.input("x", (-1, -1))
    net = dotms.Interpreter(g.build(handle, g.AddFusion(handle, 1.0)), backend=backend)
    x = rearrange(np.arange(12, dtype=np.float32).reshape(3, 4))
    before = x.copy()
    for got, want in zip(net.run([x]), (before, before + 1), strict=True):
        assert_same(got, want)
        got[...] = -1
    assert_same(x, before)
