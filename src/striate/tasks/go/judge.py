"""Asking a network about boards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from striate.errors import StriateError
from striate.go.board import Boards
from striate.go.game import Game
from striate.go.planes import planes
from striate.go.positions import Indices, Positions
from striate.go.symmetries import SYMMETRIES, layouts
from striate.training.task import Forward

_BATCH_POINTS = 20_000


def check_side(only: int | None, side: int) -> None:
    """`only` is the one board size that a network takes, if it is not any."""
    if only not in (None, side):
        raise StriateError(f"This network plays only on {only} x {only}, not on {side} x {side}.")


def network_inputs(boards: Boards, views: Indices, komi: Any, device: str) -> tuple[Tensor, Tensor]:
    """`views` has a layout for each board. `komi` is White's, for all boards or for each."""
    received = (-boards["mover"] * komi).astype(np.float32)
    return torch.from_numpy(planes(boards, views)).to(device), torch.from_numpy(received).to(device)


@dataclass(frozen=True)
class Judge:
    forward: Forward
    device: str

    @torch.no_grad()
    def __call__(self, inputs: tuple[Tensor, Tensor]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each move's probability, and the mover's expected result."""
        moves, values, _ = self.forward(*inputs)
        return moves.softmax(1).nan_to_num().cpu().numpy(), values.nan_to_num().cpu().numpy()

    def of(
        self, boards: Boards, views: Indices, komi: Any
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self(network_inputs(boards, views, komi, self.device))

    def foresee(self, games: Sequence[Game]) -> list[tuple[dict[int, float], float]]:
        """Each game's legal moves, likeliest first, and its mover's win rate. The boards have one size."""
        views = layouts(games[0].side)
        boards = np.concatenate([game.boards for game in games]).repeat(SYMMETRIES)
        komi = np.repeat([game.komi for game in games], SYMMETRIES)
        moves, values = self.of(boards, np.tile(views, (len(games), 1)), komi)
        answers = []
        for game, odds, value in zip(
            games, moves.reshape(len(games), -1), values.reshape(len(games), -1).mean(1), strict=True
        ):
            legal = np.array(game.legal_moves())
            shares = np.bincount(views.ravel(), odds + 1e-30)[legal]
            order = np.argsort(-shares, kind="stable")
            ranked = zip(legal[order].tolist(), (shares[order] / shares.sum()).tolist(), strict=True)
            answers.append((dict(ranked), (1 + float(value)) / 2))
        return answers

    def survey(self, positions: Positions) -> tuple[Indices, NDArray[np.float32]]:
        """Each move's rank in the policy, from 1, and Black's expected result before it."""
        ranks, values = [], []
        everything, layout = np.arange(len(positions)), layouts(positions.side)[:1]
        for indices in np.split(everything, everything[:: _BATCH_POINTS // positions.side**2][1:]):
            views, komi = layout.repeat(len(indices), 0), positions.komi[positions.games[indices]]
            moves, value = self.of(positions.boards(indices), views, komi)
            played = np.take_along_axis(moves, positions.places(indices, views)[:, None], 1)
            ranks.append((moves >= played).sum(1))
            values.append(value)
        return np.concatenate(ranks), np.concatenate(values) * positions.colours

    def measure(self, positions: Positions) -> dict[str, Any]:
        """How often the likeliest move was played, and the value's squared error in games with a result."""
        rank, values = self.survey(positions)
        errors = (values - positions.winners[positions.games]) ** 2
        return {
            "accuracy": float((rank == 1).mean()),
            "top_5_accuracy": float((rank <= 5).mean()),
            **({} if np.isnan(errors).all() else {"value_error": float(np.nanmean(errors))}),
            "count": len(positions),
            "games": len(positions.records),
        }
