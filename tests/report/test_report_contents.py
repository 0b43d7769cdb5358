import io
import json
import math
import re
import shlex
import shutil
from html import unescape

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_sample_images
from sklearn.metrics import confusion_matrix
from torch import nn

import striate
from striate import models
from striate.data.preprocessing import Preprocessing
from striate.report import Chart, Line, training_curves
from striate.tasks import ImageClassifier
from striate.tasks.classify.classes import Classes
from striate.tasks.classify.insight.duplicates import find_copies
from striate.tasks.classify.insight.images import ImageLens
from striate.tasks.repeating import quoted_for_windows

SMALL = {"embeddings": "random", "dimension": 8, "maps": 8, "epochs": 1, "report": "full"}


def sections(path):
    return re.findall(r'<section id="(\w+)"', path.read_text("utf-8"))


def command_in(path):
    return unescape(re.search(r'<pre class="card">(.*)</pre>', path.read_text("utf-8"))[1])


def test_a_run_gets_every_section(flawed_run, text_run):
    for run in (flawed_run, text_run):
        assert {"training", "classes", "mistakes", "suspects", "duplicates", "map", "inside", "repeat"} < {
            *sections(run / "report.html")
        }
        assert "This file holds samples of the data" in (run / "report.html").read_text("utf-8")


def test_the_matrix_is_scikit_learns(cli, bars_run, write_bars, tmp_path):
    data = write_bars(tmp_path / "data", seed=5)
    for file in sorted((data / "across").iterdir())[:7]:
        file.rename(data / "plain" / file.name)
    code, output, _ = cli("report", bars_run, data, "--out", tmp_path / "r.html", "--json")
    files = sorted(data.glob("*/*"))
    answers = [answer.label for answer in striate.load(bars_run).predict(files)]
    expected = confusion_matrix([file.parent.name for file in files], answers)
    shown = np.zeros((3, 3), int)
    for row, column, count in re.findall(
        r'confusion="(\d):(\d)" data-count="(\d+)"', (tmp_path / "r.html").read_text("utf-8")
    ):
        shown[int(row), int(column)] = count
    assert code == 0 and shown.tolist() == expected.tolist() and shown[2, 0] == 7
    assert json.loads(output)["accuracy"] == pytest.approx(expected.trace() / 60)
    assert "training" in sections(tmp_path / "r.html")


def test_the_command_in_the_report_repeats_the_run(cli, train, write_bars, tmp_path):
    data = write_bars(tmp_path / "it's $my data", (6, 6))
    train(data, "mlp", tmp_path / "first", report="no-samples", seed=7, lr=0.003, augment="crop,erase")
    assert (
        cli(*shlex.split(command_in(tmp_path / "first/report.html"))[1:], "--out", tmp_path / "again")[0] == 0
    )
    first, again = (striate.load(tmp_path / run).network.state_dict() for run in ("first", "again"))
    torch.testing.assert_close(first, again, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("C:\\bees\\", "C:\\bees\\"),
        ("R&D", '"R&D"'),
        ("my bees\\", '"my bees\\\\"'),
        (";", '";"'),
        ("", '""'),
    ],
)
def test_on_windows_a_name_stays_one_argument(word, quoted):
    assert quoted_for_windows(word) == quoted


def test_a_model_copied_into_another_run_does_not_get_its_curves(flawed_run, bars_run, bars, tmp_path):
    shutil.copy(bars_run / "model.safetensors", tmp_path)
    shutil.copy(flawed_run / "metrics.csv", tmp_path)
    striate.load(tmp_path).report(bars((2, 2)), tmp_path / "report.html")
    assert "training" not in sections(tmp_path / "report.html")


def test_mistakes_are_shown_even_without_time_to_explain_them(text_run, planted_texts, tmp_path, monkeypatch):
    monkeypatch.setattr("striate.tasks.classify.insight.reports._SECONDS", -1)
    texts, labels = planted_texts(20)
    striate.load(text_run).report((texts, labels[::-1]), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count(", taken for ") == 12 and "time to explain only the first 1." in page


def test_without_samples_it_holds_no_picture_text_or_name(
    flawed_run, flawed, text_run, planted_texts, page_data, tmp_path
):
    striate.load(flawed_run).report(flawed, tmp_path / "images.html", samples=False)
    striate.load(text_run).report(planted_texts(30), tmp_path / "texts.html", samples=False)
    images, texts = ((tmp_path / name).read_text("utf-8") for name in ("images.html", "texts.html"))
    assert images.count("data:image") == 1 and ".png" not in images  # the filters
    assert not re.search(r"\bw\d+ w\d+", texts) and re.search(
        r"\bw\d+ w\d+", (text_run / "report.html").read_text("utf-8")
    )
    assert "holds no samples" in images and len(page_data(tmp_path / "texts.html")["points"]) == 30


def test_a_thousand_classes_of_noise_stay_under_10_megabytes(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.MaxPool2d(16), nn.Flatten(), nn.BatchNorm1d(48, 1e-9), nn.Linear(48, 1000))
    network[2].running_mean.fill_(0.996), network[2].running_var.fill_(1e-5)
    classes = Classes(tuple(f"class number {number}" for number in range(1000)))
    model = ImageClassifier(network.eval(), "custom", Preprocessing(3, 64), classes=classes, engine="torch")
    images = np.random.default_rng(0).integers(0, 256, (3000, 64, 64, 3), np.uint8)
    model.report((images, classes.names * 3), tmp_path / "report.html")
    assert 4e6 < (tmp_path / "report.html").stat().st_size < 10e6
    assert "the 20 most confused of the 1,000 classes" in (tmp_path / "report.html").read_text("utf-8")


def test_resized_and_recompressed_photos_are_copies_and_other_crops_are_not(tmp_path):
    photos = map(Image.fromarray, load_sample_images().images)
    crops = [
        photo.crop((x, y, x + 200, y + 200)) for photo in photos for x in (0, 200, 400) for y in (0, 200)
    ]
    crops[3].resize((90, 90)).save(small := io.BytesIO(), "JPEG", quality=60)
    lens = ImageLens(
        ImageClassifier(nn.Flatten(), "custom", Preprocessing(3, 64), classes=Classes(("a", "b")))
    )
    sets = {"training": lens.gather(crops, None), "test": lens.gather([Image.open(small)], None)}
    (group,) = find_copies(sets, lens.sketches(sets.values(), 100))
    assert group.members == [("training", 3), ("test", 0)] and group.leaking and not group.conflicting


def test_copies_with_different_labels_come_first(flawed_run, page_data):
    data = page_data(flawed_run / "report.html")
    assert {data["samples"][n]["name"].split()[0] for n in data["duplicates"][0]} == {"50.png", "copy.png"}


def test_several_labels_a_sample(train, bars, page_data, tmp_path):
    images, labels = bars()
    rows = np.stack([labels == "across", labels == "down"], 1).astype(int)
    rows[0] = 1
    train((images, rows), out=tmp_path, test=(images, rows), epochs=6, report="full")
    data = page_data(tmp_path / "report.html")
    worst = data["samples"][data["suspects"][0]]
    assert (worst["name"], worst["label"], worst["answer"]) == ("array[0]", "0;1", "0")
    assert "mistakes" in sections(tmp_path / "report.html")


def test_a_module_that_cannot_be_looked_into_still_gets_its_report(train, bars, tmp_path):
    class Opaque(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights, self.unused = nn.Parameter(torch.zeros(144, 3)), nn.Identity()

        def forward(self, images):
            return images.flatten(1) @ self.weights

    train(bars(), Opaque(), tmp_path, report="full")
    assert "The map could not be made" in (tmp_path / "report.html").read_text("utf-8")
    assert command_in(tmp_path / "report.html").startswith("striate.train((samples, labels), model=module")


@pytest.mark.parametrize(
    "name", ["airbench", "mlp", "lenet5", "alexnet", "googlenet", "highway19", "resnet20", "mobilenetv2"]
)
def test_every_family_of_image_networks_is_shown(name, bars, tmp_path):
    size, (images, labels) = max(models.find(name).min_size, 32), bars((2, 2))
    network, classes = models.build(name, 1, size, 2), Classes(("across", "down"))
    model = ImageClassifier(network, name, Preprocessing(1, size), classes=classes)
    model.report((images[[0, 0]], labels[1:3]), tmp_path / "report.html")  # one of which it must get wrong
    assert {"mistakes", "map"} < {*sections(tmp_path / "report.html")}
    assert ("answers to</h3>" in (tmp_path / "report.html").read_text("utf-8")) == (name != "mlp")


@pytest.mark.parametrize("name", ["dcnn", "char-small"])
def test_every_kind_of_text_network_is_shown(name, train, planted_texts, tmp_path):
    texts, labels = planted_texts(16)
    options = {"maps": 8} if name == "char-small" else {"dimension": 8}
    train((texts, labels), name, tmp_path, test=(texts, labels[::-1]), epochs=1, report="full", **options)
    assert "map" in sections(tmp_path / "report.html")
    assert "What the filters look for" in (tmp_path / "report.html").read_text("utf-8")


def test_other_tasks_get_curves_layers_and_their_command(cli, train, tmp_path):
    (conll := tmp_path / "tags.txt").write_text("\n".join(f"w{n} B-NP\nruns B-VP\n" for n in range(30)))
    (pairs := tmp_path / "pairs.csv").write_text(
        "a,b,label\n" + "".join(f"w{n} x,w{n % 7} y,{n % 2}\n" for n in range(30))
    )
    for data, name, has in ((conll, "collobert-window", set()), (pairs, "arc-i", {"classes", "suspects"})):
        train(data, name, tmp_path / name, **SMALL)
        assert cli("report", tmp_path / name, data, "--out", tmp_path / f"{name}.html")[0] == 0
        for page in (tmp_path / name / "report.html", tmp_path / f"{name}.html"):
            assert {"training", "inside", "repeat", *has} <= {*sections(page)}
            assert "Embedding" in page.read_text("utf-8") and str(data) in command_in(page)


def test_only_shares_are_drawn_as_percentages():
    metrics = {"loss": 0.5, "val_accuracy": 0.9, "val_mse": 0.01, "seen_psnr": 20, "val_bleu": math.nan}
    charts = [(chart.title, chart.percent) for chart in training_curves([{"epoch": 1, **metrics}], 1)]
    titles = "Loss", "Validation", "Validation MSE", "PSNR on training views"
    assert charts == [(title, title == "Validation") for title in titles]


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=30))
def test_any_curve_stays_inside_its_chart(values):
    chart = Chart("", "", range(1, len(values) + 1), [line := Line("", values)])
    assert all(-1e-6 <= place <= 1 + 1e-6 for point in chart.points(line) for place in point)
    assert 2 <= len({label for _, label in chart.level_ticks()}) == len(chart.level_ticks()) <= 8
