"""explain, attack, dream and stylize, from files to files."""

import csv
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

import striate
from striate import explain


def table(output):
    return list(csv.DictReader(io.StringIO(output)))


def pixels(file):
    return np.asarray(Image.open(file), float) / 255


def test_both_heat_maps_find_a_planted_patch(train):
    random = np.random.default_rng(0)
    images, classes = random.integers(0, 140, (340, 24, 24), np.uint8), np.arange(340) % 2
    stripes, corners = np.indices((8, 8)) // 2 % 2 * 255, random.integers(17, size=(340, 2))
    for image, number, (y, x) in zip(images, classes, corners, strict=True):
        image[y : y + 8, x : x + 8] = stripes[number]
    model = train((images[40:], classes[40:]), epochs=3)
    explanations = model.explain(images[:40])
    for method in ("occlusion", "grad-cam"):
        hottest = np.array([divmod(one.maps[method].argmax().item(), 24) for one in explanations])
        assert ((corners[:40] <= hottest) & (hottest < corners[:40] + 8)).all(1).mean() >= 0.95, method


def test_the_planted_word_is_the_one_that_decided(cli, text_run, planted_texts, tmp_path):
    texts, labels = planted_texts(40, seed=1)
    code, output, _ = cli("explain", text_run, *texts, "--methods", "all", "--out", tmp_path / "why")
    assert code == 0 and [row["evidence"].split()[0] for row in table(output)] == labels
    assert "What the filters look for" in (tmp_path / "why" / "index.html").read_text("utf-8")


@pytest.mark.parametrize("text", ["", "   ", "未知の言葉 🎻", "w1 " * 3000 + "violin"])
def test_any_text_gets_an_explanation(text_run, text, tmp_path):
    (one,) = explanations = striate.load(text_run).explain([text])
    assert text.startswith("".join(piece for piece, _ in one.marked).rstrip("…"))
    assert one.maps["words"].isfinite().all() and explanations.save(tmp_path).is_file()


def test_explain_writes_a_page_and_every_picture(cli, bars_run, bars_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = [bars_folder / "across" / "0.png", bars_folder / "down" / "20.png"]
    code, output, _ = cli("explain", bars_run, *inputs, "--methods", "all")
    assert code == 0 and [row["label"] for row in table(output)] == ["across", "down"]
    for row in table(output):
        assert len(files := row["evidence"].split()) == 4
        assert all(pixels(tmp_path / "explanation" / name).std() > 0 for name in files)
    assert cli("explain", bars_run, inputs[0])[0] == 0 and (tmp_path / "explanation-2").is_dir()


def test_an_empty_map_is_reported_as_empty(bars_run, bars_folder, tmp_path):
    model = striate.load(bars_run)
    model.network.fc.weight.data.zero_()
    explanations = model.explain(bars_folder / "across" / "0.png")
    assert [*explanations.table()][1][-1] == "(grad-cam: empty) (occlusion: empty)"
    assert "Grad-CAM: empty" in explanations.save(tmp_path).read_text("utf-8")


def test_learned_combinations_are_shown_as_a_matrix(train, bars, tmp_path):
    model = train(bars((4, 4)), "lenet5-learned", epochs=1)
    page = model.explain(bars()[0][:1], "combinations").save(tmp_path).read_text("utf-8")
    assert page.count('<td class="right"') == 16 * 6


def test_every_counted_example_is_a_saved_file_that_fools(cli, bars_run, write_bars, tmp_path):
    bars_folder = write_bars(tmp_path / "faint", (3, 2))
    for file in bars_folder.glob("*/*"):
        Image.open(file).point(lambda level: min(level, 190)).save(file)
    tmp_path /= "out"
    code, output, _ = cli("attack", bars_run, bars_folder, "--out", tmp_path, "--json")
    results, model = json.loads(output), striate.load(bars_run)
    assert code == 0 and results["lbfgs"]["fooled"] == results["lbfgs"]["tried"] == 5
    for method in ("lbfgs", "fgsm", "pgd"):
        files = sorted((tmp_path / method).glob("*.png"))
        originals = [next(bars_folder.glob(f"*/{file.name.split('-')[1]}.png")) for file in files]
        changes = [pixels(new) - pixels(old) for new, old in zip(files, originals, strict=True)]
        assert len(files) == results[method]["fooled"] > 0
        assert all(p.label != old.parent.name for p, old in zip(model.predict(files), originals, strict=True))
        assert results[method]["mean_distortion"] == pytest.approx(
            np.mean([(c**2).mean() ** 0.5 for c in changes])
        )
    assert [*results["pgd"]["accuracy_by_level"].values()][::7] == [1, 1 - results["pgd"]["fooled"] / 5]


def test_an_example_that_rounding_undoes_does_not_count(cli, bars_run, bars_folder, tmp_path, monkeypatch):
    def boast(network, images, *arguments, **options):
        return explain.Adversarial(images + 0.001, torch.ones(len(images), dtype=torch.bool), None)

    monkeypatch.setattr(explain, "smallest_perturbation", boast)
    _, output, _ = cli("attack", bars_run, bars_folder, "--methods", "lbfgs", "--count", 3, "--out", tmp_path)
    assert "fooled on 0 of 3" in output and not [*tmp_path.glob("*/*.png")]


def test_a_second_attack_leaves_no_stale_example_and_spares_other_files(cli, bars_run, bars_folder, tmp_path):
    options = ["--methods", "lbfgs", "--out", tmp_path, "--overwrite"]
    assert cli("attack", bars_run, bars_folder, "--count", 4, *options)[0] == 0
    code, _, errors = cli("attack", bars_run, tmp_path / "lbfgs", *options)
    assert code == 1 and "would be lost" in errors and len([*tmp_path.glob("lbfgs/*")]) == 4
    (tmp_path / "lbfgs" / "mine.png").touch()
    assert cli("attack", bars_run, bars_folder, "--count", 1, *options)[0] == 0
    assert sorted(file.name[:4] for file in tmp_path.glob("lbfgs/*")) == ["001-", "mine"]


def test_an_aimed_example_counts_only_for_its_target(cli, bars_run, bars_folder, tmp_path, monkeypatch):
    other = torch.tensor(pixels(bars_folder / "down" / "20.png")).float()[None, None]
    found = explain.Adversarial(other, torch.tensor([True]), None)
    monkeypatch.setattr(explain, "smallest_perturbation", lambda *arguments, **options: found)
    for target, count in (("plain", 0), ("down", 1)):
        options = ["--methods", "lbfgs", "--target", target, "--out", tmp_path / target]
        assert (
            f"fooled on {count} of 1"
            in cli("attack", bars_run, bars_folder / "across" / "0.png", *options)[1]
        )


def test_fooling_images_are_judged_from_their_files(cli, bars_run, tmp_path):
    code, output, _ = cli("attack", bars_run, "--methods", "ascent", "--out", tmp_path, "--json")
    answers = striate.load(bars_run).predict(tmp_path / "ascent")
    assert code == 0 and [answer.label for answer in answers] == ["across", "down", "plain"]
    assert json.loads(output)["ascent"]["confidence"] == pytest.approx(
        {a.label: a.confidence for a in answers}
    )


def test_paintings_keep_the_pictures_shape(cli, bars_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (50, 75, 3), np.uint8)).save("in.jpg")
    options = ["--model", bars_run, "--size", 60, "--steps", 2]
    assert cli("dream", "in.jpg", "--layer", "conv2", "--channel", 3, *options)[0] == 0
    assert cli("stylize", "in.jpg", "in-dream.png", *options)[0] == 0
    assert Image.open("in-dream.png").size == Image.open("in-stylized.png").size == (60, 40)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("explain {images} {file} --methods words", "There is no method 'words'"),
        ("explain {images} {file} --target sideways", "no class 'sideways'"),
        ("explain {images} {file} --layer fc", "has no maps"),
        ("explain {images} {file} --methods maps --channel 999", "from 0 to"),
        ("explain {images} {file} --methods patches --channel 999", "from 0 to"),
        ("explain {images} missing.png", "missing.png"),
        ("explain {images} {file} --out .", "is in use"),
        ("attack {texts}", "Only a model that gives one class to an image"),
        ("attack {images} --methods pgd", "changes real images"),
        ("report {images} {file} --out report.pdf", "must end in .html"),
        ("dream {file} --model {images} --out {file} --overwrite", "would be lost"),
        ("dream {file} --model {images} --size 9000", "--size must be"),
        ("dream {file} --model {images} --layer fc", "cannot take a picture"),
        ("dream {file} --model {texts}", "Only a model of images"),
        ("stylize {file} {file} --model {images} --size 16", "shorter side"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(
    command, cause, cli, bars_run, text_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (12, 12)).save("in.png")
    code, _, errors = cli(
        *(word.format(images=bars_run, texts=text_run, file="in.png") for word in command.split())
    )
    assert code == 1 and cause in errors and [file.name for file in tmp_path.iterdir()] == ["in.png"]
