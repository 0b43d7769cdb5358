import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from striate import StriateError
from striate.sklearn import CNNClassifier

onnxruntime = pytest.importorskip("onnxruntime")
EXAMPLE = Path(__file__).parents[2] / "examples" / "predict_text_onnx.py"


@pytest.mark.parametrize(
    ("language", "text"), [("english", "A GREAT film, très 😀 " * 9), ("chinese", "今天的外卖太慢了")]
)
@pytest.mark.usefixtures("small_defaults")
def test_the_example_reproduces_predict_without_torch(train, reviews, tmp_path, language, text):
    model, texts = train(reviews(80, language), maps=8, widths="1,3", max_length=20), [text, ""]
    model.export(tmp_path / "model.onnx")
    script = (
        f"import runpy, sys; sys.modules.update(torch=None, striate=None); runpy.run_path({str(EXAMPLE)!r})"
    )
    command = [sys.executable, "-X", "utf8", "-c", script, tmp_path / "model.onnx", *texts]
    lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    for line, expected in zip(lines, model.predict(texts), strict=True):
        _, label, confidence = line.rsplit(",", 2)
        assert (label, float(confidence)) == (expected.label, pytest.approx(expected.confidence, abs=1e-5))


@pytest.mark.parametrize("name", ["dcnn", "char-small"])
def test_exports_take_any_batch_size_and_length(train, reviews, tmp_path, name):
    model = train(reviews(16), name, epochs=1)
    model.export(tmp_path / "model.onnx")
    session, texts = onnxruntime.InferenceSession(tmp_path / "model.onnx"), ["", "bad", "a fine plot " * 40]
    tokens = model.encode(texts)
    for chosen in ([0], [1], [0, 1, 2]):
        batch = tokens.padded(tokens.starts.new_tensor(chosen)).numpy()
        (got,) = session.run(["probabilities"], {"tokens": batch})
        np.testing.assert_allclose(got, model.probabilities(texts)[chosen], atol=1e-4)


def test_the_estimator_in_a_grid_search(reviews, english_model):
    (texts, labels), (new_texts, new_labels) = reviews(120), reviews(20, seed=1)
    estimator = CNNClassifier(embeddings=english_model, maps=16, epochs=8, engine="torch")
    grid = {"lr": np.array([0, 1e-2]), "widths": [tuple(np.arange(1, 3))]}
    search = GridSearchCV(estimator, grid, cv=2, error_score="raise").fit(texts, labels)
    assert search.best_params_["lr"] == 1e-2
    restored = pickle.loads(pickle.dumps(search))
    for inputs in (new_texts, np.array(new_texts), np.array(new_texts, object)[:, None]):
        assert restored.score(inputs, new_labels) == 1
    with pytest.raises(StriateError, match="fitted to texts"):
        restored.predict(np.zeros((2, 4)))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["good", np.nan], "not strings: number 1"),
        ([["a", "b"], ["c", "d"]], "one column"),
        ("ab", "one string"),
    ],
)
def test_the_estimator_refuses_what_is_no_list_of_texts(texts, message):
    with pytest.raises(StriateError, match=message):
        CNNClassifier().fit(texts, [0, 1])
