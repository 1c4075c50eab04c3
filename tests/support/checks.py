"""Run one operator every way that dotms can, and check that the ways agree."""

from dataclasses import dataclass

import numpy as np

import dotms
from support.builder import Builder, as_array

BACKENDS = ("numpy", "native")

# What `unknown=` lets inference miss: with constant arguments, with the usual inputs, and with open sizes.
_MAY_MISS = {
    None: (None, None, None),
    "open sizes": (None, None, "sizes"),  # No expression in the input's sizes gives them.
    "open rank": (None, None, "rank"),
    "fed sizes": (None, "sizes", "rank"),  # An input holds them, so its length may be the rank.
    "fed rank": (None, "rank", "rank"),
    "found sizes": ("sizes", "sizes", "sizes"),  # Only running the operator finds them.
}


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


def run_op(primitive, *arguments, outputs=1, layout="current", unknown=None, **attributes):
    """The result (or list of results) of a one-node model, from the NumPy backend.

    The first argument and those wrapped in `Fed` are model inputs, and the rest constants. On the way it checks
    that the result is the same on the native backend and with every argument an input; that inference predicts its
    dtype and shape; and that with dynamic inputs, the named dimensions evaluate to that shape. Inference may leave
    nothing unknown, unless `unknown` declares it (see `_MAY_MISS`) or the constants were made inputs.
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
    if_constant, if_usual, if_open = _MAY_MISS[unknown]
    if if_usual and not if_constant:
        model, _ = build([False] * len(arrays))
        _check_inference(model, [], dotms.Interpreter(model, backend="numpy").run([]), None)
    for fed, dynamic, may_miss in (
        (usual, False, if_usual),
        (usual, True, if_open),
        ([True] * len(arrays), False, "rank"),
    ):
        model, given = build(fed, dynamic)
        _check_inference(model, given, expected, may_miss)
        for backend in BACKENDS:
            for got, want in zip(dotms.Interpreter(model, backend=backend).run(given), expected, strict=True):
                assert_same(got, want, rtol=1e-4, atol=1e-5)
    for x, original in zip(feeds, before, strict=True):
        np.testing.assert_array_equal(x, original, err_msg="an input was changed")
    return expected[0] if len(expected) == 1 else expected


def _check_inference(model, feeds, results, may_miss):
    shapes = model.infer_shapes()
    names = {"min": min, "max": max, "broadcast": lambda a, b: b if a == 1 else a}
    for info, x in zip(shapes.inputs, feeds, strict=True):
        names |= {dim: size for dim, size in zip(info.shape, x.shape, strict=True) if isinstance(dim, str)}
    for info, result in zip(shapes.outputs, results, strict=True):
        message = f"inferred {info.dtype} {info.shape}, got {result.dtype} {result.shape}"
        if info.shape is None:
            assert may_miss == "rank", message
            continue
        assert (info.dtype, len(info.shape)) == (result.dtype, result.ndim), message
        for dim, size in zip(info.shape, result.shape, strict=True):
            assert may_miss if dim is None else eval(str(dim), names) == size, message
