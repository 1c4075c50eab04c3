"""Networks that find text and objects in images, with seeded random weights."""

import itertools

import torch
from parts import Growth, Network, calibrated, conv, image
from torch import Tensor, nn
from torch.nn import functional


def separable(source: int, target: int, stride: int | tuple[int, int] = 2) -> nn.Module:
    return nn.Sequential(conv(source, source, 3, nn.Hardswish, stride, source), conv(source, target, 1, nn.Hardswish))


def widening(model: nn.Module, sample: Tensor, step: int, axes: dict[int, str]) -> Network:
    """Opset 13, because the converter lacks HardSwish."""
    return calibrated(model, sample)._replace(open_axes={"input": axes}, opset=13, growth=Growth(step, {"input": 3}))


class Mixer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head = heads, width // heads
        self.qkv, self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).reshape(x.shape[0], -1, 3, self.heads, self.head).permute(2, 0, 3, 1, 4)
        weights = (q * self.head**-0.5 @ k.transpose(2, 3)).softmax(3)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class TextRecognizer(nn.Module):
    """Convolutions squeeze a line of text into columns, and attention mixes them. Each gets a score and a class."""

    def __init__(self) -> None:
        super().__init__()
        narrowing = (separable(width, 2 * width, (2, 1)) for width in (32, 64, 128))
        self.stem = nn.Sequential(conv(3, 16, 3, nn.Hardswish, 2), separable(16, 32, 1), *narrowing)
        self.neck = nn.Sequential(nn.AvgPool2d((3, 2)), conv(256, 120, 1, nn.SiLU))
        self.head = nn.Sequential(Mixer(120, 8), Mixer(120, 8), nn.LayerNorm(120), nn.Linear(120, 4000))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(self.neck(self.stem(x)).flatten(2).transpose(1, 2)).softmax(2).max(2))


def text_recognizer() -> Network:
    return widening(TextRecognizer(), torch.randn(1, 3, 48, 160), 8, {3: "width"})._replace(outputs=2)


class TextDetector(nn.Module):
    """The shape of DBNet: a feature pyramid, and a probability for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        widths = (8, 16, 24, 56, 160)
        self.stem = conv(3, 8, 3, nn.Hardswish, 2)
        self.stages = nn.ModuleList(separable(*pair) for pair in itertools.pairwise(widths))
        self.laterals = nn.ModuleList(conv(width, 96, 1, nn.Identity) for width in widths[1:])
        self.smoothers = nn.ModuleList(conv(96, 24, 3, nn.Identity) for _ in widths[1:])
        growing = (nn.ConvTranspose2d(24, 24, 2, 2), nn.BatchNorm2d(24), nn.ReLU(), nn.ConvTranspose2d(24, 1, 2, 2))
        self.head = nn.Sequential(conv(96, 24, 3, nn.ReLU), *growing, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        levels = [lateral(x := stage(x)) for stage, lateral in zip(self.stages, self.laterals, strict=True)]
        for index in (2, 1, 0):
            levels[index] = levels[index] + functional.interpolate(levels[index + 1], scale_factor=2.0)
        finest, *coarser = (smooth(level) for smooth, level in zip(self.smoothers, levels, strict=True))
        enlarged = (functional.interpolate(level, scale_factor=2.0**n) for n, level in enumerate(coarser, 1))
        return self.head(torch.cat([finest, *enlarged], 1))


def text_detector() -> Network:
    return widening(TextDetector(), image(160), 32, {2: "height", 3: "width"})


class Suppression(torch.autograd.Function):
    """Exports as ONNX's operator, whose rows are a batch, a class and a box."""

    @staticmethod
    def forward(context: object, boxes: Tensor, scores: Tensor) -> Tensor:
        return torch.zeros(5, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: torch.Graph, boxes: torch.Value, scores: torch.Value) -> torch.Value:
        limits = (graph.op("Constant", value_t=torch.tensor([limit])) for limit in (100, 0.5, 0.4))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)  # Per class: boxes, overlap, lowest score.


class SingleShot(nn.Module):
    """Six anchors a cell at three scales, and 20 classes. It returns the boxes that survive suppression."""

    def __init__(self) -> None:
        super().__init__()
        widths, anchors = (64, 96, 160, 256), 6 * (20**2 + 10**2 + 5**2)
        self.stem = nn.Sequential(conv(3, 16, 3, nn.Hardswish, 2), separable(16, 32), separable(32, 64))
        self.stages = nn.ModuleList(separable(*pair) for pair in itertools.pairwise(widths))
        self.heads = nn.ModuleList(nn.Conv2d(width, 6 * 25, 1) for width in widths[1:])
        self.centres, self.sizes = torch.rand(1, anchors, 2), 0.05 + 0.3 * torch.rand(1, anchors, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        maps = [head(x := stage(x)) for stage, head in zip(self.stages, self.heads, strict=True)]
        rows = torch.cat([level.permute(0, 2, 3, 1).reshape(1, -1, 25) for level in maps], 1)
        if self.training:  # Calibration uses a batch, and needs no boxes.
            return rows
        centres, sizes = self.centres + 0.1 * rows[..., :2] * self.sizes, (0.2 * rows[..., 2:4]).exp() * self.sizes
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 2)
        kept = Suppression.apply(boxes, rows[..., 4:].softmax(2)[..., 1:].transpose(1, 2))
        return boxes[0].index_select(0, kept[:, 2])


def ssd() -> Network:
    return calibrated(SingleShot(), image(320))._replace(opset=13)
