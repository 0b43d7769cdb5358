"""Gehring et al. 2017, "Convolutional Sequence to Sequence Learning".

Layer norm after each residual sum stands in for the paper's weight norm and its factors of sqrt(1/2), and the
target embedding doubles as the output layer. Tensors are (sentences, length, width).
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn.decoding import PAD, EncoderDecoder, Position, Tensors
from .architecture import Recipe, TextArchitecture

POSITIONS = 256  # later tokens share the last one


class PlacedEmbedding(nn.Module):
    """A word's vector plus its position's."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(POSITIONS, width)
        self.scale = math.sqrt(width)
        nn.init.normal_(self.words.weight, std=0.7 / self.scale)
        nn.init.normal_(self.positions.weight, std=0.3 / self.scale)

    def forward(self, tokens: Tensor, first: Position = 0) -> Tensor:
        places = (first + torch.arange(tokens.shape[1], device=tokens.device)).clamp(max=POSITIONS - 1)
        return (self.words(tokens) + self.positions(places[None])) * self.scale


class GatedBlock(nn.Module):
    """x + A * sigmoid(B), where a convolution of x gives A and B. `padded` is x with its context."""

    def __init__(self, width: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, 2 * width, kernel)
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, padded: Tensor) -> Tensor:
        layer = self.convolution
        if self.training or torch.compiler.is_exporting() or x.shape[1] > 1:
            gated = F.glu(layer(padded), 1).transpose(1, 2)
        else:  # one column, as in decoding, which a dense layer computes three times as fast
            gated = F.glu(F.linear(padded.flatten(1), layer.weight.flatten(1), layer.bias))[:, None]
        return self.norm(x + self.dropout(gated))


class Attention(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query, self.context = nn.Linear(width, width), nn.Linear(width, width)
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, target: Tensor, keys: Tensor, values: Tensor, hidden: Tensor) -> Tensor:
        queries = (self.query(x) + target).reshape(keys.shape[0], -1, x.shape[2])  # by sentence
        weights = torch.baddbmm(hidden, queries, keys.transpose(1, 2), alpha=x.shape[2] ** -0.5).softmax(2)
        return self.norm(x + self.dropout(self.context(torch.bmm(weights, values).view(x.shape))))


class ConvS2S(EncoderDecoder):
    memory_count = 3

    def __init__(
        self,
        source_vocabulary: int = 4096,
        target_vocabulary: int = 4096,
        width: int = 256,
        encoder_blocks: int = 4,
        decoder_blocks: int = 3,
        kernel: int = 3,
        dropout: float = 0.15,
    ) -> None:
        super().__init__()
        self.source = PlacedEmbedding(source_vocabulary, width)
        self.target = PlacedEmbedding(target_vocabulary, width)
        self.encoder = nn.ModuleList(GatedBlock(width, kernel, dropout) for _ in range(encoder_blocks))
        self.decoder = nn.ModuleList(GatedBlock(width, kernel, dropout) for _ in range(decoder_blocks))
        self.attention = nn.ModuleList(Attention(width, dropout) for _ in range(decoder_blocks))
        self.bias = nn.Parameter(torch.zeros(target_vocabulary))
        self.dropout, self.reach = nn.Dropout(dropout), kernel - 1

    def encode(self, source: Tensor) -> Tensors:
        present = (source != PAD).to(self.bias.dtype)[:, :, None]
        hidden = present.log().transpose(1, 2)  # minus infinity, so that attention passes over padding
        x = embedded = self.dropout(self.source(source))
        for block in self.encoder:
            x = block(x, F.pad((x * present).transpose(1, 2), (self.reach // 2, (self.reach + 1) // 2)))
        return x, x + embedded, hidden

    def decode(
        self, memory: Tensors, previous: Tensor, state: Tensors = (), position: Position = 0
    ) -> tuple[Tensor, Tensors]:
        """The state is each block's last inputs, so a further token costs one column of each convolution."""
        x = embedded = self.dropout(self.target(previous, position))
        inputs = []
        for i, (block, attention) in enumerate(zip(self.decoder, self.attention, strict=True)):
            columns = x.transpose(1, 2)
            inputs.append(torch.cat([state[i], columns], 2) if state else F.pad(columns, (self.reach, 0)))
            x = attention(block(x, inputs[-1]), embedded, *memory)
        scores = F.linear(x, self.target.words.weight, self.bias)
        return scores, tuple(columns[:, :, -self.reach :] for columns in inputs)


ARCHITECTURES = {
    "convs2s": TextArchitecture(
        "Gehring's translator: gated convolutions, with attention in every decoder block",
        "translate",
        ConvS2S,
        (20, 20),
        (Recipe("adam", 2e-3, epochs=8, weight_decay=0.05, label_smoothing=0.1),),
    )
}
