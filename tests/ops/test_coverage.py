import runpy
from pathlib import Path

import numpy as np
import pytest

from dotms._ops.registry import POPULATE
from support import Builder, assert_same, run_op
from support.control import assert_runs

# Lists, closures and handles cannot be a model's inputs, so these are checked in larger models.
NEED_OTHER_NODES = {
    *("Call", "PartialFusion", "Switch", "SwitchLayer", "Partial", "Merge"),
    *("TensorListFromTensor", "TensorListGetItem", "TensorListReserve", "TensorListSetItem", "TensorListStack"),
    *("TensorArray", "TensorArrayRead", "TensorArrayWrite"),
}


def test_every_primitive_is_checked_against_inference(checked_primitives):
    runnable = {key for key, entry in POPULATE.items() if entry.makes and key[1] not in NEED_OTHER_NODES}
    assert not runnable - checked_primitives, "these need a test that uses run_op"


def test_the_page_of_operators_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_operators.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "run docs/generate_operators.py"


@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_quantizing_cast(layout):
    def outputs(g):
        return [g.tensor("q", dtype=np.int8, quant=[(0.5, 3)])]

    got = run_op("QuantDTypeCast", [[-1.0, 0.2, 100.0]], outputs=outputs, layout=layout, dst_t=32)
    assert_same(got, np.int8([[1, 3, 127]]))


def test_dynamic_quantization():
    assert_same(run_op("DynamicQuant", [[-254.0, 0.0, 20.0]], symmetric=True), np.int8([[-127, 0, 10]]))


@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_lists(layout):
    g = Builder(layout)
    row = g.TensorListGetItem(g.TensorListFromTensor(g.input("x", (-1, 2)), [2]), 1, [2])
    filled = g.TensorListSetItem(g.TensorListReserve([2], 2, element_dtype=43), 0, row)
    data = g.build(row, g.TensorListStack(filled, [2], num_elements=-1))
    assert_runs(data, [np.float32([[1, 2], [3, 4]])], [3.0, 4.0], [[3.0, 4.0], [0.0, 0.0]])
