"""A kernel that is added to the C core needs a case here, and tests of its own beside this file."""

import re

from dotms._core import engine
from dotms._native.assembler import Assembler
from support.layers import convolve, feed_int8, quantized
from support.trial import Trial


def test_every_kernel_is_reached(monkeypatch):
    g = Trial()
    x, sequence, state = g.random(1, 48, 48, 32), g.random(3, 2, 4), g.random(1, 2, 4)
    small, bytes_ = g.MaxPoolFusion(x, kernel_size=[8, 8], strides=[8, 8]), feed_int8(g, 40)
    weights = g.Softmax(g.MatMulFusion(sequence, sequence, transpose_b=True), axis=[-1])
    codes = g.constant(g.array((256, 128), "int8"), quant=[(1e-3, 0)])
    results = [
        convolve(g, x, 32, 32, 3),
        convolve(g, convolve(g, x, 32, 64), 64, 64, 3, 64),
        convolve(g, small, 32, 32, 3, 32),
        convolve(g, small, 32, 32, 3, 8),
        g.Conv2dTransposeFusion(small, g.random(32, 3, 3, 2)),
        g.Resize(small, [3, 9]),
        g.Gather(small, [2, 1], 1),
        g.ScatterNdUpdate(state, [[0, 1]], g.random(1, 4)),
        g.ArgMaxFusion(small),
        g.CumSum(small, 1),
        g.NonZero(state),
        g.NonMaxSuppression(state, g.random(1, 1, 2), 2),
        g.Transpose(g.ReduceFusion(small, [3]), [2, 1, 0]),
        g.Softmax(small, axis=[-1]),
        g.LayerNormFusion(small, *g.normal(2, 32), begin_norm_axis=3, begin_params_axis=3),
        g.MatMulFusion(weights, sequence),
        *g.LSTM(sequence, *g.normal(2, 1, 16, 4), g.normal(1, 32), state, state, outputs=3),
        *g.GRU(sequence, *g.normal(2, 1, 12, 4), g.normal(1, 24), state, outputs=2),
        quantized(g, "AddFusion", bytes_, bytes_),
        quantized(g, "MulFusion", bytes_, bytes_),
        quantized(g, "Sin", bytes_),
        quantized(g, "MatMulFusion", feed_int8(g, 2, 5), feed_int8(g, 5, 3)),
        g.Gather(codes, g.feed([3]), 0),
        g.MatMulFusion(g.DynamicQuant(g.random(2, 256)), codes, quant_type=6),
    ]
    on_constants, emit = set(), Assembler.emit

    def spying_emit(asm, kernel, *arguments, **fields):
        """Kernels that prepare constants run while planning, where no recording sees them."""
        if not asm.jobs:
            on_constants.add(kernel)
        return emit(asm, kernel, *arguments, **fields)

    monkeypatch.setattr(Assembler, "emit", spying_emit)
    ran = {re.sub(r"\dx\d$", "", label) for label in g.check(*results, steps=1)}
    only_in_templates, only_in_loops = {"Literal"}, {"ListSlot"}
    assert ran | on_constants | only_in_templates | only_in_loops == set(
        re.findall(r"^kernel (\w+)", engine.DECLARATIONS, re.MULTILINE)
    )
