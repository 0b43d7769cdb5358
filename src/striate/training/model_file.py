"""The model file: safetensors, with a JSON header under one metadata key. Nothing in it is ever run."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from striate import __version__
from striate.errors import StriateError
from striate.output import replacing

FORMAT = 1
FILE_NAME = "model.safetensors"


def locate(path: Path) -> Path:
    """A run's folder stands for the model file in it."""
    return path / FILE_NAME if path.is_dir() else path


def write_file(path: Path, header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    metadata = json.dumps({"format": FORMAT, "written_by": __version__, **header}, allow_nan=False)
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would let only the owner read it
        try:
            save_file(_as_stored(tensors), partial, {"striate": metadata})
        except SafetensorError as error:
            raise StriateError(f"{path} could not be written: {error}") from None
        partial.chmod(mode)


def read_file(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["striate"])
            newer = header["format"] > FORMAT
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError:
        raise StriateError(f"{path} is damaged, or is not a safetensors file.") from None
    except KeyError, TypeError, ValueError, RecursionError:
        raise StriateError(
            f"{path} is not a Striate model. To start from bare weights, use --weights."
        ) from None
    if newer:
        raise StriateError(f"{path} has format {header['format']}, which needs a newer version of Striate.")
    return header, tensors


def _as_stored(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """In the form that a file holds: contiguous, on the CPU, sharing no memory."""
    owners = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        if not tensor.is_contiguous() or owners[tensor.untyped_storage().data_ptr()] > 1
        else tensor.detach().cpu()
        for name, tensor in tensors.items()
    }


class _Uninitialised(TorchFunctionMode):
    """Skips the random starts of weights, and any filling on the meta device, which imports Dynamo."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if name.endswith("_") and not name.endswith(("__", "grad_")):
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta or name.endswith(("normal_", "uniform_")):
                return tensor
        return function(*args, **kwargs)


def build_for(tensors: Mapping[str, Tensor], build: Callable[[], nn.Module]) -> nn.Module:
    """Build a network and fill it, once a dry run has shown that it is no larger than the file."""
    with torch.device("meta"), _Uninitialised():
        check_fit(build(), tensors)
    with torch.random.fork_rng([]), _Uninitialised():
        network = build()
    network.load_state_dict(tensors)
    return network


def check_fit(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    expected = network.state_dict()
    for name in [*expected, *tensors]:
        known = name in expected and name in tensors
        if not (known and (is_lazy(expected[name]) or expected[name].shape == tensors[name].shape)):
            raise StriateError(f"its tensor '{name}' does not fit the network")
