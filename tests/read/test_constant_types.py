import pickle

import numpy as np
import pytest

import dotms
from dotms._read.records import decode
from support import BACKENDS, Builder
from support.files import bfloat16


def stored(data, name):
    tensor = next(t for t in decode(memoryview(data), "current")[0].all_tensors if t.name == name)
    return tensor.data_type, tensor.dims.tolist(), tensor.data.tobytes()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", [(3, 5), (256, 160)], ids=["small", "large"])
def test_bfloat16_runs_as_float32_and_is_saved_as_it_was(shape, backend):
    rng = np.random.default_rng(0)
    weight = np.float32(rng.integers(-127, 128, shape) * 2.0**40)  # Exact in bfloat16, and beyond float16.
    x = np.float32(rng.integers(-3, 4, (2, shape[0])))
    g = Builder()
    data = g.build(g.MatMulFusion(g.input("x", x.shape), bfloat16(g, weight, "w")))
    model = dotms.load(data)
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(dotms.Interpreter(each, backend=backend).run([x])[0], x @ weight, strict=True)
        np.testing.assert_array_equal(each.tensors["w"].value, weight, strict=True)
        assert stored(each.to_bytes(), "w") == stored(data, "w")


def test_bfloat16_with_too_few_bytes():
    g = Builder()
    w = g.tensor("w", [4], data_type=45, data=np.zeros(6, np.uint8))
    with pytest.raises(dotms.InvalidModelError, match="needs 8 bytes"):
        dotms.load(g.build(g.AddFusion(g.input("x", [4]), w)))


@pytest.mark.parametrize("layout", ["current", "1.1"])
@pytest.mark.parametrize(("code", "size"), [(50, 2), (0, 16), (45, 32)], ids=["int4", "unset", "old complex64"])
def test_an_unknown_type_can_be_inspected_and_saved_but_not_run(code, size, layout):
    g = Builder(layout)
    w = g.tensor("w", [4], data_type=code, data=np.arange(size, dtype=np.uint8), node_type=0)
    model = dotms.load(g.build(g.Maximum(g.input("x", [4]), w)))
    assert (model.tensors["w"].dtype, model.tensors["w"].shape) == (None, (4,))
    assert not dotms.inspect(model).can_run
    with pytest.raises(dotms.UnsupportedError, match=f"unknown data type code {code}"):
        dotms.Interpreter(model).run([np.zeros(4, np.float32)])
    if layout == "current":
        assert stored(model.to_bytes(), "w") == (code, [4], bytes(range(size)))
