"""Reading a user's games as the positions of each split."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from striate.data.game_files import game_splits
from striate.data.samples import SampleSet
from striate.data.sources import held_out, trainable
from striate.data.splits import count_overlap, split_samples
from striate.errors import StriateError, listing
from striate.go.positions import Positions
from striate.go.records import Record, read_records
from striate.tasks.job import Job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GameSet(SampleSet):
    """A sample is a whole game. `unreadable` counts those that were skipped."""

    records: list[Record]

    @classmethod
    def read(cls, files: Sequence[Path], side: int | None) -> Self:
        """The games on one size of board, by default the commonest."""
        records, bad = read_records(files)
        sides = Counter(record.side for record in records if len(record))
        if not sides:
            raise StriateError(f"There is no game with moves to learn from or score in {listing(files, 3)}.")
        side = side or sides.most_common(1)[0][0]
        if side not in sides:
            raise StriateError(f"None of the games in {listing(files, 3)} is on a {side} x {side} board.")
        if others := [record.name for record in records if record.side != side or not len(record)]:
            log.warning("Skipped games with no moves on a %d x %d board: %s", side, side, listing(others, 5))
        kept = [record for record in records if record.side == side and len(record)]
        names, digests = [r.name for r in kept], np.array([r.digest for r in kept], np.uint64)
        return cls(names, [()] * len(kept), digests, kept, unreadable=bad + len(others))

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(super().subset(chosen), records=list(compress(self.records, chosen)))


class Games:
    """A run's splits. A game's positions, and those of its copies, all lie in one of them."""

    def __init__(self, job: Job, side: int | None) -> None:
        files = trainable(game_splits(job.data), job.data)
        if job.test is not None:
            files["test"] = held_out(game_splits(job.test))
        train = GameSet.read(files.pop("train"), side)
        sets = {"train": train} | {name: GameSet.read(files[name], train.records[0].side) for name in files}
        self.skipped, self.overlap = sum(games.unreadable for games in sets.values()), count_overlap(sets)
        if "validation" not in sets:
            sets["train"], sets["validation"] = split_samples(train, job.options.seed or 0)
        positions = {name: Positions(games.records) for name, games in sets.items()}
        self.train, self.validation = positions["train"], positions["validation"]
        self.test = positions.get("test")

    def __str__(self) -> str:
        sets = {"training": self.train, "validation": self.validation, "test": self.test}
        return ", ".join(f"{len(s.records):,} {name} ({len(s):,} moves)" for name, s in sets.items() if s)
