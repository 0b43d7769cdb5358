"""The Go Text Protocol, version 2: the engine's side."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from striate import __version__
from striate.errors import StriateError
from striate.go.board import BLACK, MAX_SIDE, PASS, WHITE, point_at
from striate.go.game import Game, result, vertex
from striate.go.records import read_record
from striate.go.symmetries import layouts
from striate.output import printable
from striate.tasks.go.search import Search

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ufeff]")
_LEAST_MOVES_LEFT = 20  # for which the clock is always kept


def serve(search: Search, game: Game, lines: Iterable[str]) -> Iterator[str]:
    """The reply to each command, until `quit`. A command that fails changes nothing."""
    commands = Commands(search, game)
    for line in lines:
        if not (words := _CONTROL.sub("", line).partition("#")[0].split()):
            continue
        number = words.pop(0) if re.fullmatch("[0-9]+", words[0]) else ""
        try:
            yield f"={number} {_run(commands, *words) or ''}\n\n"
        except StriateError as error:
            yield f"?{number} {printable(str(error))}\n\n"
        else:
            if words[0] == "quit":
                return


def _run(commands: Commands, name: str = "", /, *arguments: str) -> str | None:
    if name not in NAMES:
        raise StriateError("unknown command")
    command: Callable[..., str | None] = getattr(commands, name)
    try:
        inspect.signature(command).bind(*arguments)
    except TypeError:
        raise StriateError("syntax error") from None
    return command(*arguments)


def _colour(word: str) -> int:
    if word.lower() not in ("b", "black", "w", "white"):
        raise StriateError("syntax error")
    return BLACK if word[0] in "bB" else WHITE


def _whole(word: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", word):
        raise StriateError("syntax error")
    return int(word)


def _handicap(side: int, stones: int) -> list[int]:
    """The standard places: corners, then sides, with the centre for an odd number above four."""
    if not 2 <= stones <= (0 if side < 7 else 9 if side % 2 and side > 7 else 4):
        raise StriateError("invalid number of stones")
    low = 2 if side < 12 else 3
    middle, high = side // 2, side - 1 - low
    corners = [(low, low), (high, high), (high, low), (low, high)]
    places = [*corners, (middle, low), (middle, high), (low, middle), (high, middle)]
    chosen = [*places[: stones - 1], (middle, middle)] if stones > 4 and stones % 2 else places[:stones]
    return [point_at(*place) for place in chosen]


class Commands:
    """Each public method is the command of its name, and takes the command's words."""

    def __init__(self, search: Search, game: Game) -> None:
        self._search, self._game = search, game
        self._seconds: dict[int, float] = {}  # that each colour may spend on its next move
        self._handicapped: tuple[Game, int] | None = None  # a game, and its stones, which are no moves

    def protocol_version(self) -> str:
        return "2"

    def name(self) -> str:
        return "Striate"

    def version(self) -> str:
        return __version__

    def known_command(self, name: str) -> str:
        return str(name in NAMES).lower()

    def list_commands(self) -> str:
        return "\n".join(NAMES)

    def quit(self) -> None:
        pass

    def boardsize(self, size: str) -> None:
        if not 2 <= (side := _whole(size)) <= MAX_SIDE or self._search.side not in (None, side):
            raise StriateError("unacceptable size")
        self._game = Game(side, self._game.komi)

    def clear_board(self) -> None:
        self._game = Game(self._game.side, self._game.komi)

    def komi(self, points: str) -> None:
        try:
            self._game.komi = Game(komi=float(points)).komi
        except ValueError:
            raise StriateError("syntax error") from None

    def fixed_handicap(self, stones: str) -> str:
        names = list(map(vertex, _handicap(self._game.side, _whole(stones))))
        self.set_free_handicap(*names)
        return " ".join(names)

    def place_free_handicap(self, stones: str) -> str:
        """The protocol lets an engine place fewer stones than were asked for."""
        return self.fixed_handicap(
            str(min(_whole(stones), 9 if self._game.side % 2 and self._game.side > 7 else 4))
        )

    def set_free_handicap(self, *names: str) -> None:
        game = self._game
        if game.stones().any():
            raise StriateError("board not empty")
        points = [game.point(name) for name in names]
        if not 2 <= len(set(points) - {PASS}) == len(points) < game.side**2:
            raise StriateError("bad vertex list")
        self._game = Game.after(game.side, game.komi, points)
        self._handicapped = self._game, len(points)

    def play(self, colour: str, name: str) -> None:
        """The controller is the referee, and its rules may allow a position to repeat."""
        self._game.play(self._game.point(name), _colour(colour), superko=False)

    def genmove(self, colour: str) -> str:
        if (name := self.reg_genmove(colour)) != "resign":
            self.play(colour, name)
        return name

    def reg_genmove(self, colour: str) -> str:
        game = Game.after(self._game.side, self._game.komi, self._game.moves)
        game.mover = _colour(colour)
        point = self._search.choose(game, self._seconds.get(game.mover, math.inf))
        return "resign" if point is None else vertex(point)

    def undo(self) -> None:
        if self._handicapped == (self._game, len(self._game.moves)):
            raise StriateError("cannot undo")
        self._game.undo()

    def time_settings(self, main: str, period: str, stones: str) -> None:
        seconds, overtime, moves = map(_whole, (main, period, stones))
        each = seconds / (self._game.side**2 / 2 + _LEAST_MOVES_LEFT) + overtime / (moves + 1)
        self._seconds = dict.fromkeys((BLACK, WHITE), each) if each and (moves or not overtime) else {}

    def time_left(self, colour: str, seconds: str, stones: str) -> None:
        moves = _whole(stones) or (self._game.stones() == 0).sum() / 2 + _LEAST_MOVES_LEFT
        self._seconds[_colour(colour)] = _whole(seconds) / (moves + 1)

    def final_score(self) -> str:
        return result(self._game.margin(self._dead()))

    def final_status_list(self, status: str) -> str:
        game, dead = self._game, self._dead()
        stones = [point for point in layouts(game.side)[0, :-1].tolist() if game.board["stones"][point]]
        lists = {"dead": dead, "alive": [point for point in stones if point not in dead], "seki": []}
        if status not in lists:
            raise StriateError("syntax error")
        return " ".join(map(vertex, lists[status]))

    def loadsgf(self, file: str, move: str | None = None) -> None:
        record = read_record(Path(file))
        self._search.check_side(record.side)
        self._game = record.game(None if move is None else max(_whole(move) - 1, 0))

    def showboard(self) -> str:
        return f"\n{self._game}"

    def _dead(self) -> list[int]:
        return self._search.rollouts.dead_stones(self._game)


NAMES = [name for name in vars(Commands) if not name.startswith("_")]
