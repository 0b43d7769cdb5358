"""Improving a model by playing its earlier selves: policy gradients, with the value as the baseline.

The paper credits each move with the game's result, which takes a million games to tell. Here the credit
comes from how the value changes after the move (Schulman and others 2016), and a move stops counting once
its probability has changed enough (Schulman and others 2017), without which the weights run away.
"""

import copy
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.signal import lfilter
from torch import Generator, Tensor

from striate.data.batching import round_up
from striate.data.folders import user_path
from striate.errors import check_range
from striate.go.board import BLACK, PASS, WHITE
from striate.go.game import Game
from striate.go.planes import SENSIBLE
from striate.go.positions import Positions
from striate.go.records import Record
from striate.go.scoring import Rollouts
from striate.go.symmetries import SYMMETRIES, layouts
from striate.notices import showing_notices
from striate.tasks.go.judge import Judge, network_inputs
from striate.tasks.go.model import GoModel
from striate.tasks.go.task import GoTask
from striate.training.run import Run
from striate.training.task import Batch, Forward, Metrics, Settings
from striate.training.team import Team

log = logging.getLogger(__name__)

_MOVES_A_GAME = 8  # to learn from. All share one result, so more would teach the value network to recite it.
_GAMES_AT_ONCE = 128
_BATCH = 256
_DECAY = 0.7  # of a change in the value, for each move that it comes later
_CLIP = 0.2  # the change in a move's probability, as a share, at which it stops counting
_LAST_LAYER_RATE = 100  # times the others'. It has few weights, so few games tell which way they should go.


def play_games(black: Judge, white: Judge, games: Sequence[Game], rollouts: Rollouts) -> list[Record]:
    """Finish games that have the same side to move, drawing each move from a policy without search."""
    random = rollouts.random
    while going := [game for game in games if not game.is_over]:
        judge, first = black if going[0].mover == BLACK else white, going[0]
        views = layouts(first.side)[random.integers(SYMMETRIES, size=len(going))]
        rows = np.arange(round_up(len(going))) % len(going)  # the engine plans afresh for each size of batch
        boards = np.concatenate([going[row].boards for row in rows])
        inputs = network_inputs(boards, views[rows], first.komi, judge.device)
        odds = judge(inputs)[0][: len(going)] + 1e-20
        odds[:, :-1] *= inputs[0][: len(going), SENSIBLE].flatten(1).cpu().numpy()
        drawn = (odds / random.exponential(size=odds.shape)).argmax(1)
        for game, point in zip(going, views[np.arange(len(going)), drawn].tolist(), strict=True):
            game.play(point if game.is_legal(point) else PASS)
    return [Record.of(game, winner=int(np.sign(rollouts.margin(game, rollouts=16)))) for game in games]


def advantages(positions: Positions, values: NDArray[np.float32]) -> NDArray[np.float64]:
    """How much each move gained for its player, from Black's `values` before each, and the games' results."""
    gains = []
    for own, winner in zip(
        np.split(values, np.flatnonzero(positions.turns == 0)[1:]), positions.winners, strict=True
    ):
        gains.append(lfilter([1], [1, -_DECAY], np.diff(own, append=winner)[::-1])[::-1])
    return np.concatenate(gains) * positions.colours


class SelfPlay(GoTask):
    """An epoch is a round of games against a snapshot drawn from those of earlier rounds."""

    score_name = "val_win_rate"

    def __init__(self, model: GoModel, settings: Settings, games: int) -> None:
        super().__init__(model, settings, model.backend(large=True))
        self.games, self.sample_count = games, games * _MOVES_A_GAME
        last_layer = model.network.get_submodule(model.network.last_policy_layer)
        self.rate_scales = dict.fromkeys(last_layer.parameters(), _LAST_LAYER_RATE)
        self._snapshots: list[dict[str, Tensor]] = []
        self._rival = copy.deepcopy(model.network).eval()
        self._players = model.judge(), Judge(self.backend.prepare(self._rival), self.backend.device)

    def start_epoch(self) -> None:
        """The network stays in evaluation mode, so that the policy that learns is the one that played."""
        self._snapshots.append(copy.deepcopy(self.network.state_dict()))

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        seed = int(torch.randint(2**62, (), generator=random))
        records, colours = self.contest(seed % len(self._snapshots), self.games, seed)
        self.study(positions := Positions(records), seed)
        own = np.flatnonzero(positions.colours == colours[positions.games])
        chosen = np.random.default_rng(seed).choice(
            own, self.sample_count, replace=len(own) < self.sample_count
        )
        gains = advantages(positions, self._players[0].survey(positions)[1])[chosen]
        credits = torch.tensor(gains / (gains.std() + 1e-6), dtype=torch.float32)
        self._rival.load_state_dict(self._snapshots[-1])  # the learner, as it played
        for batch in self.batches_of(chosen, size, random):
            with torch.no_grad():
                moves = self._players[1].forward(*batch.inputs)[0]
            before = F.cross_entropy(moves, batch.targets[:, 0].long(), reduction="none")
            more = before, credits[batch.indices].to(before.device)
            yield batch._replace(targets=torch.column_stack([batch.targets, *more]))

    def policy_losses(self, surprise: Tensor, batch: Batch) -> Tensor:
        ratios, credits = (batch.targets[:, -2] - surprise).exp(), batch.targets[:, -1]
        return -torch.minimum(ratios * credits, ratios.clamp(1 - _CLIP, 1 + _CLIP) * credits)

    def validate(self, forward: Forward) -> Metrics:
        return {self.score_name: self.win_rate(max(self.games // 2, 2), self.settings.seed)}

    def fingerprint(self) -> str:
        return ""

    def win_rate(self, games: int, seed: int) -> float:
        """Against the network as it began. A draw counts as half."""
        records, colours = self.contest(0, games, seed)
        return float((1 + np.array([record.winner for record in records]) * colours).mean() / 2)

    def contest(self, rival: int, games: int, seed: int) -> tuple[list[Record], np.ndarray]:
        """Games against a snapshot, and the learner's colour in each."""
        self._rival.load_state_dict(self._snapshots[rival])
        rollouts, records, colours = self.model.rollouts(seed), [], []
        for colour, count in ((BLACK, games - games // 2), (WHITE, games // 2)):
            black, white = self._players[::colour]
            for done in range(0, count, _GAMES_AT_ONCE):
                boards = [self.model.game() for _ in range(min(_GAMES_AT_ONCE, count - done))]
                records += play_games(black, white, boards, rollouts)
            colours += [colour] * count
        return records, np.array(colours)


def improve(
    model: GoModel,
    out: str | os.PathLike[str] | None = None,
    *,
    rounds: int = 6,
    games: int = 256,
    lr: float = 3e-5,
    seed: int = 0,
    overwrite: bool = False,
    verbose: bool = True,
) -> GoModel:
    """A copy of the model after so many rounds of so many games, scored on new games against the original."""
    check_range("--rounds", rounds, 1)
    check_range("--games", games, 2, 100_000)
    check_range("--lr", lr, 0)
    check_range("--seed", seed, 0, 2**62)
    settings = Settings(
        rounds, min(_BATCH, games * _MOVES_A_GAME), "adam", lr, schedule="constant", seed=seed
    )
    run = Run.open(user_path(out) if out else None, asdict(settings), False, overwrite, Team())
    model = copy.deepcopy(model)
    with showing_notices(verbose), torch.random.fork_rng([]), torch.enable_grad():
        task = SelfPlay(model, settings, games)
        task.fit(run)
    count = 2 * games
    figures = {"win_rate": task.win_rate(count, seed + 1), "count": count}
    if figures["win_rate"] <= 0.5:
        log.warning("Self-play has not improved the model. Try more --games, or a lower --lr.")
    model.results = figures | model.summary() | {"train_seconds": run.checkpoint.history[-1]["seconds"]}
    model.source = str(run.folder) if run.folder else None
    return model
