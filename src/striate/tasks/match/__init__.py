"""Matching: a class for a pair of texts, or a score by which to rank a text's partners."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from striate.errors import check_choice
from striate.tasks.job import Job
from striate.tasks.match.classifier import PairClassifier, train_classifier
from striate.tasks.match.ranker import Ranker, train_ranker
from striate.tasks.model import Model

OPTIONS = (
    "loss",
    "embeddings",
    "weights",
    "dimension",
    "maps",
    "dropout",
    "class_weights",
    "corrections",
    "text",
    "label",
    "sheet",
)

__all__ = ["OPTIONS", "PairClassifier", "Ranker", "load", "train"]


def train(job: Job) -> Model:
    check_choice("loss", job.options.loss or "classification", ("classification", "ranking"))
    return train_ranker(job) if job.options.loss == "ranking" else train_classifier(job)


def load(header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None) -> Model:
    return (PairClassifier if "classes" in header else Ranker).from_file(header, tensors)
