"""The C core's structs and enums, read from its own list, and the laying out of parameters as words."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from dotms._core import engine
from dotms._native.views import View

JUMP = -1


class _Member(NamedTuple):
    name: str
    kind: str  # "*", "i64", "double" or a struct's name.
    length: int  # 0 unless it is an array.


_LINES = [line.split(" ", 2) for line in engine.DECLARATIONS.splitlines()]
_BODIES = {name: body for kind, name, body in _LINES if kind != "enum"}
KERNEL_NUMBERS = {name: i for i, name in enumerate(name for kind, name, _ in _LINES if kind == "kernel")} | {
    "Jump": JUMP
}
ENUMERATORS = {name: i for kind, _, body in _LINES if kind == "enum" for i, name in enumerate(body.split(", "))}


def lay_out(struct_name: str, fields: Mapping[str, Any]) -> tuple[list[Any], list[tuple[int, View]]]:
    """The words, and the position of each pointer that is not null.

    An enumerator is given by name, a struct as a mapping or a named tuple. What is left out is zero,
    except that an array at the very end has only the elements that are given.
    """
    last = _members(struct_name)[-1]
    unused = (last.length - len(fields[last.name])) * len(codes_of(last.kind)) if last.length else 0
    words: list[Any] = [0] * (len(codes_of(struct_name)) - unused)
    pointers: list[tuple[int, View]] = []
    _fill(struct_name, fields, 0, words, pointers)
    return words, pointers


def _fill(name: str, fields: Mapping[str, Any], base: int, words: list[Any], pointers: list[tuple[int, View]]) -> None:
    places = _places(name)
    for field, value in fields.items():
        at, kind, length = places[field]
        at += base
        if value is None:
            continue
        if kind == "*":
            pointers.append((at, value))
        elif kind in ("i64", "double"):
            if length:
                assert len(value) <= length
                words[at : at + len(value)] = value
            elif kind == "double":
                words[at] = float(value)
            else:
                words[at] = ENUMERATORS[value] if type(value) is str else value
        else:
            size = len(codes_of(kind))
            for element in value if length else [value]:
                if isinstance(element, tuple):
                    assert len(element) == size
                    words[at : at + size] = element
                else:
                    _fill(kind, element, at, words, pointers)
                at += size


def word_names(kind: str, path: str = "") -> Iterator[tuple[str, str]]:
    """The name and the kind of each word of a struct."""
    for name, inner, length in _members(kind):
        for full in [f"{path}{name}[{i}]" for i in range(length)] or [path + name]:
            yield from word_names(inner, f"{full}.") if inner in _BODIES else [(full, inner)]


@functools.cache
def _members(name: str) -> list[_Member]:
    members = []
    for declaration in filter(None, _BODIES[name].replace("const ", "").split(";")):
        kind, declarators = declaration.split(maxsplit=1)
        for star, field, length in re.findall(r"(\*?)(\w+)(?:\[(\d+)\])?", declarators):
            members.append(_Member(field, star or kind, int(length or 0)))
    return members


@functools.cache
def _places(name: str) -> dict[str, tuple[int, str, int]]:
    places, at = {}, 0
    for field, kind, length in _members(name):
        places[field] = (at, kind, length)
        at += len(codes_of(kind)) * (length or 1)
    return places


@functools.cache
def codes_of(kind: str) -> str:
    """Its words, in the letters of the `struct` module."""
    if kind not in _BODIES:
        return "d" if kind == "double" else "q"
    return "".join(codes_of(member.kind) * (member.length or 1) for member in _members(kind))
