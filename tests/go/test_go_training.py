import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import striate
from striate.data.game_files import game_splits
from striate.errors import StriateError
from striate.go.game import Game
from striate.go.planes import SENSIBLE
from striate.go.positions import Positions
from striate.go.records import Record
from striate.go.rollouts import features
from striate.go.symmetries import layouts
from striate.models.alphago import ResidualGo, policy_network
from striate.tasks.go import GoModel
from striate.tasks.go.games import GameSet
from striate.tasks.go.self_play import advantages
from striate.tasks.go.task import GoTask, Imitation
from striate.training import model_file
from striate.training.backend import Backend
from striate.training.task import Settings

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_the_policy_network_has_the_papers_size(cli):
    with torch.device("meta"):
        assert sum(weights.numel() for weights in policy_network().parameters()) == 3_882_793
    for name, layer in (("alphago", "value.fc15"), ("go", "owners")):
        code, out, _ = cli("models", name)
        assert (code, layer in out) == (0, True)


def test_more_komi_never_lowers_the_value():
    planes = torch.rand(1, 48, 9, 9).round().expand(3, -1, -1, -1)
    values = ResidualGo(maps=8).eval()(planes, torch.tensor([-7.0, 0, 7]))[1]
    assert values[0] < values[1] < values[2]


def test_a_folder_of_games_trains_a_policy(go_run, go_model, games_folder, cli):
    assert {"model.safetensors", "metrics.csv", "report.html"} <= {path.name for path in go_run.iterdir()}
    assert (go_model.side, go_model.komi) == (5, 0.5)
    moves, _ = go_model.predict(game := go_model.game())
    assert next(iter(moves)) == "C3"
    game.play(game.point("C3"))
    assert set(list(go_model.predict(game)[0])[:4]) == {"B3", "C2", "C4", "D3"}
    figures = json.loads(cli("evaluate", go_run, games_folder, "--json")[1])
    assert figures["games"] == 60
    assert 0.25 < figures["accuracy"] < figures["top_5_accuracy"]


def test_targets_turn_with_the_planes(go_model, diagram):
    """One finished game, in which the owners are the stones of the last position and their eyes."""
    game = diagram(".XXO. XXXOO .XXO. XXXOO XXXOO")
    game.play(game.point("pass"))
    task = Imitation.__new__(Imitation)
    GoTask.__init__(task, go_model, Settings(1, 32, "adam", 0), Backend("torch", "cpu"))
    task.study(Positions([Record.of(game)]), 0)
    batch = next(task.batches_of(np.arange(len(game.moves)).repeat(4), 64, torch.Generator().manual_seed(0)))
    planes, komi = batch.inputs[0].flatten(2), batch.inputs[1]
    played, results, owners = batch.targets[:, 0].long(), batch.targets[:, 1], batch.targets[:, 2:]
    stones = planes[:, 0] - planes[:, 1]
    assert (owners[stones != 0] == stones[stones != 0]).all()
    assert (results == -komi.sign()).all()  # Black has won
    rows = (played < 25).nonzero()[:, 0]
    assert (owners[rows, played[rows]] == 1).all()
    assert planes[rows, SENSIBLE, played[rows]].all()


def test_a_game_without_a_result_leans_to_the_side_that_moved_last(go_model, diagram):
    game = Game(5, 0.5)
    for name in ("C3", "B2"):
        game.play(game.point(name))
    results, _ = Positions([Record.of(game), Record.of(game, winner=1)]).endings(go_model.rollouts(0))
    assert results[0] < -0.5
    assert results[1] == 1


def test_splits_are_by_game_and_bad_games_are_named(train, games_folder, tmp_path, capsys):
    for number in range(12):
        folder = tmp_path / ("Test" if number > 9 else "train")
        folder.mkdir(exist_ok=True)
        shutil.copy(games_folder / f"{number % 11}.sgf", folder / f"{number}.SGF")
    (tmp_path / "train" / "cut.sgf").write_text("(;SZ[5];B[")
    (tmp_path / "train" / "large.sgf").write_text("(;SZ[9];B[aa])")
    results = train(tmp_path, maps=4, epochs=1).results
    assert [results[key] for key in ("split", "games", "skipped", "overlap")] == ["test", 2, 2, {"test": 1}]
    assert results["count"] == sum(map(len, GameSet.read(game_splits(tmp_path)["test"], None).records))
    notices = capsys.readouterr().err
    assert all(words in notices for words in ("cut.sgf", "large.sgf", "9 training", "1 validation"))
    assert train(tmp_path, test=games_folder / "20.sgf", maps=4, epochs=1).results["games"] == 1


def test_a_resumed_run_ends_as_an_unbroken_one(train, games_folder, tmp_path):
    options = {"maps": 4, "schedule": "constant", "batch_size": 128}
    whole = train(games_folder / "1.sgf", **options)
    train(games_folder / "1.sgf", out=tmp_path, epochs=1, **options)
    resumed = train(games_folder / "1.sgf", out=tmp_path, resume=True)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


def test_the_papers_networks_train_and_keep_to_their_board(train, games_folder, tmp_path):
    train(games_folder / "1.sgf", "alphago", tmp_path, maps=4)
    model = striate.load(tmp_path, engine="torch")
    assert sum(model.predict(model.game())[0].values()) == pytest.approx(1)
    with pytest.raises(StriateError, match="only on 5 x 5"):
        model.search(simulations=16).choose(Game(9))


def test_training_goes_on_from_a_model_on_another_board(train, go_run, go_model, tmp_path):
    (path := tmp_path / "game.sgf").write_text("(;SZ[7]KM[9];B[dd];W[cc];B[ee])")
    model = train(path, weights=go_run, lr=0)
    assert (model.side, model.komi) == (7, 9)
    torch.testing.assert_close(model.network.moves.weight, go_model.network.moves.weight)


def test_the_engine_gives_pytorchs_answers(go_model):
    inputs = go_model.example(16)
    expected = go_model.network(*inputs)
    got = torch.compile(go_model.network, backend="striate")(*inputs)
    torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-3)
    assert "Winograd" in str(striate.engine.placement(go_model.network, *inputs))


def test_self_play_beats_the_model_it_began_as(go_model, tmp_path):
    torch.manual_seed(0)
    novice = GoModel.new("go", 4, 8)
    novice.engine, novice.komi = "torch", 0.5
    before = copy.deepcopy(novice.network.state_dict())
    improved = novice.improve(tmp_path, rounds=10, games=64, lr=0.002)
    assert improved.results["win_rate"] > 0.65
    torch.testing.assert_close(novice.network.state_dict(), before)
    torch.testing.assert_close(striate.load(tmp_path).network.state_dict(), improved.network.state_dict())


def test_a_move_is_credited_with_the_changes_in_value_that_follow_it():
    game = Game(5)
    for name in ("C3", "B2"):
        game.play(game.point(name))
    positions = Positions([Record.of(game, winner=1), Record.of(game, winner=-1)])
    gains = advantages(positions, np.array([0, 0.5, 0, 0.5]))
    assert gains == pytest.approx([0.5 + 0.7 * 0.5, -0.5, 0.5 - 0.7 * 1.5, 1.5])


def test_predict_answers_for_each_game(cli, go_run, tmp_path):
    (tmp_path / "a.sgf").write_text("(;SZ[5]KM[0.5])")
    (tmp_path / "b.sgf").write_text("(;SZ[5];B[zz])")
    code, out, err = cli("predict", go_run, tmp_path)
    header, first, second = (line.split(",") for line in out.splitlines())
    assert (header, first[1], second[1]) == (["input", "move", "confidence", "win_rate"], "C3", "")
    assert (code, "b.sgf: B[zz]" in err) == (1, True)


def test_export(go_model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    go_model.export(tmp_path / "go.onnx")
    planes, komi = go_model.example(5)
    outputs = onnxruntime.InferenceSession(tmp_path / "go.onnx").run(
        None, {"planes": planes.numpy(), "komi": komi.numpy()}
    )
    assert [output.shape for output in outputs] == [(5, 26), (5,), (5, 25)]


@pytest.mark.parametrize(
    "change", [{"board_size": 500}, {"komi": 1e9}, {"architecture": {"name": "go", "maps": 60_000}}]
)
def test_a_false_header_is_refused(go_run, tmp_path, change):
    header, tensors = model_file.read_file(go_run / "model.safetensors")
    model_file.write_file(tmp_path / "model.safetensors", header | change, tensors)
    with pytest.raises(StriateError, match="cannot be loaded"):
        striate.load(tmp_path)


def test_a_stored_model_answers_as_when_it_was_written():
    """The fixture is never regenerated: users have files like it."""
    stored = json.loads((FIXTURES / "go.json").read_text())
    model = striate.load(FIXTURES / "go.safetensors")
    game = Game.after(model.side, model.komi, stored["moves"])
    moves, win_rate = model.predict(game)
    assert (moves, win_rate) == (
        pytest.approx(stored["policy"], abs=1e-4),
        pytest.approx(stored["win_rate"], abs=1e-4),
    )
    scores = model.network.rollout.numpy()[features(game.boards, layouts(model.side)[0])[0]].sum(1)
    assert scores.tolist() == pytest.approx(stored["rollout_scores"], abs=1e-4)


def test_a_network_for_images_is_refused_with_the_names_of_those_for_go(tmp_path):
    (tmp_path / "game.sgf").write_text("(;SZ[9];B[ee];W[cc])")
    with pytest.raises(striate.StriateError, match="For games, choose: go, alphago"):
        striate.train(tmp_path, "small")
