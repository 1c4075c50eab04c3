"""A large weight lives in one form at a time, and everything that needs another still works."""

import gc
import mmap
import pickle
import weakref

import numpy as np
import pytest

import dotms
from dotms._model import stored_graph
from dotms._read.content import Content
from support import Builder, encoders

RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, 300), np.float32)
FLOATS = RNG.standard_normal((300, 230), np.float32)
CODES = RNG.integers(-8, 8, (300, 230)).astype(np.int8)


def model(kind):
    """Its bytes, and the real values of its weight."""
    g = Builder()
    if kind == "int4":
        data = np.frombuffer(encoders.bit_packed(CODES.ravel().tolist(), 4), np.uint8)
        w = g.constant(CODES, "w", quant=[{"scale": 0.25, "zero_point": 1, "num_bits": 4}], data=data)
        real = (CODES - 1) * 0.25
    else:
        w = g.constant(real := FLOATS.T.copy() if kind == "transposed" else FLOATS, "w")
    y = g.MatMulFusion(g.input("x", [-1, 300]), w, transpose_b=kind == "transposed", name="product")
    return g.build(g.Abs(y)), real


def weight_of(loaded):
    return next(stored_graph(loaded).nodes).inputs[1].data


@pytest.mark.parametrize("kind", ["float32", "transposed", "int4"])
def test_a_packed_weight_serves_every_other_use(kind, tmp_path):
    data, real = model(kind)
    product = X.astype(np.float64) @ (real.T if kind == "transposed" else real)
    (path := tmp_path / "model.ms").write_bytes(data)
    net = dotms.Interpreter(path)
    path.write_bytes(b"")
    net.run([X])
    assert weight_of(net.model).holder
    gc.collect()
    for other in (net, pickle.loads(pickle.dumps(net)), dotms.Interpreter(net.model, backend="numpy")):
        np.testing.assert_allclose(other.run([X[:2]])[0], np.abs(product[:2]), atol=1e-4)
        np.testing.assert_allclose(other.run([X], outputs=["product"])[0], product, atol=1e-4)
    np.testing.assert_array_equal(weight_of(net.model).array(), CODES if kind == "int4" else real)


def test_packing_lets_go_of_the_files_bytes():
    loaded = dotms.load(model("float32")[0])
    in_file = weakref.ref(weight_of(loaded).array().base)
    assert in_file() is not None
    net = dotms.Interpreter(loaded)
    net.run([X])
    assert in_file() is None


def test_interpreters_of_one_model_share_its_packed_weights():
    loaded = dotms.load(model("float32")[0])
    dotms.Interpreter(loaded).run([X])
    holder = weight_of(loaded).holder
    np.testing.assert_allclose(dotms.Interpreter(loaded).run([X])[0], np.abs(X @ FLOATS), atol=1e-4)
    assert weight_of(loaded).holder is holder


def test_max_memory_counts_a_weight_at_the_size_that_it_is_held_in():
    data, real = model("int4")
    limit = CODES.size * 3  # Scratch needs most of it.
    np.testing.assert_allclose(
        dotms.Interpreter(data, max_memory=limit, threads=1).run([X])[0], np.abs(X @ real), atol=1e-4
    )
    with pytest.raises(dotms.LimitError, match="expanded weights need 276,000 bytes"):
        dotms.Interpreter(data, max_memory=limit, backend="numpy").run([X])
    with pytest.raises(dotms.LimitError, match="prepared weights need"):
        dotms.Interpreter(data, max_memory=CODES.size // 2).run([X])


def test_only_pages_that_nothing_reads_are_freed(monkeypatch):
    page, freed = mmap.PAGESIZE, []
    monkeypatch.setattr(
        Content, "_free", lambda _, start, stop: start < stop and freed.append((start // page, stop // page))
    )
    content = Content.of_bytes(bytes(12 * page))
    spans = [(1, 2), (3, 9), (4, 5), (6, 7), (10, 11)]
    vectors = [np.frombuffer(content.bytes, np.uint8, (stop - start) * page, start * page) for start, stop in spans]
    content.keep_only(vectors)
    assert freed == [(0, 1), (2, 3), (9, 10), (11, 12)]
    view = vectors[0][5:].reshape(1, -1)
    vectors.clear()
    assert freed[4:] == [(10, 11)]
    del view
    assert freed[5:] == [(1, 2)]
