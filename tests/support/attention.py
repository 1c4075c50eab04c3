"""A model whose open sizes depend on each other."""

from support import Builder


def cached_attention(*, heads=(1,), layers=2):
    """It takes x, a mask, and each layer's keys and values. It returns the result and the longer caches."""
    g = Builder()
    x, mask, presents = g.input("x", (*heads, -1, 4)), g.input("mask", (*heads, -1, -1)), []
    for layer in range(layers):
        pasts = [g.input(f"{name}_{layer}", (*heads, -1, 4)) for name in ("keys", "values")]
        keys, values = (g.Concat(past, x, axis=len(heads)) for past in pasts)
        scores = g.AddFusion(g.MatMulFusion(x, keys, transpose_b=True), mask)
        x = g.MatMulFusion(g.Softmax(scores, axis=[-1]), values)
        presents += [keys, values]
    return g.build(x, *presents)
