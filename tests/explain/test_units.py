"""What single units see: filters, receptive fields, patches, phrases, and the deconvnet."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import squareform
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.manifold._t_sne import _joint_probabilities
from torch import nn

from striate import explain, models
from striate.explain.neighbour_maps import _affinities
from striate.models import TEXT_ARCHITECTURES


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(2, 4), st.integers(1, 2), st.integers(0, 1), st.booleans()),
        min_size=1,
        max_size=3,
    )
)
def test_the_receptive_field_is_what_the_arithmetic_gives(geometry):
    layers, size, stride, start = [], 1, 1, 0
    for kernel, step, padding, pools in geometry:
        layers += [
            nn.MaxPool2d(kernel, step, padding) if pools else nn.Conv2d(2, 2, kernel, step, padding),
            nn.ReLU(True),
        ]
        size, start, stride = size + (kernel - 1) * stride, start - padding * stride, stride * step
    spans = explain.receptive_field(nn.Sequential(*layers), torch.rand(1, 2, 50, 61), layers[-1])
    for found, length in zip(spans, (50, 61), strict=True):
        starts = start + stride * torch.arange(len(found))
        assert found.tolist() == torch.stack([starts, starts + size], 1).clamp(0, length).tolist()


def test_the_fields_of_resnet_have_their_known_sizes():
    model, image = models.build("resnet18"), torch.zeros(1, 3, 128, 128)
    for layer, size in {"layer1": 43, "layer2": 99}.items():
        rows, _ = explain.receptive_field(model, image, layer)
        assert (rows[:, 1] - rows[:, 0]).max() == size


def test_a_patch_is_all_that_the_response_depends_on():
    torch.manual_seed(0)
    model, images = models.build("small").eval(), torch.rand(20, 1, 28, 28)
    maps = explain.feature_maps(model, images, "conv2")
    found = explain.strongest_patches(model, iter(images.split(7)), "conv2", count=3)
    for channel in maps.amax((0, 2, 3)).topk(5).indices.tolist():
        peaks = maps[:, channel].amax((1, 2)).topk(3)
        assert [patch.sample for patch in found[channel]] == peaks.indices.tolist()
        sample, response, rows, columns = found[channel][0]
        assert rows.stop - rows.start <= 8
        other = torch.rand(1, 1, 28, 28)
        other[0, :, rows, columns] = images[sample, :, rows, columns]
        again = explain.feature_maps(model, other, "conv2")[0, channel]
        assert again.flatten()[maps[sample, channel].argmax()] == pytest.approx(response, rel=1e-4)


def test_the_deconvnet_unpools_rectifies_and_transposes():
    torch.manual_seed(0)
    first, second, image = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 5, 3), torch.randn(1, 3, 16, 16)
    model = nn.Sequential(first, nn.ReLU(True), nn.MaxPool2d(2), second, nn.ReLU(True))
    with torch.no_grad():
        pooled, switches = F.max_pool2d(first(image).relu(), 2, return_indices=True)
        maps = second(pooled).relu()
        signal = maps * (maps == maps[0, 2].max())
        signal = F.max_unpool2d(F.conv_transpose2d(signal, second.weight), switches, 2)
        expected = F.conv_transpose2d(signal.relu(), first.weight)
    assert expected.any()
    torch.testing.assert_close(explain.deconvnet(model, image, "4", 2), expected)


@pytest.mark.parametrize("name", ["small", "lenet5", "mlp"])
def test_a_filter_is_the_gradient_of_its_unit(name):
    model, image = models.build(name, 1, 32), torch.rand(1, 1, 32, 32, requires_grad=True)
    first = next(layer for layer in model.modules() if list(layer.parameters(recurse=False)))
    kernel = explain.filters(model, image.detach())[1]
    unit = first(image.flatten(1))[0, 1] if name == "mlp" else first(image)[0, 1, 5, 5]
    (gradient,) = torch.autograd.grad(unit, image)
    torch.testing.assert_close(gradient[gradient != 0], kernel.flatten())


def test_combinations_are_each_outputs_shares():
    (shares,) = explain.combinations(models.build("lenet5-learned")).values()
    torch.testing.assert_close(shares.sum(1), torch.ones(16))
    assert shares.shape == (16, 6)


def test_hidden_features_are_what_the_classifier_reads():
    model, images = models.build("small").eval(), torch.rand(3, 1, 28, 28)
    torch.testing.assert_close(model.fc(explain.hidden_features(model, images)), model(images))


def test_the_map_keeps_neighbours_together_as_well_as_scikit_learns(monkeypatch):
    features = torch.tensor(load_digits().data[:200])
    exact = explain.tsne(features, steps=250)
    monkeypatch.setattr("striate.explain.neighbour_maps._MOST_EXACT", 0)
    assert trustworthiness(features, exact) > trustworthiness(features, explain.tsne(features)) - 0.003 > 0.97
    assert exact.min() > -1e-6 and exact.max() < 1 + 1e-6


@pytest.mark.parametrize("scale", [1e-2, 1, 1e2])
def test_the_maps_affinities_are_scikit_learns(scale):
    features = scale * torch.randn(91, 5, generator=torch.Generator().manual_seed(0))
    expected = squareform(_joint_probabilities(torch.cdist(features, features).square().numpy(), 30, 0))
    torch.testing.assert_close(_affinities(features).double(), torch.tensor(expected), rtol=0.01, atol=1e-6)


@pytest.mark.parametrize(
    "features",
    [torch.rand(1, 5), torch.rand(3, 1), torch.ones(9, 4), torch.rand(6, 1), torch.eye(2).repeat(99, 1)],
)
def test_few_or_equal_samples_get_a_map(features):
    points = explain.tsne(features)
    assert points.shape == (len(features), 2) and points.isfinite().all()


class Bag(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.tensor(weights))

    def forward(self, tokens):
        return self.table(tokens).sum(1)


def test_in_a_bag_of_words_each_word_counts_its_own_weight():
    model, tokens = Bag([[0.0, 0], [3, 1], [0, 1], [1, 1]]), torch.tensor([1, 2, 3, 1])
    assert explain.deciding_words(model, tokens).tolist() == [2, -1, 0, 2]
    assert explain.deciding_words(model, tokens, 1, words=[[0, 3], [1]], measure="score").tolist() == [2, 1]


def test_looking_words_up_gives_the_falls_that_whole_passes_give():
    torch.manual_seed(0)
    model, tokens = TEXT_ARCHITECTURES["kim"].build(30, 3, dimension=8, maps=5), torch.randint(1, 30, (9,))
    nn.init.normal_(model.fc.weight)
    expected = explain.deciding_words(nn.Sequential(model), tokens)
    assert expected.any()
    torch.testing.assert_close(explain.deciding_words(model, tokens), expected)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("kim", {"dimension": 8, "maps": 3}), ("char-small", {"maps": 3, "hidden": 4, "frames": 123})],
)
def test_a_phrase_is_the_tokens_that_gave_the_response(name, sizes):
    torch.manual_seed(0)
    model, texts = TEXT_ARCHITECTURES[name].build(30, 2, **sizes), torch.randint(2, 30, (12, 20))
    texts[::2, 11:] = 0
    found = explain.strongest_phrases(model, texts, count=2)
    assert len(found) == (3 if name == "kim" else 1)
    for layer, filters in found.items():
        for number, phrases in enumerate(filters):
            sample, response, places = phrases[0]
            assert response == pytest.approx(
                explain.feature_maps(model, texts, layer)[:, number].max().item()
            )
            other = torch.where(texts[sample] > 0, 2, 0)
            other[places] = texts[sample, places]
            responses = explain.feature_maps(model, other[None], layer)[0, number]
            assert (responses - response).abs().min() < 1e-5
