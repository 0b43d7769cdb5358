#!/usr/bin/env python3
"""Measure the figures of docs/explanations.md and docs/report.md."""

import argparse
import csv
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import striate
from striate import explain, models
from striate.data.columns import Columns
from striate.data.kinds import holds_text
from striate.data.sources import open_splits
from striate.data.text_sources import open_text_splits

Random = np.random.Generator
SHOWN = 200  # held-out samples to explain
WORDS = ("walnut", "violin", "glacier", "lantern")


def read(data: str) -> tuple[Any, list[str]]:
    """The training split's images or texts, and their labels."""
    if holds_text(data, Columns()):
        texts = open_text_splits(data, Columns())["train"]
        return texts.texts, [label for (label,) in texts.labels]
    images = open_splits(data, Columns())["train"]
    return np.array(images.images), [label for (label,) in images.labels]


def planted(data: str, options: argparse.Namespace, random: Random) -> None:
    """Plant one of four patches or words, which alone gives the class, and seek it in held-out samples."""
    samples = read(data)[0][:4000]
    classes = random.integers(4, size=len(samples))
    if isinstance(samples, list):
        for number, words in enumerate(map(str.split, samples)):
            words.insert(random.integers(len(words) + 1), WORDS[classes[number]])
            samples[number] = " ".join(words)
        model = striate.train((samples[SHOWN:], classes[SHOWN:]), epochs=1)
        pairs = zip(model.explain(samples[:SHOWN]), classes, strict=False)
        print(f"words: {statistics.mean(one.words[0][0] == WORDS[n] for one, n in pairs):.1%}")
        return
    side = samples.shape[1] // 4
    y, x = np.indices((side, side)) // 2
    patches = 255 * (np.stack([x, y, x + y, x * y])[..., None] % 2)
    places = np.zeros(samples.shape[:3], bool)
    for image, place, number in zip(samples, places, classes, strict=True):
        square = tuple(slice(start, start + side) for start in random.integers(len(image) - side + 1, size=2))
        image[square], place[square] = patches[number], True
    model = striate.train((samples[SHOWN:], classes[SHOWN:]), epochs=4)
    explanations = model.explain(samples[:SHOWN])
    for method in ("occlusion", "grad-cam"):
        pairs = zip(explanations, places, strict=False)
        hits = [place.flat[one.maps[method].argmax()] for one, place in pairs]
        print(f"{method}: the hottest pixel is on the patch in {np.mean(hits):.1%}")


def suspects(data: str, options: argparse.Namespace, random: Random) -> None:
    """Give 5% of the samples another class at random, train with defaults, and read suspects.csv."""
    samples, labels = read(data)
    flipped = random.choice(len(labels), len(labels) // 20, replace=False).tolist()
    true, classes = list(labels), set(labels)
    for number in flipped:
        labels[number] = str(random.choice(sorted(classes - {labels[number]})))
    striate.train((samples, labels), options.model, options.out)
    with (options.out / "suspects.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))[: len(flipped)]
    suggested = {int(re.sub(r"\D", "", row["sample"])): row["suggested_label"] for row in rows}
    found = suggested.keys() & flipped
    print(f"The top {len(flipped)} suspects hold {len(found) / len(flipped):.1%} of the flipped labels,")
    print(f"and suggest the true one for {statistics.mean(suggested[n] == true[n] for n in found):.1%}.")


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def occlusion(data: str, options: argparse.Namespace, random: Random) -> None:
    """Time 169 squares of 32 pixels on the network named `data`, beside Captum, in both memory layouts."""
    from captum.attr import Occlusion

    for layout in (torch.contiguous_format, torch.channels_last):
        network = models.build(data).eval().to(memory_format=layout)
        image = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)

        def captum(size: int, network: Any = network, image: Any = image) -> Any:
            options = {"strides": (3, 16, 16), "target": 0, "perturbations_per_eval": size}
            return Occlusion(network).attribute(image, (3, 32, 32), **options)[:, 0]

        def ours(network: Any = network, image: Any = image) -> Any:
            return explain.occlusion(network, image, 0, measure="score")

        first = seconds(ours)
        tries = {size: seconds(lambda size=size: captum(size)) for size in (1, 4, 8, 16, 64)}
        best = min(tries, key=tries.__getitem__)
        turns = [(seconds(ours), seconds(lambda best=best: captum(best))) for _ in range(3)]
        own, other = map(statistics.median, zip(*turns, strict=True))
        expected = captum(best)
        torch.testing.assert_close(ours(), expected, rtol=0, atol=1e-3 * expected.abs().max())
        print(f"{layout}: {own:.2f} s ({first:.2f} s at first); Captum {other:.2f} s in batches of {best}")
        print(f"{other / own:.2f} times as fast, and {other / first:.2f} at first")


def fooling(data: str, options: argparse.Namespace, random: Random) -> None:
    """Train with defaults, and seek meaningless images for every class."""
    striate.train(data, options.model, options.out / "run", report="none")
    results = json.loads(run("attack", options.out / "run", "--out", options.out / "attack", "--json"))
    for method in ("ascent", "pixels", "patterns"):
        print(f"{method}: the least confidence is {min(results[method]['confidence'].values()):.2%}")


def run(*arguments: object) -> str:
    command = [sys.executable, "-m", "striate", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def report(data: str, options: argparse.Namespace, random: Random) -> None:
    """Train for an epoch, and time what the report adds, by resuming the run with and without one."""
    if options.classes:
        images = read(data)[0]
        options.out.mkdir(parents=True, exist_ok=True)
        data = str(options.out / "dealt.npz")
        np.savez(data, images=images, labels=random.permutation(len(images)) % options.classes)
    train = ["train", data, "--out", options.out / "run"]
    run(*train, "--epochs", 1, "--report", "none", *["--model", options.model] * bool(options.model))
    without, full = (seconds(partial(run, *train, "--resume", "--report", kind)) for kind in ("none", "full"))
    megabytes = (options.out / "run" / "report.html").stat().st_size / 1e6
    print(f"The report adds {full - without:.1f} s, and has {megabytes:.1f} MB.")


def main() -> None:
    jobs = {job.__name__: job for job in (planted, suspects, occlusion, fooling, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "job",
        choices=jobs,
        help=" ".join(f"{n}: {job.__doc__}" for n, job in jobs.items()).replace("%", "%%"),
    )
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, help="the folder to write (default: a temporary one)")
    parser.add_argument("--model", help="for suspects, fooling and report (default: the one for the data)")
    parser.add_argument("--classes", type=int, help="for report: deal the images into so many at random")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.out = options.out or Path(folder)
        jobs[options.job](options.data, options, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
