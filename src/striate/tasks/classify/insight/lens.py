"""What differs between images and texts, when they are shown and explained."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from PIL.Image import Image
from torch import Tensor, nn

from striate.data.corrections import text_of
from striate.data.samples import SampleSet
from striate.errors import StriateError
from striate.explain.patches import Patch
from striate.explain.probe import Tap
from striate.report import Marked, Section, Tile
from striate.tasks.classify.model import Classifier, Prediction

_MOST_INPUTS = 500


@dataclass(frozen=True)
class Explanation:
    """Why one input got its answer. Maps and pictures are under their methods' names."""

    prediction: Prediction
    explained: str  # the class that the evidence is for
    maps: dict[str, Tensor] = field(default_factory=dict, repr=False)
    pictures: dict[str, Image] = field(default_factory=dict, repr=False)
    words: list[tuple[str, float]] = field(default_factory=list)  # and their weights, the greatest first
    marked: Marked = field(default=(), repr=False)  # the whole text
    empty: list[str] = field(default_factory=list)  # the methods that found no evidence for the class


@dataclass(frozen=True)
class Focus:
    """Which part of the network to show. None leaves the choice to each method."""

    layer: str | None = None
    channel: int | None = None
    most_units: int = 1000
    most_samples: int | None = None  # to search
    seconds: float = float("inf")  # for that search


def within[Item](seconds: float, items: Iterable[Item]) -> Iterator[Item]:
    """The first item, and more until the time is up. Only time at work counts, so load changes little."""
    deadline = time.thread_time() + seconds
    for item in items:
        yield item
        if time.thread_time() > deadline:
            return


def shuffled(count: int, seed: int = 0) -> Tensor:
    """Samples often lie class by class, and a search may end before it has seen them all."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


class Lens[S: SampleSet]:
    """As it is, it serves a classifier that has no explanations."""

    noun: ClassVar[str] = "samples"
    evidence_is: ClassVar[str] = ""  # how to read an explanation
    methods_are: ClassVar[str] = ""
    each_methods: ClassVar[tuple[str, ...]] = ()  # that explain one input
    whole_methods: ClassVar[tuple[str, ...]] = ()  # that show the network
    has_text: ClassVar[bool] = True

    def __init__(self, model: Classifier[S]) -> None:
        self.model = model
        self.measure = "score" if model.classes.multi_label else "contrast"

    @property
    def device(self) -> torch.device:
        return next(self.model.network.parameters()).device

    @property
    def network(self) -> nn.Module:
        return self.model.network

    def inputs(self, samples: S, places: Tensor) -> Tensor:
        """What `network` takes."""
        return self.model.inputs(samples, places)[0].to(self.device)

    def content(self, samples: S, place: int) -> Image | str:
        return text_of(samples, place)

    def from_arguments(self, arguments: Sequence[str]) -> Any:
        """The command line's inputs, as `predict` takes them."""
        return arguments

    @property
    def most_inputs(self) -> int:
        """How many inputs' explanations are held at once."""
        return _MOST_INPUTS

    def gather(self, inputs: Any, most: int | None) -> S:
        """What `predict` takes, as samples with no labels."""
        raise NotImplementedError

    def default_methods(self, brief: bool) -> Sequence[str]:
        return self.each_methods

    def possible_methods(self) -> Sequence[str]:
        return *self.each_methods, *self.whole_methods

    def explain(
        self, samples: S, place: int, into: Explanation, methods: Sequence[str], focus: Focus
    ) -> Explanation:
        raise NotImplementedError

    def tiles(self, explanation: Explanation, brief: bool = False) -> list[Tile]:
        raise NotImplementedError

    def inside(self, samples: S, methods: Sequence[str], focus: Focus) -> list[Section]:
        return []

    def patch_layers(self, focus: Focus) -> Sequence[Tap]:
        return ()

    def patches(
        self, layer: str, found: list[list[Patch]], sources: Sequence[tuple[S, int]], focus: Focus
    ) -> Section:
        """`sources` has the set and the place of each sample that was searched."""
        raise NotImplementedError

    def sketches(self, sets: Iterable[S], seconds: float) -> Tensor | None:
        """A short vector for each sample that there is time for, in order, if like ones mean like samples."""
        return None


def check_count(count: int, most: int | None) -> None:
    if not count:
        raise StriateError("There are no inputs to explain.")
    if most and count > most:
        raise StriateError(f"At most {most} inputs can be explained at once. For more, use `striate report`.")


def lens_for(model: Classifier[Any]) -> Lens[Any]:
    if model.task == "classify-images":
        from striate.tasks.classify.insight.images import ImageLens

        return ImageLens(model)
    if model.task == "classify-text":
        from striate.tasks.classify.insight.texts import TextLens

        return TextLens(model)
    return Lens(model)
