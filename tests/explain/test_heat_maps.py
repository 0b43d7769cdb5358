"""Occlusion and Grad-CAM, against Captum and against covering each square by hand."""

import pytest
import torch
import torch.nn.functional as F
from captum.attr import LayerAttribution, LayerGradCam, Occlusion
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from striate import StriateError, explain, models
from striate.explain import pictures
from striate.explain.variants import Variants


def network(name, channels, size):
    torch.manual_seed(0)
    model = models.build(name, channels, size, 5)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.weight.data, layer.bias.data, layer.running_mean, layer.running_var):
                tensor.uniform_(0.3, 1)
    return model.eval()


def assert_agrees(ours, theirs):
    assert theirs.abs().max() > 0
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-3 * theirs.abs().max().item())


@pytest.mark.parametrize(
    ("name", "shape", "window", "stride"),
    [
        ("small", (1, 28, 28), 6, 4),
        ("lenet5", (1, 32, 32), 9, 9),
        ("mlp", (1, 12, 12), 5, 2),
        ("resnet18", (3, 70, 90), 20, 18),
        ("mobilenetv2", (3, 64, 64), 16, 16),
    ],
)
def test_occlusion_agrees_with_captum(name, shape, window, stride):
    model, images = network(name, *shape[:2]), torch.randn(2, *shape)
    ours = explain.occlusion(model, images, [3, 1], window=window, stride=stride, fill=0.5, measure="score")
    square, step = ((shape[0], side, side) for side in (window, stride))
    theirs = Occlusion(model).attribute(images, square, step, 0.5, [3, 1], perturbations_per_eval=16)
    assert_agrees(ours, theirs[:, 0])


@pytest.mark.parametrize(("name", "size", "layer"), [("small", 28, "conv4"), ("resnet18", 96, "layer4")])
def test_grad_cam_agrees_with_captum(name, size, layer):
    model, images = network(name, 3, size), torch.randn(5, 3, size, size)
    theirs = LayerGradCam(model, model.get_submodule(layer)).attribute(
        images, list(range(5)), relu_attributions=True
    )
    theirs = LayerAttribution.interpolate(theirs, (size, size), "bilinear")[:, 0].detach()
    assert_agrees(explain.grad_cam(model, images, range(5), measure="score"), theirs)


def test_the_default_measure_is_the_score_less_the_mean_of_the_others():
    model, images = network("small", 1, 12), torch.randn(1, 1, 12, 12)
    each = torch.cat([explain.occlusion(model, images, n, measure="score") for n in range(5)])
    assert_agrees(explain.occlusion(model, images, 0)[0], each[0] - each[1:].mean(0))


def test_occlusion_does_under_half_the_arithmetic_of_whole_passes():
    with torch.device("meta"), FlopCounterMode(display=False) as one_pass:
        models.build("resnet18")(torch.empty(2, 3, 224, 224))
    work = []
    model = network("resnet18", 3, 224)

    def count(layer, inputs, output):
        parts = [output.common, output.windows] if isinstance(output, Variants) else [output]
        work.append(2 * sum(part.numel() for part in parts) * layer.weight[0].numel())

    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(count)
    explain.occlusion(model, torch.randn(1, 3, 224, 224))
    assert sum(work) < 0.55 * 13**2 * one_pass.get_total_flops() / 2


def test_occlusion_keeps_clear_of_the_dispatcher_and_its_imports(monkeypatch):
    dispatch, asked = Variants.__torch_dispatch__, []
    monkeypatch.setattr(
        Variants, "__torch_dispatch__", lambda *call: asked.append(call[0]) or dispatch(*call)
    )
    for name in ("small", "lenet5", "mobilenetv2"):
        model = explain.Normalised(network(name, 3, 32), [0.5], [0.2], channels_last=True)
        explain.occlusion(model, torch.rand(1, 3, 32, 32), window=8, stride=8)
    assert asked and not any(isinstance(function, torch._ops.OpOverload) for function in asked)


class Skip(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.conv, self.in_place = nn.Conv2d(4, 4, 3, padding=1), in_place

    def forward(self, x):
        return x.add_(self.conv(x)) if self.in_place else torch.maximum(x, 2 * self.conv(x))


class ThroughAView(nn.Module):
    def forward(self, x):
        x[:, 1].neg_()
        return x


class Aliases(nn.Module):
    def forward(self, x):
        same, copy, other = x.to(x.dtype), x.clone(), (-x).contiguous(memory_format=torch.channels_last)
        x += 1
        return (1 - same) * copy + other.mul_(2) / x.size(1) + x.max()


class ByPosition(nn.Module):
    def forward(self, x):
        return x * torch.arange(x.shape[3])


pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))
layers = st.one_of(
    st.builds(
        nn.Conv2d,
        st.just(4),
        st.just(4),
        pairs,
        stride=pairs,
        padding=st.tuples(st.integers(0, 3), st.integers(0, 3)),
        dilation=st.integers(1, 2),
        groups=st.sampled_from([1, 2, 4]),
        padding_mode=st.sampled_from(["zeros", "zeros", "replicate"]),
    ),
    st.builds(
        nn.MaxPool2d, st.integers(2, 3), pairs, st.integers(0, 1), st.integers(1, 2), ceil_mode=st.booleans()
    ),
    st.builds(nn.Conv2d, st.just(4), st.just(4), pairs, padding=st.sampled_from(["same", "valid"])),
    st.builds(nn.MaxPool2d, st.just(2)),
    st.builds(Skip, st.booleans()),
    st.builds(nn.ReLU, st.booleans()),
    st.builds(nn.BatchNorm2d, st.just(4), track_running_stats=st.booleans()),
    st.builds(nn.AvgPool2d, st.just(2)),
    *map(st.builds, (nn.Tanh, nn.PReLU, nn.Dropout, nn.ReLU6, ThroughAView, ByPosition, Aliases)),
)


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@settings(max_examples=200)
@given(st.lists(layers, min_size=1, max_size=4), st.integers(0, 2**16), st.booleans())
def test_variants_give_what_whole_images_give(stack, seed, channels_last):
    torch.manual_seed(seed)
    model = nn.Sequential(*stack).double().eval()
    image, cover = torch.randn(2, 1, 4, 61, 67, dtype=torch.float64)
    image = image.contiguous(memory_format=torch.channels_last) if channels_last else image
    starts = torch.cat([torch.randint(55, (2, 2)), torch.tensor([[0, 0], [55, 61]])])
    spans = torch.stack([starts, starts + torch.randint(1, 7, (4, 2))], 2)
    whole, before = image.repeat(4, 1, 1, 1), image.clone()
    for copy, (rows, columns) in zip(whole, spans.tolist(), strict=True):
        square = ..., slice(*rows), slice(*columns)
        copy[square] = cover[0][square]
    with torch.no_grad():
        try:
            expected = model(whole)
        except RuntimeError:  # the maps have shrunk to nothing
            return
        result = model(Variants.covering(image, cover, spans))
        torch.testing.assert_close(result[:], expected)
    assert image.equal(before)


def test_a_module_that_calls_numpy_or_unpools_can_be_occluded():
    class Odd(nn.Module):
        def forward(self, x):
            x = F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
            return torch.from_numpy(x.numpy()).flatten(1)[:, :3]

    class Plain(nn.Module):
        def forward(self, x):
            return torch.from_numpy(x.numpy()).flatten(1)[:, :3]

    images = torch.zeros(1, 1, 8, 8)
    images[..., 0, 1] = 2
    for model in (Odd(), Plain()):
        heat = explain.occlusion(model, images, 1, window=2, stride=2)[0]
        assert heat[:2, :2].eq(2).all() and heat.sum() == 8


def test_the_engine_gives_the_same_occlusion():
    from striate.engine import profile

    model, images = network("small", 1, 12), torch.randn(1, 1, 12, 12)
    with profile() as seconds:
        heat = explain.occlusion(model, images, engine="striate")
    assert seconds
    assert_agrees(heat, explain.occlusion(model, images, engine="torch"))


@pytest.mark.parametrize("method", [explain.occlusion, explain.grad_cam])
def test_an_empty_map_is_zero_and_draws_no_glow(method):
    model, images = network("small", 1, 12), torch.rand(1, 1, 12, 12)
    nn.init.zeros_(model.fc.weight)
    heat = method(model, images)[0]
    assert heat.eq(0).all() and pictures.is_empty(heat)
    drawn = pictures.pixels_of(pictures.overlay(pictures.picture(images[0]), heat))
    assert drawn.std(0).eq(0).all() and drawn.std() > 0  # the image, in grey


def test_a_square_that_changes_nothing_gets_exactly_zero():
    images = torch.zeros(1, 3, 64, 64)
    images[..., :8, :8] = 3
    heat = explain.occlusion(network("resnet18", 3, 64), images, window=8, stride=8)[0]
    assert heat[:8, :8].ne(0).all() and heat.count_nonzero() == 64


@pytest.mark.parametrize("method", [explain.occlusion, explain.grad_cam])
def test_bad_input_is_named(method):
    model, images = network("small", 1, 12), torch.rand(2, 1, 12, 12)
    for arguments, cause in [
        ((images[0],), "shaped"),
        ((images.byte(),), "floats"),
        ((images[:0],), "empty"),
        ((images, 5), "from 0 to 4"),
        ((images, [1, 2, 3]), "one a sample"),
        ((images * torch.nan,), "not finite"),
    ]:
        with pytest.raises(StriateError, match=cause):
            method(model, *arguments)
