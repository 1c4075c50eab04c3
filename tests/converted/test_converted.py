"""Files that the official converter wrote give the outputs of their source models. make.py remakes them."""

from pathlib import Path

import numpy as np
import pytest

import dotms
from support import BACKENDS, assert_same

MODELS = Path(__file__).parent / "models"

# Each with the operators that it is here for.
OPERATORS = {
    "attention": {"Shape", "Softmax", "LayerNormFusion"},
    "cnn": {"Conv2DFusion", "ScaleFusion", "Transpose"},
    "int8_cnn": {"Conv2DFusion", "QuantDTypeCast"},
    "int8_weights": {"MatMulFusion"},
    "lstm": {"LSTM"},
    "while_loop": {"Switch", "TensorListFromTensor", "TensorListSetItem", "TensorListStack"},
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", OPERATORS)
def test_outputs_are_the_source_models(name, backend):
    net = dotms.Interpreter(MODELS / f"{name}.ms", backend=backend)
    with np.load(MODELS / f"{name}.npz") as arrays:
        for i in range(len(arrays) // 2):
            (got,) = net.run([arrays[f"x{i}"]])
            assert_same(got, arrays[f"y{i}"])


@pytest.mark.parametrize(("name", "operators"), OPERATORS.items())
def test_the_converter_kept_what_each_is_for(name, operators):
    found = dotms.inspect(MODELS / f"{name}.ms")
    assert operators <= {use.op for use in found.operators}
    assert ("int8" in found.parameters_by_dtype) == name.startswith("int8")


def test_an_open_length_is_followed_to_the_output():
    model = dotms.load(MODELS / "attention.ms")
    assert model.inputs[0].shape == model.outputs[0].shape == (1, "length", 8)
