import math
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import striate.engine
from striate.data.batching import Ragged
from striate.models import TEXT_ARCHITECTURES, lookups
from striate.models.characters import CharacterNetwork
from striate.models.dcnn import DCNN
from striate.models.kim import SentenceNetwork
from striate.nn import Folding, KMaxPool1d, RowConv1d

TEXTS = st.lists(st.lists(st.integers(1, 29), max_size=20), min_size=1, max_size=4)


def scrambled(network):
    """With no weight left at zero, but for the padding's vector."""
    torch.manual_seed(0)
    for name, parameter in network.named_parameters():
        parameter.data[name in ("embedding.weight", "static.weight") :].normal_(0, 0.3)
    return network.eval()


def padded(texts, extra=0):
    longest = max(1, *map(len, texts)) + extra
    return torch.tensor([text + [0] * (longest - len(text)) for text in texts])


def small(name):
    return scrambled(
        {
            "kim": lambda: SentenceNetwork(30, 3, 8, maps=4),
            "multichannel": lambda: SentenceNetwork(30, 3, 8, (1, 7), 4, "tanh", static=True),
            "phrases": lambda: SentenceNetwork(30, 3, 8, (1, 3), maps=35, places=True),
            "unigrams": lambda: SentenceNetwork(30, 3, 8, (1,), maps=4, places=True),
            "dcnn": lambda: DCNN(30, 3, 8, layer_maps=(2, 3)),
            "dcnn-shallow": lambda: DCNN(30, 3, 8, (8,), (2,)),
            "one-hot": lambda: CharacterNetwork(30, 3, 123, maps=4, hidden=8),
            "embedded": lambda: CharacterNetwork(100, 3, 123, maps=4, hidden=8),
        }[name]()
    )


@pytest.mark.parametrize(
    "name", ["kim", "multichannel", "phrases", "dcnn", "dcnn-shallow", "one-hot", "embedded"]
)
@settings(max_examples=20)
@given(texts=TEXTS, extra=st.integers(0, 9))
def test_padding_and_neighbours_change_no_answer(name, texts, extra):
    network = small(name)
    alone = torch.cat([network(padded([text])) for text in texts])
    torch.testing.assert_close(network(padded(texts, extra)), alone)


@pytest.mark.parametrize("name", ["kim", "multichannel", "phrases"])
@settings(max_examples=20)
@given(batches=st.lists(TEXTS, min_size=1, max_size=3))
def test_looking_responses_up_gives_the_convolutions_scores(name, batches):
    network, batches = small(name), [padded(texts) for texts in batches]
    with mock.patch.object(lookups, "_TABLE_VALUES", 1):
        torch.testing.assert_close(network.look_up(batches), torch.cat([network(batch) for batch in batches]))


@pytest.mark.parametrize("name", ["kim", "multichannel", "phrases", "unigrams"])
@settings(max_examples=20)
@given(texts=TEXTS)
def test_packing_changes_no_answer(name, texts):
    network = small(name)
    tokens, bounds = Ragged.of(texts).packed(torch.arange(len(texts)))
    torch.testing.assert_close(network(tokens, bounds=bounds), network(padded(texts)))
    assert tokens.shape[1] <= max(8, 1.0625 * sum(map(len, texts)))


@settings(max_examples=20)
@given(texts=TEXTS)
def test_kim_against_the_papers_order_of_operations(texts):
    network, tokens = small("multichannel"), F.pad(padded(texts), (6, 7))
    features = []
    for conv, bias in zip(network.convs, network.bias.chunk(2), strict=True):
        responses = sum(
            F.conv1d(table(tokens).mT, conv.weight) for table in (network.embedding, network.static)
        )
        features.append((responses + bias[:, None]).tanh().amax(2))
    torch.testing.assert_close(network(padded(texts)), network.fc(torch.cat(features, 1)))


def test_a_vector_tells_its_tokens_place():
    network = SentenceNetwork(2, dimension=3, places=True)
    network.embedding.weight.data.zero_()
    network.places.data = torch.eye(3)
    assert network.embed(torch.tensor([[1, 1, 1, 1, 0]]))[0].T.tolist() == [
        [-0.75, -0.25, 0.25, 0.75, 0],
        [1, 0, 0, 0, 0],
        [0, 0, 0, 1, 0],
    ]


@settings(max_examples=20)
@given(text=st.lists(st.integers(1, 29), min_size=4, max_size=25, unique=True))
def test_dcnn_against_a_row_at_a_time(text):
    network = small("dcnn").double()
    maps = network.embedding.weight.detach().numpy()[text].T[:, None]  # rows, maps, length
    for stage, k in zip(network.stages, (max(4, math.ceil(len(text) / 2)), 4), strict=True):
        rows, inputs, _ = maps.shape
        filters = stage.conv.weight.detach().unflatten(0, (rows // 2, -1)).unflatten(2, (2, inputs)).numpy()
        folded = np.array(
            [
                [
                    sum(
                        np.correlate(maps[2 * pair + row, i], f[row, i], "full")
                        for row, i in np.ndindex(2, inputs)
                    )
                    for f in filters[pair]
                ]
                for pair in range(rows // 2)
            ]
        )
        pooled = np.take_along_axis(folded, np.sort(np.argsort(-folded)[..., :k]), 2)
        maps = np.tanh(pooled + stage.bias.detach().numpy().reshape(rows // 2, -1, 1))
    expected = network.fc(torch.from_numpy(maps).flatten())
    torch.testing.assert_close(network(torch.tensor([text]))[0], expected, atol=1e-3, rtol=0)


def test_k_max_keeps_the_order():
    assert KMaxPool1d(3)(torch.tensor([[[4.0, 9, 1, 7, 2, 8]]])).tolist() == [[[9, 7, 8]]]


def test_a_folding_convolution_is_the_two_layers():
    plain, folding, x = RowConv1d(4, 2, 3, 5), RowConv1d(4, 2, 3, 5, fold=True), torch.randn(2, 8, 6)
    folding.weight.data = plain.weight.view(2, 2, 3, 2, 5).transpose(1, 2).reshape(6, 4, 5)
    torch.testing.assert_close(folding(x), Folding(3)(plain(x)))


@pytest.mark.parametrize(("name", "count"), [("char-small", 11_339_780), ("char-large", 95_940_612)])
def test_the_character_networks_published_sizes(name, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in TEXT_ARCHITECTURES[name].build().parameters()) == count


def test_characters_are_read_last_first():
    network, seen = small("one-hot"), []
    network.layers.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
    network(torch.tensor([[2, 1, 5, 0]]))
    assert seen[0].T.nonzero().tolist() == [[0, 3], [2, 0]]


@pytest.mark.parametrize(("name", "heavy"), [("kim", {"conv1d", "max"}), ("dcnn", {"conv1d", "topk"})])
def test_the_engine_runs_them_and_agrees(name, heavy):
    torch._dynamo.reset()
    network, tokens = small(name), padded([list(range(1, 16)), [3, 4, 5, 6, 7]])
    calls = {(call.name.split()[-1], call.on_engine) for call in striate.engine.placement(network, tokens)}
    assert {call for call in calls if call[0] in heavy} == {(operation, True) for operation in heavy}
    upstream, results = torch.randn(2, 3), []
    for forward in (network, torch.compile(network, backend="striate")):
        scores = forward(tokens)
        gradients = torch.autograd.grad(scores, list(network.parameters()), upstream)
        results.append([scores, *(gradient.to_dense() for gradient in gradients)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
