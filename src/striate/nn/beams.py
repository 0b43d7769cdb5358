"""Beam search over a network that writes one token at a time."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from .decoding import END, START, EncoderDecoder, Tensors

_FEWEST_COMPILED = 8  # sentences


class Step(nn.Module):
    """One token of decoding as a call with nothing but tensors, so that it can be compiled."""

    def __init__(self, network: EncoderDecoder) -> None:
        super().__init__()
        self.network = network

    def forward(self, previous: Tensor, position: Tensor, *tensors: Tensor) -> tuple[Tensor, Tensors]:
        """`tensors` are the memory and then the state."""
        count = self.network.memory_count
        return self.network.decode(tensors[:count], previous, tensors[count:], position)


@torch.no_grad()
def beam_search(
    network: EncoderDecoder,
    source: Tensor,
    limits: Tensor,
    width: int,
    step: Callable[..., tuple[Tensor, Tensors]] | None = None,
) -> list[list[int]]:
    """Each sentence's best translation of at most `limits` tokens, by mean log-probability a token.

    Of the `width` likeliest continuations at each step, those that end are candidates. A sentence leaves the
    batch once it has `width` candidates and no open hypothesis has a better mean so far.

    `step` is the network's `Step`, compiled. To show it few shapes, the batch shrinks by halves.
    """
    device = source.device
    answers: list[list[int]] = [[] for _ in source]
    memory = network.encode(source)
    state: Tensors = ()
    sentences = torch.arange(len(source), device=device)
    best, ended = torch.full(sentences.shape, -math.inf, device=device), torch.zeros_like(sentences)
    totals = torch.zeros(len(source), 1, device=device)  # (sentences, hypotheses)
    written = torch.full((len(source), 1), START, device=device)  # a row a hypothesis
    while len(sentences):
        length = written.shape[1]
        if step and state and len(sentences) >= _FEWEST_COMPILED:
            scores, state = step(written[:, -1:].contiguous(), torch.tensor(length - 1), *memory, *state)
        else:
            scores, state = network.decode(memory, written[:, -1:], state, length - 1)
        scores = scores.log_softmax(2).view(*totals.shape, -1) + totals[:, :, None]
        endings, scores = scores[:, :, END], scores[:, :, END + 1 :]
        first_rows = torch.arange(len(sentences), device=device) * totals.shape[1]
        totals, choices = scores.flatten(1).topk(min(width, scores[0].numel()))

        last = length > limits
        bar = torch.cat([totals, endings], 1).topk(totals.shape[1]).values[:, -1:]
        ends = (endings >= bar) | last[:, None]
        means, enders = (endings / length).where(ends, -math.inf).max(1)
        for i in (means > best).nonzero()[:, 0]:
            answers[sentences[i]] = written[first_rows[i] + enders[i], 1:].tolist()
        best, ended = best.maximum(means), ended + ends.sum(1)

        going = ~last & ((ended < width) | (totals[:, 0] / length > best))
        best, count = best.where(going, math.inf), int(going.sum())  # one that stays on changes no more
        if step and count >= _FEWEST_COMPILED:
            count = 1 << (count - 1).bit_length()
        kept = (~going).byte().argsort(stable=True)[:count].sort().values
        rows = (first_rows[:, None] + choices // scores.shape[2])[kept].flatten()
        tokens = choices[kept] % scores.shape[2] + END + 1
        written = torch.cat([written[rows], tokens.view(-1, 1)], 1)
        state = tuple(part.index_select(0, rows) for part in state)
        if len(kept) < len(sentences):
            sentences, limits, best, ended, totals, *rest = (
                part[kept] for part in (sentences, limits, best, ended, totals, *memory)
            )
            memory = tuple(rest)
    return answers
