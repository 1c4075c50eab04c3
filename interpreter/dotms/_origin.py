"""Which release wrote a file, as far as its bytes tell."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Schema: TypeAlias = Literal["current", "v0"]


@dataclass(frozen=True, slots=True)
class Origin:
    schema: Schema
    has_1_0_layout: bool  # No identifier and no subgraphs: a few v0 defaults were different then.
    name: str
    version: str
    framework: int
