"""Gathering, scattering, masking and reordering."""

import numpy as np
import pytest

import dotms
from support import assert_same, run_op

M = [[1, 2, 3], [4, 5, 6]]
V0 = {"layout": "1.1"}
FED = {"unknown": "fed sizes"}


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "want"),
    [
        ("Gather", [M, [[-1, 0]], -1], {}, [[[3, 1]], [[6, 4]]]),
        ("Gather", [M, [2, -3, -2], [0]], {}, [[0, 0, 0], [0, 0, 0], [1, 2, 3]]),
        ("Gather", [[7, 8], [1.0, np.nan, 1e30], 0], {}, [8, 0, 0]),
        ("Gather", [[7, 8], np.uint64([2**64 - 1]), 0], {}, [0]),
        ("Gather", [[7, 8], True, 0], {}, 8),
        ("Gather", [["a"], [0, 1], 0], {}, ["a", ""]),
        ("Gather", [[], [0], 0], {}, [0]),
        ("Gather", [M, 1], V0 | {"axis": 1}, [2, 5]),
        ("GatherD", [M, 1, [[2, -3], [1, 1]]], {}, [[3, 1], [5, 5]]),
        ("GatherD", [M, 0, [[1, 0]]], {}, [[4, 2]]),
        ("GatherNd", [M, [[1, -1], [0, 0]]], {}, [6, 1]),
        ("GatherNd", [M, [1]], V0, [4, 5, 6]),
        ("GatherNd", [M, np.zeros((2, 0), np.int32)], {}, [M, M]),
        ("EmbeddingLookupFusion", [M, [[7, 8, 9]], [2, 0]], {}, [[7, 8, 9], [1, 2, 3]]),
        ("EmbeddingLookupFusion", [[[3.0, 4], [0, 0.5]], [0, 1]], {"max_norm": 1.0}, [[0.6, 0.8], [0, 0.5]]),
        ("EmbeddingLookup", [M, [1]], V0, [[4, 5, 6]]),
        ("ScatterNd", [[[1, 0], [0, 1], [1, 0]], [7, 8, 9], [2, 2]], {"unknown": "open rank"}, [[0, 8], [9, 0]]),
        ("ScatterND", [[3], [[1]], [2.0]], V0 | FED, [0.0, 2, 0]),
        ("ScatterNdUpdate", [M, [[-1]], [[7, 8, 9]]], {}, [[1, 2, 3], [7, 8, 9]]),
        ("TensorScatterAdd", [M, [[0, 1], [0, 1]], [10, 20]], {}, [[1, 32, 3], [4, 5, 6]]),
        ("TensorScatterAdd", [np.float16([2048]), [[0], [0]], np.float16([1, 1])], {}, np.float16([2050])),
        ("ScatterElements", [M, [[2], [-3]], [[8], [9]]], {"axis": 1}, [[1, 2, 8], [9, 5, 6]]),
        ("Where", [[[True], [False]], M, 0], {}, [[1, 2, 3], [0, 0, 0]]),
        ("Where", [[True, False], ["a", "b"], ["c", "d"]], V0, ["a", "d"]),
        ("Where", [[[0.0, 2], [3, 4]]], FED, [[0, 1], [1, 0], [1, 1]]),
        ("NonZero", [[[0, 2], [3, 4]]], FED, [[0, 1, 1], [1, 0, 1]]),
        ("NonZero", [True], FED, np.zeros((0, 1), np.int32)),
        ("Triu", [M], {}, [[1, 2, 3], [0, 5, 6]]),
        ("Triu", [[M], 2], {}, [[[0, 0, 3], [0, 0, 0]]]),
        ("Tril", [M, -1], {}, [[0, 0, 0], [4, 0, 0]]),
        ("Tril", [M, np.int64(2**63 - 1)], {}, M),
        ("ReverseSequence", [M, [2, 3]], {"seq_dim": 1}, [[2, 1, 3], [6, 5, 4]]),
        ("ReverseSequence", [M, [0, 2, 1]], V0 | {"batch_axis": 1}, [[1, 5, 3], [4, 2, 6]]),
        ("InvertPermutation", [[2, 0, 1]], {}, [1, 2, 0]),
    ],
)
def test_worked_examples(primitive, arguments, attributes, want):
    assert_same(run_op(primitive, *arguments, **attributes), want)


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_unique_keeps_the_order_of_first_appearance(layout):
    values, positions = run_op("Unique", [5.0, 1, 5, 3, 1], outputs=2, layout=layout, unknown="found sizes")
    assert_same(values, [5.0, 1, 3])
    assert_same(positions, [0, 1, 0, 2, 1])


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("Gather", [M, 0, 2], {}, "axis 2 is out of range"),
        ("GatherD", [M, 1, [[3]]], {}, "index 3 is out of range"),
        ("GatherD", [M, 1, [[0]] * 3], {}, "too long on axis 0"),
        ("GatherNd", [M, [0, -4]], {}, "index -4 is out of range"),
        ("GatherNd", [M, [0, 0, 0]], {}, "3 coordinates"),
        ("EmbeddingLookupFusion", [M, [-1]], {}, "index -1 is out of range"),
        ("EmbeddingLookupFusion", [M, [0]], {"max_norm": np.nan}, "max_norm"),
        ("ScatterNd", [[[2]], [1], [2]], {}, "index 2 is out of range"),
        ("ScatterNdUpdate", [M, [[0]], [1]], {}, "must be equal"),
        ("ScatterElements", [M, [[2]], [[1]]], {}, "index 2 is out of range"),
        ("Where", [[True], [1]], {}, "1 or 3 inputs"),
        ("Triu", [[1]], {}, "rank 2 or more"),
        ("ReverseSequence", [M, [4, 0]], {"seq_dim": 1}, "from 0 to 3"),
        ("ReverseSequence", [M, [1, 1]], {}, "twice"),
        ("InvertPermutation", [[0, 0]], {}, "not a permutation"),
        ("InvertPermutation", [[0, -1]], {}, "out of range"),
    ],
)
def test_errors(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)


def test_v0_gather_with_batch_dimensions_is_unsupported():
    with pytest.raises(dotms.UnsupportedError, match="batch dimensions"):
        run_op("Gather", M, [0], batch_dims=1, **V0)
