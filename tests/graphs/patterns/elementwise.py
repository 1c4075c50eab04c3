"""Element-wise arithmetic on floats, integers and booleans: single nodes, and long chains."""

import numpy as np

from graphs.codes import BOOL, F32, I32, SIGMOID, SIGN, SWISH, THRESHOLD_RELU
from graphs.patterns.activations import activated, activation
from graphs.themes import CHANNELS, ELEMENTWISE, GENERAL, pattern

COMPARISONS = ("Greater", "GreaterEqual", "Less", "LessEqual", "Equal", "NotEqual")


def binary(g, op, a, b, p_fused=0.15):
    return g.either_way(op, a, b, **({"activation_type": g.fused(p_fused)} if op.endswith("Fusion") else {}))


def above_zero(g, x):
    return g.AddFusion(g.add(g.pick("Abs", "Square"), x), 0.5)


@pattern(GENERAL, elementwise=5)
def unary(g, x):
    return g.one_of(
        lambda: g.add(g.pick("Abs", "Neg", "Square", "Erf", "ExpFusion"), x),
        lambda: g.add(g.pick("Sin", "Cos"), x),
        lambda: g.add(g.pick("Sqrt", "Rsqrt", "Reciprocal", "Log"), above_zero(g, x)),
        lambda: g.one_of(lambda: g.Log1p(g.Abs(x)), lambda: g.ExpFusion(x, base=g.pick(-1, 2), scale=0.5, shift=-1)),
        lambda: power(g, x),
    )


@pattern(ELEMENTWISE)
def power(g, x):
    return g.one_of(
        lambda: g.PowFusion(x, g.scalar(g.pick(2, 3, 1, 0, 4), x), scale=g.pick(1, 1, 2), shift=g.pick(0, 0, 1)),
        lambda: g.PowFusion(x, g.pick(2, 3), scale=1),
        lambda: g.PowFusion(above_zero(g, x), g.scalar(g.pick(0.5, -0.5, -1, 1.5, -2), x), scale=1),
        lambda: g.PowFusion(above_zero(g, x), g.Sin(g.twin(x)), scale=1),
        lambda: g.PowFusion(g.pick(2.0, 0.5), x, scale=1),
    )


@pattern(GENERAL, weight=2)
def with_constant(g, x):
    shape = [size or 1 for size in g.shape(x)]
    sizes = g.pick([], [1], shape[-1:], shape[-1:], [g.pick(size, 1) for size in shape], [1, *shape[-1:]], [1] * 4)
    if shape[-1:] == [1] and g.chance(0.3):
        sizes = [g.pick(*CHANNELS)]
    term = np.asarray(g.positive(*sizes) * g.numbers.choice([1, 1, -1], sizes), F32)
    op = g.pick(*["AddFusion", "MulFusion"] * 2, "SubFusion", "DivFusion", "Maximum", "BiasAdd")
    return g.add(op, x, term) if op in ("DivFusion", "BiasAdd") else binary(g, op, x, term)


@pattern(GENERAL, weight=2, growing=1)
def with_tensor(g, x):
    def broadcasts(a, b):
        return all(p == q or 1 in (p, q) for p, q in zip(a[::-1], b[::-1], strict=False))

    y = g.twin(x) if g.chance(0.6) else g.partner(x, broadcasts)
    op = g.pick(*["AddFusion"] * 5, "SubFusion", "MulFusion", "Maximum", "Minimum", "SquaredDifference", "AddN")
    return binary(g, op, x, y, p_fused=0.3)


@pattern(GENERAL)
def with_input(g, x):
    """A new input, whose sizes are sometimes 1 and broadcast."""
    return g.either_way(g.pick("AddFusion", "AddFusion", "MulFusion"), x, g.feed(*map(g.sometimes_one, g.form(x))))


@pattern(GENERAL)
def choose(g, x):
    condition = g.add(g.pick("Greater", "Less", "GreaterEqual"), x, g.pick(0.25, g.twin(x)))
    if g.chance(0.3):
        return g.MulFusion(x, g.cast(condition))
    return g.Where(condition, g.twin(x), g.pick(g.twin(x), 0.5))


@pattern(ELEMENTWISE)
def gate(g, x):
    if g.chance():
        return g.MulFusion(activated(g, x, g.pick(SWISH, SIGMOID)), g.twin(x))
    share = activated(g, g.twin(x), SIGMOID)
    return g.AddFusion(g.MulFusion(share, x), g.MulFusion(g.SubFusion(1.0, share), g.twin(x)))


def broadcast_input(g, x, **options):
    """An input that lacks some of the axes of `x`, and has 1 for others."""
    form = [g.usually(g.sometimes_one(entry), 1, p=0.6) for entry in g.form(x)]
    return g.feed(*form[g.usually(0, *range(len(form) + 1), p=0.6) :], **options)


@pattern(ELEMENTWISE, weight=3)
def chain(g, x):
    """Long, with small operands that broadcast, and with results that are read again much later or from outside."""
    known = [x]

    def operand():
        return g.one_of(lambda: g.pick(*known), lambda: g.pick(*known), lambda: unary(g, broadcast_input(g, x)))

    def combine(g, y):
        return binary(g, g.pick("AddFusion", "SubFusion", "MulFusion", "Maximum", "Minimum"), y, operand())

    def divide(g, y):
        return g.add(g.pick("DivFusion", "RealDiv"), y, above_zero(g, operand()))

    def select(g, y):
        return g.Where(truth(g, x), y, operand())

    for _ in range(g.pick(3, 6, 10, 24)):
        step = g.pick(combine, combine, combine, divide, select, unary, activation, with_constant)
        known += filter(None, [g.attempt(step, g.usually(known[-1], *known, p=0.8))])
    if g.chance(0.3):
        g.expose(g.pick(*known))
    return known[-1]


@pattern(ELEMENTWISE, weight=2)
def steps(g, x):
    """Functions with jumps."""
    exact, divisor = g.exact_like(x), g.pick(2.0, -0.5, 4.0)
    y = g.one_of(
        lambda: g.add(g.pick("Floor", "Ceil", "Round"), exact),
        lambda: g.add(g.pick("Floor", "Ceil", "Round"), exact),
        lambda: g.Activation(exact, activation_type=g.pick(SIGN, THRESHOLD_RELU), alpha=1.0),
        lambda: g.add(g.pick("FloorDiv", "FloorMod", "Mod"), exact, divisor),
        lambda: g.cast(g.cast(exact, g.pick(I32, BOOL))),
    )
    return g.either_way(g.pick("AddFusion", "MulFusion"), x, y)


def whole_numbers(g, x, depth=2):
    """An int32 expression that broadcasts against `x`."""
    if not depth:
        return g.one_of(
            lambda: g.SubFusion(broadcast_input(g, x, dtype=I32), 3),
            lambda: g.feed_like(x, I32),
            lambda: g.cast(g.exact_like(x), I32),
        )
    a = whole_numbers(g, x, depth - 1)

    def other():
        return g.pick(2, -3, 1) if g.chance() else g.pick(a, whole_numbers(g, x, 0))

    def divisor():
        return g.pick(2, -2, 3) if g.chance() else g.AddFusion(broadcast_input(g, x, dtype=I32), 1)

    return g.one_of(
        lambda: binary(g, g.pick("AddFusion", "SubFusion", "MulFusion"), a, other()),
        lambda: binary(g, g.pick("Maximum", "Minimum", "SquaredDifference"), a, other()),
        lambda: g.add(g.pick("DivFusion", "FloorDiv", "FloorMod", "Mod"), a, divisor()),
        lambda: g.add(g.pick("Abs", "Neg", "Square", "Floor", "LogicalNot"), a),
        lambda: g.one_of(lambda: g.Clip(a, -1, 2), lambda: g.PowFusion(a, g.pick(0, 2, 3), scale=1)),
        lambda: g.Where(truth(g, x, depth - 1), a, other()),
        lambda: g.AddFusion(a, g.cast(truth(g, x, depth - 1), I32)),
    )


def truth(g, x, depth=1):
    """A bool expression that broadcasts against `x`, and that rounding cannot change."""
    if not depth:
        return g.one_of(
            lambda: broadcast_input(g, x, dtype=BOOL),
            lambda: g.add(g.pick(*COMPARISONS), g.exact_like(x), g.pick(0.5, broadcast_input(g, x, is_exact=True))),
        )
    ops = ("LogicalAnd", "LogicalOr", "Equal", "NotEqual", "MulFusion", "Maximum")
    return g.one_of(
        lambda: truth(g, x, 0),
        lambda: g.LogicalNot(truth(g, x, depth - 1)),
        lambda: g.add(g.pick(*ops), truth(g, x, depth - 1), truth(g, x, 0)),
        lambda: g.add(g.pick(*COMPARISONS), whole_numbers(g, x, depth - 1), g.pick(0, 2)),
        lambda: g.cast(whole_numbers(g, x, depth - 1), BOOL),
    )


@pattern(ELEMENTWISE, weight=3)
def integer_chain(g, x):
    y = g.pick(whole_numbers, whole_numbers, truth)(g, x, g.between(1, 4))
    return g.either_way(g.pick("AddFusion", "MulFusion"), x, g.cast(g.expose(y) if g.chance() else y))
