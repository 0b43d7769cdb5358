"""Showing and explaining images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
import torch.nn.functional as F
from PIL.Image import Image, fromarray
from torch import Tensor

from striate import explain
from striate.data.columns import Columns
from striate.data.image_set import ImageSet
from striate.data.inputs import list_inputs
from striate.data.preprocessing import to_floats
from striate.data.samples import Samples
from striate.errors import check_range
from striate.explain import pictures
from striate.explain.patches import Patch
from striate.explain.probe import Anatomy, Tap, borrowed
from striate.report import Card, Section, Tile
from striate.tasks.classify.images.model import ImageClassifier
from striate.tasks.classify.insight.lens import Explanation, Focus, Lens, check_count, within

_SKETCH_SIDE = 16
_SKETCH_BATCH_BYTES = 2**22
_MOST_TILES = 64
_MOST_PIXELS = 2**25  # of all the inputs that are explained at once
_BRIEF_SIDE = 320
_CHEAP_WORK = 1.5e7  # multiply-adds of a network for which the report can afford occlusion
_CAPTIONS = {
    "input": "As the network sees it",
    "grad-cam": "Grad-CAM",
    "occlusion": "Occlusion",
    "maps": "The liveliest feature maps",
    "deconvnet": "The strongest activation, in pixels",
}


class ImageLens(Lens[ImageSet]):
    model: ImageClassifier

    noun = "images"
    evidence_is = (
        "The glow marks the parts that spoke most for the answer. If it lies on the background, the model "
        "may have learned a shortcut."
    )
    methods_are = (
        " Grad-CAM reads that off the network's last maps. Occlusion covers each part in turn, and sees "
        "what is lost."
    )
    each_methods = ("grad-cam", "occlusion", "maps", "deconvnet")
    whole_methods = ("filters", "patches", "combinations")
    has_text = False

    @cached_property
    def network(self) -> explain.Normalised:
        return self.model.over_pixels()

    @cached_property
    def anatomy(self) -> Anatomy:
        with borrowed(self.network) as network:
            return Anatomy(network, self.model.blank())

    def inputs(self, samples: ImageSet, places: Tensor) -> Tensor:
        return pixels_in(samples, places)

    def content(self, samples: ImageSet, place: int) -> Image:
        return fromarray(samples.pixels(torch.tensor([place]))[0].squeeze(2).numpy())

    @property
    def most_inputs(self) -> int:
        return min(super().most_inputs, _MOST_PIXELS // self.model.preprocessing.size**2)

    def gather(self, inputs: Any, most: int | None) -> ImageSet:
        samples = unlabelled(inputs, self.model.reading())
        check_count(len(samples.names), most)
        return ImageSet.decode(samples, self.model.preprocessing)

    def default_methods(self, brief: bool) -> tuple[str, ...]:
        if not self.anatomy.stages() or (brief and self.anatomy.work < _CHEAP_WORK):
            return ("occlusion",)
        return ("grad-cam",) if brief else ("grad-cam", "occlusion")

    def possible_methods(self) -> Sequence[str]:
        return super().possible_methods() if self.anatomy.stages() else ("occlusion", "filters")

    def explain(
        self, samples: ImageSet, place: int, into: Explanation, methods: Sequence[str], focus: Focus
    ) -> Explanation:
        images, target = pixels_in(samples, torch.tensor([place])), self.model.classes.number(into.explained)
        shown = self.content(samples, place)
        into.pictures["input"] = pictures.enlarged(shown, 224)
        for method in methods:
            values = into.maps[method] = self._values(method, images, target, focus)[0]
            if method == "maps":
                into.pictures[method], empty = _liveliest(values, focus.channel), not values.any()
            elif method == "deconvnet":
                into.pictures[method], empty = pictures.projection(values), not values.any()
            else:
                into.pictures[method], empty = pictures.overlay(shown, values), pictures.is_empty(values)
            if empty:
                into.empty.append(method)
        return into

    def tiles(self, explanation: Explanation, brief: bool = False) -> list[Tile]:
        def caption(method: str) -> str:
            if method in explanation.empty:
                return f"{_CAPTIONS[method]}: empty"
            return "" if brief else _CAPTIONS[method]

        def fitted(picture: Image) -> Image:
            return picture.resize((_BRIEF_SIDE,) * 2) if brief and picture.width > _BRIEF_SIDE else picture

        return [Tile(caption(method), fitted(picture)) for method, picture in explanation.pictures.items()]

    def inside(self, samples: ImageSet, methods: Sequence[str], focus: Focus) -> list[Section]:
        sections = self._filters() if "filters" in methods else []
        for tap in self.patch_layers(focus) if "patches" in methods else ():
            parts = torch.arange(len(samples)).split(self.anatomy.batch_size)
            found = explain.strongest_patches(self.network, map(partial(pixels_in, samples), parts), tap.name)
            sections.append(self.patches(tap.name, found, [(samples, n) for n in range(len(samples))], focus))
        return sections + (self._combinations() if "combinations" in methods else [])

    def patch_layers(self, focus: Focus) -> Sequence[Tap]:
        """The first stage shows in the filters, and the late ones of a deep network see the whole image."""
        stages = self.anatomy.stages()
        taps = [self._layer(focus, 0)] if focus.layer else stages[1:3] or stages
        return [self._layer(replace(focus, layer=tap.name), 0) for tap in taps]  # which checks the channel

    def patches(
        self,
        layer: str,
        found: list[list[Patch]],
        sources: Sequence[tuple[ImageSet, int]],
        focus: Focus,
    ) -> Section:
        # Channels that answer most to the padding at the border come last.
        strongest = sorted(range(len(found)), key=lambda n: (-_area(found[n]), -found[n][-1].response))
        cards, shown = [], sorted(strongest[: min(focus.most_units, _MOST_TILES)])
        for channel in shown if focus.channel is None else [focus.channel]:
            images = [self.content(*sources[patch.sample]) for patch in found[channel]]
            cards.append(Card([Tile(f"Channel {channel}", pictures.cut_out(found[channel], images))]))
        text = (
            "Each group holds the pieces of images that most excite one detector of this layer, cut to "
            "what it can see. What the pieces have in common is what it has learned to find."
        )
        return Section(f"What {layer} answers to", text, cards, "small")

    def sketches(self, sets: Iterable[ImageSet], seconds: float) -> Tensor | None:
        side, _, channels = self.model.preprocessing.shape
        if side < _SKETCH_SIDE:  # such coarse pictures are alike by chance
            return None
        size = max(_SKETCH_BATCH_BYTES // (side * side * channels), 1)
        batches = (
            samples.pixels(part) for samples in sets for part in torch.arange(len(samples)).split(size)
        )
        greys = (to_floats(pixels).mean(1, keepdim=True) for pixels in within(seconds, batches))
        return torch.cat(
            [F.adaptive_avg_pool2d(grey, _SKETCH_SIDE).flatten(1).round().byte() for grey in greys]
        )

    def _values(self, method: str, images: Tensor, target: int, focus: Focus) -> Tensor:
        network, measure = self.network, self.measure
        if method == "grad-cam":
            return explain.grad_cam(network, images, target, layer=focus.layer, measure=measure)
        if method == "occlusion":
            fill = network.mean.cpu()  # which the network takes as zero
            return explain.occlusion(
                network, images, target, fill=fill, measure=measure, engine=self.model.engine
            )
        if method == "maps":
            return explain.feature_maps(network, images, self._layer(focus, 0.25).name)
        return explain.deconvnet(network, images, focus.layer, focus.channel)

    def _layer(self, focus: Focus, depth: float) -> Tap:
        tap = self.anatomy.maps(focus.layer, depth)
        check_range(f"The channel of {tap.name}", focus.channel, 0, tap.shape[0] - 1)
        return tap

    def _filters(self) -> list[Section]:
        if not len(kernels := explain.filters(self.network, self.model.blank())[: 2 * _MOST_TILES]):
            return []
        sheet = pictures.tiled(list(map(pictures.signed, kernels)), min(len(kernels), 16), side=56)
        text = (
            "Each square is a filter: a small pattern that the first layer looks for all over the image. "
            "Trained ones usually look like edges, spots and colour contrasts."
        )
        return [Section("What the first layer looks for", text, [Card([Tile(picture=sheet)])], "full")]

    def _combinations(self) -> list[Section]:
        text = "Rows are output maps and columns input maps. A cell is the input's share, in percent."
        return [
            Section(
                f"Which maps the layer {name} combines", text, [Card([Tile(matrix=shares.tolist())])], "large"
            )
            for name, shares in explain.combinations(self.model.network).items()
        ]


def _area(patches: Sequence[Patch]) -> int:
    return sum((rows.stop - rows.start) * (columns.stop - columns.start) for _, _, rows, columns in patches)


def _liveliest(maps: Tensor, channel: int | None) -> Image:
    liveliest = maps.flatten(1).amax(1).argsort(descending=True, stable=True)[:16]
    chosen = maps[liveliest if channel is None else [channel]]
    return pictures.tiled([pictures.stretched(one[None]) for one in chosen], side=96)


def unlabelled(inputs: Any, columns: Columns) -> Samples:
    names, images = list_inputs(inputs, columns)
    return Samples(names, images, [()] * len(names))  # type: ignore[arg-type]


def pixels_in(samples: ImageSet, places: Tensor) -> Tensor:
    return to_floats(samples.pixels(places)) / 255
