"""What a page can hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL.Image import Image

from ..models import Layer
from .charts import Chart

type Marked = Sequence[tuple[str, float]]  # a text in pieces, each with a weight from -1 to 1


@dataclass(frozen=True)
class Tile:
    """One thing to look at, over its caption."""

    caption: str = ""
    picture: Image | None = None
    texts: Sequence[Marked] = ()
    matrix: Sequence[Sequence[float]] = ()  # of shares from 0 to 1
    chart: Chart | None = None


@dataclass(frozen=True)
class Card:
    tiles: Sequence[Tile]
    title: str = ""
    note: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    cards: Sequence[Card]
    width: str = "medium"  # of a card: small, medium, large or full


@dataclass(frozen=True)
class Sample:
    name: str
    split: str
    label: str
    answer: str = ""  # the model's; for a suspect, its suggestion
    confidence: float | None = None
    content: Callable[[], Image | str] | None = None  # read when needed: thousands of photos take gigabytes


@dataclass(frozen=True)
class Confusion:
    """The samples of one class that were taken for another, or for itself.

    A class of None stands for any other: (3, None) are the samples in which class 3 was missed.
    """

    given: int | None
    answer: int | None
    count: int
    samples: Sequence[Sample] = ()  # some of them

    @property
    def is_pair(self) -> bool:
        return None not in (self.given, self.answer) and self.given != self.answer


@dataclass
class Review:
    """How a classifier does on some data."""

    noun: str  # for several samples
    results: Mapping[str, Any]
    classes: Sequence[str]
    multi_label: bool = False
    matrix_classes: Sequence[int] = ()  # all, or the most confused of many
    confusions: Sequence[Confusion] = ()
    mistakes: Section | None = None
    suspects: Sequence[Sample] = ()
    suspects_by: str = ""  # how they were ranked
    corrections: Sequence[Sequence[str]] = ()  # already applied: sample, given label, correction, text
    duplicates: Sequence[Sequence[Sample]] = ()  # some of the groups
    duplicate_counts: Mapping[str, int] = field(default_factory=dict)
    points: Sequence[tuple[float, float, int, Sample]] = ()  # on the map: x, y, class
    inside: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what was left out, and why

    def cells(self) -> dict[tuple[int | None, int | None], Confusion]:
        return {(confusion.given, confusion.answer): confusion for confusion in self.confusions}

    def weakest_first(self) -> list[tuple[int, Mapping[str, float]]]:
        """Each class's number and figures, but for those that are neither in the data nor ever answered."""
        rows = enumerate(self.results["per_class"][name] for name in self.classes)
        cells = self.cells()
        present = [(number, row) for number, row in rows if row["count"] or (None, number) in cells]
        return sorted(present, key=lambda entry: (not entry[1]["count"], entry[1]["recall"]))


@dataclass
class Report:
    holds_samples: bool = True
    title: str = ""
    verdict: str = ""
    figures: dict[str, str] = field(default_factory=dict)
    curves: Sequence[Chart] = ()
    review: Review | None = None
    sections: Sequence[Section] = ()  # a task's own, which show samples
    layers: Sequence[Layer] = ()
    command: str = ""
    facts: dict[str, str] = field(default_factory=dict)  # that a repeat of the run depends on
