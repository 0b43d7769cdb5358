import re

import pytest

from striate.data.game_files import game_splits
from striate.errors import StriateError
from striate.go.board import BLACK, WHITE
from striate.go.game import vertex
from striate.go.records import as_sgf, read_record, read_records


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (path := tmp_path / "game.sgf").write_bytes(text.encode(encoding))
        return read_record(path)

    return from_text


def spelled(record):
    return " ".join("BW"[move < 0] + vertex(abs(move)) for move in record.moves.tolist())


def test_the_main_line_is_read_with_passes_and_moves_out_of_turn(read):
    record = read("(;SZ[9]KM[7]RE[W+2];B[aa];W[];W[ih](;B[tt];W[ee])(;B[cc]))")
    assert spelled(record) == "BA9 Wpass WJ2 Bpass WE5"
    assert (record.side, record.komi, record.winner, len(record), record.mover) == (9, 7, WHITE, 5, BLACK)
    assert record.game(2).mover == WHITE


@pytest.mark.parametrize("text", ["(;HA[2]AB[pd][dp]KM[0];W[dd])", "(;HA[2]KM[0];AB[dp][pd];W[dd])"])
def test_handicap_stones_may_stand_in_the_second_node(read, text):
    record = read(text)
    assert (spelled(record), record.setup, len(record), record.komi) == ("BD4 BQ16 WD16", 2, 1, 0)
    again = read(as_sgf(record, {}).decode())
    assert (spelled(again), again.setup, again.komi) == (spelled(record), 2, 0)


@pytest.mark.parametrize(
    ("written", "komi"),
    [
        ("750", 7.5),
        ("650", 6.5),
        ("375", 7.5),
        ("6,5", 6.5),
        ("-3", -3),
        ("0.5", 0.5),
        ("0", 0),
        ("0]AP[YuanYu", 7.5),
        ("", 7.5),
    ],
)
def test_komi(read, written, komi):
    assert read(f"(;KM[{written}];B[aa])").komi == komi


@pytest.mark.parametrize(
    ("written", "winner"), [("B+R", 1), ("w+0.5", -1), ("draw", 0), ("0", 0), ("Void", None)]
)
def test_result(read, written, winner):
    assert read(f"(;RE[{written}];B[aa])").winner == winner


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "shift_jis"])
def test_any_encoding(read, encoding):
    """In Shift JIS, the second byte of 表 is a backslash."""
    comment = "これは囲碁の対局の記録です。黒が先に打ち、白がそれに続きます。結果の表"
    assert spelled(read(f"(;SZ[9]\r\nC[{comment}];B[ee];W[cc])", encoding)) == "BE5 WC7"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no SGF data"),
        ("(;SZ[9];B[aa];W[", "unexpected end"),
        ("(;SZ[9];B[aa];W[aa])", "move 2, at A9, is illegal"),
        ("(;SZ[9];B[kk])", "B[kk] is not on the board"),
        ("(;SZ[9]AB[zz])", "AB[zz] is not on the board"),
        ("(;SZ[21];B[aa])", "from 2 to 19"),
        ("(;SZ[9:13];B[aa])", "not square"),
        ("(;GM[2];B[aa])", "not a game of Go"),
        ("(;KM[nan];B[aa])", "komi"),
        ("(;SZ[9];B[aa];AW[bb])", "after the first move"),
        ("(;SZ[9]AB[aa]AW[ab][ba])", "no liberties"),
        pytest.param("(;" + ";B[];W[]" * 1001 + ")", "number of moves", id="long"),
    ],
)
def test_a_bad_game_is_named_with_its_fault(read, text, cause):
    with pytest.raises(StriateError, match=rf"game\.sgf: .*{re.escape(cause)}"):
        read(text)


def test_the_good_games_of_a_collection_are_kept(tmp_path):
    (path := tmp_path / "all.sgf").write_text("(;SZ[5];B[aa])\n(;SZ[5];B[aa];W[aa])\n(;SZ[5];B[cc])")
    records, skipped = read_records([path])
    assert ([record.name for record in records], skipped) == ([f"{path}, game 1", f"{path}, game 3"], 1)


def test_a_split_is_a_folder_or_a_collection(tmp_path):
    names = ["Test.sgf", "latest.sgf", "train.sgf", "2024/test.sgf", "val/a/1.sgf"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    files = [tmp_path / name for name in names]
    assert game_splits(tmp_path) == {"test": files[:1], "train": files[1:4], "validation": files[4:]}


def test_the_fox_server_games(real_data):
    records, skipped = read_records(sorted(real_data("go-19x19").iterdir()))
    assert (len(records), skipped, sum(map(len, records))) == (1304, 0, 231_213)
    assert sum(record.setup > 0 for record in records) == 3
    assert {record.komi for record in records if not record.setup} == {0, 6.5, 7.5}  # 0 with HA[1]
