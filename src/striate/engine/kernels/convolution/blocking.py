"""Cuts a convolution into blocks and tasks. Kernels take these numbers when they run."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...codegen.scalars import ceil_div
from ...codegen.target import Target
from ..view import Shape
from .algorithm import Algorithm
from .geometry import Geometry

SHARED_CACHE = 1 << 22  # floats that the last-level cache can be trusted with
WORTH_A_THREAD = 50_000  # multiply-adds of vectors


@dataclass(frozen=True)
class Problem:
    """A convolution that gives its `result`, the weights' `gradient`, or both."""

    geometry: Geometry
    source: Shape
    shape: Shape  # of the result
    result: bool
    gradient: bool
    target: Target
    threads: int

    def typical(self) -> Problem:
        """With the batch and a sequence's length rounded up to powers of two, so few kernels serve all."""
        images, length = (1 << (count - 1).bit_length() for count in self.shape[:2])
        if self.shape.width == 1:
            return replace(
                self,
                source=self.source._replace(images=images, height=0),
                shape=self.shape._replace(images=images, height=length),
            )
        return replace(
            self, source=self.source._replace(images=images), shape=self.shape._replace(images=images)
        )


class Blocking(NamedTuple):
    """A block is whole images or a band of one. Tasks are `parts` of the blocks by `splits` of the slices."""

    images: int
    periods: int
    bands: int
    parts: int
    splits: int


def periods_together(it: Algorithm, shrink: int) -> int:
    """The fewest periods that hold whole pooling windows of `shrink` rows."""
    return shrink // math.gcd(shrink, it.rows.outputs)


def blocking(problem: Problem, it: Algorithm, shrink: int = 1) -> Blocking:
    """Blocks that fill part of a core's cache, but have enough pixels to pay for reading the weights."""
    images, periods = problem.shape.images, it.rows.periods(problem.shape.height)
    weights = it.slices * it.weight_steps["slice"] * (it.depth // it.held)
    work = images * periods * it.period_rows * (weights if it.in_lanes else it.target.vectors(weights))
    threads = max(1, min(problem.threads, work // WORTH_A_THREAD))
    if it.chunk:
        return Blocking(images, periods, 1, 1, min(threads, it.slices))
    fewest_rows = 64 if weights > it.target.cache * (0.5 if problem.gradient else 8) else 16
    most = max(it.target.cache // (3 * it.period_size), ceil_div(fewest_rows, it.period_rows))
    # Each part has a gradient of its own, so large weights are rather split by channels.
    parts = min(threads, max(2, 2 * SHARED_CACHE // weights)) if problem.gradient else threads
    bands, together = ceil_div(periods, most), periods_together(it, shrink)
    if images < 4 * parts:  # too few images to share out evenly
        bands = ceil_div(bands, even := parts // math.gcd(parts, images)) * even
    band = ceil_div(periods, bands * together) * together
    bands = ceil_div(periods, band)
    parts = min(parts, images * bands)
    each = ceil_div(images, parts)
    block = ceil_div(each, ceil_div(each, max(1, most // periods))) if bands == 1 else 1
    return Blocking(block, band, bands, parts, min(it.slices, threads // parts))
