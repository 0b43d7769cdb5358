"""Looking into anyone's module, and leaving it as it was found."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import StriateError, check_choice, listing
from ..nn import Convolution
from .scores import as_scores, finite

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, Convolution)

_BATCH_VALUES = 2**26  # of all layers' outputs together
_MOST_BATCH = 256
# Multiply-adds a thread. A smaller job is over before the engine has repaid compiling, or tracing.
_COMPILED_WORK, _TRACED_WORK = 7e11, 2e11


class Normalised(nn.Module):
    """A network behind its input scaling, so that it takes pixels from 0 to 1. Layers keep their names.

    The scores are divided by `temperature`. `channels_last` is faster, unless the network cannot take it.
    `traceable` promises that it is one of Striate's own networks, which reach the engine sooner.
    """

    def __init__(
        self,
        network: nn.Module,
        mean: Sequence[float],
        std: Sequence[float],
        temperature: float = 1.0,
        channels_last: bool = False,
        traceable: bool = False,
    ) -> None:
        super().__init__()
        self.network, self.temperature, self.traceable = uncompiled(network), temperature, traceable
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        device = next(network.parameters(), torch.empty(0)).device
        self.mean = nn.Buffer(torch.tensor(mean, device=device).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(std, device=device).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        inputs = (pixels.to(self.mean.device) - self.mean) / self.std
        scores = self.network(inputs.contiguous(memory_format=self.layout))
        return scores.to(pixels.device) / self.temperature


def uncompiled(model: nn.Module) -> nn.Module:
    """Compiled code does not notice new hooks."""
    return getattr(model, "_orig_mod", model)


@contextmanager
def borrowed(model: nn.Module) -> Iterator[nn.Module]:
    """Lend the module in evaluation mode, with frozen weights and with autograd on."""
    model = uncompiled(model)
    modes = {layer: layer.training for layer in model.modules()}
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield model.eval().requires_grad_(False)
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for parameter in learning:
            parameter.requires_grad_(True)


@dataclass(frozen=True)
class Tap:
    """A place to read: the output of one call of a submodule, or its input."""

    name: str
    module: nn.Module
    shape: tuple[int, ...]  # of one sample's output
    call: int = 1  # a module may run several times in a pass
    reads_input: bool = False

    @property
    def is_map(self) -> bool:
        return len(self.shape) == 3 and self.shape[1] * self.shape[2] > 1

    def attach(self, action: Callable[[Tensor], Tensor | None], calls: list[int]) -> Any:
        """Hook `action`, whose result replaces the output. `calls[0]` counts, from 0 in each pass."""

        def hook(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
            calls[0] += 1
            return action(inputs[0] if self.reads_input else output) if calls[0] == self.call else None

        return self.module.register_forward_hook(hook)


class Anatomy:
    """What one pass over a sample shows of a borrowed module: its layers, in the order they finish."""

    def __init__(self, model: nn.Module, inputs: Tensor) -> None:
        self.taps: list[Tap] = []
        calls: Counter[str] = Counter()

        def record(name: str, module: nn.Module, inputs: object, output: object) -> None:
            calls[name] += 1
            if isinstance(output, Tensor):
                self.taps.append(Tap(name, module, tuple(output.shape[1:]), calls[name]))

        if not len(inputs):
            raise StriateError("There is nothing to explain: the batch is empty.")
        named = (model.network if isinstance(model, Normalised) else model).named_modules()
        with ExitStack() as hooks:
            for name, module in named:
                if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                    hooks.enter_context(module.register_forward_hook(partial(record, name)))
            try:
                self._output = model(inputs[:1].detach().clone())
            except RuntimeError as error:
                raise StriateError(
                    f"The network fails on inputs of shape {tuple(inputs.shape[1:])}: {error}"
                ) from error
        leaves = [tap for tap in self.taps if not list(tap.module.children())]
        values = [inputs[0].numel(), *(math.prod(tap.shape) for tap in leaves)]
        self.batch_size = max(1, min(_BATCH_VALUES // sum(values), _MOST_BATCH))
        self.widest = max(values)
        self.work = sum(map(_multiply_adds, leaves))
        self._on_cpu = next(model.parameters(), inputs).is_cpu
        self._traceable = isinstance(model, Normalised) and model.traceable

    @property
    def scores(self) -> Tensor:
        """Of that sample: (1, classes)."""
        return finite(as_scores(self._output))

    def find(self, layer: str | nn.Module) -> Tap:
        """The last call of a layer, given by name or as the submodule itself."""
        for tap in reversed(self.taps):
            if layer is tap.module or layer == tap.name:
                return tap
        names = dict.fromkeys(tap.name for tap in self.taps if tap.name)
        outermost = sorted(names, key=lambda name: name.count("."))
        raise StriateError(f"The network runs no layer '{layer}'. It has: {listing(outermost, 40)}.")

    def stages(self) -> list[Tap]:
        """For each size of map that a convolution gives, the last layer with maps of that size."""
        maps = [tap for tap in self.taps if tap.is_map]
        last = {tap.shape[1:]: tap for tap in maps}
        sizes = [tap.shape[1:] for tap in maps if isinstance(tap.module, CONVOLUTIONS)]
        return sorted({last[size] for size in sizes or last}, key=maps.index)

    def maps(self, layer: str | nn.Module | None, depth: float = 1.0) -> Tap:
        """The given layer, which must output maps. By default, the stage at that share of the depth."""
        if layer is not None:
            if len((tap := self.find(layer)).shape) != 3:
                raise StriateError(f"The layer '{tap.name}' has no maps: its output is shaped {tap.shape}.")
            return tap
        if not (stages := self.stages()):
            raise StriateError("This method needs feature maps, and the network has none.")
        return stages[int(depth * (len(stages) - 1) + 0.5)]

    def last_hidden(self) -> Tap:
        """What the last layer with weights reads."""
        for tap in reversed(self.taps):
            if tap.module.state_dict() and not list(tap.module.children()):
                return Tap(tap.name, tap.module, tap.shape, tap.call, reads_input=True)
        raise StriateError("The network has no layer with weights. Name the layer to read.")

    def even_batch(self, count: int) -> int:
        """The size that splits so many samples into the fewest batches, as evenly as can be."""
        return math.ceil(count / math.ceil(count / self.batch_size))

    def fastest[Function: Callable[..., Any]](
        self, function: Function, passes: float, engine: str | None, batch: int = 1
    ) -> Function:
        """Put `function` on the engine, if `engine` says so or so many passes of a sample repay it.

        `batch` is the usual size of its input.
        """
        check_choice("engine", engine or "torch", ("striate", "torch"))
        least = (_TRACED_WORK if self._traceable else _COMPILED_WORK) * torch.get_num_threads()
        if not self._on_cpu or engine == "torch" or (engine is None and passes * self.work < least):
            return function
        if not self._traceable:
            return torch.compile(function, backend="striate")  # type: ignore[return-value]
        from .tracing import traced_for  # small jobs need not wait for LLVM

        return traced_for(function, batch)  # type: ignore[return-value]


def _multiply_adds(tap: Tap) -> int:
    if not isinstance(tap.module, (*CONVOLUTIONS, nn.Linear)):
        return 0
    positions = tap.shape[:-1] if isinstance(tap.module, nn.Linear) else tap.shape[1:]
    return math.prod(positions) * tap.module.weight.numel()


class _Enough(Exception):
    """Ends a pass once its last tap has been read."""


@contextmanager
def reading(model: nn.Module, taps: Sequence[Tap]) -> Iterator[Callable[[Tensor], list[Tensor]]]:
    """Yield a function from inputs to the taps' values. The layers above the last tap do not run."""
    values: dict[int, Tensor] = {}
    counters = [[0] for _ in taps]

    def keep(number: int, value: Tensor) -> None:
        values[number] = value.clone()  # the next layer may work in place
        if len(values) == len(taps):
            raise _Enough

    def read(inputs: Tensor) -> list[Tensor]:
        for calls in counters:
            calls[0] = 0
        with suppress(_Enough):
            model(inputs.clone())
        return [values.pop(number).to(inputs.device) for number in range(len(taps))]

    with ExitStack() as hooks:
        for number, tap in enumerate(taps):
            hooks.enter_context(tap.attach(partial(keep, number), counters[number]))
        yield read
