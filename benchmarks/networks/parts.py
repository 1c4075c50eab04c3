"""What the networks' definitions share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Growth(NamedTuple):
    """Each call adds `step` to an axis of these inputs, or to their values where the axis is None."""

    step: int
    axes: dict[str, int | None]


class Network(NamedTuple):
    model: nn.Module
    inputs: dict[str, Tensor]
    open_axes: dict[str, dict[int, str]] | None = None  # Their names, by input and axis.
    opset: int = 14
    growth: Growth | None = None
    outputs: int = 1


class Pick(nn.Module):
    """Return one field of a transformers model's output."""

    def __init__(self, model: nn.Module, field: str) -> None:
        super().__init__()
        self.model, self.field = model, field

    def forward(self, *inputs: Tensor) -> Tensor:
        return getattr(self.model(*inputs), self.field)


def calibrated(model: nn.Module, sample: Tensor) -> Network:
    """Draw random weights, and set the batch norms' statistics so that activations keep a usual scale."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.4, 0.8)
            nn.init.uniform_(layer.bias, 0.3, 0.8)
            layer.reset_running_stats()
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, *sample.shape[1:]))
    return Network(model, {"input": sample})


def conv(
    source: int,
    target: int,
    kernel: int,
    activation: type[nn.Module],
    stride: int | tuple[int, int] = 1,
    groups: int = 1,
) -> nn.Module:
    convolution = nn.Conv2d(source, target, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(target), activation())


def image(size: int = 224) -> Tensor:
    return torch.randn(1, 3, size, size)
