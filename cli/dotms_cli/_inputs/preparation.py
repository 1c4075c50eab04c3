"""The options that decide what array a file becomes."""

from dataclasses import dataclass
from typing import Literal

from dotms_cli._inputs.shapes import ShapeOption


@dataclass(frozen=True, slots=True)
class Preparation:
    shapes: tuple[ShapeOption, ...] = ()
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    channel_order: Literal["rgb", "bgr"] = "rgb"
    quantize: bool = False
