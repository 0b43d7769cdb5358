"""Tensors as kernels see them: four axes, and a vector of channels at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..codegen.scalars import Index
from ..codegen.stage import Address, Block, Runtime, Template, pointer
from ..codegen.target import Target
from ..codegen.vectors import BYTES, Element, Pointer

N, H, W, C = range(4)


class Shape(NamedTuple):
    """Kernels are compiled for a width and channels, and take any number of images and rows.

    A sequence runs along the height. Weights are (outputs, kernel height, kernel width, inputs).
    """

    images: int
    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return math.prod(self)

    def with_axis(self, axis: int, length: int) -> Shape:
        return self._replace(**{self._fields[axis]: length})


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class View(Template):
    """Strided memory. An axis of length 1 has stride 0, so it broadcasts."""

    planning_only = frozenset({"shape"})

    def __init__(
        self,
        address: Address,
        shape: Shape,
        strides: Sequence[int],
        element: Element = "float",
        padded: bool = False,
    ) -> None:
        """`padded` says that whole vectors may be read and written past the last channel."""
        self.address, self.shape, self.element, self.padded = address, shape, element, padded
        steps = [int(stride) if length > 1 else 0 for length, stride in zip(shape, strides, strict=True)]
        fixed = W if steps[C] == 1 else None  # any other stride may depend on the height
        self.strides = tuple(
            step if step in (0, 1) or axis == fixed else Runtime(step) for axis, step in enumerate(steps)
        )

    @classmethod
    def allocate(cls, shape: Shape, target: Target, element: Element = "float") -> View:
        """New channels-last memory. Channels are padded to whole vectors unless that doubles them."""
        padded = 2 * shape.channels > target.lanes
        stored = shape.with_axis(C, target.padded(shape.channels)) if padded else shape
        return cls(
            Address(Block(stored.size * BYTES[element])), shape, dense_strides(stored), element, padded
        )

    def part(self, shape: Shape, axis: int, start: int) -> View:
        address = Address(
            self.address.block, self.address.offset + start * self.strides[axis] * BYTES[self.element]
        )
        return View(address, shape, self.strides, self.element)

    def at(self, *position: Index) -> Pointer:
        place = pointer(self.address).of(self.element)
        for index, stride in zip(position, self.strides, strict=False):
            place += index * stride
        return place
