import pytest

import dotms
from support import assert_same, run_op

ROW = [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize(
    ("others", "attributes", "want"),
    [
        ([], {"output_num": 2}, [[0, 1, 2], [3, 4, 5]]),
        ([], {"output_num": 4}, [[0, 1], [2, 3], [4, 5], []]),
        ([], {"output_num": 2, "size_splits": [1, 2, 3]}, [[0, 1, 2], [3, 4, 5]]),
        ([], {"output_num": 3, "size_splits": [1, -1, 2]}, [[0], [1, 2, 3], [4, 5]]),
        ([], {"output_num": 2, "size_splits": [0, 2]}, [[], [0, 1]]),
        ([[5, 1]], {"output_num": 2, "size_splits": [3, 3]}, [[0, 1, 2, 3, 4], [5]]),
    ],
)
def test_split(others, attributes, want):
    parts = run_op("Split", ROW, *others, outputs=len(want), axis=-1, **attributes)
    assert [part.tolist() for part in parts] == [[part] for part in want]


@pytest.mark.parametrize(
    ("others", "attributes", "want"),
    [
        ([], {"number_split": 3}, [[0, 1], [2, 3], [4, 5]]),
        ([], {"size_splits": []}, [[0, 1, 2], [3, 4, 5]]),
        ([[3, 3], 0], {"number_split": 2, "size_splits": [2, -1]}, [[0, 1], [2, 3, 4, 5]]),
    ],
)
def test_v0_split(others, attributes, want):
    parts = run_op("Split", ROW, *others, outputs=len(want), split_dim=-1, layout="1.1", **attributes)
    assert [part.tolist() for part in parts] == [[part] for part in want]


def test_split_with_overlap():
    attributes = {"number_split": 2, "ratio": [1, 3], "extend_top": [0, 1], "extend_bottom": [1, 0]}
    first, second = run_op("SplitWithOverlap", ROW, outputs=2, split_dim=1, **attributes)
    assert_same(first, [[0, 1, 2]])
    assert_same(second, [[1, 2, 3, 4, 5]])


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_unstack(layout):
    columns = run_op("Unstack", [[1, 2], [3, 4]], outputs=2, axis=-1, layout=layout)
    assert [column.tolist() for column in columns] == [[1, 3], [2, 4]]
    assert_same(run_op("Unstack", ["only"], layout=layout), "only")


@pytest.mark.parametrize(
    ("primitive", "attributes", "message"),
    [
        ("Split", {"output_num": 2**40}, "has 2 outputs"),
        ("Split", {"output_num": 2, "size_splits": [6]}, "1 sizes for 2 parts"),
        ("Split", {"output_num": 2, "size_splits": [4, 4]}, "cannot be split"),
        ("Split", {"output_num": 2, "size_splits": [-1, -1]}, "cannot be split"),
        ("Split", {"output_num": 5, "outputs": 5}, "cannot be split"),
        ("Split", {"layout": "1.0", "number_split": -2}, "has 2 outputs"),
        ("Split", {"layout": "1.0", "number_split": 2**30}, "has 2 outputs"),
        ("Split", {"layout": "1.0", "number_split": 2, "size_splits": [1, 2, 3]}, "3 sizes for 2 parts"),
        ("Split", {"layout": "1.0", "outputs": 4}, r"\(Split\).*does not divide"),
        ("SplitWithOverlap", {"number_split": 2, "ratio": [1, 1]}, "each have 2 entries"),
        (
            "SplitWithOverlap",
            {"number_split": 2, "ratio": [1, 1], "extend_top": [1, 0], "extend_bottom": [0, 0]},
            "does not fit",
        ),
        ("Unstack", {}, "makes 6 outputs"),
    ],
)
def test_errors(primitive, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, ROW[0], **{"outputs": 2} | attributes)
