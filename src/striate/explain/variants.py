"""Running a network on many variants of one image, each changed in one small place.

A local layer spreads a change only a little. So the image itself goes through once, and of each variant
only the window that the change has reached. The first operation that is not local gets the whole batch.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

type Function = Callable[..., Any]
type Pair = int | tuple[int, ...]

# These usually read no values: properties, sizes, and what has nothing to do in evaluation.
_IDLE = {"__get__", "__len__", "dim", "size", "to", "float", "dropout", "dropout2d"}
_LARGEST_SHARE = 0.9  # of a map; a larger window saves less than cutting it out costs


class Variants(Tensor):
    """A batch of maps, each equal to `common` outside its span. No gradient passes through it.

    `spans` is (variants, rows and columns, start and stop). `windows` holds what lies in their `frames`.
    """

    common: Tensor
    spans: Tensor
    windows: Tensor
    _whole: Tensor | None

    def __new__(cls, common: Tensor, spans: Tensor, windows: Tensor) -> Self:
        shape = len(spans), *common.shape[1:]
        self: Any = Tensor._make_wrapper_subclass(cls, shape, dtype=common.dtype, device=common.device)
        self.common, self.spans, self.windows, self._whole = common, spans, windows, None
        return self

    @classmethod
    def covering(cls, image: Tensor, cover: Tensor, spans: Tensor) -> Self:
        """The image, with each span in turn taken from `cover`. Both are (1, channels, height, width)."""
        rows, columns = frames(spans, image.shape[2:])
        inside = _grid(within(rows, spans[:, 0]), within(columns, spans[:, 1]), torch.logical_and)
        places = _grid(rows * image.shape[3], columns, torch.add) + inside * image[0, 0].numel()
        return cls(image.clone(), spans, _gathered([image, cover], places))

    def cut(self, rows: Tensor, columns: Tensor, outside: float = 0.0) -> Tensor:
        """Each variant's values at its own rows and columns, which may lie outside the map."""
        (count, channels, height, width), (_, _, tall, wide) = self.shape, self.windows.shape
        top, left = (frame[:, :1] for frame in frames(self.spans, (height, width)))
        first = height * width + torch.arange(count, device=self.device)[:, None] * tall * wide
        places = torch.where(
            _grid(within(rows, self.spans[:, 0]), within(columns, self.spans[:, 1]), torch.logical_and),
            _grid(first + (rows - top) * wide, columns - left, torch.add),
            _grid(rows * width, columns, torch.add),
        )
        beyond = _grid((rows < 0) | (rows >= height), (columns < 0) | (columns >= width), torch.logical_or)
        places.masked_fill_(beyond, height * width + count * tall * wide)
        padding = self.common.new_full((1, channels, 1, 1), outside)
        return _gathered([self.common, self.windows, padding], places)

    def whole(self) -> Tensor:
        """The ordinary tensor. It may be changed in place, so from now on it alone counts."""
        if self._whole is None:
            rows, columns = (
                torch.arange(side, device=self.device).expand(len(self), -1) for side in self.shape[2:]
            )
            self._whole = self.cut(rows, columns).clone(memory_format=_layout(self.common))
        return self._whole

    @classmethod
    def __torch_function__(cls, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Calls are caught here, because the first to reach the dispatcher costs half a second of imports."""
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if args and _is_open(args[0]) and (result := _locally(function, args, kwargs)) is not None:
                return result
            return cls.__torch_dispatch__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, cls.whole, (args, kwargs or {}))
        return function(*args, **kwargs)


def frames(spans: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """For each span, the rows and the columns of a window round it. All windows have one size."""

    def along(axis: int) -> Tensor:
        starts, stops = spans[:, axis].T
        length = max(int((stops - starts).max()), 1)
        return starts.clamp(max=size[axis] - length)[:, None] + torch.arange(length, device=spans.device)

    return along(0), along(1)


def _locally(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The function's result, without making the whole batch; or None if it is not known to be local."""
    maps, name = args[0], getattr(function, "__name__", "")
    if name in _IDLE:
        return function(*args, **kwargs)
    if name in ("contiguous", "hardswish", "__rsub__") or _is_pointwise(name):
        return _pointwise(function, args, kwargs)
    if any(isinstance(argument, Variants) for argument in (*args[1:], *kwargs.values())):
        return None
    if function is F.batch_norm and not kwargs["training"]:
        common, windows = (function(part, *args[1:], **kwargs) for part in (maps.common, maps.windows))
        return Variants(common, maps.spans, windows)
    if function is F.conv2d:
        return _convolved(*args, **kwargs)
    return _pooled(*args, **kwargs) if function is F.max_pool2d else None


@cache
def _is_pointwise(name: str) -> bool:
    overloads = getattr(torch.ops.aten, name.removesuffix("_") or "?", None)
    tags = getattr(getattr(overloads, "Tensor", None) or getattr(overloads, "default", None), "tags", ())
    return torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags and name != "equal"


def _convolved(
    maps: Variants,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Any = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Variants | None:
    def convolve(values: Tensor, padding: Any) -> Tensor:
        return F.conv2d(values, weight, bias, stride, padding, dilation, groups)

    common, margin = convolve(maps.common, padding), padding
    if isinstance(padding, str):  # "same" puts the smaller half before
        margin = (torch.tensor(dilation) * (torch.tensor(weight.shape[2:]) - 1) // 2) * (padding == "same")
    return _slid(maps, common, (weight.shape[2:], stride, margin, dilation), 0.0, convolve)


def _pooled(
    maps: Variants, size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, **rest: Any
) -> Variants | None:
    def pool(values: Tensor, padding: Pair) -> Tensor:
        return F.max_pool2d(values, size, stride, padding, dilation, **rest)

    return _slid(
        maps, pool(maps.common, padding), (size, stride or size, padding, dilation), -torch.inf, pool
    )


def _pointwise(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Variants | None:
    maps, varying = args[0], [argument for argument in args if _is_open(argument)]
    others = [a for a in (*args, *kwargs.values()) if isinstance(a, Tensor) and not _is_open(a)]
    if (
        any(each.shape != maps.shape for each in varying)
        or any(isinstance(value, Tensor) for value in kwargs.values())
        or not all(map(_same_everywhere, others))
    ):
        return None
    starts, stops = torch.stack([each.spans for each in varying]).unbind(-1)
    spans = torch.stack([starts.amin(0), stops.amax(0)], -1)

    def window(each: Variants) -> Tensor:
        return each.windows if each.spans.equal(spans) else each.cut(*frames(spans, maps.shape[2:]))

    windows = function(*tree_map_only(Variants, window, args), **kwargs)
    common = function(*tree_map_only(Variants, lambda each: each.common, args), **kwargs)
    if common is not maps.common:
        return Variants(common, spans, windows.clone() if windows is maps.windows else windows)
    maps.spans, maps.windows = spans, windows  # it has worked in place, or done nothing
    return maps


def _slid(maps: Variants, common: Tensor, geometry: Any, outside: float, slide: Function) -> Variants | None:
    """`slide(values, padding)` moves a kernel over maps, and has made `common` of the common ones."""
    size, stride, padding, dilation = (torch.as_tensor(pair).to(maps.spans).expand(2) for pair in geometry)
    extent = dilation * (size - 1) + 1
    starts, stops = maps.spans.unbind(-1)
    reached = torch.stack([starts + padding - extent, stops + padding - 1], -1) // stride[:, None] + 1
    spans = reached.clamp(min=0).minimum(reached.new_tensor(common.shape[2:])[:, None])
    rows, columns = frames(spans, common.shape[2:])
    if rows.shape[1] * columns.shape[1] > _LARGEST_SHARE * common[0, 0].numel():
        return None
    read = (
        frame[:, :1] * step - pad + torch.arange((frame.shape[1] - 1) * step + reach, device=maps.device)
        for frame, step, pad, reach in zip((rows, columns), stride, padding, extent, strict=True)
    )
    return Variants(common, spans, slide(maps.cut(next(read), next(read), outside), 0))


def _is_open(value: object) -> bool:
    return isinstance(value, Variants) and value._whole is None


def _same_everywhere(values: Tensor) -> bool:
    """Whether a tensor, once broadcast, depends on the channel alone."""
    channels = values.shape[-3] if values.dim() >= 3 else 1
    return not isinstance(values, Variants) and values.dim() <= 4 and values.numel() == channels


def _layout(maps: Tensor) -> torch.memory_format:
    return torch.contiguous_format if maps.is_contiguous() else torch.channels_last


def within(places: Tensor, spans: Tensor) -> Tensor:
    return (spans[:, :1] <= places) & (places < spans[:, 1:])


def _grid(rows: Tensor, columns: Tensor, join: Any) -> Tensor:
    return join(rows[:, :, None], columns[:, None, :])


def _gathered(sources: Sequence[Tensor], places: Tensor) -> Tensor:
    """Maps whose pixels are those at `places` among all the pixels of `sources`."""
    pixels = torch.cat([source.permute(0, 2, 3, 1).flatten(0, 2) for source in sources])
    return pixels.index_select(0, places.flatten()).view(*places.shape, -1).permute(0, 3, 1, 2)
