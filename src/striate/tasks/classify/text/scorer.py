"""From texts to a network's scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from striate.data.batching import Ragged, filled, sorted_batches
from striate.data.text_set import TextSet
from striate.models.characters import CharacterNetwork
from striate.models.kim import SentenceNetwork
from striate.training.backend import Backend
from striate.training.task import Forward

_CHUNK_TEXTS = 2**15  # held at once, and sorted by length
_CHUNK_CHARACTERS = _CHUNK_SCORES = 2**22
_BATCH_TOKENS = 2**15


def chunks(texts: Iterable[str], classes: int) -> Iterator[list[str]]:
    """The texts in runs that take bounded memory, scores included."""
    most = min(_CHUNK_TEXTS, _CHUNK_SCORES // classes)
    chunk, characters = [], 0
    for text in texts:
        chunk.append(text)
        characters += len(text)
        if len(chunk) == most or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def padded_for(network: nn.Module, backend: Backend, tokens: Ragged, indices: Tensor) -> Tensor:
    """A network that reads a fixed number of frames gains nothing from shorter batches."""
    least = network.frames if isinstance(network, CharacterNetwork) else 1
    return tokens.padded(indices, backend.steps, least)


@dataclass(frozen=True)
class TextScorer:
    network: nn.Module
    forward: Forward
    backend: Backend
    encode: Callable[[Sequence[str]], Ragged]
    batch_size: int
    classes: int

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> Tensor:
        tokens = self.encode(texts)
        batches = sorted_batches(tokens.lengths, self.batch_size)
        parts = [part for batch in batches for part in batch.split(self._size(tokens.lengths[batch[-1]]))]
        if isinstance(self.network, SentenceNetwork) and self.backend.device == "cpu":
            scores = self.network.look_up([tokens.padded(part) for part in parts])
        else:
            scores = torch.cat([self._forward(tokens, part) for part in parts])
        return scores[torch.cat(parts).argsort()]

    def over(self, samples: TextSet) -> Iterator[Tensor]:
        return map(self, chunks(samples.texts, self.classes))

    def _size(self, length: Tensor) -> int:
        """That of a batch of texts so long."""
        size = self.batch_size
        while size > 1 and size * length > _BATCH_TOKENS:
            size //= 2
        return size

    def _forward(self, tokens: Ragged, indices: Tensor) -> Tensor:
        count = len(indices)
        if self.backend.engine == "striate":
            indices = filled(indices, self._size(tokens.lengths[indices[-1]]))
        batch = padded_for(self.network, self.backend, tokens, indices)
        return self.forward(batch.to(self.backend.device))[:count].cpu()
