import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import striate
from striate import StriateError
from striate.sklearn import CNNClassifier

onnxruntime = pytest.importorskip("onnxruntime")
EXAMPLE = Path(__file__).parents[2] / "examples" / "predict_onnx.py"


@pytest.fixture(scope="module")
def exported(bars_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    striate.load(bars_run).export(path)
    return path


@pytest.mark.parametrize("count", [1, 7])
def test_the_export_is_one_file_that_agrees_at_any_batch_size(exported, bars_run, bars, count):
    assert list(exported.parent.iterdir()) == [exported]
    assert b"export.py" not in exported.read_bytes()
    images = bars(seed=2)[0][::8][:count, ..., None]
    (got,) = onnxruntime.InferenceSession(exported).run(["probabilities"], {"pixels": images})
    np.testing.assert_allclose(got, striate.load(bars_run).probabilities(images), atol=1e-5)


@pytest.mark.parametrize("name", ["lenet5", "lenet5-learned", "mlp", "airbench", "highway19", "resnet20"])
def test_each_kind_of_layer_survives_the_export(name, train, bars, tmp_path):
    model = train(bars((4, 4)), name, epochs=1, image_size=16)
    model.export(tmp_path / "model.onnx")
    pixels = np.random.default_rng(0).integers(256, size=(5, 16, 16, 1), dtype=np.uint8)
    (got,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], {"pixels": pixels})
    np.testing.assert_allclose(got, model.probabilities(pixels), atol=1e-4)


def test_a_module_that_onnx_cannot_hold_is_refused_with_the_cause(train, bars, tmp_path, capfd):
    class Moody(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1) if x.sum() > 0 else -x.flatten(1))

    model = train(bars((4, 4)), Moody(16, 2), epochs=1, image_size=4, verbose=False)
    with pytest.raises(StriateError, match=r"as ONNX: .*data-dependent"):
        model.export(tmp_path / "model.onnx")
    assert (capfd.readouterr().err, [*tmp_path.iterdir()]) == ("", [])


def test_the_example_reproduces_predict_without_torch(exported, bars_run, bars_folder, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(bars_folder / "down/20.png") as image:
        image.resize((300, 200)).convert("RGB").save(tmp_path / "photo.jpg", exif=exif)
    script = (
        f"import runpy, sys; sys.modules.update(torch=None, striate=None); runpy.run_path({str(EXAMPLE)!r})"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, exported, tmp_path / "photo.jpg"], text=True
    )
    (expected,) = striate.load(bars_run).predict(tmp_path / "photo.jpg")
    _, label, confidence = output.split(",")
    assert label == expected.label == "across"
    assert float(confidence) == pytest.approx(expected.confidence, abs=1e-5)


def test_an_export_that_disagrees_is_not_written(bars_run, tmp_path):
    class TwoFaced(torch.nn.Module):
        def forward(self, x):
            return x.flatten(1)[:, :3] + torch.onnx.is_in_onnx_export()

    model = striate.load(bars_run)
    model.network = TwoFaced()
    with pytest.raises(StriateError, match="not written"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_the_estimator_in_a_pipeline_and_a_grid_search(bars):
    (images, labels), (new_images, new_labels) = bars((40, 40)), bars((10, 10), seed=1)
    pipeline = make_pipeline(StandardScaler(), CNNClassifier(epochs=4, engine="torch"))
    search = GridSearchCV(pipeline, {"cnnclassifier__lr": np.array([0, 3e-3])}, cv=2, error_score="raise")
    search.fit(images.reshape(80, -1), labels)
    assert search.best_params_ == {"cnnclassifier__lr": 3e-3}
    assert pickle.loads(pickle.dumps(search)).score(new_images.reshape(20, -1), new_labels) >= 0.9


def test_the_estimators_columns_follow_its_classes():
    labels = np.repeat(np.arange(12) * 5 - 20, 10)
    images = np.eye(16)[(labels + 20) // 5].reshape(-1, 4, 4)
    estimator = CNNClassifier("mlp", epochs=15, image_size=4, engine="torch").fit(images, labels)
    assert np.array_equal(estimator.predict(images), labels)
    np.testing.assert_allclose(estimator.predict_proba(images).sum(1), 1)
