import csv
import shutil

import pytest
import torch
from PIL import Image
from safetensors import SafetensorError

import striate
from striate import StriateError
from striate.tasks.classify.images.task import ClassifyImages
from striate.training import model_file
from striate.training.optimizers import Optimizer
from striate.training.progress import Progress


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture
def interrupted(train, monkeypatch):
    """Trains until Ctrl-C comes at the given step."""

    def run(step, *arguments, **options):
        take_step = Optimizer.step

        def step_or_stop(optimizer, lr):
            if optimizer.steps == step:
                raise KeyboardInterrupt
            take_step(optimizer, lr)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Optimizer, "step", step_or_stop)
            train(*arguments, **options)

    return run


@pytest.fixture
def scores(monkeypatch):
    """Makes the validation accuracy follow a script, and returns each epoch's weights."""

    def script(*accuracies):
        validate, weights = ClassifyImages.validate, []

        def scripted(task, forward):
            weights.append({name: tensor.clone() for name, tensor in task.network.state_dict().items()})
            return validate(task, forward) | {"val_accuracy": accuracies[len(weights) - 1]}

        monkeypatch.setattr(ClassifyImages, "validate", scripted)
        return weights

    return script


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (3, {"model": "mlp"}),
        (17, {"model": "small", "augment": "distort,flip"}),
        (17, {"model": "small", "optimizer": "sgd"}),
        (17, {"model": "lenet5", "optimizer": "sdlm"}),
    ],
)
@pytest.mark.usefixtures("every_epoch_saved")
def test_a_resumed_run_equals_an_unbroken_one(train, interrupted, bars_folder, tmp_path, step, options):
    train(bars_folder, out=tmp_path / "whole", epochs=4, seed=5, **options)
    interrupted(step, bars_folder, out=tmp_path / "broken", epochs=4, seed=5, **options)
    striate.train(bars_folder, out=tmp_path / "broken", resume=True, engine="torch")
    for name in ("model.safetensors", "suspects.csv"):
        assert files(tmp_path / "broken")[name] == files(tmp_path / "whole")[name]
    assert [row["epoch"] for row in rows(tmp_path / "broken/metrics.csv")] == ["1", "2", "3", "4"]


def test_the_best_epoch_is_kept_across_a_resume(train, scores, bars_folder, tmp_path):
    weights = scores(0.5, 0.9, 0.6, 0.7)
    train(bars_folder, out=tmp_path, epochs=3)
    model = train(bars_folder, out=tmp_path, epochs=4, resume=True)
    assert (model.results["epochs"], model.results["best_epoch"]) == (4, 2)
    torch.testing.assert_close(model.network.state_dict(), weights[1])
    torch.testing.assert_close(striate.load(tmp_path).network.state_dict(), weights[1])


def test_ctrl_c_leaves_the_best_model_though_no_save_was_due(
    train, interrupted, scores, bars_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr("striate.training.loop._SAVING_SHARE", 1e-12)
    weights = scores(0.5, 0.9, 0.6, *[0.7] * 5)
    interrupted(3, bars_folder, out=tmp_path, epochs=5, batch_size=54)
    torch.testing.assert_close(striate.load(tmp_path).network.state_dict(), weights[1])
    assert len(rows(tmp_path / "metrics.csv")) == 3
    assert train(bars_folder, out=tmp_path, resume=True, epochs=5).results["epochs"] == 5


@pytest.mark.parametrize(("owner", "name"), [(Progress, "report"), (torch.Tensor, "copy_")])
def test_ctrl_c_between_epochs_leaves_a_whole_model(
    train, scores, bars_folder, tmp_path, monkeypatch, owner, name
):
    """It comes after the second epoch's line, or halfway through keeping its weights."""
    monkeypatch.setattr("striate.training.loop._SAVING_SHARE", 1e-12)
    weights, function, calls = scores(0.5, 0.9), getattr(owner, name), []

    def call_and_stop(*arguments):
        result = function(*arguments)
        calls.append(len(weights))
        if calls[-1] == 2 and calls.count(2) == 1:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, call_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(bars_folder, "mlp", out=tmp_path, epochs=5)
    torch.testing.assert_close(striate.load(tmp_path).network.state_dict(), weights[1])
    assert len(rows(tmp_path / "metrics.csv")) == 2


def test_early_stopping(train, scores, bars_folder):
    scores(0.5, 0.9, 0.9, 0.8, 1.0)
    assert train(bars_folder, epochs=5, patience=2).results["epochs"] == 4


def test_resuming_notices_other_data_and_options(train, bars_folder, bars_run, tmp_path):
    data, run = shutil.copytree(bars_folder, tmp_path / "data"), shutil.copytree(bars_run, tmp_path / "run")
    assert train(data, out=run, resume=True, epochs=8).results["epochs"] == 8  # moving it changes nothing
    before = files(run)
    with pytest.raises(StriateError, match=r"cannot resume with --lr 0\.5"):
        train(data, out=run, resume=True, lr=0.5)
    Image.new("L", (12, 12)).save(data / "across/0.png")
    with pytest.raises(StriateError, match="data has changed"):
        train(data, out=run, resume=True)
    assert files(run) == before


def test_a_run_is_replaced_only_when_asked_and_the_data_is_good(train, bars_folder, bars_run, tmp_path):
    run = shutil.copytree(bars_run, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    before = files(run)
    with pytest.raises(StriateError, match="already holds a run"):
        train(bars_folder, out=run)
    with pytest.raises(StriateError, match="does not exist"):
        train(tmp_path / "typo", out=run, overwrite=True)
    assert files(run) == before
    train(bars_folder, out=run, overwrite=True, epochs=1)
    assert len(rows(run / "metrics.csv")) == 1 and files(run)["notes.txt"] == b"mine"


def test_two_runs_cannot_share_a_folder(train, bars_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(ClassifyImages, "start_epoch", lambda task: train(bars_folder, out=tmp_path))
    with pytest.raises(StriateError, match="Another run is training"):
        train(bars_folder, out=tmp_path)


def test_a_full_disk_leaves_the_last_good_files(train, bars_folder, bars_run, tmp_path, monkeypatch):
    run = shutil.copytree(bars_run, tmp_path / "run")

    def write_half(tensors, path, metadata):
        path.write_bytes(b"half")
        assert files(bars_run).items() <= files(run).items()  # what a kill at this moment would leave
        raise SafetensorError("I/O error: No space left on device")

    monkeypatch.setattr(model_file, "save_file", write_half)
    with pytest.raises(StriateError, match=r"model.safetensors could not be written.*No space"):
        train(bars_folder, out=run, resume=True, epochs=9)
    assert files(run) == files(bars_run)


def test_a_non_finite_loss_stops_the_run_and_frees_its_folder(train, bars_folder, tmp_path):
    with pytest.raises(StriateError, match=r"finite in epoch 1.*--lr"):
        train(bars_folder, out=tmp_path, optimizer="sgd", lr=1e30)
    assert not (tmp_path / "model.safetensors").exists()
    assert train(bars_folder, out=tmp_path).results["epochs"] == 2


def test_a_wrong_label_has_the_highest_mean_loss(train, bars, tmp_path):
    images, labels = bars((60, 60))
    labels[[3, 70]] = labels[[70, 3]]
    train((images, labels), out=tmp_path, epochs=4, batch_size=12)
    losses = rows(tmp_path / "suspects.csv")
    assert {row["sample"] for row in losses[:2]} == {"array[3]", "array[70]"}
