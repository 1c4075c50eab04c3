"""Strict JSON, which any parser reads."""

import json
import math

import click
import numpy as np


def print_json(document: object) -> None:
    """NumPy values are welcome. JSON has no NaN or infinity, so they become null."""
    click.echo(json.dumps(_plain(document), indent=2, allow_nan=False))


def _plain(value: object) -> object:
    match value:
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case _:
            return value
