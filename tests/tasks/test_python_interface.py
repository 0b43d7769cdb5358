"""What programs pass to `train`, to a model and to the estimator."""

import inspect

import numpy as np
import pytest
import torch
from torch import nn

import striate
from striate import StriateError
from striate.sklearn import CNNClassifier


@pytest.fixture
def files(bars_folder):
    files = [file for name in ("across", "down") for file in sorted((bars_folder / name).iterdir())]
    return files, [file.parent.name for file in files]


@pytest.mark.parametrize("kind", [str, lambda file: file])
def test_a_list_of_files_is_of_images_not_of_texts(train, files, kind):
    data = [[kind(file) for file in files[0]], files[1]]
    model = train(data, epochs=8)
    assert model.task == "classify-images" and model.evaluate(data)["accuracy"] > 0.9


def test_the_estimator_takes_files_and_leaves_a_module_as_it_was(files):
    module = nn.Sequential(nn.Flatten(), nn.Linear(144, 2))
    before = module[1].weight.clone()
    estimator = CNNClassifier(module, epochs=2, engine="torch").fit(*files)
    expected = estimator.model_.probabilities(files[0])
    assert estimator.predict_proba([str(file) for file in files[0]]) == pytest.approx(expected)
    assert module[1].weight.equal(before) and not estimator.model_.network[1].weight.equal(before)


def test_options_may_be_numpys_numbers_and_lists(train, bars, tmp_path):
    train(bars(), out=tmp_path, epochs=np.int64(1), lr=np.float32(0.5), augment=["crop", "flip"])
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 1}, "Did you mean epochs"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"lr": "0.1"}, "lr must be a number"),
        ({"model": nn.Linear}, "model must be a string"),
        ({"test": torch.utils.data.TensorDataset(torch.zeros(2))}, "not this TensorDataset"),
        ({"test": ["photos", "more-photos"]}, "a path or a pair"),
    ],
)
def test_a_wrong_argument_is_named(train, bars, options, message):
    with pytest.raises(StriateError, match=message):
        train(bars(), **options)


@pytest.mark.parametrize("inputs", [None, b"GIF89a", [3]])
def test_what_is_no_image_is_refused(bars_run, inputs):
    with pytest.raises(StriateError, match="Give paths, Pillow images or arrays"):
        striate.load(bars_run).predict(inputs)


def test_a_model_is_saved_in_a_new_folder_or_into_one_that_exists(bars_run, tmp_path):
    model = striate.load(bars_run)
    for path in (tmp_path / "new/bars.safetensors", tmp_path):
        model.save(path)
        assert striate.load(path).classes == model.classes


def test_each_method_of_a_model_shows_its_signature(bars_run):
    methods = dict(inspect.getmembers(striate.load(bars_run), inspect.ismethod))
    signatures = {name: inspect.signature(method) for name, method in methods.items()}
    assert "inputs" in signatures["explain"].parameters
