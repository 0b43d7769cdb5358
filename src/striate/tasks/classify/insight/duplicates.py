"""Samples that are the same, or nearly."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from striate.data.samples import SampleSet

_LIKENESS = 0.998  # the correlation of two sketches; a resized or recompressed photo has more
_TABLES, _DIMENSIONS = 12, 32
_BATCH = 4096


class Copies(NamedTuple):
    members: list[tuple[str, int]]  # each one's split, and its place there
    conflicting: bool  # their labels differ
    leaking: bool  # they are in several splits


def find_copies(sets: Mapping[str, SampleSet], sketches: Tensor | None) -> list[Copies]:
    """The groups of copies, those that do harm first. `sketches` are of the first samples, in order."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    digests = np.concatenate([samples.digests for samples in sets.values()])
    _, first, same = np.unique(digests, return_index=True, return_inverse=True)
    pairs: Any = np.stack([np.arange(len(digests)), first[same]])
    if sketches is not None:
        pairs = np.concatenate([pairs, _look_alikes(sketches).numpy()], 1)
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(digests),) * 2)
    group_of = connected_components(links, directed=False)[1]

    places = [(split, place) for split, samples in sets.items() for place in range(len(samples))]
    groups: dict[int, dict[tuple[object, ...], list[tuple[str, int]]]] = {}
    for number in np.flatnonzero(np.bincount(group_of)[group_of] > 1).tolist():
        split, place = places[number]
        kinds = groups.setdefault(group_of[number], {})
        kinds.setdefault((split, sets[split].labels[place]), []).append((split, place))
    copies = [
        Copies(
            # One of each kind comes first, so that the few that are shown show what is wrong.
            [alike[0] for alike in kinds.values()]
            + [member for alike in kinds.values() for member in alike[1:]],
            len({labels for _, labels in kinds}) > 1,
            len({split for split, _ in kinds}) > 1,
        )
        for kinds in groups.values()
    ]
    return sorted(copies, key=lambda group: (not group.conflicting, not group.leaking))


def _look_alikes(sketches: Tensor) -> Tensor:
    """Pairs, as (2, count), in time that grows as n log n.

    Like vectors fall on the same side of most random planes, so sorting by those sides makes them neighbours.
    The search uses only the main components: what is far apart in them is further apart in full.
    """
    some = _unit_vectors(sketches[:: len(sketches) // _BATCH + 1])
    centre = some.mean(0)
    main = torch.linalg.eigh(((some - centre).T @ (some - centre)).double())[1][:, -_DIMENSIONS:].float()
    coarse = torch.cat([(_unit_vectors(part) - centre) @ main for part in sketches.split(_BATCH)])
    random, count, candidates = torch.Generator().manual_seed(0), len(sketches), []
    for planes in torch.randn(_TABLES, _DIMENSIONS, 64, generator=random):
        sides = np.concatenate([np.packbits((part @ planes).numpy() > 0) for part in coarse.split(_BATCH)])
        order = torch.from_numpy(sides.view(">u8").argsort(kind="stable"))
        near = coarse[order].diff(dim=0).norm(dim=1).square() < 2 * (1 - _LIKENESS)
        candidates.append(order[:-1][near] * count + order[1:][near])
    numbers = torch.cat(candidates).unique()
    pairs = torch.stack([numbers // count, numbers % count])
    likeness = [torch.linalg.vecdot(*_unit_vectors(sketches[part])) for part in pairs.split(_BATCH, 1)]
    return pairs[:, torch.cat(likeness) > _LIKENESS]


def _unit_vectors(sketches: Tensor) -> Tensor:
    """The product of two is their correlation."""
    values = sketches.float()
    return F.normalize(values - values.mean(-1, keepdim=True), dim=-1)
