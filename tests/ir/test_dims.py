import itertools
import operator
import random

import pytest

from dotms._ir import dims

A, B, C = map(dims.named, "abc")
SAMPLES = [dict(zip("abc", sizes, strict=True)) for sizes in itertools.product((0, 1, 6), (0, 2, 7), (1, 3, 12))]
FUNCTIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)),
    (dims.minimum, min),
    (dims.maximum, max),
]


def random_dim(rng, depth):
    """A dimension, and what Python's integers make of it for each sample: None after a division by zero."""
    if not depth or rng.random() < 0.15:
        leaf = rng.choice([*"abc", rng.randint(-4, 8), rng.randint(1, 4)])
        return dims.named(leaf) if isinstance(leaf, str) else leaf, [sample.get(leaf, leaf) for sample in SAMPLES]
    symbolic, plain = rng.choice(FUNCTIONS)
    (a, lefts), (b, rights) = random_dim(rng, depth - 1), random_dim(rng, rng.randrange(depth))
    divides = plain in (operator.floordiv, operator.mod)
    if divides and b == 0:
        return a, lefts
    pairs = zip(lefts, rights, strict=True)
    return symbolic(a, b), [None if None in (x, y) or (divides and y == 0) else plain(x, y) for x, y in pairs]


@pytest.fixture(scope="module")
def cases():
    rng = random.Random(1)
    made = [random_dim(rng, rng.randint(1, 4)) for _ in range(600)]
    return [(dim, values) for dim, values in made if not dims.is_unknown(dim)]


def defined(*columns):
    return [row for row in zip(*columns, strict=True) if None not in row]


def test_substitution_agrees_with_integers(cases):
    assert len(cases) > 550
    for dim, values in cases:
        for sample, value in defined(SAMPLES, values)[::3]:
            assert dims.substitute(dim, sample) == value, (dim, sample)


def test_the_printed_text_is_python_with_the_same_value(cases):
    for dim, values in cases:
        code = compile(str(dims.display(dim)), "dim", "eval")
        for sample, value in defined(SAMPLES, values):
            assert eval(code, {}, sample) == value, (dim, sample)


def test_proofs_of_a_sign_are_sound(cases):
    proven = [(dim, values) for dim, values in cases if dims.is_nonnegative(dim)]
    assert len(proven) > 100
    for dim, values in proven:
        assert all(value >= 0 for (value,) in defined(values)), dim
    for dim, values in cases:
        assert not dims.is_negative(dim) or all(value < 0 for (value,) in defined(values)), dim


def test_proofs_of_equality_and_difference_are_sound(cases):
    for (a, lefts), (b, rights) in itertools.combinations(cases[:150], 2):
        if dims.differ(a, b):
            assert all(x != y for x, y in defined(lefts, rights)), (a, b)
        if a == b:
            assert hash(a) == hash(b)
            assert all(x == y for x, y in defined(lefts, rights)), (a, b)


def test_stretch_agrees_with_broadcasting():
    choices = [1, 3, A, B, C, 2 * A, dims.stretch(A, B), dims.minimum(A, B), dims.minimum(A, 3), dims.minimum(A, 1)]
    for a, b, sample in itertools.product(choices, choices, SAMPLES):
        x, y = dims.substitute(a, sample), dims.substitute(b, sample)
        could_run = dims.stretch(A, B) not in (a, b) or len({sample["a"], sample["b"]} - {1}) < 2
        if could_run and len({x, y} - {1}) < 2:
            assert dims.substitute(dims.stretch(a, b), sample) == (y if x == 1 else x), (a, b, sample)


@pytest.mark.parametrize(
    ("dim", "text"),
    [
        (A + B - A, "b"),
        (6 * A * B // (2 * B), "3*a"),
        ((A * A - 1) // (A + 1), "a-1"),
        ((4 * A + 3) % 2, "1"),
        (dims.ceil_divide(dims.ceil_divide(A, 2), 2), "(a+3)//4"),
        (dims.minimum(A, A + 1), "a"),
        (dims.maximum(A * B, 0), "a*b"),
        (dims.product([2, B, A]), "2*a*b"),
    ],
)
def test_simplifications(dim, text):
    assert str(dim) == text


def test_an_unknown_equals_only_itself_and_may_be_negative():
    size = dims.unknown()
    assert size + 1 - size == 1
    assert size != dims.unknown()
    assert not dims.differ(size, dims.unknown())
    assert not dims.is_nonnegative(size)
    assert dims.display(2 * size + A) is None
    assert dims.shape_text([A, size, 3]) == "[a, ?, 3]"


@pytest.mark.parametrize("question", [int, bool, range, lambda a: a < 1, lambda a: a >= B, lambda a: a // 0])
def test_a_question_without_an_answer_raises(question):
    with pytest.raises(dims.Undetermined):
        question(A)


def test_an_expression_that_keeps_growing_becomes_unknown():
    dim = A + B
    for _ in range(40):
        dim = dim * dim + C
        assert len(str(dim)) <= 300
    assert dims.is_unknown(dim)
