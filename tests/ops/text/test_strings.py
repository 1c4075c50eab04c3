import itertools

import numpy as np
import pytest

import dotms
from dotms._ops.text import strings
from support import assert_same, run_op

LAYOUTS = ["current", "1.0"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_normalize_keeps_the_shape(layout):
    got = run_op("CustomNormalize", [["I'm sure (it) doesn't!! OK."], [""]], layout=layout)
    assert_same(got, [["<S> i am sure it does not !  ok <E>"], ["<S>  <E>"]])


@pytest.mark.parametrize(
    ("sentence", "want"),
    [
        ("We 'll go, they\t've", "we will go, they have"),
        ("he 's/she 'd 'sun", "he's/she'd 'sun"),
        ("you're'll a'nt", "you are will a not"),
        ("a'lla'll", "a'lla will"),
        ("n't", "n't"),
        ("what??!!", "what ? !"),
        ("?!x", "? !x"),
        ("-- 'ÉA' &;", "Éa"),
        ("x" * 400, "x" * 300),
    ],
)
def test_normalize(sentence, want):
    assert_same(run_op("CustomNormalize", [sentence]), [f"<S> {want} <E>"])


@pytest.mark.parametrize("unit", [b"x", b"x'l", b" ", b"-"])
def test_normalize_copes_with_long_runs(unit):
    text = b"a" + unit * 100_000 + b"z"  # A pattern that backtracks would take minutes on this.
    assert strings.CustomNormalize().run(np.array([text], object))[0] == b"<S> " + text[:300] + b" <E>"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_shorter_grams_follow_their_extensions(layout):
    settings = {"ngram_size": 2, "max_skip_size": 1, "include_all_grams": True, "layout": layout}
    got = run_op("SkipGram", [" a b  c d", "ignored"], unknown="found sizes", **settings)
    assert_same(got, ["a b", "a c", "a", "b c", "b d", "b", "c d", "c", "d"])


@pytest.mark.parametrize(("size", "skip"), [(1, 0), (3, 0), (3, 1), (4, 2**62), (6, 1)])
def test_grams_are_the_combinations_with_short_gaps(size, skip):
    want = [
        " ".join(map(str, words))
        for words in itertools.combinations(range(6), size)
        if all(b - a - 1 <= skip for a, b in itertools.pairwise(words))
    ]
    assert_same(run_op("SkipGram", ["0 1 2 3 4 5"], ngram_size=size, max_skip_size=skip, unknown="found sizes"), want)


@pytest.mark.parametrize("sentences", [[""], ["  "], np.array([], object), ["a " * 99]])
def test_too_few_words_give_no_grams(sentences):
    assert_same(
        run_op("SkipGram", sentences, ngram_size=100, max_skip_size=100, unknown="found sizes"), np.array([], object)
    )


def test_an_explosion_of_grams_is_refused():
    with pytest.raises(dotms.LimitError, match="grams of 60 words"):
        run_op("SkipGram", [("x" * 1000 + " ") * 60], ngram_size=30, max_skip_size=30)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_features_are_buckets_and_word_counts(layout):
    grams = ["hello", "<S>", "<E>", "<S> <E>", "a  b "]
    buckets, weights = run_op("CustomExtractFeatures", grams, outputs=2, layout=layout)
    assert_same(buckets[:4], [800296, 0, 0, 0])
    assert_same(weights, [1.0, 0, 0, 0, 4])


def test_no_grams_give_one_blank_feature():
    buckets, weights = run_op("CustomExtractFeatures", np.array([], object), outputs=2)
    assert_same(buckets, [0])
    assert_same(weights, [0.0])


@pytest.mark.parametrize(
    ("primitive", "argument", "attributes", "message"),
    [
        ("CustomNormalize", [1], {}, "must be string"),
        ("SkipGram", ["a"], {}, "ngram_size must be positive"),
        ("SkipGram", ["a"], {"ngram_size": 1, "max_skip_size": -1}, "must not be negative"),
    ],
)
def test_errors(primitive, argument, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, argument, **attributes)
