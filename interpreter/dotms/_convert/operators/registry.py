"""The translations, by the name of their ONNX operator.

A translation takes the emitter and the node's inputs, with None for one that is left out. Attributes come as keywords,
with their defaults filled in; one that the function does not name is refused unless it has its default. A function may
also name `opset`; `declared`, for the number of the node's outputs; and `outputs`, for those up to the last that has a
name. It returns a value or a tuple of them. A list is a sequence.
The first line of its docstring, if any, goes into the table of operators.
"""

from collections.abc import Callable
from typing import Any, TypeVar

_Translation = TypeVar("_Translation", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}

EXPANDED = [
    "AffineGrid",
    "Attention",
    "BlackmanWindow",
    "CenterCropPad",
    "HammingWindow",
    "HannWindow",
    "MeanVarianceNormalization",
    "RotaryEmbedding",
]
"""These are translated through the definitions that ONNX gives them in terms of other operators."""


def translates(*names: str) -> Callable[[_Translation], _Translation]:
    def register(function: _Translation) -> _Translation:
        TRANSLATIONS.update(dict.fromkeys(names, function))
        return function

    return register
