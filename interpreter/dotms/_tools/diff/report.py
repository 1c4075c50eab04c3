"""What `dotms.diff` returns."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class LayerDiff:
    """One output of a node. A figure is None if it could not be measured."""

    node: str
    op: str
    tensor: str
    is_output: bool
    """Whether the tensor is an output of the model."""
    status: Literal["agrees", "departs", "unmatched"]
    """An unmatched layer was not compared."""
    note: str = ""
    """Why it is unmatched, or what else to know about the comparison."""
    reference: str | None = None
    """The name of the reference's tensor that it was compared with."""
    reference_nodes: tuple[str, ...] = ()
    """Those that lead to that tensor from the matched ones before it."""
    unmatched_before: tuple[str, ...] = ()
    """The model's nodes that lead here and were not compared. A departure may start in any of them."""
    max_error: float | None = None
    """The largest absolute difference in a whole run, so with all that earlier layers passed on."""
    cosine: float | None = None
    """The cosine similarity in a whole run."""
    own_error: float | None = None
    """The relative error of this layer alone, run on the reference's values."""
    tolerance: float | None = None
    """The largest `own_error` that agrees."""


@dataclass(frozen=True, slots=True)
class Diff:
    """The result of `dotms.diff`."""

    layers: tuple[LayerDiff, ...]
    """In running order."""
    notes: tuple[str, ...]
    """What was done to the inputs."""

    @property
    def first_departure(self) -> LayerDiff | None:
        """The first layer whose error is above its tolerance, or whose shape has changed, if any."""
        return next((layer for layer in self.layers if layer.status == "departs"), None)

    @property
    def worst_layer(self) -> LayerDiff | None:
        """The first layer with the largest own error: the one that loses most. None if none loses anything."""
        lossy = (layer for layer in self.layers if layer.own_error)
        return max(lossy, key=lambda layer: layer.own_error or 0, default=None)

    @property
    def matched(self) -> int:
        """How many of the layers were compared."""
        return sum(layer.status != "unmatched" for layer in self.layers)

    @property
    def agrees(self) -> bool:
        """Something was compared, and nothing departs."""
        return self.matched > 0 and self.first_departure is None
