import numpy as np
import pytest

import dotms
from support import assert_same, run_op

INDICES = [0, -1, 3, 1]


def test_four_inputs_match_nothing_for_a_negative_index():
    got = run_op("OneHot", INDICES, 3, 5.0, 1.0, axis=-1)
    assert_same(got, np.float32([[5, 1, 1], [1, 1, 1], [1, 1, 1], [1, 5, 1]]))


def test_three_inputs_count_a_negative_index_from_the_end():
    got = run_op("OneHot", INDICES, 3, [1.0, 5.0], axis=-1)
    assert_same(got, np.float32([[5, 1, 1], [1, 1, 5], [1, 1, 1], [1, 5, 1]]))


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_the_default_axis_is_the_first(layout):
    assert_same(run_op("OneHot", np.int64([1, 0, 1]), 2, 7, 0, layout=layout), [[0, 7, 0], [7, 0, 7]])


def test_no_indices():
    assert_same(run_op("OneHot", np.zeros((0, 2), np.int32), 3, 1.0, 0.0, axis=1), np.zeros((0, 3, 2), np.float32))


@pytest.mark.parametrize(
    ("arguments", "attributes", "message"),
    [
        ((3,), {}, "takes 3 to 4 inputs"),
        ((-2, 1.0, 0.0), {}, "depth must not be negative"),
        ((3, [0.0, 1.0, 2.0]), {}, r"\[off, on\]"),
        ((3, 1.0, 0.0), {"axis": 2}, "axis 2 is out of range"),
        ((3, 1.0, 0.0), {"outputs": 2}, "makes 1 outputs, but has 2"),
    ],
)
def test_errors_name_the_node(arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=f"'OneHot_0' .OneHot. with inputs int32.4.*{message}"):
        run_op("OneHot", INDICES, *arguments, **attributes)
