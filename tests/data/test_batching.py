import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from striate.data.batching import COARSE, FINE, Ragged, even_batches, shuffled_batches


def skewed_lengths(count):
    return torch.empty(count).log_normal_(2.8, 0.5, generator=torch.Generator().manual_seed(0)).long()


@pytest.mark.parametrize("draw", [even_batches, shuffled_batches])
@given(lengths=st.lists(st.integers(0, 30), min_size=8, max_size=60), size=st.integers(1, 8))
def test_an_epoch_has_every_sample_and_repeats_only_to_fill_a_batch(draw, lengths, size):
    batches = torch.stack([*draw(torch.tensor(lengths), size, torch.Generator().manual_seed(0))])
    assert batches.shape == (-(-len(lengths) // size), size)
    assert batches.unique().tolist() == [*range(len(lengths))]


def test_even_batches_vary_in_their_samples_but_little_in_length():
    lengths = skewed_lengths(6400)
    first, second = (even_batches(lengths, 64, torch.Generator().manual_seed(seed)) for seed in (0, 1))
    by_chance = lengths.view(-1, 64).sum(1).float().std()
    assert lengths[first].sum(1).float().std() < by_chance / 4
    assert torch.isin(second, first[0]).sum(1).max() < 8


@pytest.mark.parametrize(("steps", "most"), [(None, 0.03), (FINE, 0.06), (COARSE, 0.2)])
def test_batches_by_length_hold_little_padding(steps, most):
    texts = Ragged.of([[1] * length for length in skewed_lengths(6400).tolist()])
    batches = shuffled_batches(texts.lengths, 32, torch.Generator().manual_seed(0))
    cells = torch.cat([texts.padded(batch, steps).flatten() for batch in batches])
    assert (cells == 0).float().mean() < most
