"""`run_op` notices when inference knows less than it should."""

from dataclasses import replace

import numpy as np
import pytest

import dotms
from support import run_op


@pytest.fixture
def blind(monkeypatch):
    """`blind(change, when)` changes the inferred outputs of the models whose inputs satisfy `when`."""
    sound = dotms.Model.infer_shapes

    def blinded(change, when=lambda inputs: True):
        def infer_shapes(model):
            shapes = sound(model)
            outputs = tuple(replace(info, **change) for info in shapes.outputs)
            return replace(shapes, outputs=outputs) if when(shapes.inputs) else shapes

        monkeypatch.setattr(dotms.Model, "infer_shapes", infer_shapes)

    return blinded


def is_open(inputs):
    return any(isinstance(dim, str) for info in inputs for dim in info.shape)


@pytest.mark.parametrize("change", [{"shape": None}, {"shape": (None,)}, {"shape": (3,)}, {"dtype": np.dtype(np.int8)}])
@pytest.mark.parametrize("when", [is_open, lambda inputs: not is_open(inputs)])
def test_an_unknown_or_wrong_shape_fails(blind, change, when):
    blind(change, when)
    with pytest.raises(AssertionError, match="inferred"):
        run_op("Neg", [1.0, 2.0])


@pytest.mark.parametrize(
    ("unknown", "shape", "when"),
    [
        ("open sizes", None, is_open),
        ("open rank", (None,), lambda inputs: not is_open(inputs)),
        ("fed sizes", (None,), lambda inputs: not inputs),
        ("found sizes", None, lambda inputs: True),
    ],
)
def test_a_declaration_allows_no_more_than_it_says(blind, unknown, shape, when):
    blind({"shape": shape}, when)
    with pytest.raises(AssertionError, match="inferred"):
        run_op("Neg", [1.0, 2.0], unknown=unknown)
