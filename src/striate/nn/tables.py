"""Connection tables: for each output map, the input maps that it reads."""

import random
from collections.abc import Sequence
from itertools import combinations

type Table = Sequence[Sequence[int]]

# Table I of LeCun et al. (1998), "Gradient-based learning applied to document recognition".
LENET_C3: Table = (
    *((0, 1, 2), (1, 2, 3), (2, 3, 4), (3, 4, 5), (0, 4, 5), (0, 1, 5)),
    *((0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5), (0, 3, 4, 5), (0, 1, 4, 5), (0, 1, 2, 5)),
    *((0, 1, 3, 4), (1, 2, 4, 5), (0, 2, 3, 5)),
    (0, 1, 2, 3, 4, 5),
)


def pairs(in_channels: int) -> Table:
    """One output map for every pair of input maps."""
    return tuple(combinations(range(in_channels), 2))


def triples(in_channels: int) -> Table:
    """One output map for every triple of input maps."""
    return tuple(combinations(range(in_channels), 3))


def random_table(in_channels: int, out_channels: int, reads: int, seed: int = 0) -> Table:
    """Each output reads `reads` random inputs, chosen so that all inputs are read about equally often."""
    if not 1 <= reads <= in_channels:
        raise ValueError(f"An output can read from 1 to {in_channels} input maps, not {reads}.")
    generator = random.Random(seed)
    uses = [0] * in_channels
    table = []
    for _ in range(out_channels):
        least_used = sorted(range(in_channels), key=lambda source: (uses[source], generator.random()))[:reads]
        for source in least_used:
            uses[source] += 1
        table.append(tuple(sorted(least_used)))
    return tuple(table)


def from_matrix(matrix: Sequence[Sequence[int]]) -> Table:
    """The table of a 0/1 matrix laid out as in the papers: a row an input, a column an output."""
    return tuple(
        tuple(source for source, connected in enumerate(column) if connected)
        for column in zip(*matrix, strict=True)
    )


def check_table(table: Table, in_channels: int) -> None:
    """Raise ValueError unless every output reads distinct input maps that exist."""
    if len(table) == 0:
        raise ValueError("A connection table needs at least one output map.")
    for output, sources in enumerate(table):
        if not 0 < len(sources) == len(set(sources) & set(range(in_channels))):
            raise ValueError(
                f"Output map {output} reads {list(sources)}; it must read one or more "
                f"different input maps, numbered 0 to {in_channels - 1}."
            )
