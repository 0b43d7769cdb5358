"""CoNLL columns, tables of pairs, parallel files and subwords."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from striate import StriateError
from striate.data.columns import Columns
from striate.data.conll import has_columns
from striate.data.pairs import PairReader
from striate.data.parallel import ParallelReader
from striate.data.sources import training_splits
from striate.data.spans import IOBES, find_spans, prefixes_of, respell
from striate.data.subwords import Subwords
from striate.data.tagged import open_tagged
from striate.tasks.tag.inputs import read_sentences
from striate.tasks.tag.tags import Tags
from striate.tasks.tag.words import Splitter
from striate.tasks.translate.sentences import Cutter, abbreviations_in


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


CONLL = "Zoë NNP B-NP\npaid VBD B-VP\n# # B-NP\n5 CD I-NP\n\n# # O\nNA NN B-NP\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CONLL, "utf-8"),
        (CONLL.replace("\n", "\r\n"), "utf-8-sig"),
        (CONLL.replace(" ", "\t"), "utf-16"),
        (CONLL.replace(" ", "   ").replace("\n", " \n"), "utf-8"),
        ("-DOCSTART- -X- O\n\n# id = 1\n" + CONLL.replace("\n\n", "\n\t\t\n\n").rstrip(), "utf-8"),
    ],
)
def test_conll_as_people_save_it(write, text, encoding):
    corpus = open_tagged(write("a.txt", text, encoding), Columns())["train"]
    assert corpus.texts == [("Zoë", "paid", "#", "5"), ("#", "NA")]
    assert corpus.labels == [("B-NP", "B-VP", "B-NP", "I-NP"), ("O", "B-NP")]


def test_columns_are_chosen_by_number_and_conllu_by_its_shape(write):
    assert open_tagged(write("a.txt", CONLL), Columns(label="2"))["train"].labels[1] == ("#", "NN")
    rows = ["1-2\tau\t_\t_", "1\tà\tà\tADP", "2\tle\tle\tDET", "3\t10 000\t_\tNUM"]
    text = "# text = au 10 000\n" + "".join(row + "\t_" * 6 + "\n" for row in rows)
    corpus = open_tagged(write("fr.conllu", text), Columns())["train"]
    assert (corpus.texts, corpus.labels) == ([("à", "le", "10 000")], [("ADP", "DET", "NUM")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONLL.replace("paid VBD", "paid"), "line 2: 2 columns, where the other lines have 3"),
        (CONLL.replace("# O", "# 0"), "line 6: the tag '0'"),
        ("one\ntwo\n", "line 1: a word and its tag"),
        ("a O\n\n" + "b O\n" * 1025, "line 3: a sentence has 1,025 words"),
        ("\n\n", "has no words"),
    ],
)
def test_a_bad_conll_line_is_named(write, text, message):
    with pytest.raises(StriateError, match=f"a.txt,? {message}"):
        open_tagged(write("a.txt", text), Columns())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Sentence #,Word,POS,Tag\nS: 1,Zoë,N,B-X\n,NA,N,I-X\nS: 2,",",P,O\nS: 3,Later,N,\n'),
        ("a.csv", "sentence;word;tag\n1;Zoë;B-X\n\n1;NA;I-X\n2;,;O\n"),
        ("a.tsv", '"word"\t"tag"\n"Zoë"\t"B-X"\n"NA"\t"I-X"\n\n","\t"O"\n'),
        ("a.tsv", "Names of May\t\n\nword \ttag \nZoë\tB-X\nNA\tI-X\n\n,\tO\n"),
        ("a.txt", "word;tag\nZoë;B-X\nNA;I-X\n\n,;O\n"),
        ("a.tsv", "Token\tLabel\nZoë\tB-X\nNA\tI-X\n\n,\tO\n"),
        (
            "a.jsonl",
            '{"tokens": ["Zoë", "NA"], "ner_tags": ["B-X", "I-X"]}\n{"tokens": [","], "ner_tags": ["O"]}',
        ),
    ],
)
def test_tagged_words_in_a_table(write, name, text):
    corpus = open_tagged(write(name, text), Columns())["train"]
    assert (corpus.texts, corpus.labels) == ([("Zoë", "NA"), (",",)], [("B-X", "I-X"), ("O",)])


@pytest.mark.parametrize("text", ["sentence,words\nDogs run.,2\n", "word,text\ndog,Dogs run.\n"])
def test_running_text_is_not_taken_for_words(write, text):
    assert list(read_sentences(write("a.csv", text), Columns())) == ["Dogs run."]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Dogs,N\nrun,V\n\nCats,N\nnap,V\n", Columns(text=["1"], label="2")),
        ("line,word,tag\n7,Dogs,N\n7,run,V\n8,Cats,N\n8,nap,V\n", Columns()),
        ("doc,word,tag\n7,Dogs,N\n7,run,V\n\n7,Cats,N\n8,nap,V\n", Columns()),
    ],
)
def test_sentences_without_the_usual_headings(write, text, columns):
    corpus = open_tagged(path := write("t.csv", text), columns)["train"]
    asked = read_sentences(path, Columns(usual=corpus.columns))
    assert [*map(list, corpus.texts)] == [*asked] == [["Dogs", "run"], ["Cats", "nap"]]


@pytest.mark.parametrize("row", ["Dogs run,N V", "\"['Dogs', 'run']\",\"['N', 'V']\""])
def test_lists_written_as_text_are_refused(write, row):
    with pytest.raises(StriateError, match="several words to a cell"):
        open_tagged(write("t.csv", f"tokens,tags\n{row}\n"), Columns())


def test_words_that_could_be_headings_are_tagged(write):
    assert [*read_sentences(write("t.csv", "word\nA\nword\nis\n"), Columns())] == [["A", "word", "is"]]
    lines = ["Dogs run.", "Word, sentence, paragraph.", "Cats nap."]
    assert [*read_sentences(write("t.txt", "\n".join(lines)), Columns())] == lines


def test_a_word_without_a_tag_is_named(write):
    with pytest.raises(StriateError, match=r"a\.csv, line 3: each word needs a tag"):
        open_tagged(write("a.csv", "word,tag\nZoë,B-X\npaid,\n"), Columns())
    with pytest.raises(StriateError, match="Sample 1: a tag is empty"):
        open_tagged(([["a"], ["b", "c"]], [["B-X"], ["B-X", " "]]), Columns())
    assert open_tagged(write("a.tsv", "Word\tO\nspread\tB-X\n"), Columns())["train"].texts == [
        ("Word", "spread")
    ]


def test_columns_are_told_from_lines_of_sentences(write):
    assert has_columns(write("a.txt", CONLL))
    assert has_columns(write("a.txt", "One B-NP\nsentence I-NP\n"))
    assert has_columns(write("a.txt", "One\nword\n\nTwo\nwords\n"))
    for text in ("I came\nI saw\n", "I came\n\nI saw\n", "I came\nI saw it\n\nI won\n"):
        assert not has_columns(write("a.txt", text))


def test_spans_are_read_as_the_conll_scorer_reads_them():
    expected = [(0, 2, "-PER"), (2, 3, "-PER"), (3, 4, "-LOC"), (5, 8, "-A-B")]
    for tags in (
        "I-PER I-PER B-PER I-LOC O I-A-B I-A-B I-A-B",
        "B-PER I-PER B-PER B-LOC O B-A-B I-A-B I-A-B",
        "B-PER L-PER U-PER U-LOC O B-A-B I-A-B L-A-B",
        "B-PER E-PER S-PER S-LOC O B-A-B M-A-B E-A-B",
    ):
        assert find_spans(tags := tags.split()) == expected
        assert tags[0] == "I-PER" or respell(respell(tags, IOBES), prefixes_of(tags)) == tags


@settings(max_examples=60)
@given(st.lists(st.integers(0, 8), min_size=1, max_size=4))
def test_the_bars_allow_exactly_the_well_formed_paths(path):
    tags = Tags.of([("B-X", "B-Y")])
    names, bars = [tags.names[number] for number in path], tags.bars()
    assert all(bars[move] == 0 for move in pairwise([-1, *path, -1])) == (respell(names, IOBES) == names)


def test_span_scores_by_hand():
    truth = ("B-NP", "I-NP", "B-VP", "B-NP", "O", "I-NEW")
    figures = Tags.of([truth[:5]]).measure([["B-NP", "B-NP", "B-VP", "B-NP", "B-VP", "O"]], [truth])
    assert [figures[name] for name in ("precision", "recall", "f1", "accuracy")] == [
        2 / 5,
        2 / 4,
        4 / 9,
        3 / 6,
    ]
    assert figures["per_class"]["NP"] == {"f1": 2 / 5, "precision": 1 / 3, "recall": 1 / 2, "count": 2}
    assert "f1" not in Tags.of([("NN", "S")]).measure([["NN", "NN"]], [("NN", "S")])


def test_running_text_is_split_as_the_training_words_were():
    split = Splitter.of(["U.S.", "'s", "n't", "--", "word"])
    assert (
        " ".join(split("\"Ann's U.S., 3.5-mile trip -- o'er.\""))
        == "\" Ann 's U.S. , 3.5-mile trip -- o'er . \""
    )
    assert split("didn't Ann\u2019s") == ["did", "n't", "Ann", "\u2019s"]
    assert Splitter.of(list("我在北京。"))("北京 好") == ["北", "京", "好"]


PAIRS = [
    ('He said "no", twice.', "He refused."),
    ('"Stop," she said.', "A cat sat."),
    ("It is NA", "It is null"),
]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Quality\tID\tOne\tTwo\n", "{label}\t{id}\t{0}\t{1}\n"),
        ("Sentence2\tLABEL\tsentence1\n", "{1}\t{label}\t{0}\n"),
        ("", "{0}\t{1}\t{label}\n"),
    ],
)
def test_the_columns_of_pairs_are_found(write, header, row):
    rows = [row.format(*pair, label=n % 2, id=100 + n) for n, pair in enumerate(PAIRS * 2)]
    corpus = PairReader(labelled=True)(write("a.tsv", header + "".join(rows)), Columns())["train"]
    assert (corpus.texts, corpus.labels) == (PAIRS * 2, [("0",), ("1",)] * 3)


CELLS = [("NA", "null"), ("01", "Müller, 1.0"), ("北京 🙂", "नमस्ते")] * 2


@pytest.mark.parametrize(
    ("above", "header", "separator", "ending", "encoding"),
    [
        ("", "first second", ",", "\n", "utf-8"),
        ("", "FIRST Second", ";", "\r\n", "utf-8-sig"),
        ("", "first second", "\t", "\r\n", "utf-16"),
        ("Pairs of March\n\n", "first second", ",", "\n,\n\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them(write, above, header, separator, ending, encoding):
    rows = [header.split(), *([f'"{cell}"' for cell in row] for row in CELLS)]
    path = write("a.csv", above + ending.join(map(separator.join, rows)), encoding)
    for reader in (PairReader(labelled=False), ParallelReader()):
        assert reader(path, Columns())["train"].texts == CELLS


def test_a_guessed_header_and_a_bad_row_are_named(write, caplog):
    caplog.set_level("INFO", "striate")
    PairReader(labelled=False)(write("a.csv", "cat,purrs\ndog,barks\ncow,moos\n"), Columns())
    assert "a.csv: line 1 is taken as the header" in caplog.text
    with pytest.raises(StriateError, match=r"a.csv, line 3: more cells"):
        ParallelReader()(write("a.csv", "source,target\nJa,Yes\nJa, doch,Yes\nGut,Good\n"), Columns())


def test_parallel_files_may_end_in_txt(write, tmp_path):
    write("train.de.txt", "Ja, doch\nNein, danke\n")
    write("train.en.txt", "Yes, it is\nNo, thanks\n")
    expected = [("Ja, doch", "Yes, it is"), ("Nein, danke", "No, thanks")]
    assert ParallelReader()(tmp_path / "train.de.txt", Columns())["train"].texts == expected
    assert ParallelReader("de")(tmp_path, Columns())["train"].texts == expected
    with pytest.raises(StriateError, match="no table, and no pair of files"):
        ParallelReader()(write("german.txt", "Ja, doch\nNein, danke\n"), Columns())


def test_unclear_or_incomplete_pairs_are_reported(write, caplog):
    path = write("a.csv", "x,y,z,label\na b,c d,e f,1\ng h,,i j,0\nk l,m n,o p,\n")
    with pytest.raises(StriateError, match="--text A,B; the columns are: x, y, z, label"):
        PairReader(labelled=True)(path, Columns())
    assert PairReader(labelled=True)(path, Columns(text=["y,x"]))["train"].texts == [("c d", "a b")]
    assert re.search(r"second text.*line 3|first text.*line 3", caplog.text)
    assert re.search(r"a label.*line 4", caplog.text)
    with pytest.raises(StriateError, match="--loss ranking"):
        PairReader(labelled=True)(write("b.csv", "question,answer\na b,c d\n"), Columns())


def test_parallel_files_by_folder_name_or_file(write, tmp_path, caplog):
    for stem in ("train", "test_2016"):
        write(f"{stem}.de", "Ja\u2028doch\r\n\r\nNein\r\nGut\r\n", "utf-8-sig")
        write(f"{stem}.en", "Yes\n\n\nGood\n\n\n")
    expected = [("Ja\u2028doch", "Yes"), ("Gut", "Good")]
    splits = ParallelReader(target="en")(tmp_path, Columns())
    assert {name: corpus.texts for name, corpus in splits.items()} == {"train": expected, "test": expected}
    assert re.search(r"train.en: .*line 3", caplog.text)
    assert ParallelReader()(tmp_path / "train.de", Columns())["train"].texts == expected
    later = Columns(usual=splits["train"].columns)
    assert ParallelReader()(tmp_path / "train", later)["train"].texts == expected
    with pytest.raises(StriateError, match=r"--source and --target.*de, en"):
        ParallelReader()(tmp_path, Columns())
    write("train.en", "Yes\n")
    with pytest.raises(StriateError, match=r"train.de, line 3: .*train.en has ended"):
        ParallelReader("de", "en")(tmp_path, Columns())


def test_a_table_of_translations_keeps_its_direction(write):
    reader, expected = ParallelReader(), [("Ja.", "Yes."), ("Gut.", "Good.")]
    first, test = (
        write("a.csv", "de,en\nJa.,Yes.\nGut.,Good.\n"),
        write("b.csv", "EN;DE\nYes.;Ja.\nGood.;Gut.\n"),
    )
    splits = training_splits(reader, first, test, Columns())
    assert splits["train"].texts == splits["test"].texts == expected
    assert (
        ParallelReader("2", "1")(write("c.tsv", "Yes.\tJa.\nGood.\tGut.\n"), Columns())["train"].texts
        == expected
    )


def test_a_wrong_column_names_the_option_to_check(write):
    with pytest.raises(StriateError, match=r"no column called 'fr'\. Check --source and --target"):
        ParallelReader("fr", "en")(write("a.csv", "de,en\nJa.,Yes.\n"), Columns())


def test_columns_chosen_by_number_are_remembered(write):
    path = write("a.tsv", "Yes.\tJa.\tby Ann\t1\nGood.\tGut.\tby Bo\t0\nNo.\tNein.\tby Cy\t1\n")
    expected = [("Ja.", "Yes."), ("Gut.", "Good."), ("Nein.", "No.")]
    translations = ParallelReader("2", "1")(path, Columns())["train"]
    pairs = PairReader(labelled=True)(path, Columns(text=["2,1"], label="4"))["train"]
    for later, first in (ParallelReader(), translations), (PairReader(labelled=True), pairs):
        assert later(path, Columns(usual=first.columns))["train"].texts == expected


@pytest.mark.parametrize("name", ["missing.csv", "missing.de"])
def test_a_missing_file_is_named(tmp_path, name):
    for reader in PairReader(labelled=True), ParallelReader(), open_tagged:
        with pytest.raises(StriateError, match=f"{name} does not exist"):
            reader(tmp_path / name, Columns())


@pytest.mark.parametrize("nothing", [None, float("nan")])
def test_a_missing_label_is_no_class(nothing):
    with pytest.raises(StriateError, match="no label: number 1"):
        PairReader(labelled=True)((PAIRS, [1, nothing, 0]), Columns())


SUBWORDS = Subwords.learn(["the theme of these", "我们的 नमस्ते 🙂🙂"] * 5, 300)


@settings(max_examples=60)
@given(st.text() | st.text("the 我们的नमस्ते🙂.", max_size=80))
def test_subwords_spell_any_text(text):
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    assert Subwords(SUBWORDS.merges).decode(SUBWORDS.encode(text)) == plain


@settings(max_examples=25)
@given(st.lists(st.text("abc", min_size=1, max_size=7), min_size=10, max_size=40))
def test_each_merge_is_of_a_commonest_pair(words):
    merges = Subwords.learn(words, 270).merges
    for done in range(len(merges) + 1):
        counts = Counter(pair for word in words for pair in pairwise(Subwords(merges[:done]).encode(word)))
        if done < len(merges):
            assert counts[merges[done]] == max(counts.values()) >= 5
    assert len(merges) == 11 or max(counts.values(), default=0) < 5


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee sees J. Smith in the U.S. Army.", '"Why?" she asks.', "It is 2020.", "Stop!", "Am 3. Mai."],
        ["a dog runs .", "a cat sleeps ."],
        ["我在北京。", "你呢\uff1f"],
    ],
)
def test_a_text_is_cut_into_sentences_if_training_had_single_ones(sentences):
    known = abbreviations_in(["Ask Dr. Lee.", *["Go to Paris."] * 30, "I like Paris. You too?"])
    assert known == {"Dr."}
    assert (
        list(
            map(
                SUBWORDS.decode,
                Cutter(SUBWORDS, 255, known)(
                    " ".join(sentences) if sentences[0].isascii() else "".join(sentences)
                ),
            )
        )
        == sentences
    )
    assert abbreviations_in(["It rains. We stay."] * 3) is None
    assert len(Cutter(SUBWORDS, 255, None)(" ".join(sentences))) == 1


def test_typographic_marks_are_plain_unless_they_were_learned():
    text = "it\u2019s \u201cso\u201d"
    learned = Subwords.learn([text] * 5, 300)
    assert Cutter(SUBWORDS, 255, None)(text) == [SUBWORDS.encode('it\'s "so"')]
    assert Cutter(learned, 255, None)(text) == [learned.encode(text)]


def test_merges_cannot_grow_without_bound():
    with pytest.raises(StriateError, match="longer than any word"):
        Subwords([(3, 3), *((token, token) for token in range(259, 320))])
