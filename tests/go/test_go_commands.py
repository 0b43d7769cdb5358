import csv
import io
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sgfmill import sgf

import striate
from striate.errors import StriateError
from striate.go.records import read_record, read_records
from striate.tasks.go.gtp import NAMES, serve
from striate.tasks.go.opponent import Opponent

QUICK = ("--simulations", 16, "--engine", "torch")


@pytest.fixture(scope="module")
def talk(go_model):
    search = go_model.search(0, simulations=16, resign=0)
    return lambda *lines: [reply.strip() for reply in serve(search, go_model.game(), lines)]


@pytest.fixture
def typing(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.fixture
def program(tmp_path):
    """The command of a GTP program that accepts everything, and gives these replies."""

    def write(**replies):
        script, reply = (
            tmp_path / f"{len(list(tmp_path.iterdir()))}.py",
            f"{replies}.get(line.split()[0], '=')",
        )
        script.write_text(f"import sys\nfor line in sys.stdin: print({reply} + '\\n', flush=True)")
        return f'"{sys.executable}" -S "{script}"'

    return write


def test_gtp_frames_its_replies(cli, go_run, typing):
    typing(b"7 protocol_version\r\n\n# comment\n\tname # who\n8 \xff\ngenmove b\nquit\nname\n")
    code, out, _ = cli("go", "gtp", go_run, *QUICK)
    assert (code, out) == (0, "=7 2\n\n= Striate\n\n?8 unknown command\n\n= C3\n\n= \n\n")


@pytest.mark.parametrize(
    "line",
    [
        *("play", "play b", "play b C3", "play x A1", "play b Z9", "play b A1 A2", "play b I1", "play b A²"),
        *("boardsize 20", "boardsize nine", "boardsize -9", "komi nan", "komi 1e9", "genmove", "genmove red"),
        *("fixed_handicap 2", "set_free_handicap A1 A2", "final_status_list x", "time_left b x 0", "12"),
        *("loadsgf missing.sgf", "_dead", "__init__", "quit now"),
    ],
)
def test_a_malformed_command_gets_an_error_and_the_game_goes_on(talk, line):
    _, before, error, after, move = talk("play b C3", "showboard", line, "showboard", "genmove w")
    assert (error[0], after, move[0]) == ("?", before, "=")


WORDS = st.sampled_from(["b", "W", "pass", "A1", "b2", "2", "7", "0", "-1", "dead", "9" * 5000]) | st.text(
    max_size=3
)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from(sorted(set(NAMES) - {"quit"})), st.lists(WORDS, max_size=3)), max_size=12
    )
)
def test_any_commands_get_one_reply_each(talk, commands):
    replies = talk(*(" ".join([name, *words]) for name, words in commands))
    assert len(replies) == len(commands)
    assert all(reply[0] in "=?" and "\n\n" not in reply for reply in replies)


def test_gtp_scores_a_game_and_loads_one(talk, tmp_path):
    path = tmp_path / "game.sgf"
    path.write_text("(;SZ[7]KM[2.5]AB[da:dg][ab:cb][ba][ad:cd][bc][gf]AW[ea:eg][fb:gb][fd:gd];W[];B[])")
    replies = talk(f"loadsgf {path}", "final_status_list dead", "final_score", "komi 7", "final_score")
    assert replies == ["=", "= G2", "= B+4.5", "=", "= 0"]
    assert talk("undo", "play w C3", "undo", "play b C3") == ["? cannot undo", "=", "=", "="]
    handicapped = talk("clear_board", "set_free_handicap B2 D4", "play w C3", "undo", "undo")
    assert handicapped == ["=", "=", "=", "=", "? cannot undo"]


@pytest.mark.parametrize("side", [7, 8, 9, 12, 13, 19])
def test_handicaps_are_placed_as_gnu_go_places_them(talk, gnugo, side):
    with Opponent(gnugo, 60) as reference:
        for stones in range(1, 11):
            reference.ask(f"boardsize {side}")
            reply = talk(f"boardsize {side}", f"fixed_handicap {stones}")[1]
            try:
                assert set(reply.split()) == {"=", *reference.ask(f"fixed_handicap {stones}").split()}
            except StriateError:
                assert reply[0] == "?"


def test_a_game_in_the_terminal(cli, go_run, typing, tmp_path):
    typing(b"undo\nZ9\nhint\nA1\nundo\nc3\nC3\nresign\n")
    code, out, _ = cli("go", "play", go_run, "--out", tmp_path / "game.sgf", *QUICK)
    assert code == 0
    assert all(
        words in out for words in ("nothing to undo", "'z9' is no point", "illegal move", "Result: W+R")
    )
    record = read_record(tmp_path / "game.sgf")
    assert (len(record), record.winner, record.game(1).stones()[2, 2]) == (2, -1, 1)
    assert "in use" in cli("go", "play", go_run, "--out", tmp_path / "game.sgf")[2]


def test_a_match_against_gnu_go(cli, go_run, gnugo, tmp_path):
    code, out, _ = cli(
        "go", "match", go_run, f"{gnugo} --level 1", "--games", 4, "--out", tmp_path, "--json", *QUICK
    )
    results, (records, _) = json.loads(out), read_records(sorted(tmp_path.iterdir()))
    assert (code, results["count"], results["opponent"][:6]) == (0, 4, "GNU Go")
    assert results["wins"] == sum(r.winner == colour for r, colour in zip(records, [1, -1] * 2, strict=True))
    first, second, third, fourth = (record.moves[:2].tolist() for record in records)
    assert first == second != third == fourth


@pytest.mark.parametrize(
    ("replies", "wins", "words"),
    [
        ({"genmove": "= resign"}, 2, "W+R"),
        ({"genmove": "= Z99"}, 2, "B+F"),
        ({"genmove": "= PASS", "final_score": "= W+99.5"}, 1, "W+99.5"),
        ({"genmove": "= pass", "final_score": "? cannot score"}, 2, "won as White"),
    ],
)
def test_how_a_game_of_a_match_ends(cli, go_run, program, replies, wins, words):
    _, out, err = cli(
        "go", "match", go_run, program(**replies), "--games", 2, "--resign", 0, "--json", *QUICK
    )
    assert (json.loads(out)["wins"], words in err) == (wins, True)


def test_a_program_that_fails_is_named(program):
    python = f'"{sys.executable}" -S -c'
    for command, patience, cause in (
        ("no-such-program", 60, "cannot be started"),
        (f"{python} pass", 60, "ended before"),
        (f'{python} "input(); input()"', 0.2, "has not answered"),
        (program(name="Hello"), 60, "does not speak GTP"),
        (program(name="? no"), 60, "refuses 'name': no"),
    ):
        with pytest.raises(StriateError, match=cause), Opponent(command, patience) as opponent:
            opponent.ask("name")


def test_games_predicted_together_get_the_answers_of_each_alone(go_model, tmp_path):
    texts = ["(;SZ[5]KM[0.5];B[cc])", "(;SZ[7];B[dd];W[cc])", "(;SZ[5];B[", "(;SZ[5]KM[20];B[cc];W[bb])"]
    files = [tmp_path / f"{number}.sgf" for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    rows = []
    with pytest.raises(StriateError, match=r"no answer.*2\.sgf"):
        rows.extend(go_model.answers([str(tmp_path)]))
    assert rows.pop(3) == (str(files.pop(2)), "", "", "")
    for file, row in zip(files, rows[1:], strict=True):
        moves, win_rate = go_model.predict(file)
        assert (row[0], *row[2:]) == (
            str(file),
            *(pytest.approx(x, abs=1e-5) for x in (moves[row[1]], win_rate)),
        )
        assert row[2] == pytest.approx(max(moves.values()), abs=1e-5)


def test_review(cli, go_run, tmp_path):
    (game := tmp_path / "game.sgf").write_text(
        r"(;SZ[5]KM[0.5]PB[黒 [1d\]]RE[B+R];B[cc];W[aa];B[cb];W[])", "utf-8"
    )
    code, out, _ = cli("go", "review", go_run, game, "--out", tmp_path / "review.csv", *QUICK)
    assert (code, len(out.splitlines())) == (0, 5)
    rows = list(csv.DictReader((tmp_path / "review.csv").read_text("utf-8-sig").splitlines()))
    assert [row["played"] for row in rows] == ["C3", "A5", "C4", "pass"]
    assert float(rows[0]["probability"]) > 5 * float(rows[1]["probability"])
    rates = cli("go", "review", go_run, game, "--komi", -30, "--mixing", 1, *QUICK)[1].splitlines()[1:]
    assert all(int(line.split()[-2][:-1]) > 90 for line in rates)  # Black's, whoever is to move
    cli("go", "review", go_run, game, "--out", tmp_path / "review.sgf", *QUICK)
    root = sgf.Sgf_game.from_bytes((tmp_path / "review.sgf").read_bytes()).get_root()
    assert (root.get("LB")[0][0], "Policy: C3" in root.get("C")) == ((2, 2), True)
    assert (root.get("PB"), root.get("RE")) == ("黒 [1d]", "B+R")
    assert "would be lost" in cli("go", "review", go_run, game, "--out", game, "--overwrite")[2]


def test_a_review_in_python(go_run):
    game = (model := striate.load(go_run, engine="torch")).game()
    for point in ("C3", "A5"):
        game.play(game.point(point))
    remarks = list(model.review(game, 32, komi=-30, mixing=1))
    assert [(remark.number, remark.win_rate > 0.9) for remark in remarks] == [(1, True), (2, True)]


def test_improve(cli, go_run, bars_run, tmp_path):
    options = "--rounds", 1, "--games", 4, "--engine", "torch"
    code, out, _ = cli("go", "improve", go_run, "--out", tmp_path, *options)
    assert (code, "of 8 games" in out) == (0, True)
    assert "already holds a run" in cli("go", "improve", go_run, "--out", go_run, *options)[2]
    assert "does not play Go" in cli("go", "gtp", bars_run)[2]
