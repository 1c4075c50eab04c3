"""Networks that generate text and speech, with seeded random weights."""

import torch
from parts import Growth, Network
from torch import Tensor, nn
from torch.nn import functional

WIDTH, LAYERS, HEADS, KEY_HEADS, HEAD, WORDS = 384, 8, 6, 2, 64, 8192


class RMSNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.5 + torch.rand(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(RMSNorm() for _ in range(2))
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, n * HEAD, bias=False) for n in (HEADS, KEY_HEADS, KEY_HEADS))
        self.out, self.down = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(1024, WIDTH, bias=False)
        self.gate, self.up = (nn.Linear(WIDTH, 1024, bias=False) for _ in range(2))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        new, h = x.shape[1], self.norms[0](x)
        q, k, v = (project(h).reshape(new, project.out_features // HEAD, HEAD).transpose(0, 1) for project in self.qkv)
        q, k = (y * cos + torch.cat([-y[..., HEAD // 2 :], y[..., : HEAD // 2]], 2) * sin for y in (q, k))
        present = [torch.cat(pair, 1) for pair in zip(past, (k, v), strict=True)]
        k, v = (y[:, None].expand(-1, HEADS // KEY_HEADS, -1, -1).reshape(HEADS, -1, HEAD) for y in present)
        weights = (q @ k.transpose(1, 2) * HEAD**-0.5 + mask).softmax(2)
        x = x + self.out((weights @ v).transpose(0, 1).reshape(1, new, WIDTH))
        h = self.norms[1](x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h)), *present


class Decoder(nn.Module):
    """The shape of Llama. The caches have rank 3, so that the converter leaves their layout alone."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm, self.head = nn.Embedding(WORDS, WIDTH), RMSNorm(), nn.Linear(WIDTH, WORDS, bias=False)
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(LAYERS))
        self.frequencies = (1e4 ** -(torch.arange(0, HEAD, 2) / HEAD)).repeat(2)

    def forward(self, ids: Tensor, positions: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        x, angles, present = self.embed(ids), positions[..., None].float() * self.frequencies, []
        cos, sin = angles.cos(), angles.sin()
        for index, layer in enumerate(self.layers):
            x, *pair = layer(x, cos, sin, mask, *past[2 * index : 2 * index + 2])
            present += pair
        return self.head(self.norm(x)[:, -1]), *present


def decoder() -> Network:
    """One token a call."""
    past, caches = 64, [f"past_{index}" for index in range(2 * LAYERS)]
    inputs = {"ids": torch.randint(WORDS, (1, 1), dtype=torch.int32), "positions": torch.tensor([[past]]).int()}
    inputs |= {"mask": torch.zeros(1, 1, past + 1)} | {name: torch.randn(KEY_HEADS, past, HEAD) for name in caches}
    axes = {"ids": {1: "new"}, "positions": {1: "new"}, "mask": {1: "new", 2: "total"}}
    axes |= {name: {1: "past"} for name in caches}
    growth = Growth(1, {"positions": None, "mask": 2} | dict.fromkeys(caches, 1))
    return Network(Decoder(), inputs, axes, growth=growth, outputs=1 + len(caches))


class DilatedBlock(nn.Module):
    def __init__(self, width: int, kernel: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv1d(width, width, kernel, 1, d * (kernel // 2), d) for d in dilations)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = x + layer(functional.leaky_relu(x, 0.1))
        return x


class Voice(nn.Module):
    """Predicts each phoneme's duration, repeats it for that many frames, and makes 64 samples of each frame."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.encode = nn.Embedding(64, 128), DilatedBlock(128, 5, (1, 1, 1))
        self.duration, layers = nn.Conv1d(128, 1, 3, padding=1), []
        for width in (64, 32):
            layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 16, 8, 4)]
            layers += [DilatedBlock(width, 3, (1, 3)), DilatedBlock(width, 7, (1, 3))]
        self.vocoder = nn.Sequential(*layers, nn.LeakyReLU(0.1), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())

    def forward(self, phonemes: Tensor) -> Tensor:
        x = self.encode(self.embed(phonemes).transpose(1, 2))
        durations = (6 * self.duration(x).sigmoid()).ceil().reshape(-1)
        ends, frames = durations.cumsum(0)[:, None], torch.arange(durations.sum().long()).float()
        alignment = (frames < ends).float() - (frames < ends - durations[:, None]).float()
        return self.vocoder(x @ alignment)


def speech_synthesis() -> Network:
    inputs = {"phonemes": torch.randint(64, (1, 24), dtype=torch.int32)}
    return Network(Voice(), inputs, {"phonemes": {1: "length"}}, growth=Growth(1, {"phonemes": 1}))
