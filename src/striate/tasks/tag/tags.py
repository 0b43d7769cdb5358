"""A tagger's tags, and the scoring of its answers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from striate.data.labels import Labels
from striate.data.spans import IOBES, OUTSIDE, find_spans, marks_span, prefixes_of, respell
from striate.errors import StriateError, check_range, listing

MAX_TAGS = 1000


@dataclass(frozen=True)
class Tags:
    """Tags that mark spans are learned in the IOBES scheme, and answered in the user's own `prefixes`."""

    names: tuple[str, ...]
    prefixes: str | None  # None for tags that stand alone, such as parts of speech

    def __post_init__(self) -> None:
        check_range("The number of tags", len(self.names), 2, MAX_TAGS)
        if self.prefixes and (len(self.prefixes) != len(IOBES) or not all(map(marks_span, self.names))):
            raise StriateError("its tags do not fit their scheme")

    @classmethod
    def of(cls, rows: Sequence[Labels]) -> Self:
        seen = {tag for row in rows for tag in row}
        if not all(map(marks_span, seen)) or not any(tag[0] in "BI" for tag in seen):
            return cls(tuple(sorted(seen)), None)
        kinds = sorted({tag[1:] for tag in seen - {OUTSIDE}})
        return cls((OUTSIDE, *(prefix + kind for kind in kinds for prefix in IOBES)), prefixes_of(seen))

    def check(self, rows: Sequence[Labels]) -> None:
        """Refuse tags of another sort than the model's. A kind that is merely new counts as missed."""
        seen = {tag for row in rows for tag in row}
        odd = {tag for tag in seen if not marks_span(tag)} if self.prefixes else seen - set(self.names)
        if odd and (self.prefixes or odd == seen):
            raise StriateError(
                f"These tags are unlike those in training: {listing(sorted(odd))}. Check --label."
            )

    def numbers(self, rows: Sequence[Labels]) -> list[list[int]]:
        number = {name: number for number, name in enumerate(self.names)}
        return [[number[tag] for tag in (respell(row, IOBES) if self.prefixes else row)] for row in rows]

    def spell(self, numbers: Sequence[int]) -> list[str]:
        return self._own([self.names[number] for number in numbers])

    def bars(self) -> Tensor:
        """To add to transitions: minus infinity where a span would be left open, or go on without a start."""
        names = [*self.names, OUTSIDE] if self.prefixes else [OUTSIDE] * (len(self.names) + 1)
        opened = [name[1:] if name[0] in "BI" else None for name in names]
        continued = [name[1:] if name[0] in "IE" else None for name in names]
        kinds = {kind: number for number, kind in enumerate(opened + continued)}
        before, after = (torch.tensor(list(map(kinds.__getitem__, side))) for side in (opened, continued))
        return torch.where(before[:, None] == after, 0.0, -math.inf)

    def measure(self, answers: Sequence[Sequence[str]], truths: Sequence[Labels]) -> dict[str, Any]:
        """The share of words tagged rightly and, for spans, the CoNLL scorer's precision, recall and F1."""
        self.check(truths)
        given, actual = self._marked(answers), self._marked(truths)
        rows = zip(answers, map(self._own, truths), strict=True)
        right = [answer == truth for row in rows for answer, truth in zip(*row, strict=True)]
        figures: dict[str, Any] = {
            "accuracy": sum(right) / len(right),
            "count": len(truths),
            "words": len(right),
        }
        hits, found, present = (
            Counter(kind for *_, kind in some) for some in (given & actual, given, actual)
        )
        if self.prefixes:
            figures |= _rates(hits.total(), found.total(), present.total())
        return figures | {
            "per_class": {
                kind: _rates(hits[kind], found[kind], present[kind]) | {"count": present[kind]}
                for kind in sorted(found | present)
            }
        }

    def _own(self, row: Sequence[str]) -> list[str]:
        return respell(row, self.prefixes) if self.prefixes else list(row)

    def _marked(self, rows: Sequence[Sequence[str]]) -> set[tuple[int, int, int, str]]:
        """Each span, or else each word: its sentence, start, stop and kind."""
        if not self.prefixes:
            return {(n, i, i + 1, tag) for n, row in enumerate(rows) for i, tag in enumerate(row)}
        return {(n, *span[:2], span.kind[1:]) for n, row in enumerate(rows) for span in find_spans(row)}


def _rates(hits: int, found: int, present: int) -> dict[str, float]:
    return {
        "f1": 2 * hits / max(found + present, 1),
        "precision": hits / max(found, 1),
        "recall": hits / max(present, 1),
    }
