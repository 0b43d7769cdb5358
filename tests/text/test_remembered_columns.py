"""A model reads later tables as it read its training table, and loses none of their rows."""

import csv

import pytest

import striate
from striate import StriateError

SMALL = {"embeddings": "random", "dimension": 8, "maps": 8, "lr": 0.03, "epochs": 4}


def asked(model, path, **options):
    return [row[0] for row in model.answers([str(path)], **options)][1:]


@pytest.fixture
def rows(reviews):
    return list(zip(*reviews(40), strict=True))


@pytest.mark.parametrize("choice", [{}, {"text": "1", "label": "2"}, {"text": "SUMMARY"}])
def test_columns_are_kept_by_their_names(train, rows, write_rows, tmp_path, choice):
    first = write_rows(tmp_path / "a.csv", [("summary", "kind"), *rows])
    train(first, "kim-rand", out=tmp_path / "run", report="none", **SMALL, **choice)
    others = [(f"other words {n}", "xy"[n % 2], label, text) for n, (text, label) in enumerate(rows)]
    later = write_rows(tmp_path / "b.csv", [("comment", "label", "kind", "summary"), *others])
    model = striate.load(tmp_path / "run")
    assert asked(model, later) == [text for text, _ in rows]
    assert model.evaluate(later) == model.evaluate(first)


def test_the_training_table_decides_for_the_other_splits(train, rows, write_rows, tmp_path):
    write_rows(tmp_path / "train.csv", [("summary", "kind"), *rows])
    write_rows(tmp_path / "test.csv", [("comment", "summary", "kind"), *(("no clue", *row) for row in rows)])
    model = train(tmp_path, "kim-rand", **SMALL)
    assert model.results["accuracy"] == model.evaluate(tmp_path / "train.csv")["accuracy"] > 0.6


def test_a_number_is_dropped_where_the_texts_have_moved(train, rows, write_rows, tmp_path):
    first = write_rows(tmp_path / "a.csv", [row[::-1] for row in rows])
    model = train(first, "kim-rand", text="2", label="1", **SMALL)
    later = write_rows(tmp_path / "b.csv", [("summary", "kind"), *rows])
    assert asked(model, later) == [text for text, _ in rows]
    assert model.evaluate(later) == model.evaluate(first)


@pytest.mark.parametrize(
    "texts", [["今天很好吃", "太慢了", "米饭很新鲜"], ["fine film", "so dull", "a great plot"]]
)
def test_the_first_of_some_short_texts_is_no_header(reviews_run, write_rows, tmp_path, texts):
    assert asked(striate.load(reviews_run), write_rows(tmp_path / "a.csv", zip(texts))) == texts


def test_an_unknown_header_is_announced(cli, reviews_run, write_rows, tmp_path):
    table = write_rows(tmp_path / "a.csv", [("no.", "guest remark"), (1, "fine film"), (2, "so dull")])
    _, out, errors = cli("predict", reviews_run, table)
    assert len(out.splitlines()) == 3 and "line 1 is taken as the header" in errors


def test_a_model_of_lists_scores_joined_labels(train, rows, write_rows, tmp_path):
    texts, sets = (
        [text for text, _ in rows],
        [[[], [label], [label, "x"]][n % 3] for n, (_, label) in enumerate(rows)],
    )
    model = train((texts, sets), "kim-rand", **SMALL)
    table = write_rows(tmp_path / "a.csv", [("text", "label"), *zip(texts, map(";".join, sets), strict=True)])
    assert model.evaluate(table) == model.evaluate((texts, sets))


@pytest.mark.parametrize("both", [False, True])
def test_weights_that_would_be_ignored_are_refused(train, reviews, reviews_run, both):
    options = {"weights": "some/name", "embeddings": "random"} if both else {"weights": str(reviews_run)}
    with pytest.raises(StriateError, match="only names embeddings"):
        train(reviews(), **options)


def test_an_image_model_keeps_its_columns(cli, train, write_bars, write_rows, tmp_path):
    files = sorted(write_bars(tmp_path / "bars").glob("*/*"))
    rows = [(files[0], file, "xy"[n % 2], file.parent.name) for n, file in enumerate(files)]
    table = write_rows(tmp_path / "a.csv", [("image", "thumb", "label", "kind"), *rows])
    train(table, "mlp", out=tmp_path / "run", report="none", path="2", label="kind", epochs=1)
    model = striate.load(tmp_path / "run")
    assert model.evaluate(table) == model.evaluate(tmp_path / "bars")
    assert asked(model, table) == [*map(str, files)]
    assert cli("predict", tmp_path / "run", table, "--path", "image", "--out", tmp_path / "b.csv")[0] == 0
    assert (tmp_path / "b.csv").read_text("utf-8-sig").count(str(files[0])) == len(files)


@pytest.mark.parametrize(
    ("header", "choice"), [(("word", "pos"), {}), (("form", "part"), {"text": "form", "label": "part"})]
)
def test_a_table_of_words_keeps_its_header_and_its_breaks(train, write_rows, tmp_path, header, choice):
    rows = [row for n in range(8) for row in ((f"dog{n}", "N"), ("runs", "V"), ())]
    table = write_rows(tmp_path / "a.tsv", [header, *rows], delimiter="\t")
    model = train(table, "collobert-window", **SMALL, **choice)
    assert sorted(model.tags.names) == ["N", "V"]
    model.save_answers([str(table)], tmp_path / "b.csv")
    with (tmp_path / "b.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [tuple(row[:2]) for row in csv.reader(file)] == [header, *rows[:-1]]


@pytest.mark.parametrize(
    ("heading", "values", "label", "count"),
    [
        ("is_duplicate", "01", None, 4),
        ("lang", ("en", "de"), None, 8),
        ("mobile", "01", "none", 8),
        ("mobile", "01", None, 0),
    ],
)
def test_ranking_takes_only_a_sure_column_for_its_labels(
    train, write_rows, tmp_path, heading, values, label, count
):
    rows = [(f"what is {n}", f"it is {n}", values[n % 2]) for n in range(8)]
    table = write_rows(tmp_path / "a.csv", [("question", "answer", heading), *rows])
    options = SMALL | {"loss": "ranking", "label": label, "epochs": 1, "test": table}
    if count:
        assert train(table, "arc-i", **options).evaluate(table)["count"] == count
    else:
        with pytest.raises(StriateError, match="which rows match, in: mobile"):
            train(table, "arc-i", **options)


def test_a_translator_reads_a_table_without_a_header_again(train, write_rows, tmp_path):
    rows = [(f"Ein Hund Nummer {n}.", f"A dog number {n}.") for n in range(8)]
    table = write_rows(tmp_path / "a.tsv", rows, delimiter="\t")
    assert asked(train(table, "rctm", dimension=4, epochs=1), table, beam=1) == [text for text, _ in rows]


def test_pairs_chosen_by_number_are_kept_by_name(train, write_rows, tmp_path):
    rows = [("left", "right", "kind"), *((f"it is {n}", f"so was {n}", n % 2) for n in range(8))]
    first = write_rows(tmp_path / "a.csv", rows)
    model = train(first, "arc-i", text="1,2", label="3", **SMALL)
    assert model.evaluate(write_rows(tmp_path / "b.csv", [row[::-1] for row in rows])) == model.evaluate(
        first
    )


@pytest.mark.parametrize("header", [[], [("label", "one", "two")]])
def test_pairs_are_found_again_where_they_have_moved(train, write_rows, tmp_path, header):
    rows = [(f"it is {n}", f"so was {n}", ("same", "other")[n % 2]) for n in range(8)]
    model = train(first := write_rows(tmp_path / "a.csv", rows), "arc-i", **SMALL)
    later = write_rows(tmp_path / "b.csv", [*header, *((label, *pair) for *pair, label in rows)])
    assert model.evaluate(later) == model.evaluate(first)


def test_words_chosen_by_number_are_kept_by_name(train, write_rows, tmp_path):
    rows = [(f"dog{n}", "NV"[n % 2], "x") for n in range(8)]
    first = write_rows(tmp_path / "a.csv", [("word", "part", "tag"), *rows])
    model = train(first, "collobert-window", text="1", label="2", **SMALL)
    later = write_rows(tmp_path / "b.csv", [("tag", "word", "part"), *((c, a, b) for a, b, c in rows)])
    assert model.evaluate(later) == model.evaluate(first)


def test_a_number_is_dropped_where_the_files_have_moved(train, bars_folder, write_rows, tmp_path):
    rows = [(file, file.parent.name) for file in sorted(bars_folder.glob("*/*"))]
    model = train(write_rows(tmp_path / "a.csv", rows), "mlp", epochs=1)
    later = write_rows(tmp_path / "b.csv", [row[::-1] for row in rows])
    assert model.evaluate(later) == model.evaluate(bars_folder)


@pytest.mark.parametrize(("name", "texts"), [("kim-rand", 1), ("arc-i", 2)])
def test_a_first_row_with_a_known_class_is_scored(train, write_rows, tmp_path, name, texts):
    rows = [(*[f"it is {n}", f"so was {n}"][:texts], "abc"[n % 3]) for n in range(12)]
    first, later = write_rows(tmp_path / "a.csv", rows), write_rows(tmp_path / "b.csv", rows[:3])
    model = train(first, name, test=later, **SMALL)
    assert model.results["count"] == model.evaluate(later)["count"] == 3


@pytest.mark.parametrize(("trained", "later"), [("{}", "{}.0"), ("{}.0", "{}")])
def test_a_whole_number_is_one_class_with_or_without_a_point(train, write_rows, tmp_path, trained, later):
    first, test = (
        write_rows(tmp_path / name, [(f"it is {n}", form.format(n % 3)) for n in range(count)])
        for name, form, count in (("a.csv", trained, 12), ("b.csv", later, 3))
    )
    model = train(first, "kim-rand", test=test, **SMALL)
    for results in model.results, model.evaluate(test):
        counts = {name: figures["count"] for name, figures in results["per_class"].items()}
        assert counts == {trained.format(n): 1 for n in range(3)}


def test_numbers_that_training_tells_apart_stay_apart(train, capsys):
    labels = ["1", "1.0", "2", "3.10"] * 3
    model = train(([f"version {n}" for n in range(12)], labels), "kim-rand", **SMALL)
    assert "separate classes: 1, 1.0" in capsys.readouterr().err
    assert model.classes.targets([("1",), ("1.0",), ("2.0",)]).tolist() == [0, 1, 2]
    with pytest.raises(StriateError, match=r"not in the training data: 02, 1\.00, 3\.1\."):
        model.classes.targets([("1.00",), ("02",), ("3.1",)])


@pytest.mark.parametrize(("name", "texts"), [("kim-rand", 1), ("arc-i", 2)])
@pytest.mark.parametrize("classes", ["01", "ab"])
def test_another_column_stands_for_the_labels_only_if_it_names_the_classes(
    train, write_rows, tmp_path, name, texts, classes
):
    rows = [(*[f"it is {n}", f"so was {n}"][:texts], classes[n % 2]) for n in range(12)]
    first, later = (
        write_rows(tmp_path / f"{heading}.csv", [(*["one", "two"][:texts], heading), *rows])
        for heading in ("kind", "verified")
    )
    model = train(first, name, **SMALL)
    assert model.evaluate(later, label="verified") == model.evaluate(first)
    if classes == "ab":
        assert model.evaluate(later) == model.evaluate(first)
    else:
        with pytest.raises(StriateError, match=r"verified\.csv lacks the training data's column 'kind'"):
            model.evaluate(later)


def test_a_missing_part_of_the_texts_is_named(train, rows, write_rows, tmp_path):
    first = write_rows(tmp_path / "a.csv", [("title", "body", "label"), *(("So", *row) for row in rows)])
    model, later = train(first, "kim-rand", text=["title", "body"], **SMALL), tmp_path / "b.csv"
    with pytest.raises(StriateError, match="no column called 'body'"):
        asked(model, write_rows(later, [("title",), ("fine film",)]))
    assert asked(model, later, text="title") == ["fine film"]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "text,label\nso fine,a\nso dull,b", ["so fine", "so dull"]),
        ("a.txt", "Of May\n\ntext\tlabel\nso fine\ta\nso dull\tb", ["so fine", "so dull"]),
        ("a.txt", "a\tso fine\nb\tso dull\na\tso good\n", ["so fine", "so dull", "so good"]),
        ("a.txt", "Text, as they say, matters.\nso\tdull\n", ["Text, as they say, matters.", "so\tdull"]),
        ("a.txt", "__label__a\tso fine\n__label__b\tso dull\n", ["so fine", "so dull"]),
        ("a.csv", "so fine\nQuestion?\nso dull\n", ["so fine", "Question?", "so dull"]),
        ("a.csv", "text\nso fine\ntext\n", ["so fine", "text"]),
        ("a.tsv", "text\nfine, I think\nso dull\n", ["fine, I think", "so dull"]),
    ],
)
def test_each_text_is_asked_about_and_nothing_else(reviews_run, tmp_path, name, content, texts):
    (tmp_path / name).write_text(content)
    assert asked(striate.load(reviews_run), tmp_path / name) == texts
