"""A trained generator."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, cast

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from striate.data.sources import Data, held_out
from striate.data.transformations import TRANSFORMATIONS, requested
from striate.data.views import ViewSet, open_views
from striate.errors import StriateError, check_range
from striate.explain.pictures import picture
from striate.models.generator import ARCHITECTURES, ViewGenerator, viewpoints
from striate.notices import showing_notices
from striate.tasks.export import write_onnx
from striate.tasks.generate.mixtures import Mixture, weights_of
from striate.tasks.generate.scene import Scene
from striate.tasks.generate.sheets import Sheet
from striate.tasks.model import Model
from striate.tasks.verdicts import counted
from striate.training import model_file
from striate.training.task import Forward

log = logging.getLogger(__name__)

type Mixtures = Mixture | Sequence[Mixture]
type Azimuths = int | Sequence[float]  # so many, evenly spaced; or these

_BATCH = 32
_LARGE_JOB = 10_000  # views to score, from which the engine repays its compiling
_CLOSE = 0.1  # of the range of brightness: a pixel this near the truth counts as right
_MOST_PIXELS = 2**26  # of a sheet
_SHOWN = 24  # objects, where none is named


@dataclass(eq=False)
class ImageGenerator(Model):
    """Wherever an object is asked for, a sum will do: "A - B + C", or {"A": 0.3, "B": 0.7}.

    Angles are in degrees. `look` is any of `elevation`, `transparent` and transformations such as `zoom`.
    """

    task = "generate"

    scene: Scene = field(repr=False)
    maps: int | None = field(default=None, repr=False)

    @classmethod
    def new(cls, name: str, scene: Scene, maps: int | None) -> Self:
        return cls(_build(name, scene, maps), name, scene, maps)

    @property
    def objects(self) -> tuple[str, ...]:
        return self.scene.objects

    def draw(self, object: Mixture, azimuth: float = 0, **look: Any) -> Image.Image:
        """One object from one angle."""
        return self.views([object], [azimuth], **look).rows[0][0]

    def views(self, objects: Mixtures = (), azimuths: Azimuths = 12, **look: Any) -> Sheet:
        """A row for each object, in which it turns."""
        weights = self._weights(objects)
        angles = self._azimuths(azimuths, len(weights))
        rows = [self._pictures(each.expand(len(angles), -1), angles, **look) for each in weights]
        return Sheet(rows, circular=not isinstance(azimuths, Sized) and self.scene.is_full_turn)

    def morph(self, objects: Mixtures = (), azimuths: Azimuths = 3, steps: int = 8, **look: Any) -> Sheet:
        """A row for each angle, in which each object becomes the next in so many `steps`."""
        ends = self._weights(objects)
        if len(ends) < 2:
            raise StriateError("A morph needs two objects or more.")
        check_range("--steps", steps, 1)
        angles = self._azimuths(azimuths, steps * (len(ends) - 1) + 1)
        shares = torch.arange(steps)[:, None] / steps
        weights = torch.cat([*(start.lerp(end, shares) for start, end in pairwise(ends)), ends[-1:]])
        return Sheet([self._pictures(weights, angle.expand(len(weights)), **look) for angle in angles])

    def answers(self, inputs: Sequence[str]) -> Iterator[Sequence[object]]:
        raise StriateError("A generator draws pictures, and predicts nothing. Use `striate generate`.")

    def evaluate(
        self, data: Data, *, path: str | None = None, label: str | None = None, sheet: str | None = None
    ) -> dict[str, Any]:
        with showing_notices():
            columns = self.reading([data], path=path, label=label, sheet=sheet)
            views = ViewSet.of(held_out(open_views(data, columns)), self.scene.preprocessing)
        return self.measure(views, self.backend(len(views) >= _LARGE_JOB).prepare(self.network.eval()))

    @torch.no_grad()
    def measure(self, views: ViewSet, forward: Forward) -> dict[str, Any]:
        numbers, channels, totals = self.scene.numbers(views), self.scene.channels, Counter[str]()
        for indices in torch.arange(len(views)).split(_BATCH):
            unchanged = torch.zeros(len(indices), len(TRANSFORMATIONS))
            drawn = (
                forward(*self.inputs(numbers[indices], views.angles_of(indices), unchanged)).cpu().clamp(0, 1)
            )
            truth = self.scene.targets(*views.layers(indices))
            errors = (drawn[:, :channels] - truth[:, :channels]).abs()
            figures = {"mse": errors.square(), "accuracy": errors.amax(1) <= _CLOSE}
            if truth.shape[1] > channels:
                masks = torch.stack([drawn[:, -1], truth[:, -1]]).flatten(2) > 0.5
                figures["mask_iou"] = (masks.all(0).sum(1) / masks.any(0).sum(1)).nan_to_num(1)
            totals.update(
                {name: values.double().mean().item() * len(indices) for name, values in figures.items()}
            )
        means = {name: total / len(views) for name, total in totals.items()}
        return {**means, "psnr": -10 * math.log10(max(means["mse"], 1e-10)), "count": len(views)}

    def verdict(self, results: Mapping[str, Any]) -> str:
        masks = f" The masks overlap by {results['mask_iou']:.1%}." if "mask_iou" in results else ""
        error = f"{results['mse']:.5f} ({results['psnr']:.1f} dB)"
        return f"The mean squared error on {counted(results, 'view')} is {error}.{masks}"

    def inputs(self, numbers: Tensor, angles: Tensor, transformations: Tensor) -> tuple[Tensor, ...]:
        """What the network takes, on its device."""
        parts = F.one_hot(numbers, len(self.objects)).float(), viewpoints(angles), transformations
        return tuple(part.to(next(self.network.parameters()).device) for part in parts)

    def example(self) -> tuple[Tensor, ...]:
        return self.inputs(torch.zeros(2).long(), torch.zeros(2, 2), torch.zeros(2, len(TRANSFORMATIONS)))

    def header(self) -> dict[str, Any]:
        architecture = {"name": self.architecture, "maps": self.maps}
        return super().header() | {"architecture": architecture, "scene": asdict(self.scene)}

    @classmethod
    def from_file(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Self:
        scene, name, maps = (
            Scene.from_json(header["scene"]),
            *map(header["architecture"].get, ("name", "maps")),
        )
        check_range("The network's maps", maps, 1, 4096)
        network = model_file.build_for(tensors, lambda: _build(name, scene, maps))
        return cls(network.eval(), name, scene, maps, **cls._fields_of(header))

    def _export(self, path: Path) -> None:
        random = torch.Generator().manual_seed(0)
        sizes = len(self.objects), 2, len(TRANSFORMATIONS)
        weights, angles, changes = (torch.rand(5, size, generator=random) for size in sizes)
        example = F.normalize(weights, 1), angles * torch.tensor([360, 30]), changes - 0.5
        examples = [tuple(part[:count] for part in example) for count in (3, 5, 1)]
        inputs = {name: {0: "batch"} for name in ("objects", "angles", "transformations")}
        outputs = ["images", "masks"][: 1 + self.scene.has_masks]
        write_onnx(_Artist(self), self.header(), path, inputs, outputs, examples)

    def _weights(self, objects: Mixtures) -> Tensor:
        mixtures = [objects] if isinstance(objects, str | int | Mapping) else list(objects)
        if not mixtures and len(self.objects) > _SHOWN:
            log.warning("Of %d objects, the first %d are drawn. Name others.", len(self.objects), _SHOWN)
        return torch.stack([weights_of(each, self.objects) for each in mixtures or self.objects[:_SHOWN]])

    def _azimuths(self, azimuths: Azimuths, pictures_each: int) -> Tensor:
        if not isinstance(azimuths, Sized) and azimuths % 1:
            raise StriateError(f"Give a whole number of views, or a list of azimuths such as [{azimuths}].")
        count = len(azimuths) if isinstance(azimuths, Sized) else int(azimuths)
        check_range("The number of views", count, 1)
        check_range(
            "The number of pictures", count * pictures_each, 1, _MOST_PIXELS // max(self.scene.size, 64) ** 2
        )
        if not isinstance(azimuths, Sized):
            return torch.tensor(self.scene.azimuths(count))
        if not all(map(math.isfinite, azimuths)):
            raise StriateError("An azimuth must be a number of degrees.")
        first, span = self.scene.arc
        if any((azimuth - first + 1e-6) % 360 > span + 2e-6 for azimuth in azimuths):
            log.warning(
                "The model saw only azimuths from %g to %g, and guesses at others.", first, first + span
            )
        return torch.tensor([float(azimuth % 360) for azimuth in azimuths])

    @torch.no_grad()
    def _pictures(
        self,
        weights: Tensor,
        azimuths: Tensor,
        elevation: float | None = None,
        transparent: bool = False,
        **amounts: float,
    ) -> list[Image.Image]:
        scene = self.scene
        if transparent and not scene.has_masks:
            raise StriateError(
                "This model was trained without masks, so it cannot draw a transparent picture."
            )
        lowest, middle, highest = scene.elevations
        check_range("For this model, the elevation", elevation, lowest, highest)
        elevations = torch.full_like(azimuths, middle if elevation is None else elevation)
        changes = requested(amounts, scene.transformations).expand(len(weights), -1)
        device = self.backend(large=False).device
        artist, pictures = _Artist(self).to(device).eval(), []
        inputs = weights, torch.stack([azimuths, elevations], 1), changes
        for batch in zip(*(part.to(device).split(_BATCH) for part in inputs), strict=True):
            layers = (part.cpu() for part in artist(*batch))
            pictures += [
                self._cut_out(*each) if transparent else picture(each[0])
                for each in zip(*layers, strict=True)
            ]
        return [each.resize(scene.picture_size, Image.Resampling.BICUBIC) for each in pictures]

    def _cut_out(self, image: Tensor, mask: Tensor) -> Image.Image:
        """With the background's share taken out of the edges, so that they have no halo."""
        background = torch.tensor(self.scene.background).view(-1, 1, 1)
        cut = picture(background + (image - background) / mask.clamp(min=0.1))
        cut.putalpha(picture((mask - 0.5) * 1.25 + 0.5))  # a mask that is nearly 0 or 1 means just that
        return cut


class _Artist(nn.Module):
    """From weights of objects, angles in degrees and transformations, to images and perhaps masks."""

    def __init__(self, model: ImageGenerator) -> None:
        super().__init__()
        self.network, self.channels = cast(ViewGenerator, model.network), model.scene.channels

    def forward(self, objects: Tensor, angles: Tensor, transformations: Tensor) -> tuple[Tensor, ...]:
        styles = objects @ self.network.styles()
        return (
            self.network.draw(styles, viewpoints(angles), transformations).clamp(0, 1).split(self.channels, 1)
        )


def _build(name: str, scene: Scene, maps: int | None) -> nn.Module:
    sizes = {"maps": maps} if maps else {}
    return ARCHITECTURES[name].build(
        len(scene.objects), scene.background, scene.size, scene.has_masks, **sizes
    )
