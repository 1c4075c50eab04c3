"""Matrix products, and the recurrent layers that are one node."""

from graphs.codes import F32, FAR, TYPE_CODES
from graphs.generator import need
from graphs.patterns.activations import activation, spelled_activation
from graphs.patterns.elementwise import with_constant, with_tensor
from graphs.patterns.norms import normalize
from graphs.themes import CHANNELS, GENERAL, MOVING, SEQUENCES, pattern

TABLE_ROWS = 140  # More than any length.


def with_epilogue(g, y):
    """Some of what a product or a convolution can absorb, in the order in which it can."""
    for step in (normalize, with_constant, with_tensor, activation, spelled_activation):
        y = (g.attempt(step, y) or y) if g.chance(0.25) else y
    return y


@pattern(GENERAL)
def linear(g, x, columns=None):
    depth = g.width(x)
    columns = columns or g.pick(depth, depth, *CHANNELS, 65, 96, 130)
    if g.chance(0.2):
        options = {"use_axis": g.chance(0.8), "axis": g.rank(x) - 1, "activation_type": g.fused()}
        return g.FullConnection(x, g.weights(columns, depth), *g.bias(columns), **options)
    flipped = g.chance()
    batch = [g.pick(size or 1, 1) for size in g.shape(x)[:-2]] if g.chance(0.12) else []
    w = g.weights(*batch, *((columns, depth) if flipped else (depth, columns)), depth=depth)
    return g.MatMulFusion(x, w, *g.bias(columns), transpose_b=flipped, activation_type=g.fused(0.15))


@pattern(SEQUENCES, weight=3)
def linear_block(g, x):
    return with_epilogue(g, linear(g, x))


@pattern(MOVING)
def product(g, x):
    need(g.rank(x) >= 2)
    if g.chance(0.25):
        need(rows := g.shape(x)[-2])
        return g.MatMulFusion(g.weights(g.pick(*CHANNELS), rows), x)
    a, b = g.chance(0.3), g.chance()
    y = g.partner(x, lambda p, q: len(q) >= 2 and p[-2 if a else -1] == q[-1 if b else -2])
    return g.MulFusion(g.MatMulFusion(x, y, transpose_a=a, transpose_b=b), 0.2)


@pattern(MOVING)
def sliced_weights(g, x):
    """Each length takes another slice of one constant, so that what was packed for the last does not hold."""
    table, length = g.constant(g.normal(TABLE_ROWS, g.width(x)) / 4), g.dim(x, -2)

    def rows():
        return g.one_of(
            lambda: g.cut(table, 0, 0, length),
            lambda: g.cut(table, 0, g.Neg(length), FAR),
            lambda: g.cut(table, 0, g.SubFusion(length, [1]), -FAR, -1),
            lambda: g.cut(table, 0, start := g.FloorMod(length, [5]), g.AddFusion(start, length)),
        )

    if g.chance(0.25):  # Only the offset changes.
        return g.MatMulFusion(x, g.cut(table, 0, length, g.AddFusion(length, [8])), transpose_b=True)
    y = g.MatMulFusion(x, keys := rows(), transpose_b=True)
    return g.MatMulFusion(g.Softmax(y, axis=[-1]), keys if g.chance() else rows()) if g.chance() else y


@pattern(SEQUENCES)
def custom_gru(g, x):
    depth, hidden = g.width(x, 3), g.pick(1, 4, 9, 16, 20)
    state = g.ConstantOfShape(g.sizes(g.dim(x, 0), hidden), data_type=TYPE_CODES[F32], value=[0.1])
    weights = [g.normal(3 * hidden, size) / F32.type(size**0.5) for size in (depth, hidden)]
    biases = g.normal(3 * hidden), g.normal(3 * hidden)
    return g.Transpose(g.Custom(g.Transpose(x, [1, 0, 2]), *weights, *biases, state, type="CustomGRU"), [1, 0, 2])


@pattern(SEQUENCES)
def recurrent_layer(g, x):
    depth, hidden, ways = g.width(x, 3), g.pick(1, 4, 9, 16, 20), g.pick(1, 2)
    op, gates, states = g.pick(("LSTM", 4, 2), ("GRU", 3, 1))
    state = g.ConstantOfShape(g.sizes(ways, g.dim(x, 0), hidden), data_type=TYPE_CODES[F32], value=[0.1])
    weights = [g.normal(ways, gates * hidden, size) / F32.type(size**0.5) for size in (depth, hidden)]
    inputs = g.Transpose(x, [1, 0, 2]), *weights, g.normal(ways, 2 * gates * hidden), *[state] * states
    if op == "LSTM" and g.chance(0.3):
        inputs = inputs[:4]
    y, *_ = g.add(op, *inputs, count=1 + states, bidirectional=ways == 2)
    return g.Reshape(g.Transpose(y, [2, 0, 1, 3]), [0, 0, ways * hidden])
