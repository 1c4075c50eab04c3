import numpy as np
import pytest

import dotms
from dotms._ir.record import Record
from support import BACKENDS, Builder
from support.files import packed_product, tiled_weight

X = np.float32([[1, -2, 3, 0, 127], [-127, 5, 4, 3, 2]])  # Dynamic quantization keeps these exactly.


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def run(model, backend="numpy"):
    return dotms.Interpreter(model, backend=backend).run([X])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(("dtype", "shape"), [(np.int8, (5, 19)), (np.float32, (5, 19)), (np.float32, (3, 5, 19))])
def test_it_is_a_plain_product_also_when_saved(dtype, shape, has_bias, is_transposed, backend):
    g, matrix, bias = Builder(), numbers(*shape, dtype=dtype), [numbers(19)] * has_bias
    x, quant = g.input("x", X.shape), None
    if dtype == np.int8:
        x, quant = g.DynamicQuant(x, outputs=[g.tensor(dtype=np.int8)], symmetric=True), [(1, 0)] * 19
    weight = tiled_weight(g, matrix, is_transposed=is_transposed, quant=quant)
    loaded = dotms.load(g.build(packed_product(g, x, weight, *bias, activation_type=1)))
    for model in (loaded, dotms.load(loaded.to_bytes())):
        assert (model.nodes[-1].op, len(model.nodes[-1].inputs)) == ("MatMulFusion", 2 + has_bias)
        np.testing.assert_array_equal(model.tensors["w"].value, matrix.swapaxes(-1, -2) if is_transposed else matrix)
        np.testing.assert_allclose(run(model, backend)[0], np.maximum(X @ matrix + sum(bias), 0), atol=1e-3)


def test_a_shared_weight_is_untiled_once():
    g, matrix = Builder(), numbers(5, 16)
    x, weight = g.input("x", X.shape), tiled_weight(g, matrix)
    first, second = run(g.build(packed_product(g, x, weight), packed_product(g, x, weight)))
    np.testing.assert_array_equal([first, second], [X @ matrix] * 2)
    with pytest.raises(dotms.InvalidModelError, match="shares its weight"):
        dotms.load(g.build(packed_product(g, x, weight, transpose_b=1)))


def test_tiles_in_a_weight_file(tmp_path):
    g, matrix = Builder(), numbers(5, 9)
    y = packed_product(g, g.input("x", X.shape), weight := tiled_weight(g, matrix))
    fields = g.tensors[weight.handle.index].fields
    length = (tmp_path / "m.msw").write_bytes(fields.pop("data").tobytes())
    fields["external_data"] = [Record("ExternalData", location="m.msw", offset=0, length=length)]
    (tmp_path / "m.ms").write_bytes(g.build(y))
    model = dotms.load(tmp_path / "m.ms")
    np.testing.assert_array_equal(run(model.to_bytes())[0], X @ matrix)
    with pytest.raises(dotms.InputError, match="came from"):
        model.save(tmp_path / "m.msw")


@pytest.mark.parametrize(
    ("changes", "cut", "message"),
    [
        ({"deep": 6}, 0, "its attributes say"),
        ({"b_batch": 0}, 0, "its attributes say"),
        ({"col_align": 24}, 0, "padded to 24"),
        ({"col": "-9"}, 0, "'col' must be a whole number"),
        ({"activation_type": 300}, 0, "'activation_type' must be a whole number"),
        ({}, 4, "need 320 bytes, but it has 316"),
    ],
)
def test_damaged_sizes(changes, cut, message):
    g = Builder()
    weight = tiled_weight(g, numbers(5, 9))
    g.tensors[0].fields["data"] = g.tensors[0].data[cut:]
    with pytest.raises(dotms.InvalidModelError, match=f"MatmulFusionPacked.*{message}"):
        dotms.load(g.build(packed_product(g, g.input("x", X.shape), weight, **changes)))


def test_unknown_tiles_are_not_guessed():
    g = Builder()
    model = dotms.load(
        g.build(packed_product(g, g.input("x", X.shape), tiled_weight(g, numbers(5, 8)), cpu_option="X"))
    )
    with pytest.raises(dotms.UnsupportedError, match="MatmulFusionPacked"):
        run(model)
