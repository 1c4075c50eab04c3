"""Run one operator every way that dotms can, and check that the ways agree."""

from dataclasses import dataclass

import numpy as np

import dotms
from support.builder import Builder, as_array

BACKENDS = ("numpy", "native")


@dataclass
class Fed:
    """Marks an argument of `run_op` that is a model input even though it is not the first."""

    value: object


def assert_same(got, want, rtol=1e-5, atol=1e-6):
    """Equal dtype and shape, and close values. Python ints mean int32 and floats float32."""
    want = as_array(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(got, want)


def run_op(primitive, *arguments, outputs=1, layout="current", **attributes):
    """The result (or list of results) of a one-node model, from the NumPy backend.

    The first argument and those wrapped in `Fed` are model inputs, and the rest constants. On the way it checks
    that the result is the same on the native backend and with every argument an input; that inference predicts its
    dtype and shape; and that with dynamic inputs, the named dimensions evaluate to that shape.
    """
    arrays = [as_array(given.value if isinstance(given, Fed) else given) for given in arguments]
    usual = [position == 0 or isinstance(given, Fed) for position, given in enumerate(arguments)]

    def build(fed, dynamic=False):
        g = Builder(layout)
        inputs = [
            g.input(f"x{i}", [-1] * x.ndim if dynamic and i == 0 else x.shape, x.dtype) if is_fed else g.constant(x)
            for i, (x, is_fed) in enumerate(zip(arrays, fed, strict=True))
        ]
        made = g.node(primitive, *inputs, outputs=outputs(g) if callable(outputs) else outputs, **attributes)
        model = dotms.load(g.build(*(made if isinstance(made, list) else [made])))
        return model, [x for x, is_fed in zip(arrays, fed, strict=True) if is_fed]

    model, feeds = build(usual)
    before = [x.copy() for x in feeds]
    expected = list(dotms.Interpreter(model, backend="numpy").run(feeds))
    for fed, dynamic in ((usual, False), (usual, True), ([True] * len(arrays), False)):
        model, given = build(fed, dynamic)
        _check_inference(model, given, expected)
        for backend in BACKENDS:
            for got, want in zip(dotms.Interpreter(model, backend=backend).run(given), expected, strict=True):
                assert_same(got, want, rtol=1e-4, atol=1e-5)
    for x, original in zip(feeds, before, strict=True):
        np.testing.assert_array_equal(x, original, err_msg="an input was changed")
    return expected[0] if len(expected) == 1 else expected


def _check_inference(model, feeds, results):
    shapes = model.infer_shapes()
    names = {"min": min, "max": max, "broadcast": lambda a, b: b if a == 1 else a}
    for info, x in zip(shapes.inputs, feeds, strict=True):
        for dim, size in zip(info.shape, x.shape, strict=True):
            if isinstance(dim, str) and names.setdefault(dim, size) != size:
                return  # The display assumes that dimensions which broadcast together are equal; here one is 1.
    for info, result in zip(shapes.outputs, results, strict=True):
        if info.shape is not None:
            assert (info.dtype, len(info.shape)) == (result.dtype, result.ndim)
            for dim, size in zip(info.shape, result.shape, strict=True):
                assert dim is None or eval(str(dim), names) == size, f"inferred {info.shape}, got {result.shape}"
