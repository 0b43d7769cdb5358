"""AlphaGo's search: PUCT, with each leaf judged by the value network and by a rollout."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from striate.errors import check_range
from striate.go import tree
from striate.go.board import BOARD, Boards
from striate.go.game import Game
from striate.go.scoring import Rollouts
from striate.go.symmetries import SYMMETRIES, layouts
from striate.tasks.go.judge import Judge, check_side

MOST_SIMULATIONS = 100_000
_BATCH = 16
_EXPLORATION = 2.0
_MARGIN_SHARE = 0.1  # of a rollout's value, so that a game long decided is still played well


@dataclass(frozen=True)
class Effort:
    simulations: int = 800
    seconds: float | None = None  # a move, at most
    mixing: float = 0.5  # the rollouts' share of a leaf's value
    resign: float = 0.05  # the win rate below which to resign

    def __post_init__(self) -> None:
        check_range("--simulations", self.simulations, 1, MOST_SIMULATIONS)
        check_range("--seconds", self.seconds, 0)
        check_range("--mixing", self.mixing, 0, 1)
        check_range("--resign", self.resign, 0, 1)


class Candidate(NamedTuple):
    point: int
    visits: int
    prior: float
    win_rate: float  # the mover's: after this move, or before it if it was never tried


class Search:
    def __init__(self, judge: Judge, rollouts: Rollouts, effort: Effort, side: int | None) -> None:
        """`side` is the one board size that the network takes, if it is not any."""
        self.judge, self.rollouts, self.effort, self.side = judge, rollouts, effort, side

    def check_side(self, side: int) -> None:
        check_side(self.side, side)

    def choose(self, game: Game, seconds: float = math.inf) -> int | None:
        """The most visited move, or None to resign."""
        best = self.analyse(game, seconds)[0]
        is_lost = best.win_rate < self.effort.resign and 3 * len(game.moves) > game.side**2
        return None if is_lost else best.point

    def analyse(self, game: Game, seconds: float = math.inf) -> list[Candidate]:
        """The sensible moves and the pass, best first. The search ends once no other move can overtake."""
        before = time.monotonic()
        deadline = before + min(seconds, math.inf if self.effort.seconds is None else self.effort.seconds)
        for left, root in self._grow(game):
            second, first = np.sort(root["visits"])[-2:]
            before, pace = time.monotonic(), time.monotonic() - before
            if first - second > left or before + 2 * pace > deadline:
                break
        points, priors, visits, totals = (
            root[key][: root["moves"]] for key in ("point", "prior", "visits", "total")
        )
        values = np.where(visits, totals / visits.clip(1), root["value"] / root["values"])
        columns = points, visits, priors / root["judged"], (1 + values) / 2
        moves = map(Candidate._make, zip(*(column.tolist() for column in columns), strict=True))
        legal = set(game.legal_moves())
        return sorted((move for move in moves if move.point in legal), key=lambda m: (-m.visits, -m.prior))

    def _grow(self, game: Game) -> Iterator[tuple[int, np.void]]:
        """After each batch, the simulations left and the root. The first is the root in every symmetry."""
        self.check_side(game.side)
        batches = self.effort.simulations // _BATCH + 1
        start, history = game.boards.copy(), np.array(game.history, np.int64)
        start["passes"] = start["passes"].clip(max=1)  # play may resume after two
        nodes, used = np.zeros(batches * _BATCH, tree.NODE), 1
        leaves, boards = np.empty(_BATCH, np.int64), np.empty(_BATCH, BOARD)
        for left in reversed(range(batches)):
            used = tree.select(nodes, used, start[0], history, _EXPLORATION, leaves, boards)
            views = layouts(game.side)[self.rollouts.random.permutation(_BATCH) % SYMMETRIES]
            priors, values = self.judge.of(boards, views, game.komi)
            tree.update(nodes, leaves, boards, views, priors, self._mixed(values, boards, game))
            yield left * _BATCH, nodes[0]

    def _mixed(self, values: NDArray[np.float32], boards: Boards, game: Game) -> NDArray[np.float32]:
        """A game that has ended is scored, whatever the network thinks of it."""
        shares = np.where(boards["passes"] >= 2, 1, self.effort.mixing)
        if not shares.any():
            return values
        margins = (self.rollouts.owners(boards).sum(1) - game.komi) * boards["mover"]
        results = (1 - _MARGIN_SHARE) * np.sign(margins) + _MARGIN_SHARE * np.tanh(margins / game.side)
        return (values + shares * (results - values)).astype(np.float32)
