"""One pass over some of the samples, which serves both the map and the strongest patches."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from striate.data.samples import SampleSet
from striate.explain.patches import Leaders, Patch, located
from striate.explain.probe import Anatomy, Tap, borrowed, reading
from striate.explain.receptive_fields import receptive_field
from striate.tasks.classify.insight.lens import Lens, shuffled, within

_SAMPLES, _FEATURES, _MOST_BATCH = 1000, 4096, 64


class Survey(NamedTuple):
    places: list[tuple[str, int]]  # each sample's split, and its place there
    features: Tensor  # what the last layer reads
    answers: Tensor
    patches: dict[str, list[list[Patch]]]  # by layer


def survey(
    lens: Lens[Any], sets: Mapping[str, SampleSet], layers: Sequence[Tap], batch: int, seconds: float
) -> Survey:
    """Samples of the first set, and of the next ones if those are few.

    With the `batch` size in which they were scored, the engine has most of its kernels already.
    """
    example = lens.inputs(next(iter(sets.values())), torch.tensor([0]))
    places, features, answers, leaders = [], [], [], [Leaders(9) for _ in layers]
    with borrowed(lens.network) as network, torch.no_grad():
        anatomy = Anatomy(network, example)
        size, room, batches = min(anatomy.batch_size if lens.has_text else batch, _MOST_BATCH), _SAMPLES, []
        for split, samples in sets.items():
            batches += [(split, part) for part in shuffled(len(samples))[:room].split(size) if len(part)]
            room = max(room - len(samples), 0)
        with reading(network, [anatomy.last_hidden(), anatomy.taps[-1], *layers]) as read:
            if not lens.has_text:  # whose batches differ in length
                read = anatomy.fastest(read, _SAMPLES - room, lens.model.engine, size)
            for split, part in within(seconds, batches):
                hidden, scores, *maps = read(lens.inputs(sets[split], part))
                places += [(split, place) for place in part.tolist()]
                features.append(_fixed_width(hidden.cpu()))
                answers.append(lens.model.classes.decide(scores.cpu()))
                for best, values in zip(leaders, maps, strict=True):
                    best.update(values)
    patches = {
        tap.name: located(best, *receptive_field(lens.network, example, tap.name))
        for tap, best in zip(layers, leaders, strict=True)
    }
    return Survey(places, torch.cat(features), torch.cat(answers), patches)


def _fixed_width(hidden: Tensor) -> Tensor:
    hidden = hidden.flatten(1)
    return hidden[:, :: -(-hidden.shape[1] // _FEATURES)].clone()
