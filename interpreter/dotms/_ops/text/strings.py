"""Operators that read text: they normalize sentences, cut them into grams and hash those."""

import re
from collections.abc import Iterator

import numpy as np

from dotms._errors import LimitError
from dotms._ir.dims import maximum, unknown
from dotms._ir.dtypes import FLOAT32, INT32, STRING, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.registry import operator
from dotms._ops.rules import STRINGS, require, require_kind
from dotms._ops.text.fingerprint import fingerprint

_MOST_GRAM_BYTES = 2**27  # The number of grams can be exponential in the number of words.
_BYTES_PER_STRING = 64  # What a string costs beyond its characters.

_FEATURE_BUCKETS = 1_000_000
_MARKERS = (b"<S>", b"<E>", b"<S> <E>")

_LONGEST_SENTENCE = 300
_EDGE_CHARACTERS = b" \t\n\v\f\r,:;-&'\""
_CONTRACTIONS = ((b"'ll", b"will"), (b"'nt", b"not"), (b"'re", b"are"), (b"'ve", b"have"), (b"n't", b"not"))
_REWRITES = (
    (rb'[.*()"]', b""),
    (rb"\s(?=(?:'t|'nt|n't|'d|'ll|'s|'m|'ve|'re)(?:[\s,;:/]|\Z))", b""),
    # Starting only where a word starts keeps these linear in its length.
    *((rb"(?<!\S)(\S+)" + suffix, rb"\1 " + word) for suffix, word in _CONTRACTIONS),
    (rb"i'm", b"i am"),
    (rb"\?+", b"?"),
    (rb"!+", b"!"),
    (rb"(?<=[^?!])([?!])", rb" \1 "),
    (rb"([?!])([?!])", rb"\1 \2"),
)


@operator(v0="CustomNormalize")
class CustomNormalize(Operator):
    """Lower the case, expand English contractions, tidy the punctuation, and mark each sentence's ends."""

    def infer(self, sentences: Fact) -> Fact:
        require_kind(sentences, STRINGS)
        return sentences.like()

    def run(self, sentences: Array) -> Array:
        return np.array([_normalize(sentence) for sentence in sentences.flat], STRING).reshape(sentences.shape)


def _normalize(sentence: bytes) -> bytes:
    text = sentence.lower().strip()
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return b"<S> %b <E>" % text.strip(_EDGE_CHARACTERS)[:_LONGEST_SENTENCE]


@operator(v0="SkipGram")
class SkipGram(Operator):
    """The first string's runs of `ngram_size` words, skipping up to `max_skip_size` between neighbours."""

    include_all_grams: bool = False  # Also the shorter runs, each after those that extend it.
    max_skip_size: int = 0
    ngram_size: int = 0

    def infer(self, sentences: Fact) -> Fact:
        require_kind(sentences, STRINGS)
        require(self.ngram_size > 0, f"ngram_size must be positive, but is {self.ngram_size}")
        require(self.max_skip_size >= 0, f"max_skip_size must not be negative, but is {self.max_skip_size}")
        return Fact(STRING, (unknown(),))

    def run(self, sentences: Array) -> Array:
        words = [word for word in next(sentences.flat, b"").split(b" ") if word]
        grams, spent = [], 0
        for positions in self._choices(len(words)):
            grams.append(b" ".join(map(words.__getitem__, positions)))
            spent += len(grams[-1]) + _BYTES_PER_STRING
            if spent > _MOST_GRAM_BYTES:
                raise LimitError(f"the grams of {len(words):,} words need more than {_MOST_GRAM_BYTES:,} bytes")
        return np.array(grams, STRING)

    def _choices(self, count: int) -> Iterator[list[int]]:
        """Each gram's word positions, depth first. Every step leads to a gram, so time follows the output's size."""
        shortest = 1 if self.include_all_grams else self.ngram_size
        chosen: list[int] = []
        candidate = 0
        while True:
            has_room = candidate + max(shortest - len(chosen), 1) <= count
            is_near = not chosen or candidate - chosen[-1] - 1 <= self.max_skip_size
            if has_room and is_near and len(chosen) < self.ngram_size:
                chosen.append(candidate)
                candidate += 1
            elif chosen:
                if len(chosen) >= shortest:
                    yield chosen
                candidate = chosen.pop() + 1
            else:
                return


@operator(v0="CustomExtractFeatures")
class CustomExtractFeatures(Operator):
    """Each gram's hash bucket and number of words. Both are 0 for a bare sentence marker, or if there are no grams."""

    def infer(self, grams: Fact) -> tuple[Fact, Fact]:
        require_kind(grams, STRINGS)
        shape = (maximum(grams.size, 1),)
        return Fact(INT32, shape), Fact(FLOAT32, shape)

    def run(self, grams: Array) -> tuple[Array, Array]:
        buckets, weights = np.zeros(grams.size or 1, INT32), np.zeros(grams.size or 1, FLOAT32)
        for position, gram in enumerate(grams.flat):
            if gram not in _MARKERS:
                buckets[position], weights[position] = fingerprint(gram) % _FEATURE_BUCKETS, gram.count(b" ") + 1
        return buckets, weights
