"""A trained translator."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import batched, islice
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from striate.data.batching import COARSE, Ragged, sorted_batches
from striate.data.columns import Columns
from striate.data.corpus import Corpus
from striate.data.parallel import ParallelReader
from striate.data.sources import Data, held_out
from striate.data.subwords import Subwords
from striate.data.tables import Row
from striate.data.text_inputs import TextTable, is_table, read_inputs
from striate.errors import StriateError, check_range
from striate.models.convs2s import POSITIONS
from striate.nn.beams import Step, beam_search
from striate.nn.decoding import END, PAD, START, EncoderDecoder, text_losses
from striate.notices import showing_notices
from striate.tasks.corpus_model import Annotator, CorpusModel, random_pairs
from striate.tasks.model import Names
from striate.tasks.translate.sentences import Cutter
from striate.tasks.verdicts import counted
from striate.training.task import Forward

type Texts = str | os.PathLike[str] | Iterable[str]

BEAM, MOST_BEAM = 5, 100
MOST_TOKENS = POSITIONS - 1  # of a text, without its start and end
_CHUNK = 2048  # texts at a time: enough to sort into batches of like length
_HYPOTHESES = 320  # that are decoded together
_LARGE_JOB = 5000  # hypotheses, from which the engine repays its compiling
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana and Chinese


@dataclass(eq=False)
class Translator(CorpusModel):
    task, size_names = "translate", ("width",)

    source_words: Subwords = field(repr=False)
    target_words: Subwords = field(repr=False)
    longest: int  # tokens of a source in training
    stretch: float  # target tokens for each of the source's, in training
    abbreviations: frozenset[str] | None = field(repr=False)  # None: texts are not cut into sentences

    def predict(self, texts: Texts, beam: int = BEAM) -> list[str]:
        """Each text's translation, in order. A `Path` is read as the command line reads it."""
        return [translation for _, translation in self.stream(texts, beam)]

    def stream(self, texts: Texts, beam: int = BEAM) -> Iterator[tuple[str, str]]:
        """Each text with its translation, in bounded memory."""
        check_range("--beam", beam, 1, MOST_BEAM)
        if isinstance(texts, os.PathLike):
            texts = read_inputs([texts], self._source_columns([texts], None, None))
        elif isinstance(texts, str):
            texts = [texts]
        asked, step = 0, None
        for chunk in batched(texts, _CHUNK):
            if odd := [text for text in chunk if not isinstance(text, str)]:
                raise StriateError(f"Each text to translate must be a string, and {odd[0]!r:.50} is none.")
            pieces = list(map(self._cutter, chunk))
            asked += beam * sum(map(len, pieces))
            if not step and (backend := self.backend(asked >= _LARGE_JOB)).engine == "striate":
                step = backend.prepare(Step(self._placed()[0]))
            translations = iter(
                self._search([[*piece, END] for some in pieces for piece in some], beam, step)
            )
            for text, some in zip(chunk, pieces, strict=True):
                tokens = (token for piece in islice(translations, len(some)) for token in piece)
                yield text, self.target_words.decode(tokens)

    def answers(
        self, inputs: Sequence[str], beam: int = BEAM, text: Names = None, sheet: str | None = None
    ) -> Iterator[Sequence[object]]:
        yield "input", "translation"
        yield from self.stream(read_inputs(inputs, self._source_columns(inputs, text, sheet)), beam)

    def _annotator(
        self, file: Path, beam: int = BEAM, text: Names = None, sheet: str | None = None
    ) -> Annotator | None:
        if not is_table(str(file), columns := self._source_columns([file], text, sheet)):
            return None
        table = TextTable.open(file, columns)

        def answering(rows: Iterable[Row]) -> Iterator[Sequence[object]]:
            yield ["translation"]
            yield from (row[1:] for row in self.stream(map(table.text, rows), beam))

        return table, answering

    def _source_columns(self, inputs: Iterable[object], text: Names, sheet: str | None) -> Columns:
        return replace(self.reading(inputs, text, sheet=sheet), usual=Columns(text=self.columns.text[:1]))

    def evaluate(
        self,
        data: Data,
        *,
        beam: int = BEAM,
        source: str | None = None,
        target: str | None = None,
        sheet: str | None = None,
    ) -> dict[str, Any]:
        with showing_notices():
            samples = held_out(ParallelReader(source, target)(data, self.reading([data], sheet=sheet)))
        return self.measure(samples, beam)

    def measure(self, samples: Corpus, beam: int = BEAM) -> dict[str, Any]:
        """sacreBLEU's scores, from 0 to 100. It splits scripts without spaces into characters."""
        from sacrebleu import BLEU, CHRF

        translations, references = self.predict(samples.column(0), beam), samples.column(1)
        spaced = 2 * sum(bool(_UNSPACED.search(text)) for text in references) < len(references)
        bleu = partial(BLEU, force=True, tokenize="13a" if spaced else "char")
        metrics = {"bleu": bleu(), "bleu_lowercase": bleu(lowercase=True), "chrf": CHRF()}
        scores = {name: metric.corpus_score(translations, [references]) for name, metric in metrics.items()}
        log_likelihood, accuracy = self.foresight(*self.encode(samples))
        return {
            **{name: each.score for name, each in scores.items()},
            "perplexity": perplexity(log_likelihood),
            "accuracy": accuracy,
            "count": len(samples),
            "beam": beam,
            "signature": str(metrics["bleu"].get_signature()),
        }

    def verdict(self, results: Mapping[str, Any]) -> str:
        return (
            f"BLEU {results['bleu']:.1f} ({results['bleu_lowercase']:.1f} in lower case) and chrF "
            f"{results['chrf']:.1f} on {counted(results, 'text')}; perplexity {results['perplexity']:.2f}."
        )

    def encode(self, samples: Corpus) -> tuple[Ragged, Ragged]:
        """The sources, each with its end, and the targets, each with its start and end."""
        sources = [[*self.source_words.encode(text)[:MOST_TOKENS], END] for text in samples.column(0)]
        targets = [[START, *self.target_words.encode(text)[:MOST_TOKENS], END] for text in samples.column(1)]
        return Ragged.of(sources), Ragged.of(targets)

    @torch.no_grad()
    def foresight(self, sources: Ragged, targets: Ragged) -> tuple[float, float]:
        """Of each target token after those before it: the mean log-probability, and how often it leads."""
        (network, device), total, right = self._placed(), 0.0, 0
        for indices in sorted_batches(targets.lengths, 32):
            source, target = (part.padded(indices).to(device) for part in (sources, targets))
            scores, following = network(source, target[:, :-1]), target[:, 1:]
            total -= text_losses(scores, following).sum().item()
            is_likeliest = scores.gather(2, following[:, :, None])[:, :, 0] == scores.amax(2)
            right += int((is_likeliest & (following != PAD)).sum())
        count = int((targets.lengths - 1).sum())
        return total / count, right / count

    def header(self) -> dict[str, Any]:
        return super().header() | {
            "merges": [self.source_words.merges, self.target_words.merges],
            "longest": self.longest,
            "stretch": self.stretch,
            "abbreviations": None if self.abbreviations is None else sorted(self.abbreviations),
        }

    @classmethod
    def from_file(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Self:
        source, target = map(Subwords, header["merges"])
        abbreviations = header.get("abbreviations")
        check_range("The longest source", header["longest"], 1, MOST_TOKENS)
        check_range("The ratio of lengths", header["stretch"], 0, POSITIONS)
        return cls(
            *cls._network_of(header, tensors, len(source), len(target)),
            source,
            target,
            int(header["longest"]),
            header["stretch"],
            None if abbreviations is None else frozenset(abbreviations),
            **cls._fields_of(header),
        )

    def _export(self, path: Path) -> None:
        lengths = {"source": "source_length", "previous": "target_length"}
        examples = random_pairs(len(self.source_words), len(self.target_words))
        self._write_onnx(path, lengths, {"scores": torch.clone}, examples)

    @cached_property
    def _cutter(self) -> Cutter:
        return Cutter(self.source_words, self.longest, self.abbreviations)

    def _search(self, pieces: list[list[int]], beam: int, step: Forward | None) -> list[list[int]]:
        (network, device), sources, found = self._placed(), Ragged.of(pieces), dict[int, list[int]]()
        limits = (2 * self.stretch * sources.lengths + 10).long().clamp(max=MOST_TOKENS).to(device)
        for indices in sorted_batches(sources.lengths, _HYPOTHESES // beam) if pieces else ():
            source = sources.padded(indices, COARSE if step else None).to(device)
            answers = beam_search(network, source, limits[indices], beam, step)
            found.update(zip(indices.tolist(), answers, strict=True))
        return [found[index] for index in range(len(pieces))]

    def _placed(self) -> tuple[EncoderDecoder, str]:
        device = self.backend(large=False).device
        return cast(EncoderDecoder, self.network.to(device).eval()), device


def perplexity(log_likelihood: float) -> float:
    return math.exp(min(-log_likelihood, 700))  # which JSON can hold
