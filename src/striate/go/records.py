"""Game records in SGF files."""

import hashlib
import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sgfmill import sgf, sgf_grammar
from sgfmill.sgf_properties import Presenter, interpret_go_point

from striate.data.text_files import detect_encoding
from striate.errors import StriateError, check_range
from striate.go.board import BLACK, BOARD, MAX_SIDE, PASS, WHITE, point_at, replay
from striate.go.game import COLOURS, MOST_KOMI, MOST_MOVES, Game, coordinates, vertex

log = logging.getLogger(__name__)

_USUAL_KOMI = 7.5
_FOX_WRITERS = ("YuanYu", "foxwq")  # which give KM[0] for games that had komi
_ABOUT = ("PB", "PW", "BR", "WR", "DT", "EV", "GN", "RE", "RU")
_MOST_BYTES = 2**26
_MOST_NAMED = 20

type Properties = Mapping[str, list[bytes]]


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    side: int
    komi: float
    moves: NDArray[np.int64]  # each a point times its colour
    setup: int  # how many of them were placed, not played
    winner: int | None  # a colour, 0 for a draw, or None if the record does not say
    mover: int  # after the last move
    about: tuple[tuple[str, str], ...] = ()  # the players, the date and the like, as SGF properties

    @classmethod
    def of(cls, game: Game, name: str = "", winner: int | None = None) -> Self:
        return cls(name, game.side, game.komi, np.array(game.moves, np.int64), 0, winner, game.mover)

    def __len__(self) -> int:
        return len(self.moves) - self.setup

    @property
    def digest(self) -> int:
        return int.from_bytes(hashlib.blake2b(self.moves.tobytes(), digest_size=8).digest())

    def game(self, played: int | None = None) -> Game:
        """The game after so many moves, or at its end."""
        count = len(self.moves) if played is None else min(self.setup + played, len(self.moves))
        game = Game.after(self.side, self.komi, self.moves[:count].tolist())
        game.mover = int(np.sign(self.moves[count])) if count < len(self.moves) else self.mover
        return game


def read_records(files: Iterable[Path]) -> tuple[list[Record], int]:
    """The files' good games, and the number of bad ones, which are named in warnings."""
    games = [game for file in files for game in games_in(file)]
    faults = [game for game in games if isinstance(game, StriateError)]
    for fault in faults[:_MOST_NAMED]:
        log.warning("Skipped %s", fault)
    if len(faults) > _MOST_NAMED:
        log.warning("Skipped %d more bad games.", len(faults) - _MOST_NAMED)
    return [game for game in games if isinstance(game, Record)], len(faults)


def read_record(path: Path) -> Record:
    """A file's first game."""
    if isinstance(first := next(games_in(path)), StriateError):
        raise first
    return first


def games_in(path: Path) -> Iterator[Record | StriateError]:
    """The main line of each game in a file, or what is wrong with it."""
    try:
        trees = sgf_grammar.parse_sgf_collection(_as_utf8(path))
    except (ValueError, OSError) as error:
        yield StriateError(f"{path}: {getattr(error, 'strerror', None) or error}.")
        return
    for number, tree in enumerate(trees, 1):
        name = f"{path}, game {number}" if len(trees) > 1 else str(path)
        try:
            yield _record(name, list(sgf_grammar.main_sequence_iter(tree)))
        except ValueError as error:
            yield StriateError(f"{name}: {str(error).rstrip('.')}.")


def as_sgf(record: Record, facts: Mapping[str, object], notes: Sequence[Mapping[str, object]] = ()) -> bytes:
    """With `facts` as properties of the root, and each of `notes` of the node after so many moves."""
    tree, placed = sgf.Sgf_game(record.side), record.moves[: record.setup].tolist()
    nodes = [tree.get_root()]
    nodes[0].set_setup_stones(*([coordinates(side * m) for m in placed if side * m > 0] for side in COLOURS))
    for move in record.moves[record.setup :].tolist():
        nodes.append(tree.extend_main_sequence())
        nodes[-1].set_move("b" if move > 0 else "w", coordinates(abs(move)))
    for node, properties in [
        (nodes[0], {"KM": record.komi, **dict(record.about), **facts}),
        *zip(nodes, notes, strict=False),
    ]:
        for key, value in properties.items():
            node.set(key, value)
    return tree.serialise()


def _as_utf8(path: Path) -> bytes:
    """In Shift JIS, GBK and UTF-16, half a letter may look like a bracket or a backslash."""
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"it is over {_MOST_BYTES >> 20} MB" if path.is_file() else "there is no such file")
    content = path.read_bytes()
    return content.decode(detect_encoding(content) or "utf-8", "replace").encode()


def _record(name: str, nodes: list[Properties]) -> Record:
    facts = {key: values[0].decode().strip() for node in nodes[1::-1] for key, values in node.items()}
    if facts.get("GM", "1") not in ("1", ""):
        raise ValueError("it is not a game of Go")
    if not (size := re.fullmatch(r"(\d{1,3})(:\1)?", facts.get("SZ") or "19")):
        raise ValueError(f"its board, SZ[{facts['SZ'][:20]}], is not square")
    side = int(size[1])
    check_range("its board size", side, 2, MAX_SIDE)
    placed, played = _stones(nodes, side)
    check_range("its number of moves", len(placed) + len(played), 0, MOST_MOVES)
    moves, board = np.array(placed + played, np.int64), np.empty(1, BOARD)[0]
    legal = replay(board, side, moves[: len(placed)])
    if legal < len(placed) or np.count_nonzero(abs(board["stones"]) == 1) < len(placed):
        raise ValueError("it places stones that have no liberties")
    if (legal := replay(board, side, moves)) < len(moves):
        raise ValueError(f"move {legal - len(placed) + 1}, at {vertex(abs(moves[legal]))}, is illegal")
    handicap = bool(placed) and min(placed) > 0
    mover = {"B": BLACK, "W": WHITE}.get(facts.get("PL", "").upper(), WHITE if handicap else BLACK)
    komi = _komi(facts.get("KM", ""))
    is_unknown = not facts.get("KM") or (komi == 0 and facts.get("AP", "").startswith(_FOX_WRITERS))
    if is_unknown and not handicap and facts.get("HA") != "1":
        komi = _USUAL_KOMI
    winner = winner_of(facts.get("RE", ""))
    about = tuple(
        (key, sgf_grammar.simpletext_value(facts[key].encode()).decode()) for key in _ABOUT if key in facts
    )
    return Record(
        name, side, komi, moves, len(placed), winner, int(board["mover"]) if played else mover, about
    )


def _stones(nodes: list[Properties], side: int) -> tuple[list[int], list[int]]:
    """Those placed, in any node before the first move, and those played."""
    placed: dict[int, int] = {}
    played: list[int] = []
    for node in nodes:
        for key, values in node.items():
            if played and key in ("AB", "AW", "AE"):
                raise ValueError("it places stones after the first move")
            try:
                if key in ("B", "W"):
                    place = interpret_go_point(values[0].strip(), side)
                    played.append((point_at(*place) if place else PASS) * (BLACK if key == "B" else WHITE))
                elif key in ("AB", "AW", "AE"):
                    places = sorted(Presenter(side, "UTF-8").interpret(key, values))
                    placed |= {point_at(*at): {"AB": BLACK, "AW": WHITE, "AE": 0}[key] for at in places}
            except ValueError:
                raise ValueError(f"{key}[{b']['.join(values).decode()[:20]}] is not on the board") from None
    return [point * colour for point, colour in placed.items() if colour], played


def _komi(text: str) -> float:
    """Some servers write hundredths, of points or of stones."""
    try:
        komi = float(text.replace(",", ".") or 0)
    except ValueError:
        komi = math.nan
    komi /= 100 if abs(komi) >= 100 or komi == 50 else 1
    komi *= 2 if komi % 0.5 == 0.25 else 1
    if not abs(komi) <= MOST_KOMI:
        raise ValueError(f"its komi, KM[{text[:20]}], is no number of points")
    return komi


def winner_of(text: str) -> int | None:
    if text.lower() in ("0", "draw", "jigo"):
        return 0
    return {"B": BLACK, "W": WHITE}.get(text[:1].upper())
