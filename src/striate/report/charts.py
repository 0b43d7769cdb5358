"""Line charts, as the places at which a template draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_UNPLOTTED = ("epoch", "lr", "seconds", "temperature")
_LOSSES = {"loss": "training", "val_loss": "validation"}
_WORDS = {"val": "validation", "psnr": "PSNR", "mse": "MSE", "bleu": "BLEU", "f1": "F1", "iou": "IoU"}
_TITLES = {"seen_psnr": "PSNR on training views"}
_SHARES = ("accuracy", "f1", "iou", "pruned", "rate")  # the last words of metrics that run from 0 to 1


@dataclass(frozen=True)
class Line:
    name: str
    values: Sequence[float]


@dataclass(frozen=True)
class Chart:
    """Lines over evenly spaced steps. Places run from 0 to 1, from the bottom left."""

    title: str
    axis: str
    steps: Sequence[int]
    lines: Sequence[Line]
    percent: bool = False
    marked: int | None = None  # the index of a step to point out

    def across(self, index: int) -> float:
        return index / (len(self.steps) - 1) if len(self.steps) > 1 else 0.5

    def points(self, line: Line) -> list[tuple[float, float]]:
        low, *_, high = self._levels()
        return [(self.across(index), (value - low) / (high - low)) for index, value in enumerate(line.values)]

    def step_ticks(self) -> list[tuple[float, int]]:
        every = _round_step(len(self.steps) / 8) if len(self.steps) > 10 else 1
        return [(self.across(index), step) for index, step in enumerate(self.steps) if not step % every]

    def level_ticks(self) -> list[tuple[float, str]]:
        levels = self._levels()
        labels = (f"{100 * level:.6g}%" if self.percent else f"{level:.6g}" for level in levels)
        return [(number / (len(levels) - 1), label) for number, label in enumerate(labels)]

    def _levels(self) -> list[float]:
        values = [value for line in self.lines for value in line.values]
        low, high = min(values), max(values)
        step = _round_step(max(high - low, abs(high) / 100, 1e-6) / 5)
        last = math.ceil(high / step - 1e-9)
        first = min(math.floor(low / step + 1e-9), last - 1)
        return [multiple * step for multiple in range(first, last + 1)]


def _round_step(least: float) -> float:
    power = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def training_curves(history: Sequence[Mapping[str, float]], best_epoch: int) -> list[Chart]:
    """The losses on one chart, the validation shares on another, and any other metric on its own."""
    charts: dict[tuple[str, bool], list[Line]] = {}
    for name in history[0]:
        values, share = [row[name] for row in history], name.endswith(_SHARES)
        if name in _UNPLOTTED or not all(abs(value) < 1e30 for value in values):  # NaN fails that too
            continue
        if name in _LOSSES:
            title, line = "Loss", _LOSSES[name]
        elif share and name.startswith("val_"):
            title, line = "Validation", _in_words(name.removeprefix("val_"))
        else:
            title, line = _TITLES.get(name) or _in_words(name), ""
        charts.setdefault((title[:1].upper() + title[1:], share), []).append(Line(line, values))
    epochs = range(1, len(history) + 1)
    marked = best_epoch - 1 if best_epoch in epochs else None
    return [Chart(title, "epoch", epochs, lines, share, marked) for (title, share), lines in charts.items()]


def _in_words(name: str) -> str:
    return " ".join(_WORDS.get(word, word) for word in name.split("_"))
