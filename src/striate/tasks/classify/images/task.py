"""Image classification, as the training loop sees it."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Generator, Tensor

from striate.data.augment import Chance, augmented, mirror_turns, parse_augmentations
from striate.data.batching import shuffled
from striate.data.image_set import ImageSet
from striate.data.preprocessing import to_floats
from striate.tasks.classify.images.fine_tuning import hold_statistics
from striate.tasks.classify.images.model import ImageClassifier
from striate.tasks.classify.images.plan import ImagePlan
from striate.tasks.classify.images.scorer import ImageScorer
from striate.tasks.classify.task import Classify
from striate.training.task import Batch, Forward
from striate.training.team import Team

# Small batches are gathered and augmented several at a time, up to so many values.
_CHUNK_VALUES = {"cpu": 2**20, "cuda": 2**26}


class ClassifyImages(Classify[ImageSet]):
    model: ImageClassifier
    plan: ImagePlan

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        return self.shares(size, random, Team())

    def shares(self, size: int, random: Generator, team: Team) -> Iterator[Batch]:
        preprocessing, device = self.model.preprocessing, self.backend.device
        augmentations = parse_augmentations(self.plan.augment)
        chance = Chance(random, size, team.share(torch.arange(size)))
        batches = shuffled(self.sample_count, size, random).view(-1, size)[:, chance.rows]
        together = max(1, _CHUNK_VALUES[device] // (size * math.prod(preprocessing.shape)))
        turns = mirror_turns(self.sample_count, self.epoch)
        for indices in batches.split(together):
            images = to_floats(self._pixels(indices.T.flatten())).unflatten(0, (-1, len(indices)))
            images = preprocessing.normalise(augmented(images, augmentations, chance, turns[indices.T]))
            targets, weights = self.targets[indices].to(device), (self.weights[indices] / size).to(device)
            for chosen, inputs, *rest in zip(indices, images.unbind(1), targets, weights, strict=True):
                yield Batch(chosen, (self.backend.place(inputs),), *rest)

    @cached_property
    def _pixels(self) -> Callable[[Tensor], Tensor]:
        return self.dataset.train.pixels_on(self.backend.device)

    def scorer(self, forward: Forward) -> ImageScorer:
        return ImageScorer(forward, self.backend, self.model.preprocessing, self.plan.settings.batch_size)

    def start_epoch(self) -> None:
        super().start_epoch()
        if self.plan.fine_tuning:
            hold_statistics(self.network)
