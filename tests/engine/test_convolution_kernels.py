"""Convolutions, dense layers and embeddings against float64, over random shapes and algorithms."""

import dataclasses
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import assert_close, check, guarded, observe, seeds, variable
from scipy.signal import correlate
from torch import nn

from striate import engine
from striate.engine.graph import plan
from striate.engine.kernels.convolution import choice, node
from striate.engine.kernels.convolution.winograd import minimal_filter
from striate.engine.tracing import traced
from striate.nn.packed import packed_maxima


@pytest.mark.parametrize("taps", range(1, 8))
@pytest.mark.parametrize("outputs", range(2, 9))
def test_winograd_matrices_compute_a_correlation(outputs, taps):
    random = np.random.default_rng(0)
    samples, kernel = random.normal(size=outputs + taps - 1), random.normal(size=taps)
    source, weights, output = minimal_filter(outputs, taps)
    assert len(source) == outputs + taps - 1
    np.testing.assert_allclose(
        output @ (weights @ kernel * (source @ samples)), correlate(samples, kernel, "valid"), atol=1e-9
    )


def random_layer(chance, transposed):
    axes = chance.choice([1, 2, 2])

    def each(*options):
        return tuple(chance.choice(options) for _ in range(axes))

    groups, widths = chance.choice(
        [(1, [1, 3, 5, 8, 17, 40, 70])] * 4 + [(2, [1, 3, 16]), (4, [2, 4]), (19, [1])]
    )
    inputs, outputs = (groups * chance.choice(widths) for _ in range(2))
    taps, stride, dilation = each(1, 2, 3, 3, 3, 4, 5, 7), each(1, 1, 1, 2, 2, 3), each(1, 1, 1, 1, 2, 3)
    padding = tuple(chance.randint(0, count) for count in taps)
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        lengths = [
            2 * pad // step + chance.randint(1, 8) + 1 for pad, step in zip(padding, stride, strict=True)
        ]
        settings["output_padding"] = tuple(chance.randrange(step) for step in stride)
    else:
        reach = ((count - 1) * gap - 2 * pad for count, gap, pad in zip(taps, dilation, padding, strict=True))
        lengths = [max(0, it) + chance.randint(1, 20) for it in reach]
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{axes}d")
    layer = kind(inputs, outputs, taps, bias=chance.random() < 0.5, **settings)
    x = torch.randn(chance.randint(1, 5), inputs, *lengths)
    if axes == 2 and chance.random() < 0.5:
        layer, x = (it.to(memory_format=torch.channels_last) for it in (layer, x))
    learning = chance.choice(["both", "both", "both", "input", "weights"])
    return layer.requires_grad_(learning != "input"), x.requires_grad_(learning != "weights")


@pytest.mark.parametrize("seed", seeds(54))
def test_convolution(chance):
    check(*random_layer(chance, transposed=False))


@pytest.mark.parametrize("seed", seeds(18))
def test_transposed_convolution(chance):
    check(*random_layer(chance, transposed=True))


class Residual(nn.Sequential):
    def forward(self, x):
        return super().forward(x) + x, self[0](x)


@pytest.mark.parametrize("seed", seeds(9))
def test_planar_tensors_at_both_ends(chance):
    axes, width, taps = chance.choice([1, 1, 2]), chance.choice([4, 7, 16, 21, 35]), chance.choice([1, 3, 5])
    convolution = getattr(nn, f"Conv{axes}d")(width, width, taps, padding=taps // 2)
    pooled = nn.Sequential(convolution, getattr(nn, f"MaxPool{axes}d")(chance.choice([2, 3])))
    x = variable(chance.randint(1, 3), width, *[chance.randint(16, 150 // axes**2) for _ in range(axes)])
    check(chance.choice([pooled, Residual(convolution, nn.Tanh())]), x)


@pytest.mark.parametrize("seed", seeds(12))
def test_dense_layer(chance):
    inputs, outputs = (chance.choice([1, 2, 10, 33, 128, 300]) for _ in range(2))
    leading = [chance.randint(1, 15) for _ in range(chance.choice([0, 1, 1, 1, 2, 3]))]
    check(nn.Linear(inputs, outputs), variable(*leading, inputs))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(3, 5, (4, 3), padding="same", dilation=(1, 2)), (2, 3, 6, 7)),
        (nn.Conv2d(6, 9, (5, 4)), (3, 6, 5, 4)),
        (nn.Conv2d(6, 9, (5, 4)).to(memory_format=torch.channels_last), (3, 6, 5, 4)),
        (nn.Conv2d(1, 7, (3, 20), padding=(2, 0)), (3, 1, 9, 20)),
        (nn.Conv2d(3, 10, 8, 8), (2, 3, 17, 24)),
        (nn.Sequential(nn.ConstantPad1d((4, 0), 0), nn.Conv1d(4, 4, 3, dilation=2)), (2, 4, 11)),
        (nn.Sequential(nn.ConstantPad2d((1, 0, 0, 2), 0.5), nn.Conv2d(4, 4, 3)), (2, 4, 6, 5)),
    ],
    ids=["same", "whole image", "whole image channels-last", "whole width", "patches", "causal", "filled"],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolutions_that_are_rewritten(layer, shape):
    check(layer, variable(*shape))


@pytest.mark.parametrize("kernel", [(3,), (3, 1)])
def test_a_sum_in_chunks_keeps_to_its_own_image(kernel, monkeypatch):
    def in_chunks(problem):
        return dataclasses.replace(next(choice.whole(problem)), chunk=8)

    monkeypatch.setattr(node, "best_algorithm", in_chunks)
    layer = getattr(nn, f"Conv{len(kernel)}d")(16, 16, kernel)
    check(layer, variable(3, 16, *(9, 3)[: len(kernel)]))


class Gain(nn.Module):
    def __init__(self, *shape):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(shape))

    def forward(self, x):
        return x * self.gain


@pytest.mark.parametrize("seed", seeds(15))
def test_an_image_a_lane(chance, monkeypatch):
    monkeypatch.setattr(plan, "lanes_pay", lambda *_: True)
    axes, maps = (
        chance.choice([1, 2, 2]),
        [chance.choice([1, 3]), chance.choice([3, 6]), chance.choice([1, 7, 16])],
    )
    conv, pool = (getattr(nn, f"{name}{axes}d") for name in ("Conv", chance.choice(["MaxPool", "AvgPool"])))
    second = chance.choice([conv, conv, getattr(nn, f"ConvTranspose{axes}d")])
    model = nn.Sequential(
        getattr(nn, f"ConstantPad{axes}d")(chance.choice([0, 0, 2]), 0.5),
        *(
            conv(*maps[:2], chance.randint(2, 5), padding=chance.randint(0, 2)),
            Gain(maps[1], *[1] * axes),
            pool(2),
        ),
        *(
            second(*maps[1:], 3, chance.choice([1, 1, 2])),
            nn.Tanh(),
            chance.choice([nn.Flatten(), nn.Identity()]),
        ),
    )
    x = torch.randn(
        16 * chance.randint(1, 2), maps[0], *(chance.randint(26, 50) // axes for _ in range(axes))
    )
    with engine.profile() as stages:
        check(model, x.requires_grad_(chance.random() < 0.5))
    assert any("an image a lane" in label for label in stages)


class Sentence(nn.Module):
    def __init__(self, chance):
        super().__init__()
        width = chance.choice([5, 16, 37])
        self.words = nn.Embedding(chance.choice([7, 500]), width, padding_idx=chance.choice([None, 0, -1]))
        self.convs = nn.ModuleList(
            nn.Conv1d(
                width, chance.choice([3, 20]), taps, *(chance.choice([1, 1, 2]) + i for i in (0, -1, 0))
            )
            for taps in chance.sample([3, 4, 5], 2)
        )

    def forward(self, tokens):
        x = self.words(tokens).transpose(1, 2)
        first, second = (F.relu(conv(x)) for conv in self.convs)
        return torch.cat([first.max(2).values, F.max_pool1d(second, second.size(2)).squeeze(2)], 1)


@pytest.mark.parametrize("seed", seeds(9))
def test_maximum_over_time_of_embedded_words(chance):
    model = Sentence(chance)
    shape, kind = (chance.randint(1, 4), chance.randint(9, 30)), chance.choice([torch.int64, torch.int32])
    check(model, torch.randint(model.words.num_embeddings, shape, dtype=kind))


@pytest.mark.parametrize(("texts", "channels", "filters", "length"), [(2, 403, 259, 9), (258, 5, 3, 70)])
def test_maximum_over_time_of_more_than_a_block(isa, texts, channels, filters, length):
    model = nn.Sequential(nn.Conv1d(channels, filters, 2, padding=1), nn.ReLU(), nn.AdaptiveMaxPool1d(1))
    with engine.profile() as stages:
        check(model, variable(texts, channels, length))
    assert {"sumwindows", "spreadfilters"} <= {label.split()[-1] for label in stages}


@pytest.mark.parametrize("seed", seeds(12))
def test_maxima_of_packed_texts_are_those_of_each_alone(chance):
    """Some texts are empty, the first and the last among them. Rows after the last must not count."""
    channels, filters, end = chance.choice([1, 5, 37, 403]), chance.randint(1, 40), chance.randint(1, 150)
    bounds = [0, *sorted(chance.choices([0, end, *range(end)], k=chance.randint(0, 8))), end]
    x = torch.randn(1, end + chance.randint(0, 9), channels).mT
    banks = [torch.randn(filters, taps, channels).mT for taps in chance.sample(range(1, 6), 2)]
    if chance.random() < 0.5:
        banks = [bank.contiguous() for bank in banks]

    def together(x, *banks):
        return torch.cat([packed_maxima(x, bank, torch.tensor(bounds)) for bank in banks], 1)

    def alone(x, *banks):
        texts = [F.pad(x[..., start:stop], (5, 5)) for start, stop in pairwise(bounds)]
        return torch.cat([torch.cat([F.conv1d(t, bank).relu().amax(2) for bank in banks], 1) for t in texts])

    def on_engine(x, *banks):
        forward = traced(lambda x, bounds, *banks: torch.cat([packed_maxima(x, b, bounds) for b in banks], 1))
        return forward(x, torch.tensor(bounds), *banks)

    def observed(run, dtype):
        return observe(run, nn.Identity(), [it.detach().to(dtype).requires_grad_() for it in (x, *banks)])

    with engine.profile() as stages, guarded():
        ours = observed(on_engine, torch.float32)
    assert {"sumwindows", "spreadfilters"} <= {label.split()[-1] for label in stages}
    plain = observed(together, torch.float64)
    for name, exact in observed(alone, torch.float64).items():
        assert_close(ours[name], exact, 1e-4, name)
        assert_close(plain[name], exact, 1e-12, name)


@pytest.mark.parametrize("token", [-1, 7])
def test_a_token_outside_the_table_is_refused(token):
    run = torch.compile(nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 2)), backend="striate")
    with pytest.raises(IndexError, match="under 7"):
        run(torch.tensor([[1, token]]))
