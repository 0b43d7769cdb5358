"""What classifying and ranking pairs have in common."""

import logging
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import tee
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from striate.data.batching import COARSE, Ragged, sorted_batches
from striate.data.corpus import Corpus, Strings, strings
from striate.data.folders import user_path
from striate.data.pairs import PairReader, PairTable, read_pair_inputs, read_pair_table
from striate.data.sources import Data, held_out
from striate.data.text_inputs import TextTable
from striate.data.tokenizer import Tokenizer
from striate.models.arc import ArcII, MatchingNetwork
from striate.notices import showing_notices
from striate.tasks.corpus_model import Annotator, CorpusModel, Output, random_pairs
from striate.tasks.model import Names
from striate.training.task import Forward

log = logging.getLogger(__name__)

MOST_TOKENS = 256  # of a text; ARC-II's cost is the product of two lengths
type Pairs = Iterable[Sequence[str]] | os.PathLike[str]  # or a table of them
_BATCH = 32


@dataclass(frozen=True)
class PairTokens:
    first: Ragged
    second: Ragged

    @property
    def lengths(self) -> Tensor:
        return self.first.lengths.maximum(self.second.lengths)

    def padded(
        self, indices: Tensor, steps: int | None = None, partners: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """These rows' first texts, and their second ones or those of `partners`, all of one length."""
        partners = indices if partners is None else partners
        first = self.first.padded(indices, steps, max(int(self.second.lengths[partners].max()), 1))
        return first, self.second.padded(partners, least=first.shape[1])


@dataclass(eq=False)
class Matcher(CorpusModel):
    task = "match"
    labelled: ClassVar[bool]

    tokenizer: Tokenizer = field(repr=False)

    def open(
        self, data: Data, *, text: Names = None, label: str | None = None, sheet: str | None = None
    ) -> Corpus:
        """The pairs that `evaluate` scores."""
        with showing_notices():
            columns = self.reading([data], text, label=label, sheet=sheet)
            return held_out(PairReader(self.labelled)(data, columns))

    def answers(
        self, inputs: Sequence[str], top: int = 1, text: Names = None, sheet: str | None = None
    ) -> Iterator[Sequence[object]]:
        asked, shown = tee(read_pair_inputs(inputs, self.reading(inputs, text, sheet=sheet)))
        rows = self._answers(asked, top)
        yield "first", "second", *next(rows)
        yield from ((*pair, *row) for row, pair in zip(rows, shown, strict=True))

    @abstractmethod
    def _answers(self, pairs: Pairs, top: int) -> Iterator[Sequence[object]]:
        """The headings of our own columns, and then each pair's cells."""

    def _annotator(self, file: Path, top: int = 1, text: Names = None, sheet: str | None = None) -> Annotator:
        pairs = PairTable.open(file, self.reading([file], text, sheet=sheet))
        table = TextTable(pairs.table, pairs.columns, pairs.is_headed(), pairs.names)
        return table, lambda rows: self._answers(map(pairs.pair, rows), top)

    def rate_scales(self) -> dict[nn.Parameter, float]:
        return cast(MatchingNetwork, self.network).rate_scales()

    def encode(self, pairs: Sequence[Strings]) -> PairTokens:
        return PairTokens(*(self.tokenizer.encode(side, MOST_TOKENS) for side in zip(*pairs, strict=True)))

    def header(self) -> dict[str, Any]:
        return super().header() | {"tokenizer": self.tokenizer.spec, "max_length": MOST_TOKENS}

    @classmethod
    def _parts_of(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], outputs: int
    ) -> tuple[nn.Module, str, dict[str, int], Tokenizer]:
        tokenizer = Tokenizer(header["tokenizer"])
        network = cls._network_of(header, tensors, tokenizer.size, outputs)
        return *network, tokenizer

    def affordable(self, steps: int | None) -> int | None:
        """ARC-II's maps are as wide as its texts are long, and the engine compiles for each width."""
        return COARSE if steps and isinstance(self.network, ArcII) else steps

    @torch.no_grad()
    def outputs(self, pairs: Sequence[Strings], forward: Forward) -> Tensor:
        """The network's scores, a row a pair."""
        tokens, device = self.encode(pairs), next(self.network.parameters()).device
        batches, steps = sorted_batches(tokens.lengths, _BATCH), self.affordable(self.steps(forward))
        scores = [
            forward(*(side.to(device) for side in tokens.padded(indices, steps))) for indices in batches
        ]
        return torch.cat(scores).cpu()[torch.cat(list(batches)).argsort()]

    def _scored(self, pairs: Pairs) -> Iterator[tuple[Sequence[Strings], Tensor]]:
        if isinstance(pairs, os.PathLike):
            pairs = read_pair_table(user_path(pairs), self.reading())
        checked = (strings(pair, str(number), 2) for number, pair in enumerate(pairs))
        for chunk, forward in self._chunks(checked):
            yield chunk, self.outputs(chunk, forward)

    def _export(self, path: Path) -> None:
        lengths = {name: f"{name}_length" for name in ("first", "second")}
        self._write_onnx(path, lengths, self._outputs(), random_pairs(*[self.tokenizer.size] * 2))

    def _outputs(self) -> dict[str, Output]:
        return {"scores": torch.clone}


def training_tokens(model: Matcher, pairs: Sequence[Strings]) -> PairTokens:
    tokens = model.encode(pairs)
    if cut := int((tokens.lengths == MOST_TOKENS).sum()):
        log.warning("Only a text's first %d tokens are read. %d training pairs reach that.", MOST_TOKENS, cut)
    return tokens
