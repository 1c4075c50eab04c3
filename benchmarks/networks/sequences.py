"""Networks for speech and text."""

import torch
import transformers as hf
from parts import Network, Pick, calibrated, conv
from torch import Tensor, nn


def keyword_spotting() -> Network:
    """The DS-CNN shape: so small that the cost of a call shows."""
    layers = [nn.Conv2d(1, 64, (10, 4), 2, (5, 1)), nn.BatchNorm2d(64), nn.ReLU()]
    for _ in range(4):
        layers += [conv(64, 64, 3, nn.ReLU, groups=64), conv(64, 64, 1, nn.ReLU)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12), nn.Softmax(1)]
    return calibrated(nn.Sequential(*layers), torch.randn(1, 1, 49, 10))


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn, self.head = nn.LSTM(80, 256, 2), nn.Linear(256, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rnn(x)[0])


def lstm() -> Network:
    return Network(Tagger(), {"input": torch.randn(100, 1, 80)})


def whisper_tiny_encoder() -> Network:
    """Thirty seconds of speech: 1,500 positions."""
    encoder = hf.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager").encoder
    return Network(Pick(encoder, "last_hidden_state"), {"input": 0.5 * torch.randn(1, 80, 3000)})


class TextEncoder(nn.Module):
    """A BERT encoder with a plain additive mask, which exports to few operators."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.bert = hf.AutoModel.from_pretrained(name, attn_implementation="eager")

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        embed = self.bert.embeddings
        x = embed.word_embeddings(ids) + embed.position_embeddings.weight[: ids.shape[1]]
        x = embed.LayerNorm(x + embed.token_type_embeddings.weight[0])
        bias = (1.0 - mask[:, None, None, :].float()) * -10000.0
        return self.bert.encoder(x, attention_mask=bias).last_hidden_state


def text_network(model: nn.Module, length: int) -> Network:
    ids = torch.randint(1000, 20000, (1, length), dtype=torch.int32)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return Network(model, inputs, {name: {0: "batch", 1: "length"} for name in inputs})


def minilm() -> Network:
    return text_network(TextEncoder("sentence-transformers/all-MiniLM-L6-v2"), 128)


class DistilledEncoder(nn.Module):
    """DistilBERT with the square mask of transformers 4. That of version 5 needs operators that the converter lacks."""

    def __init__(self) -> None:
        super().__init__()
        self.bert = hf.AutoModel.from_pretrained("distilbert/distilbert-base-uncased", attn_implementation="eager")

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        batch, length = ids.shape
        hidden = 1.0 - mask[:, None, None, :].expand(batch, 1, length, length).float()
        bias = hidden.masked_fill(hidden.bool(), torch.finfo(torch.float32).min)
        return self.bert.transformer(self.bert.embeddings(ids), attention_mask=bias).last_hidden_state


def distilbert_short() -> Network:
    return text_network(DistilledEncoder(), 13)
