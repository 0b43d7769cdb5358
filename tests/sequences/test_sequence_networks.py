"""The networks that tag, match and translate, against their papers' formulas."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from striate.engine import profile
from striate.engine.tracing import traced
from striate.models import TEXT_ARCHITECTURES, layer_table
from striate.models.collobert import SentenceNetwork, WindowNetwork
from striate.models.rctm import SentenceModel

NAMES = ["collobert-window", "collobert-sentence", "arc-i", "arc-ii", "rctm", "convs2s"]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def small(name):
    entry = TEXT_ARCHITECTURES[name]
    sizes = {"width": 16} if entry.task == "translate" else {"dimension": 16, "maps": 16}
    return entry, entry.build(20, 20, dropout=0, **sizes)


def padded_inputs(entry, lengths, width):
    """Each input has these lengths, but a pair's second text has them in reverse."""
    sides = [lengths] * 3 if entry.task == "tag" else [lengths, lengths[::-1]]
    return [
        torch.randint(1, 20, (len(n), width)) * (torch.arange(width) < torch.tensor(n)[:, None])
        for n in sides
    ]


@pytest.mark.parametrize("name", NAMES)
def test_padding_and_neighbours_change_nothing(name):
    entry, network = small(name)
    inputs = padded_inputs(entry, [1, 2, 3, 6, 7, 13, 70], 75)
    for row, together in enumerate(network.double()(*inputs)):
        alone = network(*(side[row][side[row] > 0][None] for side in inputs))[0]
        torch.testing.assert_close(together[: len(alone)], alone)


@pytest.mark.parametrize(
    ("name", "capture"),
    [*((name, traced) for name in NAMES), ("rctm", partial(torch.compile, backend="striate"))],
)
def test_the_engine_gives_the_gradients_of_float64(name, capture):
    entry, network = small(name)
    inputs = padded_inputs(entry, [3, 12, 7, 9], 12)
    learning = [weights for key, weights in network.named_parameters() if key != "transitions"]
    torch._dynamo.reset()
    with profile() as stages:
        scores = capture(network)(*inputs)
    assert stages
    upstream = torch.randn_like(scores)
    gradients = torch.autograd.grad(scores, learning, upstream)
    exact = network.double()(*inputs)
    expected = [exact, *torch.autograd.grad(exact, learning, upstream.double())]
    for got, wanted in zip([scores, *gradients], expected, strict=True):
        torch.testing.assert_close(got.to_dense().double(), wanted.to_dense(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_the_table_of_layers_lists_the_convolutions(name):
    assert any(layer.kind == "Conv1d" and layer.connections for layer in layer_table(name))


def test_the_window_network_is_an_mlp_on_five_words():
    network, inputs = WindowNetwork(20, 4, 6, 8).eval(), torch.randint(1, 20, (3, 1, 9))
    windows = F.pad(network.features(*inputs)[0], (2, 2)).unfold(1, 5, 1).transpose(0, 1).flatten(1)
    hidden = F.hardtanh(F.linear(windows, network.window.weight.flatten(1), network.window.bias))
    torch.testing.assert_close(network(*inputs)[0], network.output(hidden))


def test_the_sentence_network_equals_a_convolution_for_each_word():
    network, inputs = SentenceNetwork(20, 4, 6, 8).eval(), torch.randint(1, 20, (3, 1, 17))
    words = F.pad(network.features(*inputs), (1, 1))
    kernel = torch.cat([network.of_words.weight, network.of_distances.weight], 1)
    for word, scores in enumerate(network(*inputs)[0]):
        distances = (torch.arange(-1, 18) - word).clamp(-network.reach, network.reach) + network.reach
        joined = torch.cat([words, network.distances(distances).T[None]], 1)
        maxima = F.conv1d(joined, kernel, network.of_words.bias).amax(2)
        torch.testing.assert_close(scores, network.output(F.hardtanh(network.hidden(maxima)))[0])


@pytest.mark.parametrize("length", [1, 2, 4, 7, 11])
def test_the_sentence_model_is_narrow_convolutions_down_to_one_column(length):
    model, tokens = SentenceModel(20, 5), torch.randint(1, 20, (1, length))
    x, layers = model.words(tokens).transpose(1, 2), iter(model.layers)
    while x.shape[2] > 1:
        x = next(layers)(x).tanh()
    torch.testing.assert_close(model(tokens), x[:, :, 0])


@pytest.mark.parametrize("name", ["rctm", "convs2s"])
def test_a_decoder_hears_every_source_word_and_no_later_target_word(name):
    network, source, previous = small(name)[1].double(), torch.full((1, 9), 5), torch.full((1, 6), 5)
    before = network(source, previous)
    for place in range(9):
        assert not network(source.index_fill(1, torch.tensor(place), 6), previous)[0, 0].allclose(
            before[0, 0]
        )
    changed = network(source, previous.index_fill(1, torch.tensor(3), 6)).isclose(before).all(2)
    assert changed.tolist() == [[True] * 3 + [False] * 3]
