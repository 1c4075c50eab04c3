"""The onnx package's own tests of each operator. A case passes, or is refused for a reason that is listed here."""

import functools
import re
import runpy
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import dotms

onnx = pytest.importorskip("onnx", "1.24")  # It corrected the cases of Resize and MaxUnpool.
pytest.importorskip("onnxruntime", "1.32")  # Older ones accept axes and lengths that are out of range.

from dotms._convert.operators.registry import EXPANDED, TRANSLATIONS  # noqa: E402

NO_SUCH_TYPE = "the format has no|is not a tensor|is a sequence|between numbers and strings"
REFUSED = {
    "test_training_dropout": "it may be in training mode",
    "test_scan_sum": "it has the form of opset 8",
}
ROUNDED = ("test_dft_inverse", "test_stft")
"""These want more digits near zero than the arithmetic keeps. They must be within 4 steps of the dtype's precision."""
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
"""It counts the padding that only rounding up adds. PyTorch and onnxruntime do not, and nor does dotms."""


@functools.cache
def cases():
    """Of the operators in the table, without the duplicates that spell out an operator's definition."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases()
    known = {*TRANSLATIONS, *EXPANDED}
    own = (case for case in collected if all(node.op_type in known for node in case.model.graph.node))
    return [case for case in own if "_expanded" not in case.name]


def as_array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)


def outcome(case):
    """One of "passed", "rounded", "disputed", "refused" and "no such type". Anything else raises."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(case.model, path := Path(folder, "model.onnx"))
        try:
            converted = dotms.convert(path)
        except dotms.UnsupportedError as error:
            if any(case.name.startswith(name) and reason in str(error) for name, reason in REFUSED.items()):
                return "refused"
            gives_tensors = all(value.type.HasField("tensor_type") for value in case.model.graph.output)
            if gives_tensors and not re.search(NO_SUCH_TYPE, str(error)):
                raise
            return "no such type"
    interpreter, found = dotms.Interpreter(converted.to_bytes(), threads=1), "passed"
    for inputs, outputs in case.data_sets:
        arrays = [x.astype(np.int32) if x.dtype == np.int64 else x for x in map(as_array, inputs)]
        for got, want in zip(interpreter.run(arrays), map(as_array, outputs), strict=True):
            assert (got.shape, got.dtype) == (want.shape, np.int32 if want.dtype == np.int64 else want.dtype)
            if want.dtype.kind != "f":
                assert np.array_equal(got.astype(str), want.astype(str))
            elif case.name.startswith("test_random"):
                assert np.isfinite(got).all()
            elif not np.allclose(got, want, case.rtol, case.atol, equal_nan=True):
                found = "disputed" if case.name == DISPUTED else "rounded"
                error = np.abs(got - want).max() / np.abs(want).max()
                is_rounding = case.name.startswith(ROUNDED) and error < 4 * np.finfo(want.dtype).eps
                assert is_rounding or (case.name == DISPUTED and converted.error < 1e-5), f"off by {error:.2g}"
    return found


@pytest.mark.parametrize("operator", sorted({*TRANSLATIONS, *EXPANDED}))
def test_the_node_tests_pass(operator):
    own = [case for case in cases() if case.model.graph.node[-1].op_type == operator]
    if not own:
        pytest.skip("the installed onnx has no test that ends with this operator")
    failures = {}
    for case in own:
        try:
            outcome(case)
        except (AssertionError, dotms.Error) as error:
            failures[case.name] = str(error)
    assert not failures


def test_the_table_of_operators_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_onnx_operators.py"))
    assert script["PAGE"].read_text(encoding="utf-8").startswith(script["tables"]()), "run that script"
