"""Read a classifier's scores as its best classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import dotms
from dotms_cli._files import decode_lines
from dotms_cli._summary import value_text
from dotms_cli._tensors import Array
from dotms_cli._terminal import Column, bar, counted, print_table

Ranking: TypeAlias = list[list[dict[str, Any]]]
"""For each row of scores, the best classes: index, score and perhaps label."""


def read_labels(path: Path) -> list[str]:
    try:
        labels = [label for line in decode_lines(path.read_bytes()) if (label := line.strip())]
    except dotms.InputError as error:
        raise dotms.InputError(f"{path}: {error}") from None
    if not labels:
        raise dotms.InputError(f"{path}: it has no labels")
    return labels


def rank_outputs(outputs: Sequence[Array], count: int, labels: Sequence[str]) -> list[Ranking]:
    """One ranking per output, empty for one that holds no scores. Labels name the outputs that they fit."""
    tables = [_score_rows(output) for output in outputs]
    sizes = {scores.shape[1] for scores in tables if scores.size}
    if labels and len(labels) not in sizes:  # Often a background class, which would shift every name.
        classes = " or ".join(f"{size:,}" for size in sorted(sizes)) or "no"
        raise dotms.InputError(f"--labels has {counted(len(labels), 'label')}, but the model has {classes} classes")
    return [[_best(row, count, labels if len(labels) == len(row) else ()) for row in scores] for scores in tables]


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


def _score_rows(output: Array) -> Array:
    """Classes lie along the last axis, but [batch, classes, 1, 1] is common too."""
    if output.dtype.kind not in "fiu" or not output.ndim or not output.size:
        return np.empty((0, 0))
    while output.ndim > 2 and output.shape[-1] == 1:
        output = output[..., 0]
    return output.reshape(-1, output.shape[-1])


def _best(scores: Array, count: int, labels: Sequence[str]) -> list[dict[str, Any]]:
    order = np.argsort(-scores.astype(np.float64), kind="stable")[:count].tolist()  # NaN comes last.
    return [{"class": i, "score": scores[i].item()} | ({"label": labels[i]} if labels else {}) for i in order]
