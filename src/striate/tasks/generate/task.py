"""Generating, as the training loop sees it."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from striate.data.augment import parse_augmentations
from striate.data.batching import shuffled
from striate.data.decoding import survey
from striate.data.preprocessing import Preprocessing
from striate.data.sources import training_splits
from striate.data.splits import count_overlap
from striate.data.transformations import at_random, taught_by
from striate.data.views import Views, ViewSet, open_views
from striate.errors import StriateError, check_range
from striate.models.generator import ARCHITECTURES, GROWTH, PublishedGenerator
from striate.tasks.generate.gallery import gallery
from striate.tasks.generate.model import ImageGenerator
from striate.tasks.generate.scene import MOST_SIZE, Scene
from striate.tasks.job import Job
from striate.tasks.model import Model
from striate.tasks.plan import Plan
from striate.training.loop import Loop
from striate.training.task import Batch, Forward, Metrics, Task

log = logging.getLogger(__name__)

_SIZE = 64  # by default, at most
_SHOWINGS, _MOST_EPOCHS = 120_000, 1000  # few views get more epochs, until so many have been shown
_WATCHED = 32  # training views that are scored after each epoch, where there are no validation views
_MASK_WEIGHT = 0.1
_KNEE = 0.05  # the error from which the smooth loss grows in proportion


def train(job: Job) -> Model:
    check_range("For a generator, --image-size", job.options.image_size, 1, MOST_SIZE)
    return Generate(job, training_splits(open_views, job.data, job.test, job.options.columns)).fit()


class Generate(Task):
    """No views are set aside unasked: each would leave a gap in what the model can draw."""

    def __init__(self, job: Job, splits: Mapping[str, Views]) -> None:
        options, name = job.options, str(job.options.model)
        recipe = ARCHITECTURES[name].recipe(options.optimizer)
        channels, side = survey(splits["train"].samples.images)
        augmentations = parse_augmentations(options.augment or recipe.augment)
        transformations = taught_by(augmentations, channels)
        preprocessing = Preprocessing(channels, options.image_size or min(side, _SIZE))
        self.job, self.sets = (
            job,
            {split: ViewSet.of(views, preprocessing) for split, views in splits.items()},
        )
        self.train, self.sample_count = self.sets["train"], len(self.sets["train"])
        self.scene = Scene.of(self.train, splits["train"].aspect(), transformations)
        self._numbers = {split: self.scene.numbers(views) for split, views in self.sets.items()}["train"]

        torch.manual_seed(options.seed or 0)
        self.model = ImageGenerator.new(name, self.scene, options.maps)
        self.model.columns = splits["train"].columns
        self.network, self.model.device = self.model.network, job.backend.device
        is_published = isinstance(self.network, PublishedGenerator)
        self.loss_name = "squared" if is_published else "smooth-absolute"
        spaced = np.arange(self.sample_count) % math.ceil(self.sample_count / _WATCHED) == 0
        self.watched = self.sets.get("validation") or self.train.subset(spaced)
        self.score_name = "val_psnr" if "validation" in self.sets else "seen_psnr"
        epochs = max(recipe.epochs, min(math.ceil(_SHOWINGS / self.sample_count), _MOST_EPOCHS))
        settings = options.settings(replace(recipe, epochs=epochs), self.sample_count)
        is_tiny = self.scene.size <= GROWTH and not is_published
        if is_tiny and settings.batch_size < 2 * job.backend.team.size:
            raise StriateError(  # batch norm would see a single value
                f"Pictures of up to {GROWTH} pixels need batches of two views or more. "
                "Raise --batch-size or --image-size."
            )
        self.plan = Plan(settings, self.loss_name, label_smoothing=0.0, balanced=False)

    def fit(self) -> Model:
        job, model, overlap = self.job, self.model, count_overlap(self.sets)
        counts = ", ".join(f"{len(views):,} {split}" for split, views in self.sets.items())
        masks = "with" if self.scene.has_masks else "without"
        log.info("Views: %s, of %d objects, %s masks.", counts, len(model.objects), masks)
        log.info("Training %s at %d pixels: %s.", model.architecture, self.scene.size, self.plan)
        loop = Loop(self, self.plan.settings, job.backend, job.run)
        loop.fit()

        self.describe(job.run.checkpoint.best_metrics)
        split = next(split for split in ("test", "validation", "train") if split in self.sets)
        if split == "train":
            log.info("Every view was trained on. To score unseen ones, give a table of them with --test.")
        model.results = {
            **model.measure(self.sets[split], loop.forward),
            "split": "training" if split == "train" else split,
            "objects": list(model.objects),
            **model.summary(),
            **job.summary(),
            "overlap": overlap,
        }
        if job.report and job.report.holds_samples:
            job.report.sections = gallery(model, self.sets[split], model.results["split"])
        return model

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        device = self.job.backend.device
        for indices in shuffled(self.sample_count, size, random).split(size):
            changes = at_random(size, self.scene.transformations, random)
            inputs = self.model.inputs(self._numbers[indices], self.train.angles_of(indices), changes)
            targets = self.scene.targets(*self.train.layers(indices), changes)
            yield Batch(indices, inputs, targets.to(device), torch.full((size,), 1 / size, device=device))

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        drawn, channels = forward(*batch.inputs), self.scene.channels
        if self.loss_name == "squared":
            errors = F.mse_loss(drawn, batch.targets, reduction="none").mean((2, 3))
        else:  # which leaves sharper edges and a cleaner background
            drawn = drawn + (drawn.clamp(0, 1) - drawn).detach()  # whiter than white is no error
            errors = F.smooth_l1_loss(drawn, batch.targets, reduction="none", beta=_KNEE).mean((2, 3))
        return errors[:, :channels].mean(1) + _MASK_WEIGHT * errors[:, channels:].sum(1), []

    def validate(self, forward: Forward) -> Metrics:
        return {self.score_name: self.model.measure(self.watched, forward)["psnr"]}

    def describe(self, metrics: Metrics) -> dict[str, Any]:
        self.model.training = self.plan.record(metrics)
        return self.model.header()

    def fingerprint(self) -> str:
        return self.train.fingerprint() + self.watched.fingerprint()
