"""A game, move by move, as a model sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from striate.go.board import BLACK, PASS, WHITE
from striate.go.game import COLOURS, Game, coordinates, vertex
from striate.go.records import Record, as_sgf
from striate.output import replacing, save_table
from striate.tasks.go.search import Candidate, Search

SUFFIXES = (".sgf", ".csv", ".xlsx")
_SHOWN = 3  # of the policy's moves
_BAR = 20


@dataclass(frozen=True)
class Remark:
    """On the position before a move."""

    number: int
    colour: int
    played: int
    candidates: list[Candidate]  # the search's best first

    @property
    def probability(self) -> float:
        """That the policy gave the move played."""
        return next((move.prior for move in self.candidates if move.point == self.played), 0.0)

    @property
    def policy(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda move: -move.prior)[:_SHOWN]

    @property
    def win_rate(self) -> float:
        """Black's."""
        return 0.5 + self.colour * (self.candidates[0].win_rate - 0.5)

    @property
    def best(self) -> str:
        return vertex(self.candidates[0].point)

    @property
    def favourites(self) -> str:
        return ", ".join(f"{vertex(move.point)} {move.prior:.0%}" for move in self.policy)

    def __str__(self) -> str:
        played = f"{self.number:4}  {COLOURS[self.colour][0]} {vertex(self.played):4} {self.probability:4.0%}"
        bar = "#" * round(_BAR * self.win_rate)
        return f"{played}  {self.favourites:28}  {self.best:6}  {self.win_rate:4.0%} {bar:.<{_BAR}}"


HEADING = f"{'Move':4}  {'Played':11}  {'Policy':28}  Search  Black's win rate"


def review(search: Search, record: Record) -> Iterator[Remark]:
    search.check_side(record.side)
    game = Game.after(record.side, record.komi, record.moves[: record.setup].tolist())
    for number, move in enumerate(record.moves[record.setup :].tolist(), 1):
        game.mover = BLACK if move > 0 else WHITE
        yield Remark(number, game.mover, abs(move), search.analyse(game))
        game.play(abs(move), superko=False)


def save_review(path: Path, record: Record, remarks: Sequence[Remark]) -> None:
    """As a table, or as the game's main line with the policy's percentages on the board."""
    if path.suffix.lower() == ".sgf":
        with replacing(path) as partial:
            partial.write_bytes(as_sgf(record, {}, list(map(_properties, remarks))))
        return
    rows = [
        (r.number, COLOURS[r.colour], vertex(r.played), r.probability, r.favourites, r.best, r.win_rate)
        for r in remarks
    ]
    save_table(
        path, [("move", "colour", "played", "probability", "policy", "search", "black_win_rate"), *rows]
    )


def _properties(remark: Remark) -> dict[str, object]:
    comment = f"Black wins {remark.win_rate:.0%}. Policy: {remark.favourites}. Search: {remark.best}."
    labels = [
        (coordinates(move.point), f"{100 * move.prior:.0f}") for move in remark.policy if move.point != PASS
    ]
    return {"C": comment, "LB": labels} if labels else {"C": comment}
