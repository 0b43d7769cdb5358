"""Kalchbrenner and Blunsom 2013, "Recurrent Continuous Translation Models": the first of their two.

The units are tanh where the paper's are sigmoids, and the source's vector is normalised. Tensors are
(sentences, length, width).
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._compile import _disable_dynamo  # the public form imports Dynamo at once, which takes a second
from torch.overrides import wrap_torch_function

from ..nn.decoding import PAD, EncoderDecoder, Position, Tensors
from .architecture import Recipe, TextArchitecture


class SentenceModel(nn.Module):
    """Narrow convolutions of widths 2, 3, 4..., each row with its own kernel, shrink a sentence to a vector.

    A sentence is done at the first layer as wide as what is left of it. What all the layers leave of a longer
    one (over 56 tokens, by default) is averaged.
    """

    def __init__(self, vocabulary: int, width: int, layers: int = 10) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.words.weight, std=0.3)
        self.layers = nn.ModuleList(
            nn.Conv1d(width, width, taps, groups=width, bias=False) for taps in range(2, layers + 2)
        )
        # Binomial kernels compose to a binomial window, so each row starts by hearing its own part of a
        # sentence, whatever the length. Random ones would hear next to nothing of the first and last words.
        place = (torch.arange(width, device="cpu").view(-1, 1, 1) + 0.5) / width
        kernel = torch.ones_like(place)
        for layer in self.layers:
            kernel = F.pad(kernel, (0, 1)).lerp(F.pad(kernel, (1, 0)), place)
            layer.get_parameter("weight").data.copy_(kernel)

    def forward(self, tokens: Tensor) -> Tensor:
        places = torch.arange(tokens.shape[1], device=tokens.device)
        left = (tokens != PAD).sum(1).view(-1, 1, 1)
        gates = [((places < left).float(), torch.zeros_like(left).float())]
        for reach in range(1, len(self.layers) + 1):
            done, left = left == 1, (left - reach).clamp(min=1)
            gates.append((((places < left) & ~done).float(), done.float()))
        x = self.words(tokens).transpose(1, 2) * gates[0][0]
        for reach, (layer, (computed, kept)) in enumerate(zip(self.layers, gates[1:], strict=True), 1):
            x = layer(F.pad(x, (0, reach))).tanh() * computed + x * kept
        return x.sum(2) / left[:, 0].to(x.dtype)


class RCTM(EncoderDecoder):
    """h = tanh(R h + I y + S e) for the last token y and the source's vector e, then a softmax."""

    memory_count = 1

    def __init__(
        self,
        source_vocabulary: int = 4096,
        target_vocabulary: int = 4096,
        width: int = 256,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.encoder = SentenceModel(source_vocabulary, width)
        self.context = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        nn.init.constant_(self.context[0].get_parameter("weight"), 0.3)  # lest it drown the last token
        self.words = nn.Embedding(target_vocabulary, width)
        self.inputs, self.recurrence = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.dropout, self.output = nn.Dropout(dropout), nn.Linear(width, target_vocabulary)

    def encode(self, source: Tensor) -> Tensors:
        return (self.context(self.encoder(source)),)

    def decode(
        self, memory: Tensors, previous: Tensor, state: Tensors = (), position: Position = 0
    ) -> tuple[Tensor, Tensors]:
        context = memory[0].repeat_interleave(previous.shape[0] // memory[0].shape[0], 0)
        inputs = self.inputs(self.dropout(self.words(previous))) + context[:, None]
        if torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export():
            hidden = _onnx_recurrence(inputs, self.recurrence.weight)
        else:
            recur = _hidden_recurrence if torch.compiler.is_dynamo_compiling() else _recurrence
            hidden = recur(inputs, self.recurrence.weight, *state)
        return self.output(self.dropout(hidden)), (hidden[:, -1],)


@wrap_torch_function(lambda *tensors: tensors)  # so that a trace keeps it as one call
def _recurrence(inputs: Tensor, weights: Tensor, last: Tensor | None = None) -> Tensor:
    hidden = []
    for column in inputs.unbind(1):
        hidden.append(last := (column if last is None else column.addmm(last, weights.T)).tanh())
    return torch.stack(hidden, 1)


_hidden_recurrence = _disable_dynamo(_recurrence)  # Dynamo would unroll it, afresh for every length


def _onnx_recurrence(inputs: Tensor, weights: Tensor) -> Tensor:
    sentences, length, width = inputs.shape
    arguments = inputs.transpose(0, 1), torch.eye(width)[None], weights[None]
    hidden = torch.onnx.ops.symbolic(
        "RNN", arguments, {"hidden_size": width}, dtype=inputs.dtype, shape=(length, 1, sentences, width)
    )
    return hidden[:, 0].transpose(0, 1)


ARCHITECTURES = {
    "rctm": TextArchitecture(
        "Kalchbrenner and Blunsom's translator: a convolutional encoder and a recurrent decoder",
        "translate",
        RCTM,
        (20, 20),
        (Recipe("adam", 3e-3, epochs=5, weight_decay=0.05, schedule="linear"),),
    )
}
