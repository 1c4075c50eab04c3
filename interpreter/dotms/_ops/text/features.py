"""Operators that look up or project the hashed features of a text."""

import math
from enum import IntEnum

import numpy as np

from dotms._ir.dims import is_negative
from dotms._ir.dtypes import FLOAT32, INT32, STRING, UINT8, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.registry import operator
from dotms._ops.rules import FLOATS, INTEGERS, require, require_kind, require_rank, same_dim, same_shape
from dotms._ops.text.fingerprint import fingerprint_ends

_MOST_BITS = 32
_BYTES_PER_HASH = 64  # The 64-bit temporaries that are alive at once.


@operator(v0="HashtableLookup")
class HashtableLookup(Operator):
    """The value of each query's key (empty or zero where there is none), and whether there was one."""

    def infer(self, queries: Fact, keys: Fact, values: Fact) -> tuple[Fact, Fact]:
        _check_table(queries, keys, values, "values")
        return values.like(shape=(*queries.shape, *values.shape[1:])), queries.like(dtype=UINT8)

    def run(self, queries: Array, keys: Array, values: Array) -> tuple[Array, Array]:
        hits, rows = _find(queries, keys)
        found = np.full((*queries.shape, *values.shape[1:]), b"" if values.dtype == STRING else 0, values.dtype)
        found[hits] = np.atleast_1d(values)[rows]
        return found, hits.astype(UINT8)


@operator(v0="CustomPredict")
class CustomPredict(Operator):
    """Each feature votes for its key's labels. The labels with the best mean weight, then -1, and those weights."""

    output_num: int = 0
    weight_threshold: float = 0.0

    def infer(self, features: Fact, keys: Fact, labels: Fact, weights: Fact) -> tuple[Fact, Fact]:
        _check_table(features, keys, labels, "labels")
        require_kind(labels, INTEGERS, "the labels")
        require_kind(weights, FLOATS, "the weights")
        same_shape(labels.shape, weights.shape, "the shapes of labels and weights")
        require(self.output_num >= 0, f"output_num must not be negative, but is {self.output_num}")
        return Fact(INT32, (self.output_num,)), Fact(FLOAT32, (self.output_num,))

    def run(self, features: Array, keys: Array, labels: Array, weights: Array) -> tuple[Array, Array]:
        labels, weights = np.atleast_1d(labels, weights)
        rows, votes = np.unique(_find(features, keys)[1], return_counts=True)
        candidates, groups = np.unique(labels[rows].ravel(), return_inverse=True)
        shares = (weights[rows].T * votes).T / features.size
        totals = np.bincount(groups, shares.ravel()).astype(FLOAT32)
        best = np.argsort(-totals, kind="stable")[: self.output_num]
        best = best[totals[best] >= self.weight_threshold]
        padding = (0, self.output_num - len(best))
        return np.pad(candidates[best].astype(INT32), padding, constant_values=-1), np.pad(totals[best], padding)


def _check_table(queries: Fact, keys: Fact, entries: Fact, role: str) -> None:
    require_kind(queries, INTEGERS)
    require_kind(keys, INTEGERS, "the keys")
    same_dim(keys.size, entries.shape[0] if entries.rank else 1, f"the numbers of keys and {role}")


def _find(queries: Array, keys: Array) -> tuple[Array, Array]:
    """Which queries are keys, and for each of those the position of the first equal key."""
    distinct, positions = np.unique(keys, return_index=True)
    hits = np.isin(queries, distinct)
    return hits, positions[np.searchsorted(distinct, queries[hits])]


class LshProjectionType(IntEnum):
    UNKNOWN = 0
    SPARSE = 1
    DENSE = 2


@operator(v0="LshProjection")
class LshProjection(Operator):
    """One bit per seed: the sign of the features' weighted hashes. SPARSE packs each row of bits into a number."""

    type: LshProjectionType = LshProjectionType.UNKNOWN

    def infer(self, seeds: Fact, features: Fact, weights: Fact | None = None) -> Fact:
        require(self.type != LshProjectionType.UNKNOWN, "type must be SPARSE or DENSE")
        require_kind(seeds, FLOATS, "the seeds")
        require_rank(seeds, 2, "the seeds")
        require_kind(features, INTEGERS, "the features")
        rows, bits = seeds.shape
        require(not is_negative(_MOST_BITS - bits), f"a row must have at most {_MOST_BITS} seeds, not {bits}")
        if weights is not None:
            require_kind(weights, FLOATS, "the weights")
            same_dim(features.size, weights.size, "the numbers of features and weights")
        return Fact(INT32, (rows if self.type == LshProjectionType.SPARSE else rows * bits,))

    def run(self, seeds: Array, features: Array, weights: Array | None = None) -> Array:
        low_halves = seeds.astype(FLOAT32).view(np.uint32).reshape(seeds.size, 1)
        words = low_halves | features.ravel().astype(np.uint64) << 32
        hashes = fingerprint_ends(words, words, 8).view(np.int64).astype(float)
        signs: Array = (hashes if weights is None else hashes * weights.ravel()).sum(axis=1) > 0
        if self.type == LshProjectionType.DENSE:
            return signs.astype(INT32)
        rows, bits = seeds.shape
        packed: Array = signs.reshape(rows, bits) @ 2 ** np.arange(bits)[::-1] + (np.arange(rows) << bits)
        return packed.astype(INT32)

    def scratch_bytes(self, seeds: Fact, features: Fact, weights: Fact | None = None) -> int:
        return math.prod(seeds.sizes + features.sizes) * _BYTES_PER_HASH
