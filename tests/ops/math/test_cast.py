import numpy as np
import pytest

import dotms
from support import assert_same, run_op


@pytest.mark.parametrize(
    ("x", "code", "want"),
    [
        ([-1.75, 0.5, 2.5], 34, [-1, 0, 2]),
        ([-0.5, 0.0, 3.0], 30, [True, False, True]),
        ([256, 0], 30, [True, False]),
        ([True, False], 42, np.float16([1, 0])),
        (np.uint8(200), 43, 200.0),
        ([2**31 - 1], [35], np.int64([2**31 - 1])),
    ],
)
def test_the_second_input_is_the_type(x, code, want):
    assert_same(run_op("Cast", x, code), want)


def test_v0_ignores_the_source_type():
    assert_same(run_op("Cast", [1, 2], layout="1.0", src_t=30, dst_t=43), [1.0, 2.0])


@pytest.mark.parametrize(
    ("x", "code", "message"),
    [
        ([1], 99, "code 99"),
        ([1], [34, 43], "one element"),
        (["1"], 34, "string cannot be cast"),
        ([1], 12, "to string"),
    ],
)
def test_invalid(x, code, message):
    with pytest.raises(dotms.Error, match=message):
        run_op("Cast", x, code)
