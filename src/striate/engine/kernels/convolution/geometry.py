"""Which source positions a convolution's taps read. Its backward pass is one more such geometry."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Axis:
    """Tap t of output o reads position (o stride + t dilation - padding) / spread, where that is whole."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    spread: int = 1

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation

    def transposed(self) -> Axis:
        """From outputs back to the source, with the taps in reverse order."""
        return replace(self, stride=self.spread, spread=self.stride, padding=self.reach - self.padding)

    def phases(self) -> list[list[tuple[int, int]]]:
        """For each of the first `spread` outputs, its taps and the positions that they read."""
        return [
            [
                (tap, position // self.spread)
                for tap in range(self.taps)
                if (position := output + tap * self.dilation - self.padding) % self.spread == 0
            ]
            for output in range(self.spread)
        ]


@dataclass(frozen=True)
class Geometry:
    """`reversed` reads the weights with inputs and outputs exchanged and the kernel turned by 180 degrees."""

    rows: Axis = Axis()
    columns: Axis = Axis()
    groups: int = 1
    reversed: bool = False
    in_lanes: bool = False  # each vector holds one channel of several images

    def transposed(self) -> Geometry:
        return replace(
            self, rows=self.rows.transposed(), columns=self.columns.transposed(), reversed=not self.reversed
        )
