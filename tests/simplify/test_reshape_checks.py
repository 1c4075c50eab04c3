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


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_rule_that_cannot_know_enough_does_not_apply(backend):
    g = Builder()
    data = g.build(g.Depend(g.input("x", (2,)), g.input("large", (-1, 300))))
    got = dotms.Interpreter(data, backend=backend).run([np.float32([1, 2]), np.zeros((1, 300), np.float32)])
    assert_same(got[0], [1.0, 2.0])
