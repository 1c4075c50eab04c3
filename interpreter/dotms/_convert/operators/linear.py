"""Matrix products."""

import itertools
from collections.abc import Sequence
from typing import Any

from dotms._convert.emitter import Emitter, Size, Value, product
from dotms._convert.operators.registry import translates
from dotms._errors import UnsupportedError


@translates("MatMul")
def matmul(g: Emitter, a: Value, b: Value) -> Value:
    y: Value = g.MatMulFusion(a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b)
    return y.squeeze(*[-2] * (a.rank == 1), *[-1] * (b.rank == 1))


@translates("Gemm")
def gemm(
    g: Emitter, a: Value, b: Value, c: Value | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Any:
    if a.dtype.kind != "f" and (alpha, beta) != (1, 1):
        raise UnsupportedError("it scales integers")
    y = g.MatMulFusion(a, b, transpose_a=transA, transpose_b=transB)
    y = y if alpha == 1 else y * alpha
    return y if c is None or not beta else y + (c if beta == 1 else c * beta)


class _Term:
    """An operand of an Einsum, with a label for each axis."""

    def __init__(self, value: Value, labels: Sequence[str]) -> None:
        self.value, self.labels = value, list(labels)
        for label in set(labels):
            while self.labels.count(label) > 1:
                self._take_diagonal(label)

    def _take_diagonal(self, label: str) -> None:
        pair = [axis for axis, own in enumerate(self.labels) if own == label][:2]
        rest = [axis for axis in range(len(self.labels)) if axis not in pair]
        x, size = self.value.transpose(*rest, *pair), self.value.size(pair[0])
        self.value = x.reshape(*x.sizes()[:-2], size * size).take(x.g.range(size) * (size + 1), -1)
        self.labels = [*(self.labels[axis] for axis in rest), label]

    def keeping(self, needed: Sequence[str]) -> "_Term":
        summed = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return _Term(self.value.reduce("Sum", *summed, keeps=False), [own for own in self.labels if own in needed])

    def ordered(self, *groups: Sequence[str]) -> Value:
        return self.value.transpose(*map(self.labels.index, itertools.chain(*groups)))

    def sizes(self, labels: Sequence[str]) -> list[Size]:
        return [self.value.size(self.labels.index(label)) for label in labels]

    def matrices(self, batch: Sequence[str], rows: Sequence[str], columns: Sequence[str]) -> Value:
        sizes = *self.sizes(batch), product(self.sizes(rows)), product(self.sizes(columns))
        return self.ordered(batch, rows, columns).reshape(*sizes)


@translates("Einsum")
def einsum(g: Emitter, *operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_Term(x, _labels(text, x.rank)) for x, text in zip(operands, left.split(","), strict=True)]
    implied = max((sum(label.startswith(".") for label in term.labels) for term in terms), default=0)
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    result = _labels(right, len(right.replace("...", "")) + implied)
    done, *rest = terms
    while rest:
        following, *rest = rest
        needed = [*result, *(label for term in rest for label in term.labels)]
        done = _contracted(
            g, done.keeping([*needed, *following.labels]), following.keeping([*needed, *done.labels]), needed
        )
    return done.keeping(result).ordered(result)


def _labels(text: str, rank: int) -> list[str]:
    """The axes of an ellipsis are numbered from its end, as broadcasting pairs them."""
    before, ellipsis, after = text.partition("...")
    return [*before, *(f".{n}" for n in range(rank - len(before + after) if ellipsis else 0, 0, -1)), *after]


def _contracted(g: Emitter, a: _Term, b: _Term, needed: Sequence[str]) -> _Term:
    batch, summed = ([own for own in a.labels if own in b.labels and (own in needed) == kept] for kept in (True, False))
    rows, columns = ([own for own in one.labels if own not in other.labels] for one, other in ((a, b), (b, a)))
    y = g.MatMulFusion(a.matrices(batch, rows, summed), b.matrices(batch, summed, columns))
    return _Term(y.reshape(*y.sizes()[:-2], *a.sizes(rows), *b.sizes(columns)), [*batch, *rows, *columns])
