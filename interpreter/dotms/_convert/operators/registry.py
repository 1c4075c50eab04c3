"""The translations, by the name of their ONNX operator.

A translation takes the emitter and the node's inputs, with None for one that is left out. Attributes come as keywords,
with their defaults filled in; one that the function does not name is refused unless it has its default. A function may
also name `opset`; `declared`, for the number of the node's outputs; and `outputs`, for those up to the last that has a
name. It returns a value or a tuple of them. A list is a sequence, and None an empty optional.
A float16 input comes as float32 and the result is rounded once, unless the operator is in `UNROUNDED`.
The first line of its docstring, if any, goes into the table of operators.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Translation = TypeVar("_Translation", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}

EXPANDED = [
    "Attention",
    "BlackmanWindow",
    "CausalConvWithState",
    "CenterCropPad",
    "GeGLU",
    "GroupedMatMul",
    "HammingWindow",
    "HannWindow",
    "LinearAttention",
    "LogCumSumExp",
    "MeanVarianceNormalization",
    "RotaryEmbedding",
    "SwiGLU",
]
"""These are translated through the definitions that ONNX gives them in terms of other operators."""

UNROUNDED = frozenset([
    "CastLike", "Compress", "Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather", "GatherElements",
    "GatherND", "Identity", "LinearAttention", "Loop", "Pad", "Reshape", "Scan", "Slice", "SpaceToDepth", "Split",
    "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where",
])  # fmt: skip
"""These take float16 as it is: they only pass elements on, or their definitions say where to round."""


class Body(NamedTuple):
    """An attribute that is a graph."""

    translate: Callable[..., list[Any]]
    """From its inputs to its outputs."""
    shapes: list[list[int]]
    """As its outputs are declared, with 0 for an open size."""


def translates(*names: str) -> Callable[[_Translation], _Translation]:
    def register(function: _Translation) -> _Translation:
        TRANSLATIONS.update(dict.fromkeys(names, function))
        return function

    return register
