"""A trained tagger."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, chain, islice, tee
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from striate.data.batching import sorted_batches
from striate.data.corpus import Corpus, strings
from striate.data.sources import Data, held_out
from striate.data.spans import find_spans
from striate.data.tables import Row
from striate.data.tagged import open_tagged
from striate.data.text_inputs import TextTable, is_table
from striate.data.tokenizer import Tokenizer
from striate.data.word_tables import WordTable
from striate.models.collobert import MOST_WORDS
from striate.nn.chains import viterbi
from striate.notices import showing_notices
from striate.tasks.corpus_model import Annotator, CorpusModel, Output
from striate.tasks.model import Names
from striate.tasks.tag.inputs import Sentence, is_conll, read_sentences, word_table
from striate.tasks.tag.tags import Tags
from striate.tasks.tag.words import Features, Splitter
from striate.tasks.verdicts import counted
from striate.training.task import Forward

type Sentences = str | os.PathLike[str] | Iterable[Sentence]
_BATCH = 32


@dataclass(eq=False)
class Tagger(CorpusModel):
    task = "tag"

    tokenizer: Tokenizer = field(repr=False)
    splitter: Splitter = field(repr=False)
    tags: Tags = field(repr=False)

    def predict(self, sentences: Sentences) -> list[list[tuple[str, str]]]:
        """Each sentence's words, each with its tag. A `Path` is read as the command line reads it."""
        return list(self.stream(sentences))

    def stream(self, sentences: Sentences) -> Iterator[list[tuple[str, str]]]:
        """Like `predict`, in bounded memory."""
        if isinstance(sentences, os.PathLike):
            sentences = read_sentences(sentences, self.reading())
        elif isinstance(sentences, str):
            sentences = [sentences]
        split = (
            self.splitter(sentence) if isinstance(sentence, str) else strings(sentence, str(number))
            for number, sentence in enumerate(sentences)
        )
        for chunk, forward in self._chunks(split):
            for words, tags in zip(chunk, self._tag(chunk, forward), strict=True):
                yield list(zip(words, tags, strict=True))

    def answers(
        self, inputs: Sequence[str], text: Names = None, sheet: str | None = None
    ) -> Iterator[Sequence[object]]:
        yield "sentence", "word", "tag"
        columns = self.reading(inputs, text, sheet=sheet)
        sentences = chain.from_iterable(read_sentences(argument, columns) for argument in inputs)
        for number, tagged in enumerate(self.stream(sentences), 1):
            yield from ((number, *pair) for pair in tagged or [("", "")])

    def _annotator(self, file: Path, text: Names = None, sheet: str | None = None) -> Annotator | None:
        columns = self.reading([file], text, sheet=sheet)
        if source := word_table(file, columns):
            table = TextTable(source.table, [source.word_column], source.headed, source.names, spaced=True)
            return table, partial(self._of_words, source)
        if not is_table(str(file), columns) or is_conll(file):
            return None
        table = TextTable.open(file, replace(columns, usual=None))
        return table, lambda rows: self._of_texts(map(table.text, rows))

    def _of_words(self, source: WordTable, rows: Iterable[Row]) -> Iterator[Sequence[object]]:
        yield ["tag"]
        sentences, asked = tee(source.sentences(rows))
        for sentence, tagged in zip(sentences, self.stream(map(source.words, asked)), strict=True):
            tags = (tag for _, tag in tagged)
            yield from ([";".join(islice(tags, len(source.words([row]))))] for row in sentence)

    def _of_texts(self, texts: Iterable[str]) -> Iterator[Sequence[object]]:
        """Each text as word/TAG pairs and, where tags mark spans, as a list of those."""
        width, space = 2 if self.tags.prefixes else 1, "" if self.splitter.by_character else " "
        yield ["tagged", "spans"][:width]
        for tagged in self.stream(texts):
            words, tags = [word for word, _ in tagged], [tag for _, tag in tagged]
            spans = (
                f"{kind[1:]}: {space.join(words[start:stop])}".removeprefix(": ")
                for start, stop, kind in find_spans(tags)
            )
            yield [" ".join(map("/".join, tagged)), "; ".join(spans)][:width]

    def evaluate(
        self, data: Data, *, text: Names = None, label: str | None = None, sheet: str | None = None
    ) -> dict[str, Any]:
        with showing_notices():
            samples = held_out(open_tagged(data, self.reading([data], text, label=label, sheet=sheet)))
        return self.measure(samples, self.forward(len(samples)))

    def measure(self, samples: Corpus, forward: Forward) -> dict[str, Any]:
        return self.tags.measure(self._tag(samples.texts, forward), samples.labels)

    def verdict(self, results: Mapping[str, Any]) -> str:
        words = (
            f"{results['accuracy']:.2%} of the words in {counted(results, 'sentence')} are tagged rightly."
        )
        if "f1" not in results:
            return words
        return "F1 {f1:.2%}, precision {precision:.2%}, recall {recall:.2%}; ".format_map(results) + words

    def transitions(self) -> Tensor:
        learned = self.network.get_parameter("transitions").detach()
        return learned + self.tags.bars().to(learned.device)

    def header(self) -> dict[str, Any]:
        return super().header() | {
            "tokenizer": self.tokenizer.spec,
            "whole_words": sorted(self.splitter.whole),
            "by_character": self.splitter.by_character,
            "tags": self.tags.names,
            "prefixes": self.tags.prefixes,
        }

    @classmethod
    def from_file(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Self:
        tokenizer = Tokenizer(header["tokenizer"])
        tags = Tags(tuple(map(str, header["tags"])), str(header["prefixes"] or "") or None)
        splitter = Splitter(frozenset(header["whole_words"]), bool(header["by_character"]))
        network = cls._network_of(header, tensors, tokenizer.size, len(tags.names))
        return cls(*network, tokenizer, splitter, tags, **cls._fields_of(header))

    def _export(self, path: Path) -> None:
        words = list(islice(self.tokenizer.vocabulary, 40))
        features = Features.of([words * 3, words[:7], words[:1]], self.tokenizer)
        examples = [features.padded(torch.tensor(rows)) for rows in ([1, 2], [0, 1, 2])]
        examples.append(tuple(part[:1, :1] for part in examples[0]))
        transitions = self.transitions().cpu().clamp(min=-1e4)
        outputs: dict[str, Output] = {"scores": torch.clone, "transitions": lambda _: transitions.clone()}
        self._write_onnx(path, dict.fromkeys(("tokens", "suffixes", "shapes"), "length"), outputs, examples)

    @torch.no_grad()
    def _tag(self, sentences: Sequence[Sequence[str]], forward: Forward) -> list[list[str]]:
        """A sentence past the networks' limit is tagged in parts."""
        parts = [(n, part) for n, words in enumerate(sentences) for part in batched(words, MOST_WORDS)]
        features, transitions = Features.of([part for _, part in parts], self.tokenizer), self.transitions()
        paths: dict[int, list[int]] = {}
        for indices in sorted_batches(features.sentences.lengths, _BATCH) if parts else ():
            inputs = [part.to(transitions.device) for part in features.padded(indices, self.steps(forward))]
            best = viterbi(forward(*inputs), transitions, inputs[-1] > 0)
            paths.update(zip(indices.tolist(), best.tolist(), strict=True))
        rows: list[list[int]] = [[] for _ in sentences]
        for index, (n, part) in enumerate(parts):
            rows[n] += paths[index][: len(part)]
        return [self.tags.spell(row) for row in rows]
