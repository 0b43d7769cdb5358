"""The CRF and the beam search, against enumeration of every path."""

import math
from itertools import pairwise, product

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from striate.models.convs2s import ConvS2S
from striate.models.rctm import RCTM
from striate.nn.beams import Step, beam_search
from striate.nn.chains import path_loss, viterbi
from striate.nn.decoding import END, PAD, START, text_losses


def path_scores(scores, transitions):
    edge = scores.shape[1]
    return {
        path: sum(scores[t, tag] for t, tag in enumerate(path))
        + sum(transitions[move] for move in pairwise((edge, *path, edge)))
        for path in product(range(edge), repeat=len(scores))
    }


@settings(max_examples=25)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 3), st.sampled_from([1, 100]))
def test_loss_gradients_and_best_path_equal_enumeration(lengths, tags, scale):
    torch.manual_seed(sum(lengths))
    scores = (scale * torch.randn(len(lengths), 5, tags, dtype=torch.float64)).requires_grad_()
    transitions = (scale * torch.randn(tags + 1, tags + 1, dtype=torch.float64)).requires_grad_()
    gold, present = torch.randint(tags, scores.shape[:2]), torch.arange(5) < torch.tensor(lengths)[:, None]

    losses, best, expected = (
        path_loss(scores, transitions, gold, present),
        viterbi(scores, transitions, present),
        [],
    )
    for row, length in enumerate(lengths):
        paths = path_scores(scores[row, :length], transitions)
        assert paths[tuple(best[row, :length].tolist())].item() == pytest.approx(max(paths.values()).item())
        expected.append(
            torch.stack([*paths.values()]).logsumexp(0) - paths[tuple(gold[row, :length].tolist())]
        )
    torch.testing.assert_close(losses, torch.stack(expected))
    upstream = torch.randn_like(losses)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(each, (scores, transitions), upstream)
            for each in (losses, torch.stack(expected))
        )
    )


def test_a_barred_transition_is_never_taken():
    scores = torch.tensor([[[0.0, 9], [0, 8], [0, 9]]])
    transitions = torch.zeros(3, 3)
    transitions[1, 1] = -math.inf
    assert viterbi(scores, transitions, torch.ones(1, 3, dtype=torch.bool)).tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_of_a_text_is_pytorchs_cross_entropy(smoothing):
    torch.manual_seed(0)
    scores = torch.randn(3, 4, 6, dtype=torch.float64, requires_grad=True)
    target, upstream = (
        torch.tensor([[3, 5, 5, END], [4, END, PAD, PAD], [END, PAD, PAD, PAD]]),
        torch.randn(3).double(),
    )
    each = F.cross_entropy(scores.mT, target, ignore_index=PAD, reduction="none", label_smoothing=smoothing)
    both = text_losses(scores, target, smoothing), each.sum(1)
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(losses, scores, upstream) for losses in both))


@pytest.fixture(params=[ConvS2S, RCTM])
def translator(request):
    """Random and opinionated, with three words to choose from."""
    torch.manual_seed(1)
    network = request.param(12, 6, width=8).double().eval()
    for weights in network.parameters():
        weights.data.normal_(0, 0.7)
    return network.requires_grad_(False)


SOURCES = torch.tensor([[3, 4, 5, 6, 7, 8, 9, END], [7, END, 0, 0, 0, 0, 0, 0], [9, 9, 4, END, 0, 0, 0, 0]])


def mean_log_probability(network, source, words):
    scores = network(source[source > 0][None], torch.tensor([[START, *words]]))[0].log_softmax(1)
    return scores[range(len(scores)), [*words, END]].mean().item()


def test_decoding_token_by_token_equals_one_pass(translator):
    previous = torch.randint(3, 6, (6, 7))  # two rows for each sentence
    memory, state, steps = translator.encode(SOURCES), (), []
    for position in range(7):
        scores, state = translator.decode(memory, previous[:, position, None], state, position)
        steps.append(scores)
    torch.testing.assert_close(torch.cat(steps, 1), translator(SOURCES.repeat_interleave(2, 0), previous))


def test_a_beam_that_holds_everything_finds_the_best_translation(translator):
    limits = [3, 2, 3]
    found = beam_search(translator, SOURCES, torch.tensor(limits), width=120)
    for source, limit, words in zip(SOURCES, limits, found, strict=True):
        every = [list(words) for length in range(limit + 1) for words in product((3, 4, 5), repeat=length)]
        assert words == max(every, key=lambda words: mean_log_probability(translator, source, words))


def test_a_beam_of_one_takes_the_likeliest_token_each_time(translator):
    for source, words in zip(SOURCES, beam_search(translator, SOURCES, torch.full((3,), 6), 1), strict=True):
        likeliest = translator(source[None], torch.tensor([[START, *words]]))[0, :, END:].argmax(1) + END
        assert likeliest.tolist()[:6] == [*words, END][:6]


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_search_does_not_depend_on_its_batch(translator, width):
    sources = torch.randint(3, 12, (12, 8)) * (torch.arange(8) < torch.randint(1, 9, (12, 1)))
    limits = torch.randint(1, 9, (12,))
    alone = [
        beam_search(translator, row[row > 0][None], limit[None], width)[0]
        for row, limit in zip(sources, limits, strict=True)
    ]
    assert beam_search(translator, sources, limits, width) == alone
    assert beam_search(translator, sources, limits, width, Step(translator)) == alone
    assert len(set(map(tuple, alone))) > 2
