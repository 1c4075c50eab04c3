import numpy as np
import pytest

import dotms
from support import Builder
from support.control import assert_runs

X = np.float32([[1, 2], [3, 4], [5, 6]])
NO_SIZES = np.zeros(0, np.int32)


def reserve(g, shape, count):
    return g.TensorListReserve(shape, count, element_dtype=43)


def stack(g, items, shape=-1, **attributes):
    return g.TensorListStack(items, shape, **{"num_elements": -1} | attributes)


def constant_list(g, *header):
    return g.tensor(data_type=17, data=np.int32(header).view(np.uint8))


@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_all_five_operators(layout):
    g = Builder(layout)
    rows, i = g.TensorListFromTensor(g.input("x", (3, 2)), [2]), g.input("i", (), np.int32)
    filled = g.TensorListSetItem(reserve(g, [2], 3), i, g.TensorListGetItem(rows, i, [2]))
    data = g.build(stack(g, filled, [2], num_elements=3))
    assert_runs(data, [X, np.int32(1)], np.float32([[0, 0], [3, 4], [0, 0]]))
    assert dotms.load(data).outputs[0].shape == (3, 2)


def test_set_item_appends_and_leaves_its_input():
    g = Builder()
    rows = g.TensorListFromTensor(g.input("x", (3, 2)), -1)
    results = [stack(g, items) for items in (*(g.TensorListSetItem(rows, i, [9.0, 9.0]) for i in (0, 3)), rows)]
    assert_runs(g.build(*results), [X], np.float32([[9, 9], *X[1:]]), np.float32([*X, [9, 9]]), X)


def test_slots_may_differ_in_shape():
    g = Builder()
    items = g.TensorListSetItem(g.TensorListFromTensor(g.input("x", (3, 2)), [-1]), 1, [7.0])
    data = g.build(g.TensorListGetItem(items, g.input("i", (1,), np.int32), [-1]))
    assert_runs(data, [X, np.int32([0])], X[0])
    assert_runs(data, [X, np.int32([1])], [7.0])


def test_a_list_is_uniform_again_once_the_odd_slots_are_replaced():
    g = Builder()
    items = g.TensorListFromTensor(g.input("x", (1, 2)), [-1])
    assert_runs(g.build(stack(g, g.TensorListSetItem(items, 0, [7.0]))), [X[:1]], [[7.0]])


@pytest.mark.parametrize(("declared", "hint", "size"), [([2], -1, 2), (-1, [5], 5), ([-1], [-1], 2), (-1, -1, 2)])
def test_an_unset_slot_takes_its_shape_from_the_list_the_hint_or_the_other_slots(declared, hint, size):
    g = Builder()
    items = g.TensorListSetItem(reserve(g, declared, 2), 0, g.input("x", (2,)))
    assert_runs(g.build(g.TensorListGetItem(items, 1, hint)), [X[0]], np.zeros(size, np.float32))


@pytest.mark.parametrize("header", [(0, 0, -1), (43, 0, 0)])
@pytest.mark.parametrize("item", [np.int64([1, 2]), np.array(True), np.array([b"a"], object)])
def test_an_uninitialised_list_takes_any_item(header, item):
    g = Builder()
    items = g.TensorListSetItem(constant_list(g, *header), 0, g.input("x", item.shape, item.dtype))
    assert_runs(g.build(stack(g, items)), [item], item[np.newaxis])


def test_unset_strings_are_empty():
    g = Builder()
    items = g.TensorListSetItem(g.TensorListReserve(NO_SIZES, 2, element_dtype=12), 1, g.input("x", (), object))
    assert_runs(g.build(stack(g, items)), [np.array(b"a", object)], [b"", b"a"])


def test_an_empty_list_stacks():
    g = Builder()
    data = g.build(
        stack(g, reserve(g, [3], g.input("n", (), np.int32))),
        stack(g, constant_list(g, 0, 0, -1), [2], element_dtype=34),
    )
    assert_runs(data, [np.int32(0)], np.zeros((0, 3), np.float32), np.zeros((0, 2), np.int32))


def test_a_huge_list_is_free_until_it_is_stacked():
    g = Builder()
    items, count = reserve(g, [1000], g.input("n", (), np.int32)), np.int32(2**31 - 1)
    assert_runs(g.build(g.TensorListGetItem(items, 2**30, -1)), [count], np.zeros(1000, np.float32))
    with pytest.raises(dotms.LimitError, match="TensorListStack"):
        dotms.Interpreter(g.build(stack(g, items))).run([count])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g, rows, n: g.TensorListGetItem(rows, n(3), -1), "index 3 is out of range"),
        (lambda g, rows, n: g.TensorListGetItem(rows, n(-1), -1), "index -1 is out of range"),
        (lambda g, rows, n: g.TensorListGetItem(rows, n([0, 1]), -1), "one element"),
        (lambda g, rows, n: g.TensorListGetItem(X, n(0), -1), "must be a tensor list"),
        (lambda g, rows, n: stack(g, g.TensorListSetItem(rows, n(4), X[0])), "index 4 is out of range"),
        (lambda g, rows, n: stack(g, g.TensorListSetItem(rows, n(-1), X[0])), "index -1 is out of range"),
        (lambda g, rows, n: stack(g, g.TensorListSetItem(rows, n(0), X)), "not compatible"),
        (lambda g, rows, n: stack(g, g.TensorListSetItem(rows, n(0), [1.0])), "not compatible"),
        (lambda g, rows, n: stack(g, g.TensorListSetItem(rows, n(0), [1, 2])), "holds float32, not int32"),
        (lambda g, rows, n: stack(g, g.TensorListSetItem(rows, n(0), rows)), "must be a tensor"),
        (lambda g, rows, n: stack(g, rows, n([3])), "not compatible"),
        (lambda g, rows, n: g.TensorListStack(rows, n([2])), "num_elements is 0"),
        (lambda g, rows, n: stack(g, reserve(g, [2], n(-1))), "must not be negative"),
        (lambda g, rows, n: stack(g, reserve(g, [-1], n(2))), "not fully known"),
        (lambda g, rows, n: stack(g, g.TensorListReserve([2], n(2))), "what dtype"),
        (lambda g, rows, n: stack(g, g.TensorListFromTensor(X, n([3]))), "does not fit|not compatible"),
        (lambda g, rows, n: stack(g, g.TensorListFromTensor(1.0, n(-1))), "has no rows"),
    ],
)
@pytest.mark.parametrize("is_fed", [False, True])
def test_errors(make, message, is_fed):
    g, feeds = Builder(), [X]

    def number(value):
        if not is_fed:
            return value
        feeds.append(np.int32(value))
        return g.input("n", np.shape(value), np.int32)

    data = g.build(make(g, g.TensorListFromTensor(g.input("x", (3, 2)), [-1]), number))
    with pytest.raises(dotms.InvalidModelError, match=f"node 'TensorList.*({message})"):
        dotms.Interpreter(data).run(feeds)
