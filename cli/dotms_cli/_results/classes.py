"""Read a classifier's scores as its best classes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from dotms_cli._results.labels import Labels, class_count, identify, require_fit
from dotms_cli._summary import value_text
from dotms_cli._tensors import Array
from dotms_cli._terminal import Column, bar, print_table

Ranking: TypeAlias = list[list[dict[str, Any]]]
"""For each row of scores, the best classes: index, score and perhaps label."""


def rank_outputs(outputs: Sequence[Array], count: int, labels: Labels) -> list[Ranking]:
    """One ranking per output, empty for one that holds no scores. Labels name the outputs that they fit."""
    tables = [_score_rows(output) for output in outputs]
    require_fit(labels, {scores.shape[1] for scores in tables if scores.size})
    named = class_count(labels)
    return [[_best(row, count, labels if len(row) == named else {}) for row in scores] for scores in tables]


def print_ranking(ranking: Ranking) -> None:
    scores = [entry["score"] for best in ranking for entry in best]
    are_probabilities = all(isinstance(score, float) and 0 <= score <= 1 for score in scores)
    columns = [Column("row", right_aligned=True), Column("class", right_aligned=True), Column("label")]
    rows = (
        (
            row if len(ranking) > 1 and entry is best[0] else "",
            entry["class"],
            entry.get("label", ""),
            f"{entry['score']:.4f}" if are_probabilities else value_text(entry["score"]),
            bar(entry["score"]) if are_probabilities else "",
        )
        for row, best in enumerate(ranking)
        for entry in best
    )
    print_table([*columns, Column("score", right_aligned=True), Column("", "green")], rows)


def print_legend(classes: Sequence[dict[str, Any]]) -> None:
    """The classes of a mask."""
    columns = [Column("class", right_aligned=True), Column("label"), Column("colour")]
    rows = ((c["class"], c.get("label", ""), c["color"], f"{c['share']:.1%}", bar(c["share"])) for c in classes)
    print_table([*columns, Column("pixels", right_aligned=True), Column("", "green")], rows)


def _score_rows(output: Array) -> Array:
    """Classes lie along the last axis, but [batch, classes, 1, 1] is common too."""
    if output.dtype.kind not in "fiu" or not output.ndim or not output.size:
        return np.empty((0, 0))
    while output.ndim > 2 and output.shape[-1] == 1:
        output = output[..., 0]
    return output.reshape(-1, output.shape[-1])


def _best(scores: Array, count: int, labels: Labels) -> list[dict[str, Any]]:
    order = np.argsort(-scores.astype(np.float64), kind="stable")[:count].tolist()  # NaN comes last.
    return [identify(i, labels) | {"score": scores[i].item()} for i in order]
