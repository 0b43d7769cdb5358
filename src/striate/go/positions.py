"""Games as samples, one a move. Only the moves are kept: a board is replayed whenever it is wanted."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from striate.go.board import BLACK, BOARD, WHITE, Boards, give_turn, replay
from striate.go.compiled import Points, compiled
from striate.go.records import Record
from striate.go.scoring import Rollouts

type Indices = NDArray[np.int64]

_ROLLOUTS_A_GAME = 16
_RESIGNATION = 0.8  # how far a game that just stops counts as won by the side that moved last


@compiled
def _replay_each(boards: Boards, side: int, moves: Points, starts: Points, stops: Points) -> None:
    for row in range(len(boards)):
        replay(boards[row], side, moves[starts[row] : stops[row]])
        give_turn(boards[row], BLACK if moves[stops[row]] > 0 else WHITE)


class Positions:
    """The positions before each move of some games, all on one size of board."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records, self.side = records, records[0].side
        self.games = np.arange(len(records)).repeat([len(record) for record in records])
        self.turns = np.concatenate([np.arange(r.setup, len(r.moves)) for r in records])
        self._moves = np.concatenate([record.moves for record in records])
        self._starts = np.cumsum([0, *(len(record.moves) for record in records)], dtype=np.int64)
        moves = self._moves[self._starts[self.games] + self.turns]
        self.points, self.colours = abs(moves), np.sign(moves)
        self.komi = np.array([record.komi for record in records], np.float32)
        self.winners = np.array([record.winner for record in records], np.float32)  # NaN if not known
        self.digests = np.array([record.digest for record in records], np.uint64)

    def __len__(self) -> int:
        return len(self.games)

    def fingerprint(self) -> str:
        parts = self.digests, self.komi, self.winners
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def boards(self, indices: Indices) -> Boards:
        boards, starts = np.empty(len(indices), BOARD), self._starts[self.games[indices]]
        _replay_each(boards, self.side, self._moves, starts, starts + self.turns[indices])
        return boards

    def places(self, indices: Indices, layouts: Indices) -> Indices:
        """Where in its layout each position's move is."""
        return (layouts == self.points[indices, None]).argmax(1)

    def endings(self, rollouts: Rollouts) -> tuple[NDArray[np.float32], NDArray[np.float16]]:
        """For Black, from -1 to 1, each game's result, and who came to own each point.

        Rollouts from the last position give the owners, and the result where the record has none.
        """
        results, owners, board = self.winners.copy(), [], np.empty(1, BOARD)
        for game, record in enumerate(self.records):
            replay(board[0], self.side, record.moves)
            finals = rollouts.repeated(board, _ROLLOUTS_A_GAME)
            owners.append(finals.mean(0).astype(np.float16))
            if record.winner is None:
                results[game] = np.sign(finals.sum(1) - record.komi).mean()
                if board["passes"][0] < 2:
                    results[game] += _RESIGNATION * (-record.mover - results[game])
        return results, np.array(owners)
