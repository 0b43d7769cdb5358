#!/usr/bin/env python3
"""The figures in docs/text.md for classifying texts.

DATA has a folder for each set, with train.csv and test.csv and the columns text and label;
and for `papers`, the Stanford Sentiment Treebank's train.txt, dev.txt and test.txt in sst-trees.
`peers` and `prediction` need the fasttext program, and `prediction` a Unix for its peak memory.
"""

import argparse
import csv
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, cycle, islice
from pathlib import Path

SETS = ("trec", "mr", "subj", "sst2", "ag-news", "sst1", "waimai-10k")
PAPERS: list[tuple[str, str, dict[str, object]]] = [
    ("dcnn", "trec", {}),
    ("dcnn", "trec", {"embeddings": "sentence-transformers/all-MiniLM-L6-v2", "dimension": 96}),
    ("dcnn-shallow", "trec", {}),
    *(("kim-rand", name, {}) for name in ("trec", "mr", "sst2")),
    ("kim-rand", "sst2-phrases", {"epochs": 3}),
    ("char-small", "waimai-10k", {}),
]
STRIATE = (sys.executable, "-m", "striate")


def read(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [" ".join(row["text"].split()) for row in rows], [row["label"] for row in rows]


def write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)
    return path


def output(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, stderr=subprocess.DEVNULL)


def show(name: str, accuracies: Iterable[float]) -> None:
    figures = [100 * accuracy for accuracy in accuracies]
    print(name, *(f"{figure:.1f}" for figure in [*figures, statistics.mean(figures)]), sep=" | ", flush=True)


def striate_accuracy(folder: Path, model: str | None, seed: int, **options: object) -> float:
    import striate

    data = folder if (folder / "val.csv").exists() else folder / "train.csv"
    trained = striate.train(data, model, test=folder / "test.csv", seed=seed, verbose=False, **options)
    print(f"{folder.name}: validation accuracy {trained.results['val_accuracy']:.2%}", file=sys.stderr)
    return trained.results["accuracy"]


def svm_accuracy(folder: Path) -> float:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True)
    pipeline = make_pipeline(make_union(words, characters), LinearSVC(C=0.5))
    return pipeline.fit(*read(folder / "train.csv")).score(*read(folder / "test.csv"))


def for_fasttext(texts: Iterable[str]) -> Iterator[str]:
    """It splits only at spaces, so they are put round punctuation and Chinese characters."""
    return (" ".join(re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|\S", text.lower())) for text in texts)


def train_fasttext(folder: Path, work: Path) -> Path:
    texts, labels = read(folder / "train.csv")
    lines = list(map("__label__{} {}".format, labels, for_fasttext(texts), strict=True))
    random.Random(0).shuffle(lines)
    settings = ("-wordNgrams", 2, "-epoch", 25, "-lr", 0.5, "-bucket", 200_000, "-thread", 1)
    output("fasttext", "supervised", "-input", write(work / "lines", lines), "-output", work / "f", *settings)
    return work / "f.bin"


def fasttext_accuracy(folder: Path, work: Path) -> float:
    model, (texts, labels) = train_fasttext(folder, work), read(folder / "test.csv")
    answers = output("fasttext", "predict", model, write(work / "lines", for_fasttext(texts))).split()
    return statistics.mean(got == f"__label__{label}" for got, label in zip(answers, labels, strict=True))


def accuracy(options: argparse.Namespace, work: Path) -> None:
    print("", *options.sets, "mean", sep=" | ")
    for seed in options.seeds:
        show(f"seed {seed}", (striate_accuracy(options.data / s, None, seed) for s in options.sets))


def peers(options: argparse.Namespace, work: Path) -> None:
    print("", *options.sets, "mean", sep=" | ")
    show("fastText", (fasttext_accuracy(options.data / name, work) for name in options.sets))
    show("SVM", (svm_accuracy(options.data / name) for name in options.sets))


def graded_phrases(tree: str) -> Iterator[tuple[str, int]]:
    """Each node's words and grade in a tree such as (3 (2 A) (4 delight)). The whole sentence comes last."""
    words: list[str] = []
    starts = []
    for token in re.findall(r"\(\d|\)|[^ ()]+", tree):
        if token.startswith("("):
            starts.append((len(words), int(token[1])))
        elif token == ")":
            start, grade = starts.pop()
            yield " ".join(words[start:]), grade
        else:
            words.append(token)


def sst2_phrases(data: Path, folder: Path) -> Path:
    """As the papers have it: training on every phrase that is not neutral, and scoring on sentences."""
    folder.mkdir()
    for split, name in (("train", "train"), ("val", "dev"), ("test", "test")):
        trees = (data / "sst-trees" / f"{name}.txt").read_text("utf-8").strip().split("\n")
        nodes = [list(graded_phrases(tree))[0 if split == "train" else -1 :] for tree in trees]
        rows = [(text, int(grade > 2)) for text, grade in chain.from_iterable(nodes) if grade != 2]
        with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                [("text", "label"), *(dict.fromkeys(rows) if split == "train" else rows)]
            )
    return folder


def papers(options: argparse.Namespace, work: Path) -> None:
    print("", *(f"seed {seed}" for seed in options.seeds), "mean", sep=" | ")
    for model, name, own in PAPERS:
        if not options.models or model in options.models:
            folder = (
                sst2_phrases(options.data, work / name) if name == "sst2-phrases" else options.data / name
            )
            row = ", ".join([model, name, *(f"{option} {value}" for option, value in own.items())])
            show(row, (striate_accuracy(folder, model, seed, **own) for seed in options.seeds))


def train(folder: Path, work: Path, engine: str = "striate") -> float:
    options = ("--out", work / "run", "--overwrite", "--report", "none", "--json", "--engine", engine)
    return json.loads(output(*STRIATE, "train", folder / "train.csv", *options))["train_seconds"]


def training(options: argparse.Namespace, work: Path) -> None:
    """The two take turns, and each run starts with no compiled kernels."""
    os.environ["STRIATE_CACHE"] = str(cache := work / "cache")
    for name in options.sets:
        rounds = []
        for _ in range(options.rounds):
            shutil.rmtree(cache, ignore_errors=True)
            rounds.append([train(options.data / name, work, engine) for engine in ("striate", "torch")])
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratios = ", ".join(f"{slow / fast:.2f}" for fast, slow in rounds)
        print(f"{name}: {ours:.1f} s against {theirs:.1f} s on PyTorch: {theirs / ours:.2f} times ({ratios})")


def measure(name: str, command: Sequence[object]) -> None:
    began = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{name}: {time.monotonic() - began:.1f} s, {megabytes:.0f} MB", flush=True)


def prediction(options: argparse.Namespace, work: Path) -> None:
    """Whole commands, start-up included, on the first set's texts over and over."""
    folder = options.data / options.sets[0]
    train(folder, work)
    model, texts = train_fasttext(folder, work), read(folder / "train.csv")[0]
    for count in options.counts:
        plain = write(work / "plain.txt", islice(cycle(texts), count))
        spaced = write(work / "spaced.txt", islice(cycle(for_fasttext(texts)), count))
        measure(f"Striate, {count:,} texts", [*STRIATE, "predict", work / "run", plain])
        measure(f"fastText, {count:,} texts", ["fasttext", "predict-prob", model, spaced])


PARTS: dict[str, Callable[[argparse.Namespace, Path], None]] = {
    part.__name__: part for part in (accuracy, peers, papers, training, prediction)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--rounds", type=int, default=3, help="for training: runs to take the median of")
    parser.add_argument("--models", nargs="+", help="for papers: only these networks")
    parser.add_argument(
        "--counts", nargs="+", type=int, default=[100_000, 400_000], help="of texts to predict"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        PARTS[arguments.part](arguments, Path(temporary))
