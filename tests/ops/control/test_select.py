import numpy as np
import pytest

import dotms
from support import Builder, assert_same, run_op
from support.control import assert_runs


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_elementwise(layout):
    assert_same(run_op("Select", [True, False], [1.0, np.nan], [np.inf, 4.0], layout=layout), [1.0, 4.0])


def test_elementwise_strings_and_empty():
    assert_same(run_op("Select", [False, True], ["a", "b"], ["c", "d"]), ["c", "b"])
    assert_same(run_op("Select", np.zeros(0, bool), [], []), [])


@pytest.mark.parametrize(("condition", "expected"), [(True, ([1, 2], 3.0)), ([[False]], ([[4.0]], [5.0, 6.0]))])
def test_one_condition_passes_whole_values(condition, expected):
    results = run_op("Select", condition, [1, 2], 3.0, [[4.0]], [5.0, 6.0], outputs=2, unknown="fed rank")
    for got, want in zip(results, expected, strict=True):
        assert_same(got, want)


def test_lists():
    g = Builder()
    sides = [g.TensorListFromTensor(rows, -1) for rows in ([[1, 2]], [3.0, 4.0, 5.0])]
    data = g.build(g.TensorListStack(g.Select(g.input("c", (), bool), *sides), -1, num_elements=-1))
    assert_runs(data, [np.True_], [[1, 2]])
    assert_runs(data, [np.False_], [3.0, 4.0, 5.0])


@pytest.mark.parametrize(
    ("arguments", "outputs", "message"),
    [
        ((True,), 1, "as many values"),
        ((True, 1, 2, 3), 1, "as many values"),
        ((True, 1, 2), 2, "makes 1 outputs"),
        ((1.0, 1, 2), 1, "must be bool"),
        (([True, False], [1, 2], [3]), 1, "must be equal"),
        (([True, False], [[1], [2]], [[3], [4]]), 1, "must be equal"),
        (([True, False], [1, 2], [3.0, 4.0]), 1, "one dtype"),
        (([True, False], *[[1, 2]] * 4), 2, "between two tensors"),
    ],
)
def test_errors(arguments, outputs, message):
    with pytest.raises(dotms.InvalidModelError, match=f"Select.*{message}"):
        run_op("Select", *arguments, outputs=outputs)
