"""The options that decide what array a file becomes."""

from dataclasses import dataclass, field, fields
from typing import Literal

from dotms_cli._inputs.shapes import ShapeOption


@dataclass(frozen=True, slots=True)
class Preparation:
    shapes: tuple[ShapeOption, ...] = ()
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    channel_order: Literal["rgb", "bgr"] = "rgb"
    quantize: bool = False
    fit: Literal["stretch", "crop", "letterbox"] = field(default="stretch", repr=False)
    crop_ratio: float = field(default=0.875, repr=False)
    fill: int = field(default=0, repr=False)
    sample_rate: int | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        """A batch's results are stamped with this. So that they stay valid, a new option shows only if it is set."""
        shown = (option.name for option in fields(self) if option.repr or getattr(self, option.name) != option.default)
        return f"Preparation({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
