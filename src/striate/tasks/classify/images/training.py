"""From a user's labelled images to a trained, scored classifier."""

import logging
from typing import Any

import torch
from torch import Tensor, nn

from striate import models
from striate.data.decoding import survey
from striate.data.image_set import ImageSet
from striate.data.preprocessing import Preprocessing
from striate.data.sources import open_splits, training_splits
from striate.errors import StriateError
from striate.tasks.classify.classes import Classes
from striate.tasks.classify.dataset import Dataset, classes_of
from striate.tasks.classify.fit import fit
from striate.tasks.classify.images import fine_tuning
from striate.tasks.classify.images.model import ImageClassifier
from striate.tasks.classify.images.plan import Choice, ImagePlan, choose_network, make_plan
from striate.tasks.classify.images.task import ClassifyImages
from striate.tasks.classify.model import Classifier
from striate.tasks.job import Job

log = logging.getLogger(__name__)


def train(job: Job) -> Classifier[ImageSet]:
    options = job.options
    splits = training_splits(open_splits, job.data, job.test, options.columns)
    source = splits["train"]
    choice = choose_network(options, len(source.names), *survey(source.images))
    classes_of(source.labels, source.multi_label)  # refuse too few or too many before decoding
    unscaled = Preprocessing(choice.channels, choice.size)
    dataset = Dataset.split(
        {name: ImageSet.decode(samples, unscaled) for name, samples in splits.items()}, options
    )
    plan = make_plan(options, choice, len(dataset.train), source.mirror_safe)
    log.info("Images: %s, at %d pixels a side.", dataset, choice.size)

    torch.manual_seed(plan.settings.seed)
    network = _network(choice, plan, dataset.classes, job.module)
    new = models.load_weights(network, choice.weights) if choice.weights else []
    origin = f" from the weights {choice.weights}" if choice.weights else ""
    log.info("Training %s%s: %s.", choice.name, origin, plan)

    preprocessing = _preprocessing(choice, dataset.train)
    model = ImageClassifier(
        network, choice.name, preprocessing, classes=dataset.classes, columns=source.columns,
        label_separator=options.label_separator, device=job.backend.device,
    )  # fmt: skip
    task = ClassifyImages(model, plan, dataset, job.backend)
    if plan.fine_tuning:
        task.rate_scales = fine_tuning.prepare(network, new, len(dataset.train))
    return fit(task, job)


def _preprocessing(choice: Choice, train: ImageSet) -> Preprocessing:
    """Scale as the network asks, or else by the training images' own statistics."""
    entry = choice.architecture
    if entry and entry.mean and entry.std and len(entry.mean) in (1, choice.channels):
        return Preprocessing(choice.channels, choice.size, entry.mean, entry.std)
    return Preprocessing(choice.channels, choice.size, *train.statistics())


def _network(choice: Choice, plan: ImagePlan, classes: Classes, module: nn.Module | None) -> nn.Module:
    if not choice.architecture:
        return _checked(module, choice, classes)
    if classes.multi_label and plan.loss != "cross-entropy":
        raise StriateError(f"{choice.name} gives one label an image. Choose another --model for several.")
    network = models.build(choice.name, choice.channels, choice.size, len(classes.names))
    if plan.settings.batch_size == 1 and not plan.fine_tuning and fine_tuning.batch_norms(network):
        raise StriateError(f"{choice.name} has batch norm, so --batch-size must be at least 2.")
    return network


def _checked(module: nn.Module | None, choice: Choice, classes: Classes) -> nn.Module:
    """Try a user's module on a blank batch, which also gives lazy layers their shapes."""
    if module is None:
        raise StriateError("This run trains a module of your own. Pass it to striate.train as `model`.")
    shape, expected = (2, choice.channels, choice.size, choice.size), (2, len(classes.names))
    try:
        with torch.no_grad():
            scores: Any = module.cpu().eval()(torch.zeros(shape))
    except RuntimeError as error:
        raise StriateError(
            f"The module fails on images of shape {shape}. Check image_size. {error}"
        ) from error
    if (got := tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__) != expected:
        raise StriateError(f"The module must return a score for each class, of shape {expected}, not {got}.")
    return module
