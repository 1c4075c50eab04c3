import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_shape_that_comes_at_run_time_is_still_checked(backend):
    g = Builder()
    data = g.build(g.Reshape(g.Neg(g.input("x", (2,))), g.input("shape", (1,), np.int32)))
    net, x = dotms.Interpreter(data, backend=backend), np.float32([1, 2])
    assert_same(net.run([x, np.int32([2])])[0], [-1.0, -2.0])
    with pytest.raises(dotms.Error, match=r"cannot reshape \[2\] to \[3\]"):
        net.run([x, np.int32([3])])
