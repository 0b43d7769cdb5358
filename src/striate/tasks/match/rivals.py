"""For ranking: which rows of a table are matches, and which second texts each must outscore."""

from collections import defaultdict
from itertools import compress
from random import Random

from striate.data.corpus import Corpus
from striate.data.pairs import VERDICTS
from striate.errors import StriateError

_FIRST_DRAW = 32


def matches(samples: Corpus) -> list[bool]:
    """Without labels every row is a match."""
    for name, labels in zip(samples.names, samples.labels, strict=True):
        if labels and labels[0].casefold() not in VERDICTS:
            raise StriateError(
                f"{name}: ranking needs the label 1 or 0, true or false, yes or no, not '{labels[0]}'."
            )
    return [not labels or VERDICTS[labels[0].casefold()] for labels in samples.labels]


class Rivals:
    def __init__(self, samples: Corpus) -> None:
        self._pairs = samples.texts
        self.rows = list(compress(range(len(samples)), matches(samples)))
        self._pool = list({second: row for row, (_, second) in enumerate(self._pairs)}.values())
        self._partners: dict[str, set[str]] = defaultdict(set)
        for first, second in map(self._pairs.__getitem__, self.rows):
            self._partners[first].add(second)
        listed: dict[str, dict[str, int]] = {first: {} for first in self._partners}
        for row, (first, second) in enumerate(self._pairs):
            if first in listed and second not in self._partners[first]:
                listed[first][second] = row
        self._barred = {first: self._partners[first].union(rows) for first, rows in listed.items()}
        self._listed = {first: list(rows.values()) for first, rows in listed.items()}

    @property
    def suffice(self) -> bool:
        """Whether there are matches, and a rival for each."""
        return 0 < max(map(len, self._partners.values()), default=0) < len(self._pool)

    def draw(self, row: int, count: int, random: Random) -> list[int]:
        """Rows whose second texts do not match this row's first: those listed with it, then any others."""
        first = self._pairs[row][0]
        listed, partners = self._listed[first], self._partners[first]
        if len(listed) >= count:
            return random.sample(listed, count)
        # A pool that is mostly partners needs a draw of that size. Otherwise a few are enough.
        wanted = count + len(partners)
        for size in (min(wanted, _FIRST_DRAW), wanted):
            drawn = random.sample(self._pool, min(size, len(self._pool)))
            others = [n for n in drawn if self._pairs[n][1] not in self._barred[first]]
            if len(listed) + len(others) >= count:
                break
        return [*listed, *others][:count]


def rivals_in(samples: Corpus) -> Rivals:
    if not (rivals := Rivals(samples)).suffice:
        raise StriateError(
            f"The pairs from {samples.names[0]} on cannot be ranked. That needs matching pairs, and for each "
            "a second text that does not match."
        )
    return rivals
