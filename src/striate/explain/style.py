"""Style transfer (Gatys, Ecker and Bethge 2016): one picture's arrangement in another's textures."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import StriateError, check_range
from .canvas import natural_colours, resized
from .probe import Anatomy, Tap, borrowed, reading
from .scores import check_images, finite

_VGG_STYLE, _VGG_CONTENT = [f"conv{stage}_1" for stage in range(1, 6)], "conv4_2"
_LEAST_SIDE = 32
_SMOOTHNESS = 2.0

type Read = Callable[[Tensor], list[Tensor]]


def stylize(
    model: nn.Module,
    content: Tensor,
    style: Tensor,
    *,
    strength: float = 1.0,
    steps: int = 80,
    style_layers: Sequence[str | nn.Module] | None = None,
    content_layer: str | nn.Module | None = None,
    example: Tensor | None = None,
    engine: str | None = None,
) -> Tensor:
    """Repaint `content` in the manner of `style`. Both are (channels, height, width), from 0 to 1.

    Each layer's error counts relative to the size of its target, so that one `strength` suits any
    network. The default layers are the paper's for VGG, and otherwise one for each size of map.
    `example` is as for `dream`.
    """
    for image in (content, style):
        check_images(image[None], pixels=True)
        check_range("A picture's shorter side", min(image.shape[1:]), _LEAST_SIDE)
    check_range("The strength", strength, 0.001, 1000)
    check_range("The number of steps", steps, 1)
    with borrowed(model) as model, ExitStack() as hooks:
        content, style = content[None].detach().clone(), style[None].detach().clone()
        example = content if example is None else example
        anatomy = Anatomy(model, example)
        for layer in model.modules():
            if isinstance(layer, nn.MaxPool2d):
                hooks.enter_context(layer.register_forward_hook(_mean_pooling))
        read = hooks.enter_context(reading(model, _taps(anatomy, style_layers, content_layer)))
        fastest = anatomy.fastest(read, 2 * steps * content.numel() / example[0].numel(), engine)

        # A first pass at half the size is cheap, and lays down the broad strokes.
        image = _in_colours_of(content, style)
        for scale in (0.5, 1) if min(*content.shape[2:], *style.shape[2:]) >= 4 * _LEAST_SIDE else (1,):
            sizes = [[math.ceil(side * scale) for side in source.shape[2:]] for source in (content, style)]
            with torch.no_grad():
                arrangement = read(resized(content, sizes[0]))[-1]
                textures = [_gram(maps) for maps in read(resized(style, sizes[1]))[:-1]]
            start = resized(image, sizes[0])
            image = _paint(fastest if scale == 1 else read, start, arrangement, textures, strength, steps)
    return finite(image[0])


def _taps(
    anatomy: Anatomy, style_layers: Sequence[str | nn.Module] | None, content_layer: str | nn.Module | None
) -> list[Tap]:
    if {*_VGG_STYLE, _VGG_CONTENT} <= {tap.name for tap in anatomy.taps}:
        style_layers, content_layer = style_layers or _VGG_STYLE, content_layer or _VGG_CONTENT
    if not (styles := [anatomy.maps(layer) for layer in style_layers or ()] or anatomy.stages()[:4]):
        raise StriateError("Style transfer needs feature maps, and the network has none.")
    return [*styles, anatomy.maps(content_layer, 0.7)]


def _mean_pooling(layer: nn.MaxPool2d, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    """The mean passes a gradient to every pixel, where the maximum leaves speckles."""
    return F.avg_pool2d(inputs[0], layer.kernel_size, layer.stride, layer.padding, layer.ceil_mode)


def _gram(maps: Tensor) -> Tensor:
    rows = maps[0].flatten(1)
    return rows @ rows.T / rows.shape[1]


def _in_colours_of(image: Tensor, model: Tensor) -> Tensor:
    (spread, mean), (new_spread, new_mean) = (torch.std_mean(x, (2, 3), keepdim=True) for x in (image, model))
    return ((image - mean) * new_spread / spread.clamp(min=0.01) + new_mean).clamp(0, 1)


def _relative_error(value: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(value, target) / target.square().mean().clamp(min=1e-20)


def _paint(
    read: Read, start: Tensor, arrangement: Tensor, textures: list[Tensor], strength: float, steps: int
) -> Tensor:
    change = torch.zeros(start.shape).to(start).requires_grad_()
    optimizer = torch.optim.LBFGS([change], max_iter=steps, max_eval=steps, history_size=20, tolerance_grad=0)

    def loss() -> Tensor:
        image = start + natural_colours(change)
        *maps, layout = read(image)
        style = sum(map(_relative_error, map(_gram, maps), textures, strict=True)) / len(maps)
        roughness = image.diff(dim=2).square().mean() + image.diff(dim=3).square().mean()
        overflow = (image - image.clamp(0, 1)).square().mean()
        total = (
            10 * strength * style
            + _relative_error(layout, arrangement)
            + _SMOOTHNESS * roughness
            + 100 * overflow
        )
        change.grad = None
        (total * image.numel()).backward(inputs=[change])
        return total.detach() * image.numel()

    optimizer.step(loss)
    return (start + natural_colours(change.detach())).clamp(0, 1)
