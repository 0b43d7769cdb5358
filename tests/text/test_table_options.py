"""--sheet, --text, --label and --path serve the inputs that can use them, and are refused if none can."""

import pytest

import striate
from striate import StriateError

SMALL = {"embeddings": "random", "dimension": 8, "maps": 8, "epochs": 1}


@pytest.fixture
def files(tmp_path, monkeypatch, reviews, write_rows, write_workbook):
    monkeypatch.chdir(tmp_path)
    rows = [("text", "label"), *zip(*reviews(20), strict=True)]
    write_workbook(tmp_path / "two.xlsx", May=rows[:5], June=rows)
    write_workbook(tmp_path / "one.xlsx", Sheet1=rows[:7])
    write_rows(tmp_path / "a.csv", rows[:9])
    (tmp_path / "lines.txt").write_text("".join(f"__label__{label} {text}\n" for text, label in rows[1:4]))


@pytest.mark.parametrize(
    ("data", "test", "options", "count"),
    [
        ("two.xlsx", "a.csv", {"sheet": "June"}, 8),
        ("two.xlsx", "one.xlsx", {"sheet": "June"}, 6),
        ("one.xlsx", "two.xlsx", {"sheet": "May"}, 4),
        ("a.csv", "lines.txt", {"text": "text", "label": "label"}, 3),
    ],
)
def test_an_option_needs_only_one_input_that_uses_it(train, files, data, test, options, count):
    assert train(data, "kim-rand", test=test, **options, **SMALL).results["count"] == count


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("a.csv", {"sheet": "May"}, "--sheet chooses a sheet, but no input is an .xlsx"),
        ("one.xlsx", {"sheet": "May"}, "one.xlsx has no sheet called 'May'.*Sheet1"),
        ("lines.txt", {"text": "2"}, "--text chooses a column, but no input is a table"),
        ("lines.txt", {"label": "1"}, "--label chooses a column"),
        ("missing.csv", {"text": "1"}, "missing.csv does not exist"),
    ],
)
def test_an_option_that_no_input_uses_is_refused(train, reviews_run, files, data, options, message):
    with pytest.raises(StriateError, match=message):
        train(data, "kim-rand", **options, **SMALL)
    with pytest.raises(StriateError, match=message):
        striate.load(reviews_run).evaluate(data, **options)


def test_predicting_checks_the_options_against_all_inputs(cli, reviews_run, files):
    out = cli("predict", reviews_run, "a fine film", "one.xlsx", "two.xlsx", "--sheet=May", "--text=text")[1]
    assert len(out.splitlines()) == 1 + 1 + 6 + 4
    for command in "predict", "explain":
        code, out, errors = cli(command, reviews_run, "a fine film " * 50, "--text=text")
        assert code and not out and "--text chooses a column" in errors


def test_a_folder_of_images_has_no_columns(cli, train, bars_run, bars_folder):
    with pytest.raises(StriateError, match="--label chooses a column"):
        train(bars_folder, label="kind")
    for command in "evaluate", "predict", "attack":
        assert "--path chooses a column" in cli(command, bars_run, bars_folder, "--path=file")[2]


def test_conll_has_columns_but_no_sheets(train, tmp_path):
    (conll := tmp_path / "eng.train").write_text("Dogs N x\nrun V y\n\n" * 4)
    assert train(conll, "collobert-window", label="2", **SMALL).tags.names == ("N", "V")
    with pytest.raises(StriateError, match="--sheet chooses a sheet"):
        train(conll, "collobert-window", sheet="May", **SMALL)
