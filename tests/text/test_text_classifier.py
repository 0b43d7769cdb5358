import copy
import csv
import io
import json
from itertools import count, islice
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pytest
import torch

import striate
import striate.engine
from striate import StriateError
from striate.data.embeddings import choose_embeddings
from striate.tasks.classify.text import scorer
from striate.training import model_file
from striate.training.step import make_step


@pytest.mark.parametrize("language", ["english", "chinese", "japanese", "thai", "hindi", "emoji"])
@pytest.mark.usefixtures("small_defaults")
def test_the_default_learns_each_language_from_vectors_that_fit_it(train, reviews, language):
    model = train(reviews(80, language), test=reviews(40, language, seed=1), maps=16, epochs=8)
    assert model.results["accuracy"] >= 0.95
    expected = "english" if language in ("english", "emoji") else "multilingual"
    assert model.training["plan"]["embeddings"].startswith(expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("kim-rand", {"dimension": 16, "widths": (1, 2), "maps": 8, "activation": "tanh", "lr": 0.02}),
        ("kim-rand", {"dimension": 16, "optimizer": "adadelta"}),
        ("dcnn", {}),
        ("dcnn-shallow", {"lr": 0.01}),
    ],
)
def test_networks_learn_and_load_again(train, reviews, tmp_path, name, options):
    texts, labels = reviews(40, seed=1)
    model = train(reviews(), name, tmp_path, test=(texts, labels), epochs=10, **options)
    assert model.results["accuracy"] >= 0.9
    np.testing.assert_array_equal(striate.load(tmp_path).probabilities(texts), model.probabilities(texts))


def test_the_character_network_learns_and_loads_again(train, tmp_path):
    texts, labels = ["好吃", "太慢了"] * 4, ["pos", "neg"] * 4
    train((texts, labels), "char-small", epochs=10, dropout=0, batch_size=2, verbose=False).save(
        tmp_path / "m"
    )
    assert [answer.label for answer in striate.load(tmp_path / "m").predict(texts)] == labels


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("kim", {"embedding": True}),
        ("kim-static", {"embedding": False}),
        ("kim-multichannel", {"embedding": True, "static": False}),
    ],
)
def test_kims_variants_tune_only_their_own_vectors_in_use(train, reviews, english_model, name, changed):
    model = train(reviews(), name, embeddings=english_model, maps=4, max_norm=0.001, adversarial=0.3)
    first, tokenizer = choose_embeddings(english_model, reviews()[0]), model.tokenizer
    for table, tuned in changed.items():
        vectors = getattr(model.network, table).weight
        for word, moves in (("good", tuned), ("unseen", False)):
            before = first.vectors[first.tokenizer.id_of(word)]
            assert torch.allclose(vectors[tokenizer.id_of(word)], before, atol=1e-6) != moves
        assert not vectors[0].any()
    assert model.network.fc.weight.norm(dim=1).tolist() == pytest.approx([0.001, 0.001], rel=1e-3)


@pytest.mark.parametrize("engine", ["striate", "torch"])
def test_an_adversarial_step_has_the_gradient_of_each_text_and_its_worst_twin(train, reviews, engine):
    unstarted = mock.patch("striate.tasks.classify.text.training.fit", side_effect=InterruptedError)
    with unstarted as fit, pytest.raises(InterruptedError):
        train(reviews(), embeddings="random", dimension=6, maps=5, dropout=0.0, engine=engine)
    task = fit.call_args.args[0]
    torch.nn.init.normal_(task.network.fc.weight)
    exact, batch = copy.deepcopy(task.network).double(), next(task.batches(7, torch.Generator()))
    exact.places = None  # they start at 0
    for index, label in zip(batch.indices, batch.targets, strict=True):
        vectors = exact.embed(tokens := task.tokens[index][None])
        loss = task.objective.losses(exact(tokens, vectors), label[None])
        (slope,) = torch.autograd.grad(loss, vectors, retain_graph=True)
        twin = exact(tokens, vectors + 0.3 * slope / slope.norm())
        ((loss + task.objective.losses(twin, label[None])) / 7).backward()
    optimizer = mock.Mock(replayable=False)
    make_step(task, task.backend.prepare(task.network), optimizer, task.backend)(batch, 0.0)
    for name, weights in exact.named_parameters():
        ours = task.network.get_parameter(name).grad.to_dense()
        torch.testing.assert_close(ours, weights.grad.to_dense().float(), atol=1e-5, rtol=1e-4)


def test_the_vocabulary_comes_from_the_training_split_alone(train, reviews, write_rows, tmp_path):
    for split in ("train", "val", "test"):
        rows = [(f"{text} only{split}", label) for text, label in zip(*reviews(20), strict=True)]
        write_rows(tmp_path / f"{split}.csv", [("text", "label"), *rows])
    vocabulary = train(tmp_path, "kim-rand", dimension=4, epochs=1).tokenizer.vocabulary
    assert [word for word in vocabulary if word.startswith("only")] == ["onlytrain"]


def test_a_word_of_a_text_split_off_for_validation_is_unknown(train, reviews):
    texts, labels = reviews(40)
    texts = [f"{text} only{number}" for number, text in enumerate(texts)]
    model = train((texts, labels), "kim-rand", dimension=4, epochs=1)
    assert (
        sum(word.startswith("only") for word in model.tokenizer.vocabulary)
        == 40 - model.results["count"]
        == 36
    )


def test_several_labels_a_text(train, reviews, english_model):
    texts, labels = reviews(120)
    labels = [[label, *["film"] * ("film" in text)] for text, label in zip(texts, labels, strict=True)]
    model = train((texts, labels), embeddings=english_model, maps=16, epochs=12, lr=0.01)
    assert [answer.label for answer in model.predict(["a good film", "a bad plot"])] == ["film;pos", "neg"]


def test_a_resumed_run_ends_as_an_unbroken_one(train, reviews, english_model, tmp_path):
    options = {"embeddings": english_model, "maps": 4, "schedule": "constant"}
    whole = train(reviews(), epochs=2, **options)
    train(reviews(), out=tmp_path, epochs=1, **options)
    resumed = train(reviews(), out=tmp_path, epochs=2, resume=True)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


def test_a_run_from_before_places_resumes(train, reviews, english_model, tmp_path):
    train(reviews(), out=tmp_path, epochs=1, embeddings=english_model, maps=4)
    header, tensors = model_file.read_file(checkpoint := tmp_path / "resume.safetensors")
    earlier = {name: tensor.clone() for name, tensor in tensors.items() if "places" not in name}
    del tensors
    model_file.write_file(checkpoint, header, earlier)
    train(reviews(), out=tmp_path, epochs=2, resume=True)
    assert striate.load(tmp_path).network.places is None


def test_the_engine_trains_as_pytorch_does(train, reviews, english_model):
    torch._dynamo.reset()
    options = {"embeddings": english_model, "maps": 16, "widths": "2", "dropout": 0, "epochs": 10}
    options["batch_size"] = 72  # all the training texts, since the two make up smaller batches differently
    with striate.engine.profile() as seconds:
        ours = train(reviews(), engine="striate", **options)
    assert any("packed_maxima" in stage for stage in seconds)
    texts = reviews(10, seed=1)[0]
    np.testing.assert_allclose(
        ours.probabilities(texts), train(reviews(), **options).probabilities(texts), atol=2e-3
    )


def test_any_text_gets_the_answer_that_it_gets_alone(reviews_run):
    model = striate.load(reviews_run)
    texts = ["", " ", "a", "good", "\0\ud800", "bad " * 300_000, "x" * 100_000, "the film was awful"]
    together = model.probabilities(texts)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together, [model.probabilities(text)[0] for text in texts], atol=1e-5)
    assert model.predict([]) == []


def test_an_endless_stream_is_answered_a_chunk_at_a_time(reviews_run, monkeypatch):
    monkeypatch.setattr(scorer, "_CHUNK_TEXTS", 50)
    numbers = count()
    answers = striate.load(reviews_run).stream(
        "the film " * (n % 7) + ("good", "bad")[n % 2] for n in numbers
    )
    assert [answer.label for answer in islice(answers, 120)] == ["pos", "neg"] * 60
    assert next(numbers) == 150


def test_predict_takes_texts_files_and_standard_input(cli, reviews_run, tmp_path, monkeypatch):
    (tmp_path / "lines.txt").write_text("a fine film, very\n\n__label__neg poor plot\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("=awful\n"))
    code, output, _ = cli("predict", reviews_run, "a great film", tmp_path / "lines.txt", "-")
    rows = list(csv.reader(io.StringIO(output)))
    assert not code
    assert [row[0] for row in rows] == [
        "input",
        "a great film",
        "a fine film, very",
        "",
        "poor plot",
        "'=awful",
    ]
    assert [rows[n][1] for n in (1, 2, 4)] == ["pos", "pos", "neg"]


def test_a_misspelt_file_is_not_taken_for_a_text(cli, reviews_run):
    code, output, message = cli("predict", reviews_run, "reveiws.csv")
    assert code
    assert not output
    assert "reveiws.csv does not exist" in message


def test_a_workbook_comes_back_with_answers_beside_its_own_cells(cli, reviews_run, tmp_path):
    book = openpyxl.Workbook()
    rows = [["Survey"], ["id", "Comment", "label"], [7, "a good film", "01"], [], [8.5, "bad plot"], [9]]
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes").append(["kept"])
    book.save(source := tmp_path / "in.xlsx")
    before = source.read_bytes()
    assert not cli("predict", reviews_run, source, "--out", tmp_path / "out.xlsx")[0]
    first, notes = (list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "out.xlsx"))
    assert first[1] == ("id", "Comment", "label", "predicted_label", "predicted_confidence")
    assert [first[2][:4], first[4][:4]] == [(7, "a good film", "01", "pos"), (8.5, "bad plot", None, "neg")]
    assert 0.5 < first[2][4] <= 1
    assert notes == [("kept",)]
    assert "would be lost" in cli("predict", reviews_run, source, "--out", source)[2]
    assert source.read_bytes() == before


def test_answers_open_rightly_in_a_spreadsheet(cli, reviews_run, write_rows, tmp_path):
    rows = [["城市", "text"], ["北京", "good\nfilm"], ["=1+1", "bad"]]
    source = write_rows(tmp_path / "in.csv", rows, delimiter=";")
    for name in ("out.csv", "out.xlsx"):
        assert not cli("predict", reviews_run, source, "--out", tmp_path / name)[0]
    content = (tmp_path / "out.csv").read_bytes().decode()
    assert [row[:3] for row in csv.reader(io.StringIO(content))] == [
        ["\ufeff城市", "text", "label"],
        ["北京", "good\nfilm", "pos"],
        ["'=1+1", "bad", "neg"],
    ]
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_the_commands_remember_the_chosen_columns(cli, reviews, english_model, write_rows, tmp_path):
    rows = [(f"note number {n}", *row) for n, row in enumerate(zip(*reviews(), strict=True))]
    table, run = write_rows(tmp_path / "t.csv", [("Text", "Said", "Mood"), *rows]), tmp_path / "run"
    options = ("--embeddings", english_model, "--maps", 16, "--epochs", 8, "--engine", "torch")
    assert not cli("train", table, "--text", "said", "--label", "mood", "--out", run, *options)[0]
    results = json.loads(cli("evaluate", run, table, "--json")[1])
    assert (results["count"], results["accuracy"]) == (80, 1)
    assert cli("predict", run, table)[1].splitlines()[1].startswith(f"{rows[0][1]},pos,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "dcnn", "maps": 4}, "--maps does not apply to dcnn"),
        ({"model": "dcnn", "widths": "3"}, "a width for each"),
        ({"model": "dcnn", "dimension": 6}, "multiple of 4"),
        ({"model": "kim-rand", "widths": "3-5"}, "such as 3,4,5"),
        ({"model": "kim-rand", "activation": "cube"}, "Choose from: relu"),
        ({"model": "char-small", "embeddings": "glove.txt"}, "takes no embeddings"),
        ({"model": "char-small", "adversarial": 0.3}, "--adversarial does not apply"),
        ({"embeddings": "glove.txt"}, "no embeddings at 'glove.txt'"),
        ({"model": "resnet18"}, "For texts, choose: phrases"),
        ({"image_size": 32}, "does not apply"),
    ],
)
def test_options_that_cannot_work_are_refused(train, reviews, options, message):
    with pytest.raises(StriateError, match=message):
        train(reviews(), **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["architecture"]["settings"].update(maps=30_000),
        lambda header: header["architecture"]["settings"].update(widths=[1] * 100_000),
        lambda header: header["architecture"].update(name="char-small", settings={"frames": 1}),
        lambda header: header["preprocessing"].update(max_length=10**9),
        lambda header: header["preprocessing"]["tokenizer"]["model"]["vocab"].update(good=2**31),
        lambda header: header["preprocessing"]["tokenizer"].update(normalizer={"type": "Unheard"}),
    ],
)
def test_a_header_that_does_not_fit_is_refused(reviews_run, tmp_path, change):
    header, tensors = model_file.read_file(model_file.locate(reviews_run))
    change(header)
    model_file.write_file(tmp_path / "changed", header, tensors)
    with pytest.raises(StriateError, match="cannot be loaded"):
        striate.load(tmp_path / "changed")


def test_the_default_on_real_questions(real_data, tmp_path):
    folder = real_data("trec")
    results = striate.train(
        folder / "train.csv", out=tmp_path, test=folder / "test.csv", report="none"
    ).results
    assert results["accuracy"] > 0.91
    assert model_file.locate(tmp_path).stat().st_size < 50e6


def test_a_stored_model_still_gives_its_answers():
    stored = Path(__file__).parents[1] / "fixtures" / "classify-text-1"
    expected = json.loads(stored.with_suffix(".json").read_text(encoding="utf-8"))
    got = striate.load(stored.with_suffix(".safetensors")).probabilities(list(expected))
    np.testing.assert_allclose(got, list(expected.values()), atol=1e-5)
