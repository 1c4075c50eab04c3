"""Convert each random model once, and compare it with onnxruntime on several inputs of different sizes.

For a longer run, set DOTMS_CONVERT_SEEDS to the number of models of each kind.
"""

import functools
import os

import numpy as np
import pytest

import dotms

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from convert.random_models import KINDS, Draft  # noqa: E402

SEEDS = int(os.environ.get("DOTMS_CONVERT_SEEDS", 16))


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


@functools.cache
def newest_opset():
    """Of those that both packages know."""
    for opset in range(onnx.defs.onnx_opset_version(), 18, -1):
        draft = Draft(0, opset, is_open=False)
        try:
            session_of(draft.model(draft.add("Relu", draft.fed([1]))))
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
            continue
        return opset
    return 18


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", KINDS)
def test_a_random_model_matches_onnxruntime(kind, seed, tmp_path):
    if kind == "reduction":
        pytest.importorskip("onnxruntime", "1.25")  # Older ones skip the absolute value or square if no axis is given.
    draft = Draft([seed, *kind.encode()], (11, 13, 18, newest_opset())[seed % 4], is_open=seed // 4 % 2)
    source = draft.model(KINDS[kind](draft))
    onnx.save(source, path := tmp_path / "model.onnx")
    samples, text = [draft.feeds() for _ in range(3)], onnx.printer.to_text(source)
    session = session_of(source)
    expected = [session.run(None, feeds) for feeds in samples]
    narrowed = [[x.astype(np.int32) if x.dtype == np.int64 else x for x in feeds.values()] for feeds in samples]
    interpreter = dotms.Interpreter(dotms.convert(path, inputs=narrowed[0]).to_bytes(), threads=1)
    for inputs, outputs in zip(narrowed, expected, strict=True):
        for got, want in zip(interpreter.run(inputs), outputs, strict=True):
            assert got.shape == want.shape, text
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4, err_msg=text)
