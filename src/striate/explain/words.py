"""Networks over token numbers: the words that decided, and the phrases that each filter looks for."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..errors import StriateError
from ..models.kim import SentenceNetwork
from .patches import Leaders
from .probe import CONVOLUTIONS, Anatomy, Tap, borrowed, reading
from .scores import Forward, chosen_classes, measured, score_all

_PROBE_LENGTH = 120  # tokens; any filter fits on either side of the middle one


def deciding_words(
    model: nn.Module,
    tokens: Tensor,
    target: int | None = None,
    *,
    words: Sequence[Sequence[int]] | None = None,
    blank: int = 0,
    measure: str = "contrast",
) -> Tensor:
    """For each word of one text, the fall in `measure` when its tokens are replaced by `blank`.

    `words` lists each word's places in `tokens`. By default every token is a word.
    """
    if tokens.dim() != 1 or not len(tokens):
        raise StriateError(f"Give the tokens of one text, shaped (length,), not {tuple(tokens.shape)}.")
    words = [[place] for place in range(len(tokens))] if words is None else words
    gaps = [(), *words]

    def without(places: Sequence[int]) -> Tensor:
        return tokens.index_fill(0, torch.tensor(places, dtype=torch.int64, device=tokens.device), blank)

    with borrowed(model) as model:
        size = Anatomy(model, tokens[None]).batch_size
        batches = (torch.stack([*map(without, gaps[i : i + size])]) for i in range(0, len(gaps), size))
        forward: Forward = model
        if isinstance(model, SentenceNetwork) and tokens.is_cpu:  # the versions share nearly all their tokens
            forward = partial(_looked_up, model)
        scores = torch.cat([score_all(forward, batch, size) for batch in batches])
    values = measured(measure, scores, chosen_classes(scores[:1], target))
    return values[0] - values[1:]


def _looked_up(model: SentenceNetwork, batch: Tensor) -> Tensor:
    return model.look_up([batch])


class Phrase(NamedTuple):
    sample: int
    response: float
    tokens: slice


class _Window(NamedTuple):
    """Output p reads the tokens from p - `lead` on, counted from the end if the network reads backwards."""

    width: int
    lead: int
    backwards: bool

    def tokens(self, position: int, length: int) -> slice:
        start, stop = max(position - self.lead, 0), min(position - self.lead + self.width, length)
        return slice(length - stop, length - start) if self.backwards else slice(start, stop)


def strongest_phrases(
    model: nn.Module, texts: Tensor | Iterable[Tensor], count: int = 9, blank: int = 0
) -> dict[str, list[list[Phrase]]]:
    """For each filter of each convolution that reads the tokens' vectors, the phrases it answers most.

    `texts` is a batch of token numbers, padded on the right with `blank`, or any number of such batches.
    """
    batches = iter([texts] if isinstance(texts, Tensor) else texts)
    if (first := next(batches, None)) is None:
        raise StriateError("There are no texts to search.")
    probe = first.max().repeat(1, _PROBE_LENGTH)
    with borrowed(model) as model, torch.no_grad():
        taps = _convolutions(Anatomy(model, probe))
        if not taps:
            return {}
        with reading(model, taps) as read:
            windows = dict(_windows(read, taps, probe, blank))
        if not windows:
            return {}
        leaders = [Leaders(count) for _ in windows]
        lengths: list[int] = []
        with reading(model, list(windows)) as read:
            for batch in chain([first], batches):
                ends = ((batch != blank) * torch.arange(1, batch.shape[1] + 1).to(batch)).amax(1)
                lengths += ends.tolist()
                for maps, window, best in zip(read(batch), windows.values(), leaders, strict=True):
                    starts = (torch.arange(maps.shape[2]).to(batch) - window.lead).clamp(min=0)
                    best.update(maps.masked_fill(starts >= ends[:, None, None], -torch.inf))
    return {
        tap.name: [
            [Phrase(i, size, window.tokens(place, lengths[i])) for i, place, size in ranking if lengths[i]]
            for ranking in best.ranked()
        ]
        for (tap, window), best in zip(windows.items(), leaders, strict=True)
    }


def _convolutions(anatomy: Anatomy) -> list[Tap]:
    return [tap for tap in anatomy.taps if len(tap.shape) == 2 and isinstance(tap.module, CONVOLUTIONS)]


def _windows(
    read: Callable[[Tensor], list[Tensor]], taps: list[Tap], probe: Tensor, blank: int
) -> Iterable[tuple[Tap, _Window]]:
    """Blank a token, and then the next, and see which outputs change. That tells padding and direction."""
    middle, versions = _PROBE_LENGTH // 2, probe.repeat(3, 1)
    versions[1, middle] = versions[2, middle + 1] = blank
    for tap, maps in zip(taps, read(versions), strict=True):
        changes = (maps[1:] - maps[0]).abs().amax(1)
        this, following = ((change > 1e-4 * changes.max()).nonzero()[:, 0].tolist() for change in changes)
        width = tap.module.kernel_size[0]  # type: ignore[index]
        if len(this) == len(following) == width and abs(following[0] - this[0]) == 1:
            backwards = following[0] < this[0]
            place = _PROBE_LENGTH - 1 - middle if backwards else middle
            yield tap, _Window(len(this), this[-1] - place, backwards)
