import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from striate.data import image_set
from striate.data.arrays import from_arrays
from striate.data.image_set import ImageSet
from striate.data.preprocessing import Preprocessing
from striate.data.samples import Samples
from striate.data.splits import split_off_validation


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 30)), min_size=1, max_size=80), st.integers(0, 9))
def test_copies_stay_together_and_every_class_trains(samples, seed):
    classes, digests = np.array(samples).T
    held_out = split_off_validation(classes, digests, seed)
    assert not set(digests[held_out]) & set(digests[~held_out])
    assert set(classes[~held_out]) == set(classes)


def test_splits_are_stratified_and_seeded():
    classes = np.repeat([0, 1, 2, 3], [500, 100, 2, 1])
    first, again, other = (split_off_validation(classes, np.arange(603), seed) for seed in (0, 0, 1))
    assert np.bincount(classes[first], minlength=4).tolist() == [50, 10, 1, 0]
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(20))
def test_many_copies_of_one_sample_do_not_swell_the_validation_split(seed):
    assert split_off_validation(np.zeros(130, int), np.arange(130).clip(max=30), seed).sum() == 3


def test_a_set_over_the_limit_streams_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(image_set, "MEMORY_LIMIT", 2**20)
    paths = [tmp_path / f"{shade}.bmp" for shade in range(0, 250, 50)]
    for path in paths:
        Image.new("RGB", (256, 256), (int(path.stem), 1, 2)).save(path)
    samples = Samples([""] * 600, paths * 120, [("a",)] * 600)
    tracemalloc.start()
    images = ImageSet.decode(samples, Preprocessing(3, 256))
    batch = images.pixels(torch.tensor([599, 0, 302]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch[:, -1, -1].tolist() == [[200, 1, 2], [0, 1, 2], [100, 1, 2]]
    assert peak < 600 * 256 * 256 * 3 / 2


def test_statistics_match_numpy():
    pixels = np.random.default_rng(0).integers(0, [50, 150, 250], (20, 8, 8, 3), np.uint8)
    mean, std = ImageSet.decode(from_arrays(pixels, [0] * 20), Preprocessing(3, 8)).statistics()
    assert np.allclose(mean, (pixels / 255).mean((0, 1, 2)), atol=1e-3)
    assert np.allclose(std, (pixels / 255).std((0, 1, 2)), atol=1e-3)
