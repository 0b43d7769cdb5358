"""A game in progress, with its history."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sgfmill.common import format_vertex, move_from_vertex

from striate.errors import StriateError, check_range
from striate.go import board as rules
from striate.go.board import BLACK, BOARD, MAX_SIDE, PASS, POINTS, STRIDE, WHITE, Board
from striate.go.compiled import Points, compiled
from striate.go.symmetries import layouts

MOST_MOVES = 2000
MOST_KOMI = MAX_SIDE**2
COLOURS = {BLACK: "Black", WHITE: "White"}


def coordinates(point: int) -> tuple[int, int] | None:
    """Row and column, as sgfmill has them, or None for a pass."""
    return None if point == PASS else (point // STRIDE - 1, point % STRIDE - 1)


def vertex(point: int) -> str:
    """A point's name in GTP, such as E5 or pass."""
    return format_vertex(coordinates(point))


def result(margin: float) -> str:
    """Black's margin as SGF and GTP write it."""
    return f"{'B' if margin > 0 else 'W'}+{abs(margin):g}" if margin else "0"


@compiled
def _legal(board: Board, colour: int, points: Points, history: Points) -> Points:
    """Those of the points at which a colour may move, without repeating a position of `history`."""
    trial, kept, count = np.empty(1, BOARD), np.empty_like(points), 0
    for point in points:
        trial[0] = board
        rules.give_turn(trial[0], colour)
        if point == PASS or (0 <= point < POINTS and rules.is_legal(trial[0], point)):
            rules.play(trial[0], point)
            kept[count] = point
            count += point == PASS or not rules.is_among(trial[0].hash, history)
    return kept[:count]


class Game:
    """Area scoring, no suicide, and positional superko."""

    def __init__(self, side: int = 19, komi: float = 7.5) -> None:
        check_range("The board size", side, 2, MAX_SIDE)
        check_range("Komi", komi, -MOST_KOMI, MOST_KOMI)
        self.side, self.komi = side, komi
        self.boards = np.zeros(1, BOARD)  # of one, as batches are
        self.board = self.boards[0]
        self.moves: list[int] = []  # each a point times its colour
        self.history = [0]  # each position's hash
        rules.clear(self.board, side)

    @classmethod
    def after(cls, side: int, komi: float, moves: Iterable[int]) -> Self:
        game = cls(side, komi)
        for move in moves:
            game.play(abs(move), BLACK if move > 0 else WHITE, superko=False)
        return game

    @property
    def mover(self) -> int:
        return int(self.board["mover"])

    @mover.setter
    def mover(self, colour: int) -> None:
        rules.give_turn(self.board, colour)

    @property
    def is_over(self) -> bool:
        return self.board["passes"] >= 2 or len(self.moves) >= min(4 * self.side**2, MOST_MOVES)

    def point(self, name: str) -> int:
        """The point of a name such as E5 or pass."""
        try:
            place = move_from_vertex(name, self.side)
        except ValueError:
            raise StriateError(f"'{name}' is no point of a {self.side} x {self.side} board") from None
        return PASS if place is None else rules.point_at(*place)

    def is_legal(self, point: int, colour: int | None = None, superko: bool = True) -> bool:
        history = np.array(self.history if superko else (), np.int64)
        return len(_legal(self.board, colour or self.mover, np.array([point], np.int64), history)) > 0

    def legal_moves(self) -> list[int]:
        """With the pass, which is last."""
        history = np.array(self.history, np.int64)
        return _legal(self.board, self.mover, layouts(self.side)[0], history).tolist()

    def play(self, point: int, colour: int | None = None, superko: bool = True) -> None:
        """Move for the side to move, or for `colour`. Others' rules may allow what `superko` forbids."""
        if len(self.moves) >= MOST_MOVES or not self.is_legal(point, colour, superko):
            raise StriateError("illegal move")
        self.mover = colour or self.mover
        self.moves.append(self.mover * int(point))
        rules.play(self.board, point)
        self.history.append(int(self.board["hash"]))

    def undo(self) -> None:
        if not self.moves:
            raise StriateError("cannot undo")
        undone, _ = self.moves.pop(), self.history.pop()
        rules.replay(self.board, self.side, np.array(self.moves, np.int64))
        self.mover = BLACK if undone > 0 else WHITE

    def stones(self) -> NDArray[np.int8]:
        """(side, side), the bottom row first: 1 for Black and -1 for White."""
        return self.board["stones"][layouts(self.side)[0, :-1]].reshape(self.side, self.side)

    def margin(self, dead: Iterable[int] = ()) -> float:
        """Black's area less White's and komi, once the `dead` stones are taken off."""
        alive, owners = self.board["stones"].copy(), np.empty(POINTS, np.int8)
        alive[list(dead)] = 0
        rules.area(self.board, alive, owners)
        return int(owners.sum()) - self.komi

    def __str__(self) -> str:
        letters = "   " + " ".join(vertex(rules.point_at(0, column))[0] for column in range(self.side))
        lines = []
        for row, stones in enumerate(self.stones()):
            cells = list(" " + " ".join(".XO"[stone] for stone in stones) + " ")
            if 0 <= (column := int(self.board["last"]) - rules.point_at(row, 0)) < self.side:
                cells[2 * column], cells[2 * column + 2] = "()"
            lines.append(f"{row + 1:2}{''.join(cells)}{row + 1}")
        return "\n".join([letters, *reversed(lines), letters])
