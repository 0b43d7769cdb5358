"""Meaningless images that a network is sure about (Nguyen, Yosinski and Clune 2015)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from ..errors import check_choice, check_range
from .probe import Anatomy, borrowed
from .scores import Forward, chosen_classes, in_8_bits, log_odds, score_all, slope

METHODS = ("ascent", "pixels", "patterns")
_POPULATION = 128
_GENERATIONS = 1000
_EVOLUTION_WORK = 1e13  # multiply-adds, which limits a large network's generations


class Fooling(NamedTuple):
    images: Tensor  # one a class, with 8-bit pixels from 0 to 1
    confidence: Tensor


def fooling_images(
    model: nn.Module,
    shape: tuple[int, int, int],
    classes: Sequence[int] | None = None,
    *,
    method: str = "ascent",
    goal: float = 0.999,
    steps: int | None = None,
    seed: int = 0,
    engine: str | None = None,
) -> Fooling:
    """Seek an image of `shape` (channels, height, width) that has confidence `goal` for each class.

    "ascent" follows the gradient from noise. "pixels" and "patterns" use the scores alone, and evolve
    the pixels or a small network that paints them. `steps` limits the steps or the generations.
    """
    check_choice("method", method, METHODS)
    check_range("The goal", goal, 0.01, 0.999999)
    check_range("The number of steps", steps, 1)
    random, odds = Generator().manual_seed(seed), math.log(goal / (1 - goal))
    with borrowed(model) as model:
        blank = torch.zeros(1, *shape).to(next(model.parameters(), torch.empty(0)))
        anatomy = Anatomy(model, blank)
        scores = anatomy.scores
        classes = range(scores.shape[1]) if classes is None else classes
        wanted = chosen_classes(scores.expand(len(classes), -1), classes).cpu()
        size = anatomy.even_batch(len(wanted) if method == "ascent" else _POPULATION)
        if method == "ascent":
            steps = steps or 300
            passes = len(wanted) * steps / 2  # there and back, but most end early
        else:
            affordable = math.ceil(_EVOLUTION_WORK / _POPULATION / (anatomy.work + 1))
            steps = steps or min(_GENERATIONS, affordable)
            passes = _POPULATION * steps
        fastest = anatomy.fastest(model, passes, engine, size)

        def forward(pixels: Tensor) -> Tensor:
            return fastest(pixels.to(blank)).cpu()

        if method == "ascent":
            parts = wanted.split(size)
            images = torch.cat([_ascend(forward, shape, part, odds, steps, random) for part in parts])
        else:
            species = (_Pixels if method == "pixels" else _Patterns)(shape, random)
            images = _evolve(forward, species, wanted, odds, steps, size)
        return Fooling(images, log_odds(score_all(forward, images, size), wanted).sigmoid())


def _ascend(
    forward: Forward, shape: tuple[int, ...], classes: Tensor, goal: float, steps: int, random: Generator
) -> Tensor:
    images = torch.rand(len(classes), *shape, generator=random)
    best, best_odds = in_8_bits(images), torch.full((len(classes),), -torch.inf)
    momentum, rate = torch.zeros_like(images), min(1.5 / math.sqrt(math.prod(shape)), 0.1)
    for _ in range(steps):
        stored = in_8_bits(images)
        odds, gradient = slope(forward, stored, partial(log_odds, classes=classes))
        better = (odds > best_odds) & (best_odds < goal)
        best[better], best_odds[better] = stored[better], odds[better].float()
        if (best_odds >= goal).all():
            break
        momentum = 0.7 * momentum + gradient / gradient.std((1, 2, 3), keepdim=True).clamp(min=1e-30)
        images = (images + rate * momentum).clamp(0, 1)
    return best


class _Pixels:
    """The genes are the pixels."""

    def __init__(self, shape: tuple[int, int, int], random: Generator) -> None:
        self.shape, self.random = shape, random

    def founders(self, count: int) -> Tensor:
        return torch.rand(count, math.prod(self.shape), generator=self.random)

    def mutants(self, genes: Tensor) -> Tensor:
        return self._nudged(genes, 0.7).clamp(0, 1)

    def paint(self, genes: Tensor) -> Tensor:
        return in_8_bits(genes.view(-1, *self.shape))

    def _nudged(self, genes: Tensor, size: float) -> Tensor:
        """Each mutant has a rate of its own, from 0.5% to 20%: bold ones win early, careful ones late."""
        rates = 0.005 * 40 ** torch.rand(len(genes), 1, generator=self.random)
        chosen = torch.rand(genes.shape, generator=self.random) < rates
        return genes + chosen * size * torch.randn(genes.shape, generator=self.random)


class _Patterns(_Pixels):
    """The genes are the weights of a network from a pixel's place to its colour (Stanley 2007)."""

    _UNITS = 12  # a third each of sines, which repeat; bells, which mirror; and steps, which divide

    def __init__(self, shape: tuple[int, int, int], random: Generator) -> None:
        super().__init__(shape, random)
        y, x = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in shape[1:]), indexing="ij")
        self._places = 2 * torch.stack([x, y, x.hypot(y)]).flatten(1)
        self._layers = [(self._UNITS, 3 + 1), (self._UNITS, self._UNITS + 1), (shape[0], self._UNITS + 1)]

    def founders(self, count: int) -> Tensor:
        return torch.randn(count, sum(map(math.prod, self._layers)), generator=self.random)

    def mutants(self, genes: Tensor) -> Tensor:
        return self._nudged(genes, 0.7)

    def paint(self, genes: Tensor) -> Tensor:
        values = self._places.expand(len(genes), -1, -1)
        for number, part in enumerate(genes.split(list(map(math.prod, self._layers)), 1)):
            if number:
                waves, bells, steps = values.chunk(3, 1)
                values = torch.cat([waves.sin(), bells.square().clamp(max=20).neg().exp(), steps.tanh()], 1)
            weights = part.view(len(genes), *self._layers[number])
            values = torch.baddbmm(weights[..., -1:], weights[..., :-1], values)
        return in_8_bits(F.hardsigmoid(2 * values).view(-1, *self.shape))


def _evolve(
    forward: Forward, species: _Pixels, classes: Tensor, goal: float, generations: int, batch_size: int
) -> Tensor:
    """MAP-Elites: each class has one champion, which a mutant of any champion may replace."""
    genes = species.founders(_POPULATION)
    champions, best = genes[:1].repeat(len(classes), 1), torch.full((len(classes),), -torch.inf)
    for _ in range(generations):
        scores = torch.cat(
            [score_all(forward, species.paint(part), len(part)) for part in genes.split(batch_size)]
        )
        odds, fittest = torch.stack([log_odds(scores, wanted) for wanted in classes]).float().max(1)
        better = (odds > best) & (best < goal)
        champions[better], best[better] = genes[fittest[better]], odds[better]
        if (best >= goal).all():
            break
        chances = (best < goal) + 0.1  # mostly for the classes that are still short of the goal
        genes = species.mutants(champions[chances.multinomial(_POPULATION, True, generator=species.random)])
    return torch.cat([species.paint(part) for part in champions.split(batch_size)])
