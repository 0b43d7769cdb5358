import csv

import numpy as np
import pytest
from openpyxl import Workbook
from sklearn.datasets import load_digits

from striate import StriateError
from striate.data.text_set import TextSet
from striate.tasks.classify.dataset import Dataset
from striate.tasks.options import Options

HEADER = "sample,given_label,suggested_label,score,correction\n"


def suspects_of(run):
    with (run / "suspects.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_flipped_digits_are_the_top_suspects(train, tmp_path):
    digits, random = load_digits(), np.random.default_rng(0)
    labels, flipped = digits.target.copy(), random.choice(1797, 90, replace=False)
    labels[flipped] = (labels[flipped] + random.integers(1, 10, 90)) % 10
    train(((digits.images * 15).astype(np.uint8), labels), out=tmp_path, epochs=4)
    top = {row["sample"]: row["suggested_label"] for row in suspects_of(tmp_path)[:90]}
    assert sum(top.get(f"array[{n}]") == str(digits.target[n]) for n in flipped) >= 81


def test_suspects_are_ranked_and_safe_in_a_spreadsheet(flawed_run):
    rows = suspects_of(flawed_run)
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert {"0.png", "1.png"} < {row["sample"] for row in rows[:4]}
    assert "'=1+1" in {row["given_label"] for row in rows}


def sets(labels=("01", "01", "01", "b", "b", "b"), names=("p/a", "p/b", "p/ç", "p/d", "p/e", "p/a")):
    def part(names, labels):
        return TextSet.of(list(names), list(names), [(label,) for label in labels])

    return {"train": part(names, labels), "validation": part(["v"], ["b"]), "test": part(["p/b"], ["01"])}


def corrected(file):
    dataset = Dataset.split(sets(), Options(corrections=str(file)))
    parts = (dataset.train, dataset.test)
    return {name: label for part in parts for name, (label,) in zip(part.names, part.labels, strict=True)}


EXPECTED = {"p/a": "01", "p/b": "b", "p/d": "01", "p/e": "b", "p/a #2": "b", "p/b #2": "01"}


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "p/b,01,b,2.5,b\np/ç,01,b,2,(remove)\np/d,b,01,1.5,01\np/e,b,01,1,\n",
        "\ufeffSample;Given_Label;Correction\r\n\r\np/b;1; B \r\np/ç;1;(Remove)\r\np/d;b;1\r\n",
        "correction,sample\nb,p\\b\n(remove),./p/c\u0327\n01,p/d\n01,p/d\n",
    ],
)
def test_a_correction_changes_its_own_sample_and_no_namesake(content, tmp_path):
    (tmp_path / "c.csv").write_text(content, "utf-8", newline="")
    assert corrected(tmp_path / "c.csv") == EXPECTED


def test_a_correction_whose_text_has_moved_is_refused(tmp_path):
    (tmp_path / "c.csv").write_text("sample,correction,text\np/b,b,'P B…\np/ç,(remove),\np/d,01,p/d", "utf-8")
    assert corrected(tmp_path / "c.csv") == EXPECTED
    (tmp_path / "c.csv").write_text("sample,given_label,correction,text\np/b,01,b,p/a")
    with pytest.raises(StriateError, match="line 2: p/b is another text in the data"):
        corrected(tmp_path / "c.csv")


def test_corrections_in_a_workbook(tmp_path):
    book = Workbook()
    for row in (["sample", "correction"], ["p/b", "b"], ["p/ç", "(remove)"], ["p/d", 1]):
        book.active.append(row)
    book.save(tmp_path / "c.xlsx")
    assert corrected(tmp_path / "c.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER + "p/z,01,b,1,b", "line 2: the data has no sample 'p/z'"),
        (HEADER + "p/b,01,b,1,bee", "'bee' is not .remove. or one of the classes: 01, b"),
        (HEADER + "p/b,b,01,1,(remove)", "labelled '01' in the data, not 'b'"),
        (HEADER + "p/b,01,b,1,b\np/b,01,b,1,(remove)", "another correction"),
        (HEADER + "p/b,01,b,1,", "corrects nothing"),
        (HEADER + "v,b,01,1,(remove)", "leave no validation samples"),
        ("sample,label\np/b,b", "needs the columns sample and correction"),
    ],
)
def test_a_doubtful_correction_is_refused(content, cause, tmp_path):
    (tmp_path / "c.csv").write_text(content)
    with pytest.raises(StriateError, match=cause):
        corrected(tmp_path / "c.csv")


def test_an_edited_copy_corrects_the_next_run_and_the_data_stays(cli, train, write_bars, tmp_path):
    data = write_bars(tmp_path / "data")
    stray = (data / "across" / "0.png").rename(data / "down" / "0.png")
    before = {file: file.read_bytes() for file in data.glob("*/*")}
    train(data, out=tmp_path / "run", epochs=6)
    header, first, *rest = (tmp_path / "run" / "suspects.csv").read_text("utf-8").splitlines()
    assert first.startswith(f"{stray},down,across,")
    (tmp_path / "fixed.csv").write_text("\n".join([header, first + "across", *rest]), "utf-8")
    options = [
        "--out",
        tmp_path / "run",
        "--overwrite",
        "--epochs",
        1,
        "--engine",
        "torch",
        "--report",
        "none",
    ]

    code, _, errors = cli("train", data, "--corrections", tmp_path / "run" / "suspects.csv", *options)
    assert code == 1 and "The run would replace" in errors
    code, _, errors = cli("train", data, "--corrections", tmp_path / "fixed.csv", *options)
    assert code == 0 and "1 relabelled, 0 left out" in errors
    assert {file: file.read_bytes() for file in data.glob("*/*")} == before
    assert [row["sample"] for row in suspects_of(tmp_path / "run") if row["correction"]] == [str(stray)]


@pytest.mark.parametrize(("model", "columns"), [("kim-rand", "text"), ("arc-i", "first,second")])
def test_texts_and_pairs_are_corrected_too(train, tmp_path, capsys, model, columns):
    rows = [",".join([f"{name} {n}" for name in columns.split(",")] + ["ab"[n % 2]]) for n in range(30)]
    (data := tmp_path / "data.csv").write_text("\n".join([f"{columns},label", *rows]))
    options = {"embeddings": "random", "dimension": 4, "maps": 4, "epochs": 1}
    train(data, model, out=tmp_path / "run", **options)
    suspects = [row | {"correction": "(remove)"} for row in suspects_of(tmp_path / "run")[:3]]
    with (fixed := tmp_path / "fixed.csv").open("w", newline="") as file:
        csv.writer(file).writerows([suspects[0].keys(), *(row.values() for row in suspects)])
    train(data, model, out=tmp_path / "again", corrections=str(fixed), **options)
    assert sum(row["correction"] == "(remove)" for row in suspects_of(tmp_path / "again")) == 3
    assert "0 relabelled, 3 left out" in capsys.readouterr().err


def test_a_ranker_has_no_labels_to_correct(train):
    with pytest.raises(StriateError, match="not apply to ranking"):
        train(([("a", "b"), ("c", "d")], [1, 1]), "arc-i", loss="ranking", corrections="fixed.csv")
