"""The names of a model's classes, from text or JSON."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import dotms
from dotms_cli._files import decode_lines
from dotms_cli._terminal import counted

Labels: TypeAlias = dict[int, str]
"""By class. A JSON map may leave classes out."""


def read_labels(path: Path) -> Labels:
    content = path.read_bytes()
    try:
        labels = _from_json(content) if path.suffix.lower() == ".json" else _from_text(content)
    except dotms.InputError as error:
        raise dotms.InputError(f"{path}: {error}") from None
    if not labels:
        raise dotms.InputError(f"{path}: it has no labels")
    return labels


def class_count(labels: Labels) -> int:
    return max(labels, default=-1) + 1


def require_fit(labels: Labels, counts: Collection[int]) -> None:
    """One label too many is often a background class, which would shift every name."""
    if labels and class_count(labels) not in counts:
        classes = " or ".join(f"{count:,}" for count in sorted(counts)) or "no"
        span = f" for classes {min(labels):,} to {max(labels):,}" if len(labels) != class_count(labels) else ""
        raise dotms.InputError(
            f"--labels has {counted(len(labels), 'label')}{span}, but the model has {classes} classes"
        )


def identify(index: int, labels: Labels) -> dict[str, object]:
    """The fields that name a class in a result."""
    return {"class": index} | ({"label": labels[index]} if index in labels else {})


def _from_text(content: bytes) -> Labels:
    return dict(enumerate(label for line in decode_lines(content) if (label := line.strip())))


def _from_json(content: bytes) -> Labels:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise dotms.InputError(f"it is not valid JSON: {error}") from None
    if isinstance(document, dict):
        document = document.get("id2label", document)  # As in a Hugging Face config.json.
    match document:
        case list():
            return dict(enumerate(map(_name, document)))
        case dict() if all(type(index) is int and index >= 0 for index in document.values()):
            labels = {index: name for name, index in document.items()}
        case dict() if all(re.fullmatch(r"[0-9]{1,18}", index) for index in document):
            labels = {int(index): _name(entry) for index, entry in document.items()}
        case _:
            raise dotms.InputError(
                'it must hold a list of names, or a map such as {"0": "cat"}, or one under "id2label"'
            )
    if len(labels) < len(document):
        raise dotms.InputError("it gives one class several names")
    return labels


def _name(entry: object) -> str:
    match entry:
        case str(name) | [str() | int(), str(name)]:  # ImageNet's index pairs a WordNet id with the name.
            return name
    raise dotms.InputError(f"{json.dumps(entry)[:40]} is neither a name nor an [id, name] pair")
