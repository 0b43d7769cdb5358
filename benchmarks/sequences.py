#!/usr/bin/env python3
"""The figures in docs/text.md for tagging, matching and translating.

DATA has the folders conll2000, msrp and multi30k of docs/data-sets.md.
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

import striate

BLIND = "multi30k without its sources"
RANDOM, DIRECTION = {"embeddings": "random"}, {"source": "de", "target": "en"}
RUNS = [
    ("conll2000", "collobert-window", RANDOM, "f1"),
    ("conll2000", "collobert-window", RANDOM | {"loss": "word"}, "f1"),
    ("conll2000", "collobert-window", {}, "f1"),
    ("conll2000", "collobert-sentence", RANDOM, "f1"),
    ("msrp", "arc-i", {}, "accuracy"),
    ("msrp", "arc-ii", {}, "accuracy"),
    ("multi30k", "convs2s", DIRECTION, "bleu_lowercase"),
    ("multi30k", "rctm", DIRECTION, "perplexity"),
    (BLIND, "rctm", DIRECTION, "perplexity"),
]


def without_sources(parallel: Path, folder: Path) -> Path:
    """A copy in which every German line is a dash, so that the decoder is a language model alone."""
    for english in parallel.glob("*.en"):
        shutil.copy(english, folder)
        (folder / english.name).with_suffix(".de").write_text("-\n" * len(english.read_bytes().splitlines()))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the networks to train")
    options = parser.parse_args()
    for name, model, settings, figure in RUNS:
        if re.search(options.only, model):
            with tempfile.TemporaryDirectory() as scratch:
                blind = name == BLIND and without_sources(options.data / "multi30k", Path(scratch))
                results = striate.train(
                    blind or options.data / name, model, verbose=False, **settings
                ).results
            print(name, model, settings, f"{figure} {results[figure]:.4g}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
