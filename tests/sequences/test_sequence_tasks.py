"""Tagging, matching and translation from end to end, in Python and on the command line."""

import csv
import io
import json
import pickle
from random import Random

import numpy as np
import onnxruntime
import pytest
import sacrebleu
import torch

import striate
from striate import StriateError
from striate.data.corpus import Corpus
from striate.data.subwords import Subwords
from striate.engine import profile
from striate.nn.decoding import END, START
from striate.tasks.corpus_task import CorpusTask
from striate.tasks.match.rivals import Rivals
from striate.tasks.tag.words import Features
from striate.training import model_file
from striate.training.optimizers import sparse_tables

SMALL = {"embeddings": "random", "dimension": 16, "maps": 16, "lr": 0.01, "verbose": False}


def table(output):
    return list(csv.reader(io.StringIO(output)))


def write_conll(path, sentences, tags):
    rows = zip(sentences, tags, strict=True)
    path.write_text(
        "\n".join("".join(map("{} {}\n".format, *row, strict=True)) for row in rows), encoding="utf-8"
    )
    return path


def write_pairs(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.mark.parametrize("name", ["collobert-window", "collobert-sentence", "arc-i", "arc-ii"])
def test_each_network_starts_from_pretrained_vectors(train, chunked, paired, tmp_path, name):
    (vectors := tmp_path / "vectors.txt").write_text("hund 1 2 3\nw1 4 5 6\nunused 7 8 9\n")
    data = write_conll(tmp_path / "chunks.txt", *chunked(20)) if "collobert" in name else paired(20)
    model = train(data, name, embeddings=str(vectors), maps=4, epochs=1, lr=0)
    (table,) = sparse_tables(model.network)
    first, second = (table.weight[model.tokenizer.id_of(word)] for word in ("hund", "w1"))
    torch.testing.assert_close(torch.cat([first, second]) / first[0], torch.arange(1.0, 7))


@pytest.fixture(scope="module")
def runs(train, chunked, paired, translated, tmp_path_factory):
    """Trains a kind of model the first time that it is asked for, and gives its folder."""
    root = tmp_path_factory.mktemp("sequences")
    pairs, labels = paired(600)
    for suffix, lines in zip(("de", "en"), translated(700), strict=True):
        (root / f"train.{suffix}").write_text("\n".join(lines), encoding="utf-8")
    conll = write_conll(root / "chunks.txt", *chunked(200))
    labelled = write_pairs(
        root / "p.csv", ("x", "y", "label"), [(*p, label) for p, label in zip(pairs, labels, strict=True)]
    )
    kinds = {
        "window": (conll, "collobert-window", SMALL | {"epochs": 4}),
        "sentence": (conll, "collobert-sentence", SMALL | {"epochs": 4, "loss": "word"}),
        "classifier": (labelled, "arc-ii", SMALL | {"epochs": 4}),
        "ranker": (labelled, "arc-i", SMALL | {"epochs": 4, "loss": "ranking", "maps": 64, "lr": 0.002}),
        "translator": (
            root / "train.de",
            "convs2s",
            {"dimension": 32, "epochs": 10, "lr": 0.01, "dropout": 0},
        ),
        "rctm": (
            root / "train.de",
            "rctm",
            {"dimension": 32, "epochs": 6, "batch_size": 16, "lr": 0.02, "dropout": 0},
        ),
    }

    def run(kind, out=None, **changes):
        data, name, options = kinds[kind]
        if out or not (root / kind).exists():
            train(data, name, out or root / kind, **options | changes)
        return out or root / kind

    return run


@pytest.mark.parametrize("kind", ["window", "sentence"])
def test_a_tagger_learns_and_answers_any_sentence(runs, chunked, kind):
    model, (sentences, tags) = striate.load(runs(kind)), chunked(50, seed=1)
    assert model.evaluate((sentences, tags))["f1"] > 0.97
    inputs = ["rote Maus jagt Hund.", "", ["Bär"], sentences[0] * 400, "未知 🙂"]
    answers = model.predict(inputs)
    assert answers[0] == [("rote", "B-NP"), ("Maus", "I-NP"), ("jagt", "B-VP"), ("Hund", "B-NP"), (".", "O")]
    assert [len(answer) for answer in answers] == [5, 0, 1, 400 * len(sentences[0]), 2]
    assert answers == [model.predict([each])[0] for each in inputs]


def test_the_tagging_commands(cli, runs, chunked, tmp_path):
    sentences, tags = chunked(20, seed=2)
    test = write_conll(tmp_path / "test.txt", sentences, tags)
    results = json.loads(cli("evaluate", runs("window"), test, "--json")[1])
    header, *rows = table(cli("predict", runs("window"), test)[1])
    assert (header, rows[-1][:2], results["count"]) == (["sentence", "word", "tag"], ["20", "."], 20)
    right = [row[2] == tag for row, tag in zip(rows, (tag for row in tags for tag in row), strict=True)]
    assert results["accuracy"] == np.mean(right)
    assert [[*pair] for sentence in striate.load(runs("window")).predict(test) for pair in sentence] == [
        row[1:] for row in rows
    ]
    assert "F1 " in cli("evaluate", runs("window"), test)[1]
    assert table(cli("predict", runs("window"), "Hund", "")[1])[2] == ["2", "", ""]
    code, _, error = cli(
        "train", test, "--model", "collobert-window", "--loss", "ranking", "--out", tmp_path / "r"
    )
    assert (code, error) == (1, "Error: There is no loss 'ranking'. Choose from: sentence, word.\n")


def test_a_tagger_adds_its_columns_to_a_table(runs, tmp_path):
    def annotated(header, *rows):
        model.save_answers(
            [str(write_pairs(tmp_path / "in.csv", header, rows))], out := tmp_path / f"{header[0]}.csv"
        )
        return table(out.read_text("utf-8-sig"))

    model = striate.load(runs("window"))
    assert annotated(["id", "text"], ("07", "rote Maus jagt Hund."), ("08", "")) == [
        ["id", "text", "tagged", "spans"],
        [
            "07",
            "rote Maus jagt Hund.",
            "rote/B-NP Maus/I-NP jagt/B-VP Hund/B-NP ./O",
            "NP: rote Maus; VP: jagt; NP: Hund",
        ],
        ["08", "", "", ""],
    ]
    words = [(number, word) for number in "12" for word in ("rote", "Maus", "jagt", "Hund", ".")]
    tags = ["B-NP", "I-NP", "B-VP", "B-NP", "O"] * 2
    assert annotated(["sentence", "word"], *words)[1:] == [
        [*row, tag] for row, tag in zip(words, tags, strict=True)
    ]
    assert model.evaluate(tmp_path / "sentence.csv")["f1"] == 1  # answers, once corrected, are data


@pytest.mark.parametrize("kind", ["window", "sentence"])
def test_a_tagger_in_onnx(runs, chunked, tmp_path, kind):
    model, (sentences, _) = striate.load(runs(kind)), chunked(5, seed=3)
    model.export(tmp_path / "m.onnx")
    inputs = Features.of(sentences, model.tokenizer).padded(torch.arange(5))
    feed = dict(zip(("tokens", "suffixes", "shapes"), map(torch.Tensor.numpy, inputs), strict=True))
    scores, transitions = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    np.testing.assert_allclose(scores, model.network(*inputs).detach(), atol=1e-4)
    np.testing.assert_allclose(transitions, model.transitions().clamp(min=-1e4))


def test_a_pair_classifier_learns_and_answers_any_pair(runs, paired, tmp_path):
    model, (pairs, labels) = striate.load(runs("classifier")), paired(100, seed=1)
    assert model.evaluate((pairs, labels))["accuracy"] > 0.9
    odd = [pairs[0], ("", ""), ("w1", "w1 w2 " * 5000), ("未知", "🙂")]
    together = model.probabilities(odd)
    np.testing.assert_allclose(together, [model.probabilities([pair])[0] for pair in odd], atol=1e-5)
    model.export(tmp_path / "m.onnx")
    first, second = (side.numpy() for side in model.encode(odd).padded(torch.arange(4)))
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    np.testing.assert_allclose(session.run(None, {"first": first, "second": second})[0], together, atol=1e-4)
    with pytest.raises(StriateError, match="Sample 0 is not a list of 2 strings"):
        model.predict(["ab", "cd"])


def test_the_matching_commands(cli, runs, paired, tmp_path, monkeypatch):
    pairs, _ = paired(4, seed=2)
    expected = [[*pair, str(number % 2)] for number, pair in enumerate(pairs)]
    swapped = write_pairs(tmp_path / "new.csv", "yx", [pair[::-1] for pair in pairs])
    header, *rows = table(cli("predict", runs("classifier"), swapped)[1])
    assert (header, [row[:3] for row in rows]) == (["first", "second", "label", "confidence"], expected)
    assert table(cli("predict", runs("classifier"), *pairs[1])[1])[1][:3] == expected[1]
    assert [each.label for each in striate.load(runs("classifier")).predict(swapped)] == [
        row[2] for row in rows
    ]
    cli("predict", runs("ranker"), swapped, "--out", tmp_path / "out.csv")
    assert table((tmp_path / "out.csv").read_text("utf-8-sig"))[0] == ["y", "x", "score"]
    monkeypatch.setattr("sys.stdin", io.StringIO("a\tb\n\nc d\n"))
    assert "line 3: not two texts" in cli("predict", runs("ranker"), "-")[2]


def test_a_ranker_puts_the_match_first(runs, paired, tmp_path):
    model, matching = striate.load(runs("ranker")), paired(200, seed=1)[0][1::2]
    assert model.evaluate((matching, None))["accuracy"] > 0.6  # chance is 0.2
    model.export(tmp_path / "m.onnx")
    model.network.output.weight.data.zero_()
    assert model.evaluate((matching, None)) == {
        "accuracy": 0,
        "mean_reciprocal_rank": pytest.approx(0.2),
        "count": 100,
    }


@pytest.mark.parametrize("count", [2, 3, 14])
def test_tiny_sets_train(train, chunked, paired, translated, count):
    pairs, labels = paired(count)
    for data, name, options in (
        (chunked(count), "collobert-sentence", SMALL),
        ((pairs, labels), "arc-ii", SMALL),
        ((pairs, labels), "arc-i", SMALL | {"loss": "ranking"}),
        ((pairs, None), "arc-ii", SMALL | {"loss": "ranking"}),
        (translated(count), "convs2s", {"dimension": 4}),
    ):
        assert train(data, name, epochs=1, **options).results["count"] > 0
    with pytest.raises(StriateError, match="cannot be ranked"):
        train((pairs, [0] * count), "arc-i", loss="ranking", **SMALL)


def test_rivals_are_the_listed_mismatches_first_and_never_a_match():
    rows = [("q", "a", "1"), ("q", "b", "yes"), ("q", "c", "0"), ("r", "a", "No"), ("r", "d", "TRUE")]
    corpus = Corpus.of([f"t:{n}" for n in range(5)], [row[:2] for row in rows], [row[2:] for row in rows])
    rivals = Rivals(corpus)
    assert rivals.rows == [0, 1, 4]
    assert [rows[row][1] for row in rivals.draw(0, 4, Random(0))] == ["c", "d"]
    with pytest.raises(StriateError, match=r"t:1: .*not 'maybe'"):
        Rivals(Corpus.of(corpus.names[:2], corpus.texts[:2], [("1",), ("maybe",)]))


def test_a_text_with_many_partners_still_gets_all_its_rivals():
    pairs = [("q", str(number)) for number in range(500)] + [("r", letter) for letter in "abcd"]
    drawn = Rivals(Corpus.of([""] * len(pairs), pairs)).draw(0, 4, Random(0))
    assert sorted(pairs[row][1] for row in drawn) == list("abcd")


def test_a_resumed_ranker_notices_other_mismatches(train, paired, tmp_path):
    pairs, labels = paired(40)
    rows = [(*pair, label) for pair, label in zip(pairs, labels, strict=True)]
    data, options = tmp_path / "data", SMALL | {"loss": "ranking", "epochs": 1}
    data.mkdir()
    for split in ("train", "val"):
        write_pairs(data / f"{split}.csv", ("x", "y", "label"), rows)
    train(data, "arc-i", tmp_path / "run", **options)
    write_pairs(data / "train.csv", ("x", "y", "label"), [(rows[0][0], rows[2][1], 0), *rows[1:]])
    with pytest.raises(StriateError, match="data"):
        train(data, "arc-i", tmp_path / "run", resume=True, **options)


def test_a_translator_learns_and_answers_any_text(runs, translated):
    model, (sources, targets) = striate.load(runs("translator")), translated(40, seed=1)
    answers, results = model.predict(sources), model.evaluate((sources, targets))
    assert results["bleu"] == sacrebleu.corpus_bleu(answers, [targets]).score > 80
    assert 0.9 < results["accuracy"] <= 1 and model.evaluate((sources[::-1], targets))["accuracy"] < 0.7
    with pytest.raises(StriateError, match="must be a string, and nan is none"):
        model.predict([sources[0], float("nan")])
    odd = [sources[0], "", " ".join(sources), "未知 🙂"]
    assert model.predict(odd)[:3] == [answers[0], "", " ".join(answers)]
    assert model.predict("Hund Maus jagt. Bär Katze sieht.") == ["dog chases mouse. bear sees cat."]
    assert model.predict(odd) == [model.predict(text)[0] for text in odd]


@pytest.mark.parametrize("kind", ["translator", "rctm"])
def test_the_engine_translates_as_pytorch_does(runs, translated, kind):
    sources, _ = translated(20, seed=4)
    with profile() as stages:
        answers = striate.load(runs(kind), engine="striate", device="cpu").predict(sources, beam=2)
    assert stages and answers == striate.load(runs(kind), engine="torch").predict(sources, beam=2)


def test_rctm_reads_its_source(runs, translated):
    model, (sources, targets) = striate.load(runs("rctm")), translated(40, seed=1)
    right, wrong = (
        model.evaluate((texts, targets), beam=1)["perplexity"] for texts in (sources, sources[::-1])
    )
    assert 1.5 * right < wrong


def test_the_translation_commands(cli, runs, translated, tmp_path):
    run, (sources, targets) = runs("translator"), translated(5, seed=2)
    swapped = write_pairs(tmp_path / "test.csv", ["en", "de"], zip(targets, sources, strict=True))
    header, *rows = table(cli("predict", run, swapped, "--beam", 2)[1])
    assert (header, [row[0] for row in rows]) == (["input", "translation"], sources)
    assert striate.load(run).predict(swapped, beam=2) == [row[1] for row in rows]
    results = json.loads(cli("evaluate", run, swapped, "--beam", 2, "--json")[1])
    assert results["bleu"] == sacrebleu.corpus_bleu([row[1] for row in rows], [targets]).score
    cli("predict", run, swapped, "--beam", 2, "--out", tmp_path / "out.csv")
    saved = table((tmp_path / "out.csv").read_text("utf-8-sig"))
    assert saved == [
        ["en", "de", "translation"],
        *([en, *row] for en, row in zip(targets, rows, strict=True)),
    ]


@pytest.mark.parametrize("kind", ["translator", "rctm"])
def test_greedy_decoding_of_the_onnx_file_gives_the_translation(runs, translated, tmp_path, kind):
    model, ([text], _) = striate.load(runs(kind)), translated(1, seed=3)
    model.export(tmp_path / "m.onnx")
    session, written = onnxruntime.InferenceSession(tmp_path / "m.onnx"), [START]
    source, target = map(
        Subwords, json.loads(session.get_modelmeta().custom_metadata_map["striate"])["merges"]
    )
    while written[-1] != END and len(written) < 30:
        (scores,) = session.run(None, {"source": [[*source.encode(text), END]], "previous": [written]})
        written.append(int(scores[0, -1].argmax()))
    assert [target.decode(written)] == model.predict(text, beam=1)


def test_the_columns_chosen_for_training_are_remembered(train, chunked, paired, tmp_path):
    sentences, tags = chunked(20)
    conll = write_conll(tmp_path / "a.txt", sentences, [[f"{tag} B-OTHER" for tag in row] for row in tags])
    pairs, labels = paired(20)
    rows = [(*pair, label, "other") for pair, label in zip(pairs, labels, strict=True)]
    both = write_pairs(tmp_path / "a.csv", ["x", "y", "gold", "label"], rows)
    cases = (conll, "collobert-window", "2", {"NP", "VP"}), (both, "arc-i", "gold", {"0", "1"})
    for data, name, label, classes in cases:
        train(data, name, tmp_path / name, label=label, **SMALL)
        assert striate.load(tmp_path / name).evaluate(data)["per_class"].keys() == classes


def test_vocabularies_hold_any_script_but_only_from_the_training_split(train, tmp_path):
    words = ["北", "の", "ก", "नमस्ते", "🙂"]
    (tmp_path / "tag").mkdir()
    for split, used in {"train": words, "val": ["zebra"] * 5, "test": ["zebra"] * 4}.items():
        write_conll(tmp_path / "tag" / f"{split}.txt", [used] * 8, [["B-X", *"O" * (len(used) - 1)]] * 8)
        rows = [(" ".join(used), " ".join(used), number % 2) for number in range(8)]
        write_pairs(tmp_path / f"{split}.csv", ["source", "target", "label"], rows)
    for data, name in (tmp_path / "tag", "collobert-window"), (tmp_path, "arc-i"):
        assert train(data, name, **SMALL).tokenizer.vocabulary.keys() == {"<unk>", *words}
    model = train(tmp_path, "rctm", dimension=4)
    for coder in model.source_words, model.target_words:
        assert [len(coder.encode(word)) for word in [*words, "zebra"]] == [1, 1, 1, 1, 1, len(" zebra")]


def test_overlong_pairs_are_left_out_by_name(train, translated, capsys):
    sources, targets = translated(12)
    sources, targets = [*sources, "1 " * 300], [*targets, "long"]
    train((sources, targets), "rctm", test=translated(1), epochs=1, dimension=4, seed=1)
    assert "over 255 are left out (1): 12" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["window", "ranker", "rctm"])
@pytest.mark.usefixtures("every_epoch_saved")
def test_a_resumed_run_equals_an_unbroken_one(runs, tmp_path, monkeypatch, kind):
    unbroken, epochs = runs(kind, tmp_path / "unbroken", epochs=2), iter([True, False])

    def start_epoch(task):
        if not next(epochs):
            raise KeyboardInterrupt
        task.network.train()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CorpusTask, "start_epoch", start_epoch)
        runs(kind, tmp_path / "broken", epochs=2)
    resumed = runs(kind, tmp_path / "broken", epochs=2, resume=True)
    assert (resumed / model_file.FILE_NAME).read_bytes() == (unbroken / model_file.FILE_NAME).read_bytes()


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("window", {"architecture": {"name": "collobert-window", "maps": 10**12}}),
        ("window", {"architecture": {"name": "convs2s"}}),
        ("window", {"prefixes": "B"}),
        ("ranker", {"architecture": {"name": "arc-i", "maps": 60_000}}),
        ("rctm", {"merges": [[[5, 9999]], []]}),
        ("rctm", {"longest": 0}),
    ],
)
def test_a_tampered_model_file_is_refused(runs, tmp_path, kind, change):
    header, tensors = model_file.read_file(runs(kind) / model_file.FILE_NAME)
    model_file.write_file(tmp_path / "m.safetensors", header | change, tensors)
    with pytest.raises(StriateError, match="cannot be loaded"):
        striate.load(tmp_path / "m.safetensors")


def test_a_translator_can_be_pickled(runs, translated):
    model, (sources, _) = striate.load(runs("translator")), translated(3, seed=3)
    expected = model.predict(sources)
    assert pickle.loads(pickle.dumps(model)).predict(sources) == expected
