import selectors
import socket

import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file

from striate import models
from striate.errors import StriateError
from striate.models.hub import download


def saved(path, name, rename=lambda key: key, **options):
    """A new network in evaluation mode, whose weights are now in the file."""
    torch.manual_seed(0)
    model = models.build(name, **options).eval()
    save_file({rename(key): tensor for key, tensor in model.state_dict().items()}, path)
    return model


def test_loads_timms_names(tmp_path):
    file = tmp_path / "model.safetensors"
    original = saved(
        file, "resnet18", lambda key: key.replace(".branch", "").replace("shortcut", "downsample")
    )
    model = models.build("resnet18").eval()
    assert models.load_weights(model, tmp_path, keep_classifier=True) == []
    x = torch.randn(1, 3, 32, 32)
    assert torch.equal(model(x), original(x))


@pytest.mark.parametrize("channels", [1, 4])
def test_adapts_to_other_channels_and_classes(tmp_path, channels):
    original = saved(tmp_path / "weights", "resnet20")
    model = models.build("resnet20", channels, classes=2).eval()
    assert models.load_weights(model, tmp_path / "weights") == ["fc.weight", "fc.bias"]
    grey = torch.randn(1, 1, 16, 16)
    features = model[:-1](grey.expand(-1, channels, -1, -1))
    torch.testing.assert_close(features, original[:-1](grey.expand(-1, 3, -1, -1)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("stored", "wanted"), [("resnet20", "resnet32"), ("resnet32", "resnet20"), ("mlp", "small")]
)
def test_refuses_another_networks_weights_and_changes_nothing(tmp_path, stored, wanted):
    saved(tmp_path / "weights", stored)
    model = models.build(wanted)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with pytest.raises(StriateError, match="for another network"):
        models.load_weights(model, tmp_path / "weights")
    torch.testing.assert_close(model.state_dict(), before)


def test_refuses_a_damaged_file(tmp_path):
    (tmp_path / "weights").write_bytes(b"not tensors")
    with pytest.raises(StriateError, match="cannot be read as a safetensors file"):
        models.load_weights(models.build("mlp"), tmp_path / "weights")


@pytest.mark.parametrize("source", ["vgg11", "missing/file.safetensors", ""])
def test_unknown_weights_list_the_known_ones(source):
    with pytest.raises(StriateError, match="resnet18, resnet50, mobilenetv2"):
        models.load_weights(models.build("mlp"), source)


def test_without_a_network_uses_the_cache_or_says_how_to_go_on(tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    cache = {}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda repository, _: cache.get(repository)
    )
    with pytest.raises(StriateError, match=r"timm/mobilenetv2_100.ra_in1k.*--weights none"):
        models.pretrained("mobilenetv2")

    original = saved(tmp_path / "weights", "mobilenetv2")
    cache["timm/mobilenetv2_100.ra_in1k"] = str(tmp_path / "weights")
    assert torch.equal(models.pretrained("mobilenetv2").classifier.weight, original.classifier.weight)


def test_a_timeout_of_years_is_waited_for_as_long_as_can_be(monkeypatch):
    def wait_and_fetch(repository, name):
        ours, theirs = socket.socketpair()
        with ours, theirs, selectors.DefaultSelector() as selector:
            selector.register(ours, selectors.EVENT_WRITE)
            selector.select(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
        return name

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", wait_and_fetch)
    assert download("no/such", "file", "give up").name == "file"


def test_imagenet_classes():
    assert len(set(models.IMAGENET_CLASSES)) == 1000
    assert [models.IMAGENET_CLASSES[index] for index in (0, 281, 999)] == ["tench", "tabby", "toilet tissue"]
