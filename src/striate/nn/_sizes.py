"""Sizes, which a layer takes as one number or as one for each axis."""

from collections.abc import Sequence

type Size = int | Sequence[int]


def per_axis(name: str, size: Size, axes: int) -> tuple[int, ...]:
    """One positive length for each axis."""
    sizes = (size,) * axes if isinstance(size, int) else tuple(size)
    if len(sizes) != axes or min(sizes) < 1:
        raise ValueError(f"{name} must be a positive integer, or one for each of {axes} axes, not {size!r}.")
    return sizes
