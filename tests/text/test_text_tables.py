import json

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from striate import StriateError
from striate.data.columns import Columns
from striate.data.kinds import holds_text
from striate.data.text_sources import open_text_splits
from striate.notices import showing_notices

ROWS = [
    ("Très bon, vraiment; à refaire", "01"),
    ('She said "no" | twice', "NA"),
    ("null", "1"),
    ("NA", "null"),
    ("Un café déjà froid et une crème brûlée ratée", "01"),
    ("007", "NA"),
]
HEADER = ("text", "label")


def read(path, **columns):
    with showing_notices():
        texts = open_text_splits(path, Columns(**columns))["train"]
    return [(text, *labels) for text, labels in zip(texts.texts, texts.labels, strict=True)]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_cells_stay_as_typed_with_any_separator_and_encoding(tmp_path, write_rows, delimiter, encoding):
    assert read(write_rows(tmp_path / "t.csv", [HEADER, *ROWS], encoding, delimiter=delimiter)) == ROWS


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_chinese_as_windows_saves_it(tmp_path, write_rows, reviews, encoding):
    rows = list(zip(*reviews(40, "chinese"), strict=True))
    assert read(write_rows(tmp_path / "t.csv", [("评论", "标签"), *rows], encoding)) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [(" TEXT ", "Label"), *ROWS],
        [("Reviews of 2024",), (), HEADER, *ROWS],
        [("Reviews of 2024", ""), ("", ""), HEADER, *ROWS],
        [HEADER, (), *ROWS[:3], ("", ""), *ROWS[3:], (), ()],
        [HEADER, *ROWS[:3], HEADER, *ROWS[3:]],
        [("", "label", "text"), *((number, label, text) for number, (text, label) in enumerate(ROWS))],
        [("Made by", "Sales"), ("Year", "2024"), HEADER, *ROWS],
        [("Made by", "Sales"), ("Year", "2024"), (), ("Review", "Stars"), *ROWS],
    ],
    ids=["letter case", "title", "padded title", "empty rows", "repeated header", "index", "notes", "gap"],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_untidy_table_gives_the_clean_ones_rows(tmp_path, write_rows, write_workbook, rows, suffix):
    path = tmp_path / f"t.{suffix}"
    assert read(write_rows(path, rows) if suffix == "csv" else write_workbook(path, data=rows)) == ROWS


def test_json_lines_and_parquet(tmp_path):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "t.parquet")
    assert read(tmp_path / "t.jsonl") == read(tmp_path / "t.parquet") == ROWS


def test_the_keys_of_json_are_always_the_header(tmp_path):
    rows = [("Comment", "Topic"), *((f"It came {n} days late", "ab"[n % 2]) for n in range(8))]
    (tmp_path / "t.jsonl").write_text("\n".join(json.dumps({"said": a, "kind": b}) for a, b in rows))
    assert read(tmp_path / "t.jsonl") == rows


def test_not_a_number_is_a_gap_and_no_class(tmp_path, capsys):
    records = [{"text": "good", "label": 1}, {"text": "unsure", "label": float("nan")}]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "t.parquet")
    assert read(tmp_path / "t.jsonl") == read(tmp_path / "t.parquet") == [("good", "1")]
    assert "without a label are left out (1): line 2" in capsys.readouterr().err


CELLS = st.text("ab1 ,;|\"'\n\r\x85\u2028é好", min_size=1, max_size=12).map(str.strip).filter(bool)


@settings(max_examples=150)
@given(rows=st.lists(st.tuples(CELLS, st.sampled_from("xy")), min_size=1), delimiter=st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, write_rows, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    assert read(write_rows(path, [HEADER, *rows], delimiter=delimiter)) == rows


@pytest.mark.parametrize("title", ["", "Reviews\n"])
def test_quote_marks_in_a_tab_separated_file_merge_no_rows(tmp_path, title):
    (tmp_path / "t.tsv").write_text(f'{title}text\tlabel\n"An open quote\ta\nplain\tb\nits close"\ta\n')
    assert read(tmp_path / "t.tsv") == [('"An open quote', "a"), ("plain", "b"), ('its close"', "a")]


def test_lines_that_quote_marks_may_have_merged_are_named(tmp_path, capsys):
    (tmp_path / "t.tsv").write_text('text\tlabel\n"Open\ta\nno label\nclose"\tb\n')
    assert read(tmp_path / "t.tsv") == [("Open\ta\nno label\nclose", "b")]
    assert "one row of lines 2 to 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'text,label\ngood,a\n"never closed,b\nbad,b\n'),
        ("t.csv", 'text,label\ngood,a\n"one,b\n"two,b\n'),
        ("t.csv", "text,label\ngood,a\nwell, not bad,b\nbad,b\n"),
        ("t.jsonl", '{"text": "good", "label": "a"}\n\n{"text": "cut\n'),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(StriateError, match=f"{name}, line 3"):
        read(tmp_path / name)


def test_rows_without_a_label_or_a_text_are_counted(tmp_path, capsys):
    (tmp_path / "t.csv").write_text('text,label\n"two\nlines",a\nunsure,\nbad,b\n,b\nshort row\n')
    assert read(tmp_path / "t.csv") == [("two\nlines", "a"), ("bad", "b")]
    notices = capsys.readouterr().err
    assert "without a label are left out (2): line 4, 7" in notices
    assert "without a text are left out (1): line 6" in notices


@pytest.fixture
def tickets(tmp_path, write_rows):
    rows = [(n, f"About order {n}", f"It came {n} days late", "ab"[n % 2], "xyz"[n % 3]) for n in range(12)]
    return write_rows(tmp_path / "t.csv", [("id", "Subject", "Details", "Team", "Urgency"), *rows])


def test_ambiguous_columns_are_listed_with_the_option(tickets):
    with pytest.raises(StriateError, match=r"--text.*id, Subject, Details, Team, Urgency.*--model"):
        read(tickets)
    with pytest.raises(StriateError, match=r"--label.*id, Subject, Details, Team, Urgency"):
        read(tickets, text=["details"])
    with pytest.raises(StriateError, match=r"no column called 'Detail'. Check --text.*id, Subject"):
        read(tickets, text=["Detail"], label="team")


def test_numbers_are_not_taken_for_texts_unasked(tmp_path, write_rows):
    path = write_rows(tmp_path / "t.csv", [("price", "label"), (1.5, "a"), (-20, "b")])
    with pytest.raises(StriateError, match="--text"):
        read(path)
    assert read(path, text=["price"]) == [("1.5", "a"), ("-20", "b")]


@pytest.mark.parametrize("text", [["subject", "details"], ["Subject,Details"], ["2,3"]])
def test_several_columns_make_one_text(tickets, text):
    assert read(tickets, text=text, label="team")[1] == ("About order 1\nIt came 1 days late", "b")


def test_columns_are_told_by_content_and_the_choice_is_shown(tmp_path, write_rows, capsys):
    rows = [(n, "ab"[n % 2], f"It came {n} days late") for n in range(12)]
    expected = [(text, label) for _, label, text in rows]
    assert read(write_rows(tmp_path / "t.csv", [("No.", "Team", "Details"), *rows])) == expected
    assert "taken from 'Details', and the labels from 'Team'" in capsys.readouterr().err
    assert read(write_rows(tmp_path / "headless.csv", rows)) == expected


def test_a_class_with_a_headings_name_makes_no_header(tmp_path, write_rows):
    rows = [(f"It came {n} days late", ("question", "praise")[n % 2]) for n in range(8)]
    assert read(write_rows(tmp_path / "t.csv", rows)) == rows


@pytest.mark.parametrize("place", [0, 1, 5])
@pytest.mark.parametrize("row", [("When do you open?", "Question"), ("Comment", "a"), ("Message!", "c")])
def test_a_lone_cell_with_a_headings_name_makes_no_header(tmp_path, write_rows, row, place):
    rows = [(f"It came {n} days late", "ab"[n % 2]) for n in range(8)]
    rows.insert(place, row)
    assert read(write_rows(tmp_path / "t.csv", [("Feedback", "Kind"), *rows])) == rows


def test_a_header_is_kept_though_its_index_has_no_heading(tmp_path, write_rows):
    rows = [("", "Feedback", "Kind"), *((n, f"It came {n} days late", "ab"[n % 2]) for n in range(8))]
    texts = open_text_splits(write_rows(tmp_path / "t.csv", rows), Columns())["train"]
    assert (len(texts), texts.columns.text, texts.columns.label) == (8, ("Feedback",), "Kind")


@pytest.mark.parametrize("text", ["très bon".encode(), ["très", "bon"]])
def test_bytes_and_lists_of_words_are_texts(tmp_path, text):
    pyarrow.parquet.write_table(pyarrow.table({"text": [text], "label": ["a"]}), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == [("très bon", "a")]


def test_a_models_column_numbers_yield_to_a_header(tmp_path, write_rows):
    path = write_rows(tmp_path / "t.csv", [HEADER, *ROWS])
    assert read(path, usual=Columns(label="1", text=["2"])) == ROWS


def test_sheets(tmp_path, write_workbook, capsys):
    notes, rows = [("Made by",), ("the survey",)], [HEADER, ("good", 1), ("bad", 2.0)]
    assert read(write_workbook(tmp_path / "a.xlsx", notes=notes, data=rows)) == [("good", "1"), ("bad", "2")]
    assert "only the sheet 'data' is read" in capsys.readouterr().err
    path = write_workbook(tmp_path / "b.xlsx", May=rows, June=[HEADER, *ROWS])
    with pytest.raises(StriateError, match="--sheet: May, June"):
        read(path)
    assert read(path, sheet="June") == ROWS


def test_label_lines(tmp_path, capsys):
    path = tmp_path / "cooking.train"
    path.write_text("__label__b __label__a Both, here\n\nno label\nlast __label__a\n")
    assert holds_text(path, Columns())
    assert read(path) == [("Both, here", "a", "b"), ("last", "a")]
    assert "(1): line 3" in capsys.readouterr().err


def test_class_folders_of_text_files(tmp_path, capsys):
    files = {
        "pos/1.txt": "Très bon\nà refaire".encode("utf-16"),
        "pos/.DS_Store": b"hidden",
        "neg/deep/2": b"awful\n",
        "neg/3.txt": b"",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert holds_text(tmp_path, Columns())
    assert read(tmp_path) == [("awful", "neg"), ("Très bon\nà refaire", "pos")]
    assert "left out (1)" in capsys.readouterr().err


def test_a_folder_of_split_tables(tmp_path, write_rows):
    for name, count in (("train.csv", 6), ("dev.csv", 3), ("Test.csv", 2)):
        write_rows(tmp_path / name, [HEADER, *ROWS[:count]])
    splits = open_text_splits(tmp_path, Columns())
    assert {name: len(texts) for name, texts in splits.items()} == {"train": 6, "validation": 3, "test": 2}
