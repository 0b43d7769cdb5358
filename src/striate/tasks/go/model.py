"""A trained Go model."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from torch import Tensor, nn

import striate
from striate.data.folders import user_path
from striate.data.game_files import game_files, game_splits
from striate.data.sources import Data, held_out
from striate.errors import IncompleteError, StriateError, check_range, listing
from striate.go.game import Game, vertex
from striate.go.positions import Positions
from striate.go.records import Record, games_in, read_record
from striate.go.scoring import Rollouts
from striate.go.symmetries import SYMMETRIES, layouts
from striate.models.alphago import ARCHITECTURES, GoNetwork
from striate.notices import showing_notices
from striate.tasks.export import write_onnx
from striate.tasks.go.games import GameSet
from striate.tasks.go.judge import Judge, check_side, network_inputs
from striate.tasks.go.review import Remark, review
from striate.tasks.go.search import Effort, Search
from striate.tasks.model import Model
from striate.tasks.verdicts import counted
from striate.training import model_file

_GAMES_AT_ONCE = 16
_LARGE_JOB = 2**20  # points to judge, from which the engine repays its compiling


@dataclass(eq=False)
class GoModel(Model):
    task = "go"

    network: GoNetwork = field(repr=False)
    side: int  # this and the komi are those of the games that it learned from
    komi: float
    maps: int | None = field(default=None, repr=False)

    @classmethod
    def new(cls, name: str, side: int, maps: int | None) -> Self:
        network = ARCHITECTURES[name].build(side, *[maps] * bool(maps))
        return cls(cast(GoNetwork, network), name, side, 0, maps)

    @classmethod
    def open(cls, source: str | os.PathLike[str], **options: Any) -> Self:
        """Like `striate.load`, for models of Go alone."""
        if not isinstance(model := striate.load(source, **options), cls):
            raise StriateError(f"{source} does not play Go. Train a model on a folder of SGF games.")
        return model

    def game(self, side: int | None = None, komi: float | None = None) -> Game:
        """An empty board, by default like those that it learned from."""
        return Game(self.side if side is None else side, self.komi if komi is None else komi)

    def judge(self, large: bool = True) -> Judge:
        backend = self.backend(large)
        return Judge(backend.prepare(self.network.eval()), backend.device)

    def rollouts(self, seed: int | None) -> Rollouts:
        return Rollouts(self.network.rollout.cpu().numpy(), np.random.default_rng(seed))

    def search(self, seed: int | None = None, **effort: Any) -> Search:
        """A player, compiled and ready. `effort` is any of simulations, seconds, mixing and resign."""
        search = Search(self.judge(), self.rollouts(seed), Effort(**effort), self.network.side)
        search.analyse(self.game(), seconds=0)
        return search

    def predict(self, game: Game | str | os.PathLike[str]) -> tuple[dict[str, float], float]:
        """Without search, each legal move's probability, likeliest first, and the mover's win rate.

        An SGF file stands for the last position of its first game.
        """
        game = game if isinstance(game, Game) else read_record(user_path(game)).game()
        check_side(self.network.side, game.side)
        ((moves, win_rate),) = self.judge(large=False).foresee([game])
        return {vertex(point): share for point, share in moves.items()}, win_rate

    def review(
        self,
        game: Game | Record | str | os.PathLike[str],
        simulations: int = 100,
        komi: float | None = None,
        **effort: Any,
    ) -> Iterator[Remark]:
        """What the policy and the search make of each move of a game, or of an SGF file's first."""
        game = Record.of(game) if isinstance(game, Game) else game
        record = game if isinstance(game, Record) else read_record(user_path(game))
        record = record if komi is None else replace(record, komi=komi)
        return review(self.search(0, simulations=simulations, **effort), record)

    def improve(self, out: str | os.PathLike[str] | None = None, **options: Any) -> GoModel:
        """A copy after self-play. `options` are rounds, games, lr, seed and overwrite."""
        from striate.tasks.go.self_play import improve  # which builds on this class

        return improve(self, out, **options)

    def answers(self, inputs: Sequence[str]) -> Iterator[Sequence[object]]:
        """The next move of each game."""
        yield "input", "move", "confidence", "win_rate"
        paths = (user_path(argument) for argument in inputs)
        files = [file for path in paths for file in game_files(path) or [path]]
        found = ((file, record) for file in files for record in games_in(file))
        judges, points, faults = cache(self.judge), len(files) * SYMMETRIES * self.side**2, list[object]()
        for chunk in batched(found, _GAMES_AT_ONCE):
            rows: list[Sequence[object]] = [(str(file), "", "", "") for file, _ in chunk]
            by_side: dict[int, dict[int, Record]] = defaultdict(dict)
            for row, (_, record) in enumerate(chunk):
                if isinstance(record, StriateError):
                    faults.append(record)
                elif self.network.side not in (None, record.side):
                    faults.append(f"{record.name}: its board is not {self.side} x {self.side}.")
                else:
                    by_side[record.side][row] = record
            for side, records in by_side.items():
                points += len(records) * SYMMETRIES * side**2
                answers = judges(points >= _LARGE_JOB).foresee([record.game() for record in records.values()])
                for (row, record), (moves, win_rate) in zip(records.items(), answers, strict=True):
                    point, share = next(iter(moves.items()))
                    rows[row] = record.name, vertex(point), share, win_rate
            yield from rows
        if faults:
            causes = listing((str(fault).removesuffix(".") for fault in faults), 5)
            raise IncompleteError(f"Some games have no answer. {causes}.")

    def evaluate(self, data: Data) -> dict[str, Any]:
        with showing_notices():
            games = GameSet.read(held_out(game_splits(data)), self.network.side)
        positions = Positions(games.records)
        judge = self.judge(len(positions) * positions.side**2 >= _LARGE_JOB)
        return judge.measure(positions) | {"skipped": games.unreadable}

    def verdict(self, results: Mapping[str, Any]) -> str:
        if "win_rate" in results:
            return "It wins {win_rate:.1%} of {count:,} games against its first self.".format(**results)
        return (
            f"{results['accuracy']:.2%} of {results['count']:,} moves in {counted(results, 'game', 'games')} "
            f"are predicted, and {results['top_5_accuracy']:.2%} are among the five likeliest."
        )

    def header(self) -> dict[str, Any]:
        architecture = {"name": self.architecture, "maps": self.maps}
        return super().header() | {"architecture": architecture, "board_size": self.side, "komi": self.komi}

    @classmethod
    def from_file(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Self:
        name, maps = header["architecture"]["name"], int(header["architecture"]["maps"] or 0) or None
        check_range("The network's maps", maps, 1, 2**16)
        game = Game(int(header["board_size"]), float(header["komi"]))
        network = model_file.build_for(tensors, lambda: cls.new(name, game.side, maps).network).eval()
        return cls(cast(GoNetwork, network), name, game.side, game.komi, maps, **cls._fields_of(header))

    def example(self, count: int = 2) -> tuple[Tensor, ...]:
        """The positions of a made-up opening."""
        game, boards, random = self.game(), [], np.random.default_rng(0)
        for _ in range(count):
            game.play(int(random.choice(game.legal_moves())))
            boards.append(game.boards.copy())
        views = layouts(self.side)[[0] * count]
        planes, komi = network_inputs(np.concatenate(boards), views, self.komi, "cpu")
        return planes.contiguous(), komi

    def _export(self, path: Path) -> None:
        inputs = {name: {0: "batch"} for name in ("planes", "komi")}
        examples = [self.example(count) for count in (2, 1, 12)]
        write_onnx(self.network, self.header(), path, inputs, ["moves", "value", "owners"], examples)
