"""A trained image classifier: prediction, evaluation, saving and export."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from striate import models
from striate.data.columns import Columns
from striate.data.decoding import decode, power_of_two
from striate.data.image_set import ImageSet
from striate.data.inputs import Inputs, list_inputs
from striate.data.preprocessing import Preprocessing, to_floats
from striate.data.sources import Data, open_held_out
from striate.errors import IncompleteError, StriateError
from striate.explain import Normalised
from striate.notices import showing_notices
from striate.tasks.classify.classes import Classes
from striate.tasks.classify.images.scorer import ImageScorer
from striate.tasks.classify.model import Classifier, Exported, Prediction
from striate.tasks.export import write_onnx
from striate.tasks.options import CUSTOM
from striate.training import model_file

log = logging.getLogger(__name__)

_BATCH_PIXELS = 2**20
_ENGINE_PIXELS = 6_000_000  # a smaller job is over before the engine has compiled


@dataclass(eq=False)
class ImageClassifier(Classifier[ImageSet]):
    """Its inputs are files, folders, Pillow images or an array of images."""

    task = "classify-images"

    preprocessing: Preprocessing

    def stream(self, inputs: Inputs, top: int = 1) -> Iterator[Prediction]:
        return self._stream(inputs, top, self.reading())

    def _stream(self, inputs: Inputs, top: int, columns: Columns) -> Iterator[Prediction]:
        names, pictures = list_inputs(inputs, columns)
        scorer, start = self.scorer(len(names)), 0
        for pixels, failures in decode(pictures, self.preprocessing):
            block = range(start, start := start + len(pixels) + len(failures))
            readable = [names[position] for position in block if position not in failures]
            answers = (
                self._predictions(readable, scorer(torch.from_numpy(pixels)), top) if readable else iter(())
            )
            for position in block:
                error = failures.get(position)
                yield Prediction(names[position], "", 0.0, error=error) if error else next(answers)

    def probabilities(self, inputs: Inputs) -> NDArray[Any]:
        names, pictures = list_inputs(inputs, self.reading())
        scorer, rows = self.scorer(len(names)), [torch.empty(0, len(self.classes.names))]
        for pixels, failures in decode(pictures, self.preprocessing):
            if failures:
                raise StriateError(next(iter(failures.values())))
            rows.append(self.calibrated(scorer(torch.from_numpy(pixels))))
        return torch.cat(rows).numpy()

    def answers(
        self, inputs: Sequence[str], *, top: int = 1, path: str | None = None, sheet: str | None = None
    ) -> Iterator[Sequence[object]]:
        unreadable = 0

        def predictions() -> Iterator[Prediction]:
            nonlocal unreadable
            for prediction in self._stream(inputs, top, self.reading(inputs, path=path, sheet=sheet)):
                if prediction.error:
                    log.warning("%s", prediction.error)
                    unreadable += 1
                yield prediction

        yield from self._table(predictions(), top)
        if unreadable:
            raise IncompleteError(f"{unreadable} of the inputs could not be read. Their rows have no label.")

    def open(
        self, data: Data, *, path: str | None = None, label: str | None = None, sheet: str | None = None
    ) -> ImageSet:
        """The labelled images that `evaluate` scores."""
        with showing_notices():
            samples = open_held_out(data, self.reading([data], path=path, label=label, sheet=sheet))
            return ImageSet.decode(samples, self.preprocessing)

    def evaluate(
        self, data: Data, *, path: str | None = None, label: str | None = None, sheet: str | None = None
    ) -> dict[str, Any]:
        images = self.open(data, path=path, label=label, sheet=sheet)
        return self.measure(images) | {"unreadable": images.unreadable}

    def inputs(self, samples: ImageSet, indices: Tensor) -> tuple[Tensor, ...]:
        return (self._normalised(samples.pixels(indices)),)

    def example(self) -> tuple[Tensor, ...]:
        return (self.blank(),)

    def blank(self) -> Tensor:
        size, _, channels = self.preprocessing.shape
        return torch.zeros(1, channels, size, size)

    def over_pixels(self) -> Normalised:
        """The model as a module for `striate.explain`: from pixels in 0..1 to calibrated scores."""
        backend, scaling = self.backend(large=False), self.preprocessing
        replace(backend, engine="torch").prepare(self.network)
        own = not backend.foreign
        return Normalised(self.network, scaling.mean, scaling.std, self.temperature, own, traceable=own)

    def scorer(self, count: int) -> ImageScorer:
        pixels = self.preprocessing.size**2
        backend = self.backend(large=count * pixels >= _ENGINE_PIXELS)
        batch_size = max(1, min(count, 256, power_of_two(_BATCH_PIXELS // pixels)))
        return ImageScorer(backend.prepare(self.network.eval()), backend, self.preprocessing, batch_size)

    def _normalised(self, pixels: Tensor) -> Tensor:
        return self.preprocessing.normalise(to_floats(pixels))

    def _export(self, path: Path) -> None:
        shape, random = (3, *self.preprocessing.shape), torch.Generator().manual_seed(0)
        pixels = torch.randint(256, shape, dtype=torch.uint8, generator=random)
        module, examples = Exported(self, self._normalised), [(pixels[:count],) for count in (2, 1, 3)]
        write_onnx(module, self.header(), path, {"pixels": {0: "batch"}}, Exported.OUTPUTS, examples)

    def header(self) -> dict[str, Any]:
        return super().header() | {"preprocessing": {"resize": "stretch", **asdict(self.preprocessing)}}

    @classmethod
    def from_file(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Self:
        name, stored = header["architecture"]["name"], header["preprocessing"]
        if stored["resize"] != "stretch":
            raise StriateError("it needs a newer version of Striate")
        preprocessing = Preprocessing(
            stored["channels"], stored["size"], tuple(stored["mean"]), tuple(stored["std"])
        )
        fields = cls._fields_of(header)
        if module is not None:
            model_file.check_fit(module, tensors)
            module.load_state_dict(tensors)
        elif name == CUSTOM:
            raise StriateError(
                "it holds the weights of your own module. Use striate.load(path, module) in Python"
            )
        else:
            shape = preprocessing.channels, preprocessing.size, len(fields["classes"].names)
            module = model_file.build_for(tensors, lambda: models.build(name, *shape))
        return cls(module.eval(), name, preprocessing, **fields)

    @classmethod
    def pretrained(cls, name: str) -> Self:
        """A network with its published weights and ImageNet's classes."""
        entry = models.find(name)
        if not (entry.weights and entry.mean and entry.std):
            raise StriateError(
                f"{name} has no pretrained weights. Train it first: striate train DATA --model {name}"
            )
        preprocessing = Preprocessing(entry.channels, entry.size, entry.mean, entry.std)
        classes = Classes(tuple(models.IMAGENET_CLASSES))
        return cls(models.pretrained(name), name, preprocessing, classes=classes)
