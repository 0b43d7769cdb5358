import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import striate
from striate.cli import main

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def _folder_in(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def formats():
    """Public sample files of image formats."""
    return _folder_in("STRIATE_TEST_FORMATS")


@pytest.fixture(scope="session")
def real_data():
    """Finds a real data set by name."""

    def find(name):
        if not (folder := _folder_in("STRIATE_TEST_DATA") / name).exists():
            pytest.skip(f"{folder} does not exist")
        return folder

    return find


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRIATE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def every_epoch_saved(monkeypatch):
    monkeypatch.setattr("striate.training.loop._SAVING_SHARE", math.inf)


@pytest.fixture(scope="session")
def bars():
    """Makes noisy 12 x 12 images with a bar across, a bar down or neither, and their labels."""

    def make(counts=(20, 20, 20), seed=0):
        random = np.random.default_rng(seed)
        labels = np.repeat(["across", "down", "plain"][: len(counts)], counts)
        images = random.integers(0, 60, (len(labels), 12, 12), np.uint8)
        for image, label in zip(images, labels, strict=True):
            if label != "plain":
                (image if label == "across" else image.T)[random.integers(3, 9)] = 255
        return images, labels

    return make


@pytest.fixture(scope="session")
def write_bars(bars):
    """Writes `bars` as class folders."""

    def write(root, counts=(20, 20, 20), seed=0):
        for number, (image, label) in enumerate(zip(*bars(counts, seed), strict=True)):
            (root / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / label / f"{number}.png")
        return root

    return write


@pytest.fixture(scope="session")
def bars_folder(write_bars, tmp_path_factory):
    return write_bars(tmp_path_factory.mktemp("bars"))


@pytest.fixture(scope="session")
def train():
    """`striate.train`, briefly and with nothing to compile."""
    return lambda *arguments, **options: striate.train(
        *arguments, **{"epochs": 2, "engine": "torch", "report": "none"} | options
    )


@pytest.fixture(scope="session")
def bars_run(train, bars_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(bars_folder, out=folder, epochs=8)
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process, and returns its exit code, output and error output."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["striate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
