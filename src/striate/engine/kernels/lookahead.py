"""Fetches the next block's tensors from memory while this block's product keeps the arithmetic units busy."""

from collections.abc import Iterable, Sequence

from ..codegen.kernel import Kernel
from ..codegen.scalars import Index, choose, least
from ..codegen.stage import Runtime, Template
from ..codegen.vectors import Pointer
from .view import C, H, N, View, W

LINE = 16  # floats in a cache line


class Lookahead(Template):
    """The tensors that a kernel goes through from front to back."""

    def __init__(self, views: Iterable[View], images: int, portions: int, steps: float) -> None:
        """The work is cut into `portions`, in each of which the product takes about so many `steps`."""
        self.views = tuple(view for view in dict.fromkeys(views) if _streams(view, images))
        sizes = [view.shape.size // view.shape.channels * _pitch(view) for view in self.views]
        self.sizes, self.portions = tuple(map(Runtime, sizes)), Runtime(portions)
        self.pace = Runtime(min(LINE, 1 + int(sum(sizes) / portions / steps)))

    def start(self, k: Kernel, first: Index, count: Index) -> Cursor | None:
        """Set out to fetch `count` portions from the `first` on."""
        if not self.views:
            return None
        starts = [
            view.at() + size * first // self.portions
            for view, size in zip(self.views, self.sizes, strict=True)
        ]
        return Cursor(
            k, starts, [size * count // self.portions for size in self.sizes], choose(count > 0, self.pace, 0)
        )


def _pitch(view: View) -> int:
    return view.strides[W] or view.strides[H]


def _streams(view: View, images: int) -> bool:
    """Whether it is channels-last with few gaps, and has a value for every pixel."""
    dense = view.strides[C] == 1 and 0 < _pitch(view) <= 2 * view.shape.channels
    return (
        dense
        and view.shape.images == images
        and view.element != "double"
        and (images == 1 or view.strides[N] > 0)
    )


class Cursor:
    """Walks through runs of memory, one after the other."""

    def __init__(self, k: Kernel, starts: Sequence[Pointer], lengths: Sequence[Index], pace: Index) -> None:
        self._k, self._count, self._pace = k, len(starts), pace
        self._runs = k.stack(2 * len(starts), "long")
        for i, (start, length) in enumerate(zip(starts, lengths, strict=True)):
            (self._runs + 2 * i).put(start)
            (self._runs + 2 * i + 1).put(length)
        self._next, self._base, self._offset, self._end, self._step = (k.stack(1, "long") for _ in range(5))
        for word in (self._next, self._base, self._offset, self._end, self._step):
            word.put(0)

    def turn(self) -> None:
        """Go on to the next run if this one is done. After the last, stay in place."""
        k = self._k
        for _ in k.when(self._offset.index() >= self._end.index()):
            run = least(self._next.index(), self._count - 1)
            self._base.put(k.follow(self._runs + 2 * run))
            self._end.put((self._runs + 2 * run + 1).index())
            self._offset.put(0)
            self._step.put(choose(self._next.index() < self._count, self._pace, 0))
            self._next.put(self._next.index() + 1)

    def advance(self) -> None:
        (self._k.follow(self._base).of("float") + self._offset.index()).prefetch()
        self._offset.put(self._offset.index() + self._step.index())
