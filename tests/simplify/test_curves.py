"""The algebra of curves, against the same expressions on numbers."""

import bisect
import operator

import numpy as np

from dotms._simplify.curves import Curve, TooComplex, X, constant

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (Curve.maximum, np.maximum),
    (Curve.minimum, np.minimum),
]
POINTS = np.linspace(-12, 12, 193)


def value_at(curve, x):
    return sum(factor * x**power for (power, _), factor in curve.pieces[bisect.bisect(curve.knots, x)].items())


def test_random_expressions_keep_their_values():
    rng, most_knots = np.random.default_rng(0), 0
    for _ in range(150):
        pool = [(X, POINTS)] * 3 + [(constant(c), np.full_like(POINTS, c)) for c in rng.integers(-4, 5, 3) / 2]
        for _ in range(10):
            on_curves, on_numbers = OPERATIONS[rng.integers(len(OPERATIONS))]
            (a, a_values), (b, b_values) = (pool[i] for i in rng.integers(len(pool), size=2))
            try:
                curve = on_curves(a, b)
            except TooComplex:
                continue
            pool.append((curve, on_numbers(a_values, b_values)))
            np.testing.assert_allclose([value_at(curve, x) for x in POINTS], pool[-1][1], atol=1e-9)
            most_knots = max(most_knots, len(curve.knots))
    assert most_knots >= 3


def test_special_functions_match_only_with_the_same_argument():
    assert (X * 2).through("erf").matches((X + X).through("erf"))
    assert not (X * 2).through("erf").matches((X * 2.001).through("erf"))
    assert not X.through("erf").matches(X.through("TANH"))
