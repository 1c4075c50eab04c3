import numpy as np
import pytest

import dotms
from dotms._tools.official.accuracy import judge
from dotms._tools.official.out_file import read_out_file

EXAMPLE = b"scores 2 1 3\n0.1 0.7 0.2\nlabel 1 1\n1\n"


def verdict(*pairs, most_bias=0.5, least_cosine=None):
    names = tuple("abc"[: len(pairs)])
    outputs = dotms.Outputs(names, [got if isinstance(got, np.ndarray) else np.float32(got) for got, _ in pairs])
    expected = {name: np.float32(want) for name, (_, want) in zip(names, pairs, strict=True)}
    return judge(outputs, expected, most_bias, least_cosine)


@pytest.mark.parametrize(
    ("got", "want", "bias", "passes"),
    [
        ([1.004, 2, 3], [1, 2, 3], 0.4, True),
        ([1.01, 2, 0.002, 4], [1, 2, 0, 4], 0.6, False),
        ([2] + [1.0001] * 999, [1] * 1000, 0.11, True),
        ([2e-6, 1], [1e-6, 1], 100, False),
        ([9e-6, 100.0005], [0, 100], 0, True),
        (np.uint8([0]), [200], 100, False),
        (np.array([True, False]), [1, 0], 0, True),
        ([[1, 2]], [[[[1]], [[2]]]], 0, True),
    ],
)
def test_bias(got, want, bias, passes):
    accuracy = verdict((got, want))
    assert accuracy.bias == pytest.approx(bias, rel=2e-3)
    assert (accuracy.failure is None) == passes


def test_outputs_weigh_the_same():
    accuracy = verdict(([1.008], [1]), ([5] * 99, [5] * 99))
    assert accuracy.bias == pytest.approx(0.4, rel=1e-4)
    assert accuracy.failure is None


@pytest.mark.parametrize(
    ("got", "want", "reason"),
    [
        ([[1, 2]], [1, 2], "shape"),
        ([], [1], "shape"),
        ([np.nan], [1], "NaN"),
        ([np.inf], [1], "infinity"),
        (np.int64([1]), [1], "int64"),
    ],
)
def test_what_fails_at_any_threshold(got, want, reason):
    assert reason in verdict((got, want), most_bias=np.inf).failure


def test_cosine():
    pairs = ([3, 4], [4, 3]), ([0, 0], [1, 2])
    assert verdict(*pairs).cosine == pytest.approx((24 / 25 + 1) / 2)
    assert verdict(*pairs, most_bias=100, least_cosine=0.97).failure is None
    assert "cosine" in verdict(*pairs, most_bias=100, least_cosine=0.99).failure
    assert "bias" in verdict(*pairs, least_cosine=0.99).failure
    assert verdict(([0.1, 0.7], [0.1, 0.7]), least_cosine=1).failure is None


@pytest.mark.parametrize(
    "content",
    [
        EXAMPLE,
        EXAMPLE.rstrip(),
        b"\xef\xbb\xbf" + EXAMPLE.replace(b"\n", b"\r\n"),
        b"\n" + EXAMPLE.replace(b"\n", b" \n\n \t\n"),
        EXAMPLE.replace(b" ", b"\t "),
        EXAMPLE + b"label 1 1\n2\n",
    ],
)
def test_out_file_forms(content):
    records = {name: array.tolist() for name, array in read_out_file(content).items()}
    assert records == {"scores": np.float32([[0.1, 0.7, 0.2]]).tolist(), "label": [1]}


def test_scalars_and_strings():
    records = read_out_file(b"words 1 3\r\na b\r\n\r\nc\r\nn 0\r\n7\r\n", {"words"})
    assert records["words"].tolist() == [b"a b", b"", b"c"]
    assert records["n"].tolist() == 7


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"y 1 3\n\n1 2\n", "line 3: 'y' .3. needs 3 value.s., but has 2"),
        (b"y 1 1\n1 2\n", "but has 2"),
        (b"y 1 1\n", "but has 0"),
        (b"y 2 3\n1 2 3\n", "line 1: 'y 2 3' is not a name"),
        (b"y 1 -1\n1\n", "is not a name"),
        (b"y\n1\n", "is not a name"),
        (b"y 1 0\n", "size of 0"),
        (b"y 1 2\n1 0,5\n", "line 2: '0,5' is not"),
        (b"y 1 1\nnan\n", "'nan' is not a finite"),
        (b"y 1 1\n1e99\n", "'1e99' is not a finite"),
        (b"words 2 99999999999999 99999999999999\na\n", "but has 1"),
    ],
)
def test_bad_out_files(content, message):
    with pytest.raises(dotms.InputError, match=message):
        read_out_file(content, {"words"})
