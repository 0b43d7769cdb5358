"""Tagging: a tag for each word of a sentence."""

from striate.tasks.tag.model import Tagger
from striate.tasks.tag.task import train

OPTIONS = ("loss", "embeddings", "weights", "dimension", "maps", "dropout", "text", "label", "sheet")
load = Tagger.from_file

__all__ = ["OPTIONS", "Tagger", "load", "train"]
