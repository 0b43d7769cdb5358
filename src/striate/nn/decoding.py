"""Networks that write one token at a time, and their loss."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

PAD, START, END = range(3)
type Tensors = tuple[Tensor, ...]
type Position = int | Tensor


class EncoderDecoder(nn.Module, ABC):
    """`forward` scores every next token of given translations; `decode` also goes on from a state."""

    memory_count: int  # of the tensors that `encode` gives

    @abstractmethod
    def encode(self, source: Tensor) -> Tensors:
        """What the decoder reads of padded tokens (sentences, length): tensors with a row a sentence."""

    @abstractmethod
    def decode(
        self, memory: Tensors, previous: Tensor, state: Tensors = (), position: Position = 0
    ) -> tuple[Tensor, Tensors]:
        """Scores (rows, length, vocabulary) of the token after each of `previous`, and each row's state.

        A sentence may have several rows, next to one another. `state` is that after `position` tokens.
        """

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        return self.decode(self.encode(source), previous)[0]


def text_losses(scores: Tensor, target: Tensor, smoothing: float = 0.0) -> Tensor:
    """The cross-entropy of each row of `target`, summed over its tokens."""
    return (_CrossEntropy.apply(scores, target[:, :, None], smoothing) * (target != PAD)).sum(1)


class _CrossEntropy(torch.autograd.Function):
    """With label smoothing, PyTorch's fills five tensors as large as the scores. This fills two."""

    @staticmethod
    def forward(context: Any, scores: Tensor, target: Tensor, smoothing: float) -> Tensor:
        logs, context.smoothing = scores.log_softmax(2), smoothing
        context.save_for_backward(logs, target)
        return -logs.gather(2, target)[:, :, 0].lerp(logs.mean(2), smoothing)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (logs, target), smoothing = context.saved_tensors, context.smoothing
        errors = logs.exp().sub_(smoothing / logs.shape[2]).scatter_(2, target, smoothing - 1, reduce="add")
        return errors.mul_(upstream[:, :, None]), None, None
