"""Published weights, loaded into our own modules."""

import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import StriateError
from ..nn import RBF, AuxiliaryHead
from . import vgg
from .hub import REPOSITORY, download
from .registry import ARCHITECTURES, build

_FILE_NAME = "model.safetensors"


def pretrained(name: str) -> nn.Module:
    """A network with its ImageNet weights, in evaluation mode. Its classes are `IMAGENET_CLASSES`."""
    model = build(name)
    load_weights(model, name, keep_classifier=True)
    return model.eval()


def load_weights(
    model: nn.Module, source: str | os.PathLike[str], keep_classifier: bool = False
) -> list[str]:
    """Fill a network from a safetensors file, and return the names of the tensors left as they were.

    `source` is a file, a folder that holds `model.safetensors`, a network's name or a Hugging Face
    repository. Tensors may have our names, or those that timm gives them. The last dense layer and any
    auxiliary heads are left for new classes, unless `keep_classifier`. The first kernels are adapted
    to the network's number of channels.
    """
    tensors = vgg.from_timm(_read(source), model.state_dict())
    first = next(iter(model.state_dict()))
    dense = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear | RBF)]
    heads = [name for name, layer in model.named_modules() if isinstance(layer, AuxiliaryHead)]
    classifiers = tuple(f"{name}." for name in dense[-1:] + heads)
    mismatch = f"The weights in {source} are for another network"
    loaded, left = {}, []
    for name, own in model.state_dict().items():
        if not keep_classifier and name.startswith(classifiers):
            left.append(name)
            continue
        tensor = tensors.pop(name if name in tensors else _published_name(name), None)
        if tensor is not None and name == first and tensor.dim() == own.dim() == 4:
            tensor = _for_channels(tensor, own.shape[1])
        if tensor is None or tensor.shape != own.shape:
            raise StriateError(f"{mismatch}: they have no '{name}' shaped {tuple(own.shape)}.")
        loaded[name] = tensor
    if extra := tensors.keys() - set(left):
        raise StriateError(f"{mismatch}: this one has no '{min(extra)}'.")
    model.load_state_dict(loaded, strict=False)
    return left


def _published_name(name: str) -> str:
    return name.replace("branch.", "").replace("shortcut.", "downsample.")


def _for_channels(kernels: Tensor, channels: int) -> Tensor:
    """Kernels that respond to a grey image of so many channels as the given ones do to theirs."""
    if kernels.shape[1] == channels:
        return kernels
    return kernels.sum(1, keepdim=True).expand(-1, channels, -1, -1) / channels


def _read(source: str | os.PathLike[str]) -> dict[str, Tensor]:
    path = _locate(os.fspath(source))
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise StriateError(f"{path} cannot be read as a safetensors file: {error}") from None


def _locate(source: str) -> Path:
    path = Path(source)
    if path.is_file():
        return path
    if (path / _FILE_NAME).is_file():
        return path / _FILE_NAME
    published = {name: network.weights for name, network in ARCHITECTURES.items() if network.weights}
    if source in published:
        return _download(published[source])
    if REPOSITORY.fullmatch(source) and path.suffix != ".safetensors" and not path.parent.is_dir():
        return _download(source)
    raise StriateError(
        f"There are no weights at '{source}'. Give a safetensors file, a Hugging Face repository "
        f"or one of: {', '.join(published)}."
    )


def downloaded(name: str) -> bool:
    """Whether a network's published weights are on this computer already."""
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(str(ARCHITECTURES[name].weights), _FILE_NAME), str)


def _download(repository: str) -> Path:
    advice = (
        "copy Hugging Face's cache from a computer that has it. To train, you can also pass a copy of the "
        "file as --weights, or start from scratch: --weights none."
    )
    return download(repository, _FILE_NAME, advice)
