"""Report what `dotms.check` found."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from dotms_cli._summary import value_text
from dotms_cli._terminal import Column, counted, print_heading, print_table, print_verdict

if TYPE_CHECKING:
    from dotms import Findings, TensorValues


def print_findings(findings: "Findings") -> None:
    if large := findings.beyond_float16:
        print_heading(f"Values beyond float16's range (65504) are in {counted(len(large), 'tensor')}:")
        _print_values(large)
        click.echo()
    if culprit := findings.first_non_finite:
        print_heading("The run stopped at the last of these tensors:" if findings.operands else "The run stopped at:")
        _print_values([*findings.operands, culprit])
    else:
        verdict = "No node makes NaN or infinity" + ", and all values are within float16's range" * (not large)
        print_verdict(f"{verdict}.", is_good=True)
        click.echo()


def failure_text(culprit: "TensorValues") -> str:
    kinds = " and ".join(kind for kind, count in (("NaN", culprit.nans), ("infinity", culprit.infinities)) if count)
    if culprit.node is None:
        return f"input {culprit.name!r} holds {kinds}"
    return f"node {culprit.node!r} ({culprit.op}) makes {kinds}"


def _print_values(tensors: Iterable["TensorValues"]) -> None:
    figures = [Column(title, right_aligned=True) for title in ("elements", "min", "max")]
    counts = [Column(title, "red", right_aligned=True) for title in ("beyond float16", "NaN", "infinite")]
    rows = (
        (
            values.op or "",
            f"{values.size:,}",
            *("" if bound is None else value_text(bound) for bound in (values.minimum, values.maximum)),
            *(f"{count:,}" if count else "" for count in (values.beyond_float16, values.nans, values.infinities)),
            values.name or values.node or "(unnamed)",
        )
        for values in tensors
    )
    print_table([Column("operator"), *figures, *counts, Column("tensor")], rows)
