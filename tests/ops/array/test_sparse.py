"""Sparse tensors and segment sums."""

import pytest

import dotms
from support import assert_same, run_op

ROWS = [[1.0, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "want"),
    [
        ("SparseToDense", [[[0, 1], [1, 0]], [2, 2], [5.0, 6], -1.0], {}, [[-1.0, 5], [6, -1]]),
        ("SparseToDense", [[2, 0], [3], 7, 1], {"layout": "1.0"}, [7, 1, 7]),
        ("SparseToDense", [1, [2], "a", "b"], {}, ["b", "a"]),
        ("SparseSegmentSum", [ROWS, [0, 2, 1], [0, 0, 2]], {}, [[6.0, 8], [0, 0], [3, 4]]),
        ("UnsortedSegmentSum", [ROWS, [1, -1, 1], 3], {}, [[0.0, 0], [6, 8], [0, 0]]),
        ("UnsortedSegmentSum", [ROWS, [[0, 1]] * 3], {"layout": "1.1", "num_segments": 2}, [9.0, 12]),
    ],
)
def test_worked_examples(primitive, arguments, attributes, want):
    assert_same(run_op(primitive, *arguments, **attributes), want)


def test_sparse_reshape():
    indices, shape = run_op("SparseReshape", [[0, 2], [1, 1]], [2, 3], [-1, 2], outputs=2)
    assert_same(indices, [[1, 0], [2, 0]])
    assert_same(shape, [3, 2])


@pytest.mark.parametrize("count", [3, 4])
def test_fill_empty_rows(count):
    got = run_op(
        "SparseFillEmptyRows", [[2, 1], [0, 3], [2, 0]], [1.0, 2, 3], [4, 5], 9.0, outputs=count, unknown="found sizes"
    )
    want = [[[0, 3], [1, 0], [2, 1], [2, 0], [3, 0]], [2.0, 9, 1, 3, 9], [False, True, False, True], [2, 0, 3]]
    for result, expected in zip(got, want[:count], strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("primitive", "arguments", "outputs", "message"),
    [
        ("SparseToDense", [[-1], [3], 1, 0], 1, "index -1 is out of range"),
        ("SparseToDense", [[0], [3, 3], 1, 0], 1, "dense rank"),
        ("SparseToDense", [[0, 1, 2], [3], [1, 2], 0], 1, "1 or 3 values"),
        ("SparseSegmentSum", [ROWS, [0, 1], [1, 0]], 1, "sorted"),
        ("SparseSegmentSum", [ROWS, [3], [0]], 1, "index 3 is out of range"),
        ("UnsortedSegmentSum", [ROWS, [0, 1, 2], 2], 1, "index 2 is out of range"),
        ("SparseReshape", [[[0, 0]], [2, 3], [4, -1]], 2, "cannot reshape"),
        ("SparseFillEmptyRows", [[[2, 0]], [1], [2, 2], 0], 3, "index 2 is out of range"),
    ],
)
def test_errors(primitive, arguments, outputs, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, outputs=outputs)
