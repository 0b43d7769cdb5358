"""Objects that are sums of known ones, such as "A - B + C" or "0.3 * A + 0.7 * B"."""

import math
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from striate.data.labels import class_name
from striate.errors import StriateError, listing

type Mixture = str | int | Mapping[str, float]  # an object's name, a sum in words, or each object's weight
_MOST_WEIGHT = 100


def weights_of(mixture: Mixture, objects: Sequence[str]) -> Tensor:
    """The weight of each of `objects`."""
    terms = mixture.items() if isinstance(mixture, Mapping) else _terms(class_name(str(mixture)), objects)
    if not terms:
        raise StriateError("A sum needs at least one object.")
    weights = torch.zeros(len(objects))
    for name, weight in terms:
        if class_name(str(name)) not in objects:
            raise _unknown(name, objects)
        if not math.fabs(weight) <= _MOST_WEIGHT:
            raise StriateError(f"The weight of {name} must be from -{_MOST_WEIGHT} to {_MOST_WEIGHT}.")
        weights[objects.index(class_name(str(name)))] += weight
    return weights


def _terms(text: str, objects: Sequence[str]) -> list[tuple[str, float]]:
    """Names may hold signs and digits themselves, so the longest one that fits is taken."""
    if text in objects:
        return [(text, 1.0)]
    names = "|".join(map(re.escape, sorted(objects, key=len, reverse=True)))
    sign = "[-+\N{MINUS SIGN}]"
    term = re.compile(rf"({sign})??\s*(?:(\d+\.?\d*|\.\d+)\s*\*\s*)?({names})\s*(?={sign}|\Z)")
    terms: list[tuple[str, float]] = []
    while text or not terms:
        match = term.match(text)
        if not match or (terms and not match[1]):
            raise _unknown(re.split(rf"\s{sign}\s", re.sub(rf"^{sign}\s*", "", text))[0], objects)
        terms.append((match[3], float(match[2] or 1) * (1 if match[1] in (None, "+") else -1)))
        text = text[match.end() :]
    return terms


def _unknown(name: str, objects: Sequence[str]) -> StriateError:
    return StriateError(f"The model has no object '{name}'. Its objects are: {listing(objects, 30)}.")
