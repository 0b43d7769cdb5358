"""Text classification."""

from striate.tasks.classify.text.model import TextClassifier
from striate.tasks.classify.text.training import NETWORK_OPTIONS, train

__all__ = ["OPTIONS", "load", "train"]

OPTIONS = (
    *NETWORK_OPTIONS,
    *("weights", "embeddings", "max_norm", "adversarial", "max_length", "class_weights", "corrections"),
    *("text", "label", "sheet", "label_separator"),
)
load = TextClassifier.from_file
