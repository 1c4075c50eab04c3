"""Models made for measuring."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import dotms

WEIGHT_SHAPE, WEIGHT_COUNT = (1000, 1000), 25
WIDTHS = {"float32": 32, "float16": 16, "8 bits": 8, "6 bits": 6, "4 bits": 4}
_FLOAT32 = 43


def _loop(g: dotms.Builder, initial: Sequence[Any], step: Callable[..., Any], finish: Callable[..., Any]) -> bytes:
    """It runs while its first value is less than its second."""
    test, body, after = map(g.subgraph, ("test", "body", "after"))

    def bound(subgraph: int, values: Sequence[Any]) -> Any:
        return g.PartialFusion(*values, sub_graph_index=subgraph)

    g.Call(bound(test, initial))
    g.define(test, len(initial), lambda *v: g.Call(g.Switch(g.Less(*v[:2]), bound(body, v), bound(after, v))))
    g.define(body, len(initial), lambda *values: g.Call(bound(test, step(*values))))
    return g.build(*g.define(after, len(initial), finish)).to_bytes()


def summing_loop() -> bytes:
    """Adds a vector of three to itself, as many times as the second input says."""
    g = dotms.Builder()
    x, trips = g.input("x", (3,)), g.input("trips", (1,), np.int32)
    return _loop(
        g,
        [[0], trips, x, x],
        lambda i, n, total, step: [g.AddFusion(i, [1]), n, g.AddFusion(total, step), step],
        lambda i, n, total, step: total,
    )


def filling_loop() -> bytes:
    """Fills a tensor list with a vector of three, in as many slots as the second input says, and stacks it."""
    g = dotms.Builder()
    x, slots = g.input("x", (3,)), g.input("slots", (), np.int32)
    return _loop(
        g,
        [0, slots, g.TensorListReserve([3], slots, element_dtype=_FLOAT32), x],
        lambda i, n, items, row: [g.AddFusion(i, 1), n, g.TensorListSetItem(items, i, row), row],
        lambda i, n, items, row: g.TensorListStack(items, [3], num_elements=-1),
    )


def chain(nodes: int, prefix: str = "") -> bytes:
    """Residual blocks of four nodes, on a 4 by 8 input. Their names start with `prefix`."""
    g, rng = dotms.Builder(), np.random.default_rng(0)
    x = g.input("x", (4, 8))
    for block in range(nodes // 4):
        hidden = g.MatMulFusion(x, rng.standard_normal((8, 8), np.float32), name=f"{prefix}product{block}")
        x = g.AddFusion(x, g.Sin(hidden, name=f"{prefix}sin{block}"), name=f"{prefix}add{block}")
        x = g.Softmax(x, axis=[-1], name=f"{prefix}softmax{block}")
    return g.build(x).to_bytes()


def products(bits: int) -> bytes:
    """Multiplies its input by WEIGHT_COUNT matrices, whose elements need all of so many bits."""
    g, rng = dotms.Builder(), np.random.default_rng(0)
    x = g.input("x", (-1, WEIGHT_SHAPE[0]))

    def matrix() -> dotms.Tensor:
        if bits > 8:
            return g.constant(rng.standard_normal(WEIGHT_SHAPE).astype(f"float{bits}"))
        codes = g.constant(rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), WEIGHT_SHAPE, np.int8))
        g.set_quantization(codes, dotms.Quantization(0.01, 0), bits=bits)
        return codes

    return g.build(*(g.MatMulFusion(x, matrix()) for _ in range(WEIGHT_COUNT))).to_bytes()
