"""Image networks. Those without published weights get seeded random ones."""

import torch
import transformers as hf
from parts import Network, Pick, calibrated, conv, image
from torch import Tensor, nn
from torch.nn import functional


def mobilenet_v2() -> Network:
    config = hf.MobileNetV2Config(num_labels=1000, tf_padding=False)
    return calibrated(Pick(hf.MobileNetV2ForImageClassification(config), "logits"), image())


def resnet50() -> Network:
    model = hf.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return Network(Pick(model, "logits"), {"input": image()})


def dinov2_small() -> Network:
    model = hf.Dinov2Model.from_pretrained("facebook/dinov2-small", attn_implementation="eager")
    positions = model.embeddings.interpolate_pos_encoding(torch.zeros(1, 257, 384), 224, 224).detach()
    model.embeddings.interpolate_pos_encoding = lambda *_: positions
    return Network(Pick(model, "last_hidden_state"), {"input": image()})


def regnet_y() -> Network:
    """The shape of RegNetY-400MF, whose convolutions have groups of 8 channels."""
    config = hf.RegNetConfig(hidden_sizes=[48, 104, 208, 440], depths=[1, 3, 6, 6], groups_width=8, num_labels=1000)
    return calibrated(Pick(hf.RegNetForImageClassification(config), "logits"), image())


def convnext_tiny() -> Network:
    config = hf.ConvNextConfig(num_labels=1000, layer_scale_init_value=0.3)
    model = hf.ConvNextForImageClassification(config)
    for name, scale in model.named_parameters():
        if "layer_scale" in name:
            nn.init.uniform_(scale, 0.1, 0.5)
    return calibrated(Pick(model, "logits"), image())


class SqueezeExcite(nn.Sequential):
    def __init__(self, width: int, narrow: int, activation: type[nn.Module], gate: type[nn.Module]) -> None:
        squeeze, excite = nn.Conv2d(width, narrow, 1), nn.Conv2d(narrow, width, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), squeeze, activation(), excite, gate())

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def inverted_block(
    widths: tuple[int, int, int], kernel: int, stride: int, activation: type[nn.Module], attention: nn.Module
) -> nn.Module:
    source, wide, target = widths
    block = Residual if stride == 1 and source == target else nn.Sequential
    return block(
        conv(source, wide, 1, activation) if wide != source else nn.Identity(),
        conv(wide, wide, kernel, activation, stride, groups=wide),
        attention,
        conv(wide, target, 1, nn.Identity),
    )


def efficientnet_b0() -> Network:
    stages = [  # Expansion, width, kernel, stride, blocks.
        (1, 16, 3, 1, 1), (6, 24, 3, 2, 2), (6, 40, 5, 2, 2), (6, 80, 3, 2, 3),
        (6, 112, 5, 1, 3), (6, 192, 5, 2, 4), (6, 320, 3, 1, 1),
    ]  # fmt: skip
    source, layers = 32, [conv(3, 32, 3, nn.SiLU, 2)]
    for expansion, target, kernel, first_stride, blocks in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            attention = SqueezeExcite(source * expansion, source // 4, nn.SiLU, nn.Sigmoid)
            layers.append(inverted_block((source, source * expansion, target), kernel, stride, nn.SiLU, attention))
            source = target
    layers += [conv(source, 1280, 1, nn.SiLU), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return calibrated(nn.Sequential(*layers), image())


def mobilenet_v3() -> Network:
    """The large variant."""
    blocks = [  # Expanded width, width, kernel, stride, squeezed width.
        (16, 16, 3, 1, 0), (64, 24, 3, 2, 0), (72, 24, 3, 1, 0), (72, 40, 5, 2, 24), (120, 40, 5, 1, 32),
        (120, 40, 5, 1, 32), (240, 80, 3, 2, 0), (200, 80, 3, 1, 0), (184, 80, 3, 1, 0), (184, 80, 3, 1, 0),
        (480, 112, 3, 1, 120), (672, 112, 3, 1, 168), (672, 160, 5, 2, 168), (960, 160, 5, 1, 240),
        (960, 160, 5, 1, 240),
    ]  # fmt: skip
    source, layers = 16, [conv(3, 16, 3, nn.Hardswish, 2)]
    for wide, target, kernel, stride, narrow in blocks:
        activation = nn.Hardswish if target >= 80 else nn.ReLU
        attention = SqueezeExcite(wide, narrow, nn.ReLU, nn.Hardsigmoid) if narrow else nn.Identity()
        layers.append(inverted_block((source, wide, target), kernel, stride, activation, attention))
        source = target
    layers += [conv(source, 960, 1, nn.Hardswish), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    layers += [nn.Linear(960, 1280), nn.Hardswish(), nn.Linear(1280, 1000)]
    return calibrated(nn.Sequential(*layers), image())._replace(opset=13)  # The converter lacks HardSwish.


class UNetLevel(nn.Module):
    """One resolution of a U-Net, around the coarser ones. `growths` says how each is enlarged again."""

    def __init__(self, source: int, width: int, growths: list[str]) -> None:
        super().__init__()
        self.down = self.pair(source, width)
        wide, (growth, *coarser) = 2 * width, growths
        self.inner = nn.Sequential(
            nn.MaxPool2d(2),
            UNetLevel(width, wide, coarser) if coarser else self.pair(width, wide),
            nn.ConvTranspose2d(wide, width, 2, 2)
            if growth == "transposed"
            else nn.Sequential(conv(wide, width, 1, nn.ReLU), nn.Upsample(scale_factor=2, mode=growth)),
        )
        self.up = self.pair(wide, width)

    @staticmethod
    def pair(source: int, target: int) -> nn.Module:
        return nn.Sequential(conv(source, target, 3, nn.ReLU), conv(target, target, 3, nn.ReLU))

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        return self.up(torch.cat([skip, self.inner(skip)], 1))


def unet() -> Network:
    body = UNetLevel(3, 16, ["transposed", "bilinear", "nearest", "transposed"])
    return calibrated(nn.Sequential(body, nn.Conv2d(16, 2, 1)), image(256))


class CrossStage(nn.Module):
    """Half of the channels pass through a chain of blocks, and every stage's result is kept."""

    def __init__(self, source: int, target: int, blocks: int, block: type[nn.Sequential] = nn.Sequential) -> None:
        super().__init__()
        self.half_width = half = target // 2
        self.first, self.last = conv(source, target, 1, nn.SiLU), conv((2 + blocks) * half, target, 1, nn.SiLU)
        self.blocks = nn.ModuleList(block(*(conv(half, half, 3, nn.SiLU) for _ in range(2))) for _ in range(blocks))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split(self.half_width, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """The shape of a nano YOLO: cross-stage backbone, pooling pyramid, two-way neck and heads at three scales."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, blocks: int) -> nn.Module:
            return nn.Sequential(conv(width // 2, width, 3, nn.SiLU, 2), CrossStage(width, width, blocks, Residual))

        def head(width: int) -> nn.Module:
            return nn.Sequential(conv(width, 80, 3, nn.SiLU), conv(80, 80, 3, nn.SiLU), nn.Conv2d(80, 84, 1))

        self.fine = nn.Sequential(conv(3, 16, 3, nn.SiLU, 2), stage(32, 1), stage(64, 2))
        self.middle, self.coarse = stage(128, 2), nn.Sequential(stage(256, 1), conv(256, 128, 1, nn.SiLU))
        self.pyramid = conv(512, 256, 1, nn.SiLU)
        self.neck = nn.ModuleList(CrossStage(*pair, 1) for pair in [(384, 128), (192, 64), (192, 128), (384, 256)])
        self.shrink = nn.ModuleList(conv(width, width, 3, nn.SiLU, 2) for width in (64, 128))
        self.heads = nn.ModuleList(head(width) for width in (64, 128, 256))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        pooled = [self.coarse(middle)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.pyramid(torch.cat(pooled, 1))
        middle = self.neck[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.neck[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.neck[2](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.neck[3](torch.cat([self.shrink[1](middle), coarse], 1))
        maps = [head(level).reshape(1, 84, -1) for head, level in zip(self.heads, (fine, middle, coarse), strict=True)]
        return torch.cat(maps, 2).sigmoid()


def yolo_nano() -> Network:
    return calibrated(Detector(), image(320))
