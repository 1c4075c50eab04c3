"""Gather a run's inputs from `-i` and `--random`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

import dotms
from dotms_cli._inputs.random import random_inputs
from dotms_cli._inputs.reader import InputFile, InputReader
from dotms_cli._inputs.shapes import position_of
from dotms_cli._tensors import Array


@dataclass(frozen=True, slots=True)
class InputFiles:
    arguments: tuple[str, ...]
    random: bool

    def __bool__(self) -> bool:
        return bool(self.arguments) or self.random

    def paths(self, names: Sequence[str]) -> list[Path]:
        return [_split(argument, names)[1] for argument in self.arguments]

    def read(self, reader: InputReader) -> list[Array]:
        """One array per input, in the model's order."""
        return self.read_with_files(reader)[0]

    def read_with_files(self, reader: InputReader) -> tuple[list[Array], dict[int, InputFile]]:
        """Also the file that filled each position."""
        arrays: dict[int, Array] = {}
        sources: dict[int, InputFile] = {}
        files = [_split(argument, reader.names) for argument in self.arguments]
        for position, path in sorted(files, key=lambda file: file[0] is None):  # Named ones choose first.
            if position in arrays:
                raise click.UsageError(f"input {reader.names[position]!r} is given twice")
            free = [p for p in range(len(reader.names)) if p not in arrays and position in (None, p)]
            source = InputFile(path.name, path.read_bytes())
            try:
                filled = reader.read(source.name, source.content, free)
            except dotms.InputError as error:
                raise dotms.InputError(f"{path}: {error}") from None
            arrays |= filled
            sources |= dict.fromkeys(filled, source)
        if self.random:
            arrays |= random_inputs(reader, arrays)
        return reader.in_order(arrays), sources


def _split(argument: str, names: Sequence[str]) -> tuple[int | None, Path]:
    """The input that `[NAME=]FILE` names, and the file. Both names and paths may hold `=`."""
    if os.path.exists(argument):
        return None, Path(argument)
    cuts = [(argument[:at], argument[at + 1 :]) for at, character in enumerate(argument) if character == "="]
    likelihoods = [(name in names, os.path.exists(path)) for name, path in cuts]
    if not any(best := max(likelihoods, default=(False, False))):
        return None, Path(argument)
    name, path = cuts[likelihoods.index(best)]
    return position_of(name, names), Path(path)
