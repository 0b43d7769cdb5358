"""The dynamic convolutional network of Kalchbrenner, Grefenstette and Blunsom (2014)."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import StriateError
from ..nn import KMaxPool1d, RowConv1d
from .architecture import Recipe, TextArchitecture
from .tokens import lengths_of, token_table

_FAR = 1e4  # beyond any response
_TIE = 1e-6  # taken off for each position, so that of equal responses the first wins


class Stage(nn.Module):
    """Wide convolution, folding, k-max pooling, bias and tanh, of texts that each have their own k."""

    def __init__(self, rows: int, inputs: int, outputs: int, width: int, top: int) -> None:
        super().__init__()
        self.conv, self.pool = RowConv1d(rows, inputs, outputs, width, fold=True), KMaxPool1d(top)
        self.bias = nn.Parameter(torch.zeros(self.conv.out_channels, 1))

    def masks(self, lengths: Tensor, longest: int, keep: Tensor, most: int) -> tuple[Tensor, Tensor]:
        """For texts that fill `lengths` of `longest` columns, and are to fill `keep` of `most`.

        All are pooled to `most` columns. One that keeps fewer is made to pick padding, which is then zeroed.
        """
        overhang = self.conv.kernel_size[0] - 1
        places, ends = torch.arange(longest + overhang, device=keep.device), lengths + overhang
        padding = torch.where(places < ends + most - keep, _FAR, -_FAR)
        shift = torch.where(places < ends, -_TIE * places, padding)
        return shift[:, None], (places[:most] < keep).float()[:, None]

    def forward(self, x: Tensor, shift: Tensor, kept: Tensor, most: int) -> Tensor:
        return torch.tanh(self.pool(self.conv(x) + shift, most) + self.bias) * kept


class DCNN(nn.Module):
    """Of a text of s tokens, layer l of L keeps max(`top`, ceil(s (L - l) / L)) columns."""

    def __init__(
        self,
        tokens: int = 15_448,
        classes: int = 2,
        dimension: int = 48,
        widths: Sequence[int] = (7, 5),
        layer_maps: Sequence[int] = (6, 14),
        top: int = 4,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        if len(widths) != len(layer_maps):
            raise StriateError(f"This network has {len(layer_maps)} layers, and needs a width for each.")
        if dimension % 2 ** len(widths):
            raise StriateError(f"Folding needs embeddings whose size is a multiple of {2 ** len(widths)}.")
        self.embedding, self.top = token_table(tokens, dimension), top
        self.embedding.weight.data *= 0.2  # a rare word's vector stays near its random start
        self.stages = nn.ModuleList(
            Stage(dimension >> depth, (1, *layer_maps)[depth], maps, width, top)
            for depth, (maps, width) in enumerate(zip(layer_maps, widths, strict=True))
        )
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear((dimension >> len(widths)) * layer_maps[-1] * top, classes)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens)

    def forward(self, tokens: Tensor, vectors: Tensor | None = None) -> Tensor:
        """`vectors` take the place of what `embed` makes of the tokens."""
        x = F.pad((self.embed(tokens) if vectors is None else vectors).transpose(1, 2), (0, self.top - 1))
        tokens, layers = F.pad(tokens, (0, self.top - 1)), len(self.stages)
        lengths = size = lengths_of(tokens).clamp(min=self.top)
        longest, plans = tokens.shape[1], []
        for above, stage in zip(range(layers - 1, -1, -1), self.stages, strict=True):
            keep = ((size * above + layers - 1) // layers).clamp(min=self.top)
            most = (
                cast(int, torch.sym_max((tokens.shape[1] * above + layers - 1) // layers, self.top))
                if above
                else self.top
            )
            plans.append((*cast(Stage, stage).masks(lengths, longest, keep, most), most))
            lengths, longest = keep, most
        for stage, plan in zip(self.stages, plans, strict=True):
            x = stage(x, *plan)
        return self.fc(self.dropout(x.flatten(1)))


_RECIPES = (Recipe(lr=1e-2, epochs=12, batch_size=32, label_smoothing=0.1, schedule="linear"),)

ARCHITECTURES = {
    "dcnn": TextArchitecture(
        "Kalchbrenner's dynamic network: two layers of per-row convolution, folding and k-max pooling",
        "classify-text",
        DCNN,
        recipes=_RECIPES,
        embeddings="random",
        adversarial=0.3,
    ),
    "dcnn-shallow": TextArchitecture(
        "The same with one layer, as published for questions",
        "classify-text",
        partial(DCNN, dimension=32, widths=(8,), layer_maps=(5,)),
        recipes=_RECIPES,
        embeddings="random",
        adversarial=0.3,
    ),
}
