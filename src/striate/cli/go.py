"""The commands that use a model of Go."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict, Unpack

import typer
from typer import Argument, Option

from striate.cli import display
from striate.cli.destinations import Overwrite, destination
from striate.cli.options import Device, Engine, Json, chosen, panel, share_cores, with_group
from striate.errors import StriateError, check_choice
from striate.output import printable, replacing

if TYPE_CHECKING:
    from striate.tasks.go import GoModel

log = logging.getLogger(__name__)
app = typer.Typer(no_args_is_help=True, help="Play Go with a model that was trained on SGF games.")

Model = Annotated[str, Argument(help="A run's folder or a model file.")]
Size = Annotated[int | None, Option(help="The board's side. By default, that of the model's games.")]
Komi = Annotated[float | None, Option(help="By default, that of the model's games.")]
Mixing = Annotated[float | None, panel("Search", "The rollouts' share of a position's value. Default 0.5.")]
Seed = Annotated[int | None, Option(min=0, help="Makes the play repeatable, unless a clock cuts it short.")]


class Effort(TypedDict, total=False):
    simulations: Annotated[
        int | None, panel("Search", "Positions to judge for a move, at most. Default 800.")
    ]
    seconds: Annotated[float | None, panel("Search", "Time for a move, at most.")]
    mixing: Mixing
    resign: Annotated[float | None, panel("Search", "The win rate below which to resign. Default 0.05.")]


def _open(model: str, engine: str | None, device: str) -> GoModel:
    from striate.tasks.go import GoModel

    share_cores()
    return GoModel.open(model, engine=engine, device=device)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


@app.command()
@with_group
def gtp(
    model: Model,
    seed: Seed = None,
    engine: Engine = None,
    device: Device = "auto",
    **effort: Unpack[Effort],
) -> None:
    """Speak the Go Text Protocol on standard input and output, for Sabaki, GoGui and the like."""
    from striate.tasks.go.gtp import serve

    loaded = _open(model, engine, device)
    search = loaded.search(seed, **chosen(**effort))
    for reply in serve(search, loaded.game(), (line.decode(errors="replace") for line in sys.stdin.buffer)):
        sys.stdout.buffer.write(reply.encode())
        sys.stdout.buffer.flush()


@app.command()
@with_group
def play(
    model: Model,
    colour: Annotated[str, Option("--colour", "--color", help="Yours: black or white.")] = "black",
    size: Size = None,
    komi: Komi = None,
    out: Annotated[Path | None, Option(help="An SGF file to keep the game in.")] = None,
    overwrite: Overwrite = False,
    seed: Seed = None,
    engine: Engine = None,
    device: Device = "auto",
    **effort: Unpack[Effort],
) -> None:
    """Play a game in the terminal."""
    from striate.go.board import BLACK, WHITE
    from striate.go.records import Record, as_sgf
    from striate.tasks.go.terminal import play_person

    colours = {"black": BLACK, "white": WHITE}
    check_choice("colour", colour.lower(), colours)
    out = out and destination(out, "game", ".sgf", overwrite)
    loaded, own = _open(model, engine, device), colours[colour.lower()]
    game, result = loaded.game(size, komi), None
    search = loaded.search(seed, **chosen(**effort))
    try:
        result = play_person(search, game, own)
        print(f"Result: {result}" if result else "The game is unfinished.")
    finally:
        if out and game.moves:
            facts = chosen(RU="Chinese", RE=result) | {"PW" if own == BLACK else "PB": "Striate"}
            _write(out, as_sgf(Record.of(game), facts))
            log.info("Wrote %s.", out)


@app.command()
@with_group
def match(
    model: Model,
    opponent: Annotated[str, Argument(help='A GTP program, such as "gnugo --mode gtp --chinese-rules".')],
    games: Annotated[int, Option(min=1, help="How many to play.")] = 10,
    size: Size = None,
    komi: Komi = None,
    timeout: Annotated[
        float, Option(min=0.001, max=1e6, help="Seconds to wait for each of the program's replies.")
    ] = 600,
    out: Annotated[Path | None, Option(help="A folder to keep the games in, as SGF.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    seed: Seed = 0,
    engine: Engine = None,
    device: Device = "auto",
    **effort: Unpack[Effort],
) -> None:
    """Play another program, with colours alternating and openings varied."""
    from striate.tasks.go.match import play_match, summary
    from striate.tasks.go.opponent import Opponent

    out = out and destination(out, "games", "", overwrite)
    loaded, outcomes = _open(model, engine, device), []
    empty = loaded.game(size, komi)
    with Opponent(opponent, timeout) as program:
        search = loaded.search(seed, **chosen(**effort))
        for number, outcome in enumerate(play_match(search, program, empty, games), 1):
            log.info("Game %d/%d: %s.", number, games, outcome)
            outcomes.append(outcome)
            if out:
                _write(out / f"game-{number:0{len(str(games))}}.sgf", outcome.sgf())
    results = summary(outcomes)
    verdict = (
        "Against {opponent}: {wins} won, {draws} drawn, {losses} lost, at {seconds_a_move:.2f} s a move."
    )
    display.show_results(results, printable(verdict.format(**results)), as_json)


@app.command()
def review(
    model: Model,
    game: Annotated[Path, Argument(help="An SGF file. The main line of its first game is reviewed.")],
    komi: Annotated[float | None, Option(help="In place of the record's.")] = None,
    out: Annotated[Path | None, Option(help="An .sgf, .csv or .xlsx file to write as well.")] = None,
    overwrite: Overwrite = False,
    simulations: Annotated[
        int, panel("Search", "Positions to judge for a move, at most. Default 100.")
    ] = 100,
    mixing: Mixing = None,
    engine: Engine = None,
    device: Device = "auto",
) -> None:
    """Show the policy and the win rate before each move of a game."""
    from striate.go.records import read_record
    from striate.tasks.go import review as reviews

    record = read_record(game)
    if out:
        check_choice("kind of file to write", out.suffix.lower(), reviews.SUFFIXES)
        if out.exists() and out.samefile(game):
            raise StriateError(f"{out} is the game to review, and would be lost. Choose another --out.")
        destination(out, "review", out.suffix, overwrite)
    remarks: list[reviews.Remark] = []
    for remark in _open(model, engine, device).review(record, simulations, komi, **chosen(mixing=mixing)):
        print(remark if remarks else f"{reviews.HEADING}\n{remark}", flush=True)
        remarks.append(remark)
    if not remarks:
        raise StriateError(f"{game} has no moves to review.")
    if out:
        reviews.save_review(out, record, remarks)
        log.info("Wrote %s.", out)


@app.command()
def improve(
    model: Model,
    out: Annotated[Path, Option(help="The folder for the new run.")],
    rounds: Annotated[int | None, Option(help="Of games, each followed by learning. Default 6.")] = None,
    games: Annotated[int | None, Option(help="In a round. Default 256.")] = None,
    lr: Annotated[float | None, Option(help="The learning rate. Default 0.00003.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
    engine: Engine = None,
    device: Device = "auto",
) -> None:
    """Improve a model by playing it against its earlier selves."""
    options = chosen(rounds=rounds, games=games, lr=lr, seed=seed)
    improved = _open(model, engine, device).improve(out, overwrite=overwrite, **options)
    display.show_results(improved.results | {"run": str(out)}, improved.verdict(improved.results), as_json)
    log.info("The model is in %s.", out)
