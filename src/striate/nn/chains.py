"""Scores of whole paths of tags: a linear-chain conditional random field.

A path scores the sum of its tags' own scores and of `transitions[previous, next]`. The last row and column of
`transitions` stand for the sentence's edges. `scores` is (sentences, length, tags), and `present` (sentences,
length) marks the words, of which a sentence has at least one, before its padding.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def path_loss(scores: Tensor, transitions: Tensor, tags: Tensor, present: Tensor) -> Tensor:
    """Minus the log of each given path's softmax probability among all paths."""
    return _log_partition(scores, transitions, present) - _path_score(scores, transitions, tags, present)


def viterbi(scores: Tensor, transitions: Tensor, present: Tensor) -> Tensor:
    """The tags of each sentence's best path. A transition of minus infinity is never taken."""
    arrivals = transitions[:-1, :-1].T.contiguous()  # a row for each tag, of the ways to reach it
    length = int(present.sum(1).max())
    here, bests = present[:, :length, None].unbind(1), [scores[:, 0] + transitions[-1, :-1]]
    for t in range(1, length):
        bests.append(torch.where(here[t], (bests[-1][:, None] + arrivals).amax(2) + scores[:, t], bests[-1]))
    # Only the best path's origins are looked for, which is quicker than keeping those of every tag.
    path = [(bests[-1] + transitions[:-1, -1]).argmax(1, keepdim=True)] * (scores.shape[1] - length + 1)
    for t in reversed(range(1, length)):
        origins = (bests[t - 1] + arrivals[path[-1][:, 0]]).argmax(1, keepdim=True)
        path.append(torch.where(here[t], origins, path[-1]))
    return torch.cat(path[::-1], 1)


def _path_score(scores: Tensor, transitions: Tensor, tags: Tensor, present: Tensor) -> Tensor:
    edge = scores.shape[2]
    path = F.pad(tags.where(present, edge), (1, 1), value=edge)
    moves = transitions[path[:, :-1], path[:, 1:]] * F.pad(present, (1, 0), value=True)
    return (scores.gather(2, tags[:, :, None])[:, :, 0] * present).sum(1) + moves.sum(1)


def _log_partition(scores: Tensor, transitions: Tensor, present: Tensor) -> Tensor:
    """The forward recursion, each step a product of matrices that are scaled to stay in range."""
    peaks = transitions[:-1, :-1].detach().amax(0)
    factors = (transitions[:-1, :-1] - peaks).double().exp()
    first, *rest = scores.double().unbind(1)
    totals = first + transitions[-1, :-1]
    for column, here in zip(rest, present[:, 1:, None].unbind(1), strict=True):
        peak = totals.detach().amax(1, keepdim=True)
        totals = torch.where(here, ((totals - peak).exp() @ factors).log() + (peak + peaks) + column, totals)
    return (totals + transitions[:-1, -1]).logsumexp(1).to(scores.dtype)
