import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same


def model(read_index=lambda g: 1):
    g = Builder()
    x, handle = g.input("x", (2,)), g.TensorArray(2)
    flow = g.TensorArrayWrite(handle, 0, x, g.TensorArrayWrite(handle, 1, g.Neg(x), 0.0))
    first = g.TensorArrayRead(handle, read_index(g), flow)
    flow = g.TensorArrayWrite(handle, 1, g.Square(x), flow)
    return g.build(first, g.TensorArrayRead(handle, 1, flow), g.TensorArrayRead(handle, 0, flow))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_read_gives_the_latest_write(backend):
    outputs = dotms.Interpreter(model(), backend=backend).run([np.float32([2, -3])])
    for got, want in zip(outputs, ([-2.0, 3.0], [4.0, 9.0], [2.0, -3.0]), strict=True):
        assert_same(got, want)


def test_a_computed_index_is_refused():
    with pytest.raises(dotms.UnsupportedError, match=r"TensorArrayRead.*constant index"):
        dotms.Interpreter(model(lambda g: g.input("index", (), np.int32)))


def test_a_slot_that_was_never_written_is_an_error():
    with pytest.raises(dotms.InvalidModelError, match="nothing has been written at index 5"):
        dotms.Interpreter(model(lambda g: 5))
