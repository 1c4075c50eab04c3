"""Text for people: results on standard output, messages on standard error.

Styles show in a terminal only; click drops them from a pipe.
"""

import errno
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import click


def printable(text: str) -> str:
    """Escape control characters, so that a name from a file cannot steer the terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def explain(error: BaseException) -> str:
    """An error as a user should read it."""
    if isinstance(error, MemoryError):
        message = f"out of memory: {error}".removesuffix(": ")
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {_reason(error)}" if error.filename else error.strerror
    else:
        message = str(error)
    return "\n".join(map(printable, message.split("\n")))


def _reason(error: OSError) -> str | None:
    # Windows denies permission to open a folder as a file. Listing one that is really closed sets `winerror`.
    if sys.platform == "win32" and error.errno == errno.EACCES and not error.winerror and os.path.isdir(error.filename):
        return os.strerror(errno.EISDIR)
    return error.strerror


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def print_heading(text: str) -> None:
    click.secho(printable(text), bold=True)


def print_verdict(text: str, *, is_good: bool) -> None:
    color = None if os.environ.get("NO_COLOR") else "green" if is_good else "red"
    click.secho("\n".join(map(printable, text.split("\n"))), fg=color, bold=True)


def print_fields(*fields: tuple[str, str]) -> None:
    """Print values, aligned, each after its title."""
    width = max(len(title) for title, _ in fields)
    for title, value in fields:
        click.echo(f"{click.style(title.ljust(width), dim=True)}  {printable(value)}")


def bytes_text(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:,.1f} {' KMGT'[power]}iB" if power else counted(count, "byte")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def bar(fraction: float, width: int = 20) -> str:
    return "█" * round(fraction * width)


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    color: str | None = None
    right_aligned: bool = False


def print_table(columns: Sequence[Column], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned rows under their titles. A column with nothing in it is left out."""
    body = [[printable(str(cell)) for cell in row] for row in rows]
    shown = [
        _render_column(column, cells)
        for position, column in enumerate(columns)
        if any(cells := [row[position] for row in body])
    ]
    if shown:
        click.echo("\n".join("  ".join(line).rstrip() for line in zip(*shown, strict=True)))


def _render_column(column: Column, cells: list[str]) -> list[str]:
    width = max(map(_width, [column.title, *cells]))
    color = None if os.environ.get("NO_COLOR") else column.color

    def render(text: str, color: str | None = None, dim: bool | None = None) -> str:
        padding = " " * (width - _width(text))
        styled = click.style(text, fg=color, dim=dim) if text and (color or dim) else text
        return padding + styled if column.right_aligned else styled + padding

    return [render(column.title, dim=True), *(render(cell, color) for cell in cells)]


def _width(text: str) -> int:
    """In terminal cells: East Asian characters take two, and combining marks none."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)
