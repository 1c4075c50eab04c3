"""Summarise the arrays that a run returns."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from dotms_cli._tensors import Array, dtype_name, type_text
from dotms_cli._terminal import Column, print_table

_FIRST_VALUES = 6
_LONGEST_STRING = 40


def summarize(name: str, array: Array) -> dict[str, Any]:
    """The statistics are over the finite values, and absent if there are none."""
    first = array.flat[:_FIRST_VALUES].tolist()
    summary: dict[str, Any] = {"name": name, "dtype": dtype_name(array.dtype), "shape": array.shape}
    if array.dtype == object:
        return summary | {"first": _decoded(first)}
    finite = array[np.isfinite(array)]
    if finite.size:
        with np.errstate(all="ignore"):
            summary |= {"min": finite.min().item(), "max": finite.max().item(), "mean": finite.mean(dtype=np.float64)}
    return summary | {"non_finite": array.size - finite.size, "first": first}


def all_values(array: Array) -> object:
    """As nested lists, for JSON."""
    return _decoded(array.tolist()) if array.dtype == object else array


def _decoded(strings: Any) -> Any:
    return strings.decode(errors="backslashreplace") if isinstance(strings, bytes) else list(map(_decoded, strings))


def print_summaries(arrays: Iterable[tuple[str, Array]]) -> None:
    statistics = ("min", "max", "mean")
    columns = [Column("output"), Column("type", "cyan"), *(Column(title, right_aligned=True) for title in statistics)]
    rows = []
    for name, array in arrays:
        summary = summarize(name, array)
        figures = [value_text(summary[key]) if key in summary else "" for key in statistics]
        values = itertools.chain(map(value_text, summary["first"]), ["..."] * (array.size > _FIRST_VALUES))
        rows.append((name, type_text(array), *figures, summary.get("non_finite") or "", " ".join(values)))
    print_table([*columns, Column("NaN or inf", "red", right_aligned=True), Column("values")], rows)


def value_text(value: float | str) -> str:
    if isinstance(value, str):
        return repr(value[:_LONGEST_STRING]) + "..." * (len(value) > _LONGEST_STRING)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
