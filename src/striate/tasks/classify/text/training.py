"""From a user's labelled texts to a trained, scored classifier."""

import inspect
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from striate.data.embeddings import RANDOM, Embeddings, choose_embeddings
from striate.data.sources import training_splits
from striate.data.text_set import TextSet
from striate.data.text_sources import open_text_splits
from striate.data.tokenizer import UNKNOWN, Tokenizer, lower_case
from striate.errors import StriateError
from striate.models import TEXT_ARCHITECTURES, TextArchitecture, characters
from striate.models.architecture import Recipe
from striate.tasks.classify.dataset import Dataset
from striate.tasks.classify.fit import fit
from striate.tasks.classify.model import Classifier
from striate.tasks.classify.text.model import TextClassifier, check_settings, earlier_settings
from striate.tasks.classify.text.task import ClassifyTexts, TextPlan
from striate.tasks.job import Job
from striate.tasks.options import Options
from striate.training.optimizers import sparse_tables

log = logging.getLogger(__name__)

DEFAULT = "phrases"
NETWORK_OPTIONS = ("dimension", "widths", "maps", "activation", "dropout")
_MAX_LENGTH = 512
_CHARACTERS = "characters"
_MOST_CHARACTERS = 8000
# The vectors' learning rate as a multiple of the run's, by network and optimiser.
_VECTOR_RATES = {(DEFAULT, "adam-adagrad"): 2.5, ("dcnn", "adam"): 0.3, ("dcnn-shallow", "adam"): 0.3}
_FEW_TEXTS, _MOST_HASTE = 4096, 2.7


def train(job: Job) -> Classifier[TextSet]:
    options, name = job.options, job.options.model or DEFAULT
    architecture = TEXT_ARCHITECTURES[name]
    settings, source = _given_settings(options, name), _source(options, name)
    if resumed := job.run.checkpoint.tensors.get("network"):
        settings |= earlier_settings(name, resumed)
    dataset = Dataset.split(training_splits(open_text_splits, job.data, job.test, options.columns), options)
    texts = dataset.train.texts
    log.info("Texts: %s.", dataset)

    if source == _CHARACTERS:
        embeddings, max_length = _alphabet(texts), options.max_length or _usual_frames(texts)
        settings["frames"] = characters.frames_for(max_length)
    else:
        embeddings = choose_embeddings(source, texts).reduced(options.dimension)
        embeddings = embeddings.levelled() if name == DEFAULT else embeddings
        max_length = options.max_length or _MAX_LENGTH
    recipe = _recipe(name, options.optimizer, len(texts))
    plan = TextPlan(
        options.settings(recipe, len(texts), least_steps=200),
        "cross-entropy",
        recipe.label_smoothing,
        options.class_weights == "balanced",
        embeddings.name,
        architecture.max_norm if options.max_norm is None else options.max_norm,
        architecture.adversarial if options.adversarial is None else options.adversarial,
    )
    log.info("Training %s on %s embeddings: %s.", name, embeddings.name, plan)

    torch.manual_seed(plan.settings.seed)
    if embeddings.vectors is not None:
        settings["dimension"] = embeddings.vectors.shape[1]
    model = TextClassifier(
        _network(architecture, embeddings, len(dataset.classes.names), settings),
        name, embeddings.tokenizer, settings, max_length, columns=dataset.train.columns,
        classes=dataset.classes, label_separator=options.label_separator, device=job.backend.device,
    )  # fmt: skip
    task = ClassifyTexts(model, plan, dataset, job.backend)
    if rate := _VECTOR_RATES.get((name, recipe.optimizer)):
        task.rate_scales = {table.get_parameter("weight"): rate for table in sparse_tables(model.network)}
    if cut := int((task.tokens.lengths == max_length).sum()):
        log.info("%d texts reach %d tokens, and are read no further. See --max-length.", cut, max_length)
    return fit(task, job)


def _recipe(name: str, optimizer: str | None, count: int) -> Recipe:
    """The default's rate is low enough not to memorise thousands of texts. Few texts need a higher one."""
    recipe = TEXT_ARCHITECTURES[name].recipe(optimizer)
    if name != DEFAULT or not recipe.lr or count >= _FEW_TEXTS:
        return recipe
    return replace(recipe, lr=recipe.lr * min((_FEW_TEXTS / count) ** 0.5, _MOST_HASTE))


def _given_settings(options: Options, name: str) -> dict[str, Any]:
    """The user's choices of the network's own arguments."""
    architecture = TEXT_ARCHITECTURES[name]
    given = {key: value for key in NETWORK_OPTIONS if (value := getattr(options, key)) is not None}
    unused = given.keys() - inspect.signature(architecture.build).parameters.keys()
    if options.adversarial and architecture.embeddings == _CHARACTERS:
        unused.add("adversarial")
    if unused:
        raise StriateError(f"--{min(unused)} does not apply to {name}.")
    if "widths" in given:
        try:
            given["widths"] = [int(width) for width in given["widths"].split(",")]
        except ValueError:
            raise StriateError(f"--widths takes numbers such as 3,4,5, not '{options.widths}'.") from None
    check_settings(given)
    return given


def _source(options: Options, name: str) -> str | None:
    given, usual = options.embedding_source, TEXT_ARCHITECTURES[name].embeddings
    if usual == _CHARACTERS and given not in (None, RANDOM):
        raise StriateError(f"{name} reads characters, and takes no embeddings.")
    return usual if usual == _CHARACTERS else given or usual


def _alphabet(texts: Sequence[str]) -> Embeddings:
    """The 70 commonest characters, if they are nearly all of the texts. A space is unknown, as published."""
    counts = Counter(lower_case("".join(texts)).replace(" ", ""))
    listed = counts.most_common(characters.ALPHABET)
    if sum(count for _, count in listed) < 0.995 * counts.total():
        listed = counts.most_common(_MOST_CHARACTERS)
    return Embeddings("character", Tokenizer.of_characters(character for character, _ in listed))


def _usual_frames(texts: Sequence[str]) -> int:
    """Enough for 99 in 100 texts, up to the published number."""
    usual = int(np.quantile([len(text) for text in texts], 0.99))
    return min(characters.frames_for(usual), characters.FRAMES)


def _network(
    architecture: TextArchitecture, embeddings: Embeddings, classes: int, settings: dict[str, Any]
) -> nn.Module:
    network = architecture.build(embeddings.tokenizer.size, classes, **settings)
    for table in network.modules():
        if isinstance(table, nn.Embedding):
            if embeddings.vectors is not None:
                table.weight.data.copy_(embeddings.vectors)
            else:  # no training text has an unknown word, so its vector would stay mere noise
                table.weight.data[embeddings.tokenizer.id_of(UNKNOWN)] = 0
    return network
