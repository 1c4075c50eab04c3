"""Products and look-ups straight from narrow weights. Expected values are float64 products of the file's numbers."""

import numpy as np
import pytest

import dotms
from support import encoders
from support.trial import SETUPS, Trial, assert_close, run_natively

WEIGHT, DYNAMIC, RELU = 4, 6, 1
BITS = {"int3": 3, "int4": 4, "int6": 6, "int8": 8, "int12": 12, "int16": 16}
KERNELS = {"int3": "Int4", "int4": "Int4", "int6": "Int8", "int8": "Int8", "int12": "Int16", "int16": "Int16"}
KERNELS |= {"float16": "Float16", "widened float16": "Float16", "widened bfloat16": "Bfloat16"}


def narrow(g, kind, shape, axis=None, *, is_symmetric=False):
    """A constant and its real values. Integers have one record, or one for each index of the axis."""
    if kind not in BITS:
        real = g.weights(*shape).astype(np.float16)
        if kind == "widened bfloat16":
            real = (g.weights(*shape).view(np.int32) & -0x10000).view(np.float32)
        return g.constant(real.astype(np.float16 if kind == "float16" else np.float32)), real.astype(np.float64)
    half, count = 2 ** (BITS[kind] - 1), 1 if axis is None else shape[axis]
    q = g.rng.integers(-half, half, shape).astype(np.int8 if half <= 128 else np.int16)
    scale, zero = g.rng.uniform(0.05, 0.1, count) / half, g.rng.integers(-half, half, count) * (not is_symmetric)
    gain, mean = np.ones(count), np.zeros(count)
    if count > 1 and not is_symmetric:
        gain, mean = np.float32(g.rng.uniform(0.9, 1.1, count)), g.normal(count) / 100
    quant = [
        {"scale": s, "zero_point": z, "var_corr": v, "mean_corr": m, "num_bits": BITS[kind], "inited": True}
        for s, z, v, m in zip(scale.tolist(), zero.tolist(), gain.tolist(), mean.tolist(), strict=True)
    ]
    packing = (
        {"data": np.frombuffer(encoders.bit_packed(q.ravel().tolist(), BITS[kind]), np.uint8)} if BITS[kind] % 8 else {}
    )
    along = (-1,) + (1,) * (len(shape) - 1 - (axis or 0))
    real = (q - zero.reshape(along)) * (scale * gain).reshape(along) + mean.reshape(along)
    return g.constant(q, quant=quant, **packing), real


def trial(seed=0):
    g = Trial(seed)
    g.version = "MindSpore Lite 2.3.0"
    return g


def check(g, outputs, wanted, kernel, tolerance=1e-5):
    model = dotms.load(g.build(*outputs))
    for isa, threads in SETUPS:
        results, kernels = run_natively(model, g.feeds, isa, threads)
        assert kernel in kernels
        assert "NumPy" not in kernels
        for got, want in zip(results, wanted, strict=True):
            assert_close(got, np.float32(want), tolerance, where=f"{isa}, {threads}")
    for got, want in zip(dotms.Interpreter(model, backend="numpy").run(g.feeds), wanted, strict=True):
        assert_close(got, np.float32(want), tolerance, where="read back from the panels")


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("kind", KERNELS)
def test_products_of_few_and_many_rows(kind, is_transposed):
    g = trial()
    depth, columns = (161, 213) if is_transposed else (290, 135)
    w, real = narrow(g, kind, (columns, depth) if is_transposed else (depth, columns), int(not is_transposed))
    bias, outputs, wanted = g.normal(columns), [], []
    for rows in (1, 2, 3, 4, 5, 29):
        x, residual = np.maximum(g.normal(rows, depth) - rows // 29, 0), g.normal(rows, columns)
        y = g.MatMulFusion(g.feed(x), w, bias, transpose_b=is_transposed, quant_type=WEIGHT * (kind in BITS))
        outputs.append(g.Activation(g.AddFusion(y, g.feed(residual)), activation_type=RELU))
        wanted.append(np.maximum(x @ (real.T if is_transposed else real) + bias + residual, 0))
    check(g, outputs, wanted, f"GemmFrom{KERNELS[kind]}")


@pytest.mark.parametrize("kind", ["int4", "int8", "float16"])
@pytest.mark.parametrize("shape", [(1100, 301), (301, 1100)])
def test_weights_that_are_packed_in_several_pieces(kind, shape):
    g = trial()
    (w, real), x, z = narrow(g, kind, shape), g.normal(7, shape[0]), g.normal(1, shape[1])
    y = [g.MatMulFusion(g.feed(a), w, transpose_b=a is z, quant_type=WEIGHT * (kind in BITS)) for a in (x, z)]
    check(g, y, [x @ real, z @ real.T], f"GemmFrom{KERNELS[kind]}")


def test_layers_of_one_shape_keep_their_own_formats_and_terms():
    g = trial()
    x = g.feed(want := g.normal(2, 192))
    for kind, axis in [("int8", 1), ("int8", 1), ("int6", None), ("int8", None), ("float16", 1), ("int8", 1)]:
        w, real = narrow(g, kind, (192, 192), axis)
        x, want = g.MatMulFusion(x, w, quant_type=WEIGHT * (kind in BITS)), want @ real
    check(g, [x], [want], "GemmFromInt8")


def test_a_strided_convolution():
    g = trial()
    (w, real), x = narrow(g, "int4", (70, 2, 2, 130), 0), g.normal(2, 6, 8, 130)
    y = g.Conv2DFusion(g.feed(x), w, kernel_size=[2, 2], stride=[2, 2], dilation=[1, 1], group=1, quant_type=WEIGHT)
    check(g, [y], [np.einsum("nyaxbc,fabc->nyxf", x.reshape(2, 3, 2, 4, 2, 130), real)], "GemmFromInt4")


@pytest.mark.parametrize("kind", ["int8", "widened bfloat16"])
def test_a_factor_after_a_product_goes_into_its_scales(kind):
    g = trial()
    (w, real), x, factors = narrow(g, kind, (200, 170), 1), g.normal(3, 200), g.normal(170)
    y = g.DivFusion(g.MulFusion(g.MatMulFusion(g.feed(x), w, quant_type=WEIGHT * (kind in BITS)), factors), 0.3)
    check(g, [y], [x @ real * factors / 0.3], f"GemmFrom{KERNELS[kind]}")


def test_scales_along_the_depth_are_expanded():
    g = trial()
    (w, real), x = narrow(g, "int8", (200, 170), 0), g.normal(1, 200)
    row = g.Gather(w, g.feed([3]), 0, quant_type=WEIGHT)  # The records are for this reader.
    check(g, [g.MatMulFusion(g.feed(x), w, quant_type=WEIGHT), row], [x @ real, real[3:4]], "Gemm")


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e37])
def test_inputs_that_could_overflow_before_they_are_scaled(value):
    g = trial()
    (w, real), x = narrow(g, "int8", (200, 170), 1), g.normal(1, 200)
    x[0, 7] = value
    check(g, [g.MatMulFusion(g.feed(x), w, quant_type=WEIGHT)], [x @ real], "GemmFromInt8")


def test_zeros_are_not_skipped_beside_an_infinite_weight():
    g = trial()
    w, x = g.weights(256, 128).astype(np.float16), np.zeros((12, 256), np.float32)
    w[100, 5] = np.inf
    want = np.zeros((12, 128))
    want[:, 5] = np.nan
    check(g, [g.MatMulFusion(g.feed(x), w)], [want], "GemmFromFloat16")


@pytest.mark.parametrize(("kind", "axis"), [("int4", 0), ("int8", None), ("int12", 0), ("float16", None)])
def test_gather_decodes_the_rows_that_it_reads(kind, axis):
    g = trial()
    table, real = narrow(g, kind, (445, 77), axis)
    y = g.Gather(table, g.feed(np.int32([[0, 444, 7], [-2, 445, -446]])), 0, quant_type=WEIGHT * (kind in BITS))
    check(g, [y], [np.concatenate([real[[0, 444, 7, 443]], np.zeros((2, 77))]).reshape(2, 3, 77)], "GatherCodes")


def test_every_float16_is_widened_exactly():
    g = trial()
    table = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(512, 128)
    with np.errstate(invalid="ignore"):
        check(g, [g.Gather(table, g.feed(np.arange(512, dtype=np.int32)), 0)], [table], "GatherCodes", tolerance=0)


def on_a_grid(g, rows, depth, *, per_row):
    """Floats, and the values that quantizing them leaves. None is near a half step."""
    count = rows if per_row else 1
    q, zero = g.rng.integers(-128, 128, (rows, depth)), g.rng.integers(-200, 200, (count, 1))
    q[:, :2] = -128, 127
    steps, noise = 2.0 ** g.rng.integers(-8, -4, (count, 1)), g.rng.uniform(-0.4, 0.4, q.shape) * (np.abs(q) < 127)
    return np.float32((q + noise - zero) * steps), (q - zero) * steps


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_dynamic_products(per_row, is_symmetric, is_transposed):
    g = trial()
    shape = (135, 293) if is_transposed else (293, 135)
    w, real = narrow(g, "int8", shape, int(not is_transposed) if is_symmetric else None, is_symmetric=is_symmetric)
    bias, outputs, wanted = g.normal(135), [], []
    for rows in (1, 3, 13, 250):
        (x, rounded), residual = on_a_grid(g, rows, 293, per_row=per_row), g.normal(rows, 135)
        q = g.DynamicQuant(g.feed(x), outputs=[g.tensor(dtype=np.int8)], activation_channel=per_row)
        y = g.MatMulFusion(q, w, bias, transpose_b=is_transposed, quant_type=DYNAMIC)
        outputs.append(g.Activation(g.AddFusion(y, g.feed(residual)), activation_type=RELU))
        wanted.append(np.maximum(rounded @ (real.T if is_transposed else real) + bias + residual, 0))
    check(g, outputs, wanted, "DynamicGemm")


@pytest.mark.parametrize("centre", [-128, -70, 0, 40, 127])
@pytest.mark.parametrize("rows", [1, 5, 64])
def test_byte_products_do_not_saturate_however_far_a_step_lies_from_the_rest(rows, centre):
    """Neighbours at every distance from a row's mean meet the extreme weights. The sums are exact in float32."""
    g, depth, wanted, outputs = trial(), 301, [], []
    w = np.int8(np.c_[np.full(depth, -128), np.full(depth, 127), g.rng.integers(-128, 128, (depth, 120))])
    weights = g.constant(w, quant=[{"scale": 1.0, "zero_point": 0, "num_bits": 8, "inited": True}])
    for distances in np.split(np.arange(-256, 256), 512 // (8 if rows > 1 else 32)):
        q = centre + g.rng.integers(-9, 10, (rows, depth))
        for row in q:
            row[g.rng.choice(depth // 2, len(distances), replace=False)[:, None] * 2 + [0, 1]] = (
                centre + distances[:, None]
            )
        q = q.clip(-128, 127)
        q[:, [0, -1]] = -128, 127
        quantized = g.DynamicQuant(g.feed(np.float32(q)), outputs=[g.tensor(dtype=np.int8)])
        outputs.append(g.MatMulFusion(quantized, weights, quant_type=DYNAMIC))
        wanted.append(q @ w.astype(np.int64))
    check(g, outputs, wanted, "DynamicGemm", tolerance=0)


def test_dynamic_product_of_two_computed_operands():
    g = trial()
    (a, real_a), (b, real_b) = on_a_grid(g, 5, 40, per_row=True), on_a_grid(g, 9, 40, per_row=True)
    qa = g.DynamicQuant(g.feed(a), outputs=[g.tensor(dtype=np.int8)], activation_channel=True)
    qb = g.DynamicQuant(g.feed(b.T.copy()), outputs=[g.tensor(dtype=np.int8)], activation_channel=True, prefer_axis=1)
    check(g, [g.MatMulFusion(qa, qb, quant_type=DYNAMIC)], [real_a @ real_b.T], "PackBytes")


@pytest.mark.parametrize("axis", [0, 1])
def test_records_along_the_depth_are_multiplied_as_floats(axis):
    g = trial()
    (a, real_a), (b, real_b) = on_a_grid(g, 40, 5, per_row=not axis), on_a_grid(g, 40, 9, per_row=bool(axis))
    qa = g.DynamicQuant(g.feed(a.T.copy()), activation_channel=not axis, prefer_axis=1)
    qb = g.DynamicQuant(g.feed(b), activation_channel=bool(axis))
    check(g, [g.MatMulFusion(qa, qb, quant_type=DYNAMIC)], [real_a.T @ real_b], "Gemm")


@pytest.mark.parametrize("seed", range(6))
def test_dynamic_quantization_gives_the_references_integers(seed):
    g = trial(seed)
    x = g.normal(3, 5, 37) * g.pick(1, 0, 1e-3) + g.pick(0, 7)
    x.flat[4] = g.pick(x.flat[4], x.flat[4], np.nan, np.inf)
    options = {"symmetric": g.chance(), "activation_channel": g.chance(), "prefer_axis": g.between(0, 2)}
    g.check(g.DynamicQuant(g.feed(x), outputs=[g.tensor(dtype=np.int8)], **options), ran=["DynamicQuantize"])
