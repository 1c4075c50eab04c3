import pickle
import random

import numpy as np
import pytest

import dotms
from dotms._ir.dtypes import INT32
from dotms._ir.values import TensorList
from dotms._read.tensors import read_list


def test_every_version_keeps_its_own_slots():
    rng = random.Random(1)
    versions = [(TensorList(INT32, (), 2000), {})]
    for step in range(600):
        items, expected = rng.choice(versions[-5:])
        index = rng.choice([items.length, rng.randrange(40), rng.randrange(items.length)])
        versions.append((items.put(index, np.array(step + 1, np.int32)), expected | {index: step + 1}))
    for items, expected in versions[::20]:
        assert items.stack(None, INT32).tolist() == [expected.get(i, 0) for i in range(items.length)]
        assert all(items.get(i) == expected.get(i) for i in range(0, items.length, 7))


def test_a_huge_list_is_small_and_pickles():
    items = TensorList(INT32, (), 2**31).put(2**31 - 1, np.array(7, np.int32))
    assert len(data := pickle.dumps(items)) < 1000
    assert [pickle.loads(data).get(i) for i in (0, 2**30, 2**31 - 1)] == [None, None, 7]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([43, 1, 3, 2, 1, 3, 1, 3], (np.float32, (3,), 2)),
        ([34, 2, -1, 3], (np.int32, (-1, 3), 0)),
        ([43, 0, 0], (np.float32, None, 0)),
        ([0, 0, -1], (None, None, 0)),
        ([], (None, None, 0)),
    ],
)
def test_headers(words, expected):
    items = read_list(np.array(words, "<i4").view(np.uint8))
    assert (items.dtype, items.element_shape, items.length) == expected


@pytest.mark.parametrize("words", [[43], [43, -1, 0], [43, 3, 1], [43, 100, *[1] * 101]])
def test_damaged_headers(words):
    with pytest.raises(dotms.InvalidModelError, match="header is damaged"):
        read_list(np.array(words, "<i4").view(np.uint8))
