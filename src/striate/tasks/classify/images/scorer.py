"""From decoded images to a network's scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from striate.data.batching import filled
from striate.data.image_set import ImageSet
from striate.data.preprocessing import Preprocessing, to_floats
from striate.training.backend import Backend
from striate.training.task import Forward


@dataclass(frozen=True)
class ImageScorer:
    forward: Forward
    backend: Backend
    preprocessing: Preprocessing
    batch_size: int

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        return torch.cat([self._batch(batch) for batch in pixels.split(self.batch_size)])

    def over(self, samples: ImageSet) -> Iterator[Tensor]:
        for indices in torch.arange(len(samples)).split(self.batch_size):
            yield self(samples.pixels(indices))

    def _batch(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        if self.backend.engine == "striate":
            pixels = filled(pixels, self.batch_size)
        images = self.preprocessing.normalise(to_floats(pixels.to(self.backend.device)))
        return self.forward(self.backend.place(images))[:count].cpu()
