"""Showing and explaining texts."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

import torch

from striate import explain
from striate.data.text_inputs import read_inputs
from striate.data.text_set import TextSet
from striate.errors import check_choice
from striate.explain.pictures import is_empty
from striate.report import Card, Marked, Section, Tile
from striate.tasks.classify.insight.lens import Explanation, Focus, Lens, check_count, shuffled, within
from striate.tasks.classify.text.model import TextClassifier

_MOST_WORDS = 256  # each costs a pass; a text with more different ones is taken in runs of words
_LONGEST_WORD = 24
_CANDIDATES, _PHRASES = 24, 5  # for a filter
_BATCH = 64
_CONTEXT = 16  # characters on each side of a phrase

type Span = tuple[int, int]


class TextLens(Lens[TextSet]):
    model: TextClassifier

    noun = "texts"
    evidence_is = "Orange words spoke for the answer, and blue ones against it."
    each_methods = ("words",)
    whole_methods = ("phrases",)

    def from_arguments(
        self, arguments: Sequence[str], text: Sequence[str] = (), sheet: str | None = None
    ) -> Any:
        return read_inputs(arguments, self.model.reading(arguments, text, sheet=sheet))

    def gather(self, inputs: Any, most: int | None) -> TextSet:
        texts = [answer.input for answer in islice(self.model.stream(inputs), most and most + 1)]
        check_count(len(texts), most)
        return TextSet.of(texts, texts, [()] * len(texts))

    def explain(
        self, samples: TextSet, place: int, into: Explanation, methods: Sequence[str], focus: Focus
    ) -> Explanation:
        text = samples.texts[place]
        words = _words(text, self._spans(text))
        # A word is taken out wherever it occurs, or its repeats would stand in for it.
        keys: Sequence[object] = [text[start:stop].casefold() for start, stop in words]
        if len(set(keys)) > _MOST_WORDS:
            keys = [number * _MOST_WORDS // len(words) for number in range(len(words))]
        groups: dict[object, list[int]] = {}
        for key, places in zip(keys, words.values(), strict=True):
            groups.setdefault(key, []).extend(places)
        falls = torch.zeros(0)
        if groups:
            tokens, target = self.model.encode([text])[0], self.model.classes.number(into.explained)
            falls = explain.deciding_words(
                self.model.network,
                tokens.to(self.device),
                target,
                words=list(groups.values()),
                measure=self.measure,
            ).cpu()
        by_key = dict(zip(groups, falls.tolist(), strict=True))
        weights = {span: by_key[key] for span, key in zip(words, keys, strict=True)}
        ranking = {text[start:stop].casefold(): weight for (start, stop), weight in weights.items()}
        return replace(
            into,
            maps={"words": falls},
            words=sorted(ranking.items(), key=lambda entry: -entry[1]),
            marked=_marked(text, weights),
            empty=["words"] * (not groups or is_empty(falls)),
        )

    def tiles(self, explanation: Explanation, brief: bool = False) -> list[Tile]:
        return [Tile("No word speaks for this answer" * bool(explanation.empty), texts=[explanation.marked])]

    def inside(self, samples: TextSet, methods: Sequence[str], focus: Focus) -> list[Section]:
        drawn, order = shuffled(len(samples))[: focus.most_samples], []
        for part in drawn.split(8 * _BATCH):  # like lengths together need little padding
            order += sorted(part.tolist(), key=lambda place: len(samples.texts[place]))
        batches = (self.inputs(samples, part) for part in torch.tensor(order).split(_BATCH))
        found = explain.strongest_phrases(self.model.network, within(focus.seconds, batches), _CANDIDATES)
        if focus.layer:
            check_choice("layer of filters", focus.layer, found)
        by_class: dict[str, list[tuple[float, float, str, str, list[explain.Phrase]]]] = {}
        for layer, filters in found.items():
            for number, phrases in enumerate(filters):
                if phrases and focus.layer in (None, layer) and focus.channel in (None, number):
                    labels = Counter(samples.labels[order[phrase.sample]] for phrase in phrases)
                    ((commonest, count),) = labels.most_common(1)
                    label, name = self.model.separator.join(commonest), f"Filter {number} of {layer}"
                    entry = count / len(phrases), phrases[0].response, label, name, phrases
                    by_class.setdefault(label, []).append(entry)
        # The filters that are most particular to a class, of each class in turn.
        rankings = [sorted(by_class[label], reverse=True) for label in sorted(by_class)]
        in_turn, cards = filter(None, chain(*zip_longest(*rankings))), []
        for share, _, label, name, phrases in islice(in_turn, focus.most_units):
            shown: dict[str, Marked] = {}
            for phrase in phrases:
                if len(shown) < _PHRASES:
                    excerpt = self._excerpt(samples.texts[order[phrase.sample]], phrase.tokens)
                    shown.setdefault(excerpt[1][0].casefold(), excerpt)
            cards.append(Card([Tile(texts=list(shown.values()))], label, f"{name} · {share:.0%} {label}"))
        text = (
            "Each filter slides along the text and looks for one kind of phrase. These are the phrases that "
            "excite it most, under the class that most of their texts have."
        )
        return [Section("What the filters look for", text, cards)] if cards else []

    def _spans(self, text: str) -> list[Span]:
        return self.model.tokenizer.spans(text, self.model.max_length)

    def _excerpt(self, text: str, tokens: slice) -> Marked:
        spans = self._spans(text)[tokens] or [(0, 0)]
        start, stop = spans[0][0], spans[-1][1]
        before = "…" * (start > _CONTEXT) + text[max(start - _CONTEXT, 0) : start]
        after = text[stop : stop + _CONTEXT] + "…" * (stop + _CONTEXT < len(text))
        return [(before, 0.0), (text[start:stop], 0.5), (after, 0.0)]


def _words(text: str, spans: Sequence[Span]) -> dict[Span, list[int]]:
    """Join the tokens that are pieces of one word. Gives each word's span, and the places of its tokens."""
    words: dict[Span, list[int]] = {}
    for place, (start, stop) in enumerate(spans):
        if not text[start:stop].strip():
            continue
        places = [place]
        if words:
            first, last = next(reversed(words))
            joined = (
                start == last
                and stop - first <= _LONGEST_WORD
                and all(map(_in_word, text[last - 1 : last + 1]))
            )
            if joined or start < last:
                start, stop, places = first, max(stop, last), [*words.popitem()[1], place]
        words[start, stop] = places
    return words


def _in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" and unicodedata.east_asian_width(character) != "W"


def _marked(text: str, weights: dict[Span, float]) -> Marked:
    """The text as far as the network has read, with the weights scaled to at most 1."""
    scale, pieces, end = max([1e-6, *map(abs, weights.values())]), [], 0
    for (start, stop), weight in weights.items():
        pieces += [(text[end:start], 0.0), (text[start:stop], weight / scale)]
        end = stop
    return [*pieces, ("…" * bool(text[end:].strip()), 0.0)]
