import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from striate.data import augment


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def chance(count):
    return augment.Chance(seeded(), count, torch.arange(count))


def changed(images, names, chance):
    turns = augment.mirror_turns(chance.count, 0)[chance.rows, None]
    return augment.augmented(images[:, None], names.split(","), chance, turns)[:, 0]


@settings(max_examples=40)
@given(
    st.sampled_from(sorted(augment.AUGMENTATIONS)),
    st.integers(1, 3),
    st.sampled_from([1, 3]),
    st.integers(1, 30),
)
def test_shape_and_range_are_kept_and_the_seed_decides(name, count, channels, size):
    images = 255 * torch.rand(count, channels, size, size, generator=seeded())
    before = images.clone()
    result = changed(images, name, chance(count))
    assert result.shape == images.shape and result.min() >= 0 and result.max() <= 255.001
    assert torch.equal(images, before)
    assert torch.equal(result, changed(images, name, chance(count)))


@pytest.mark.parametrize("names", ["crop", "crop,flip"])
def test_crop_gives_every_window_of_the_padded_image(names):
    image = torch.randint(256, (3, 24, 24), generator=seeded()).float()
    padded = np.pad(image.byte(), ((0, 0), (2, 2), (2, 2)), "edge")
    windows = [padded[:, y : y + 24, x : x + 24] for y in range(5) for x in range(5)]
    windows += [window[..., ::-1] for window in windows if "flip" in names]
    crops = changed(image.expand(800, -1, -1, -1), names, chance(800))
    torch.testing.assert_close(crops, crops.round(), rtol=0, atol=0.01)
    assert {it.tobytes() for it in crops.round().byte().numpy()} == {it.tobytes() for it in windows}


def test_moves_taken_together_equal_one_after_the_other():
    y, x = torch.meshgrid(torch.arange(48.0), torch.arange(48.0), indexing="ij")
    images = in_turn = torch.stack([x, y]).expand(20, -1, -1, -1)  # which interpolation does not blur
    draws = chance(20)
    for name in ("flip", "zoom", "crop", "distort"):
        in_turn = changed(in_turn, name, draws)
    together = changed(images, "zoom,flip,crop,distort", chance(20))
    torch.testing.assert_close(together[..., 16:32, 16:32], in_turn[..., 16:32, 16:32], rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", augment.AUGMENTATIONS)
def test_batches_taken_together_do_not_mix(name):
    images = 255 * torch.rand(4, 2, 3, 24, 24, generator=seeded())
    alone = torch.stack([changed(batch, name, chance(4)) for batch in images.unbind(1)], 1)
    turns = augment.mirror_turns(4, 0)[:, None].expand(-1, 2)
    torch.testing.assert_close(augment.augmented(images, [name], chance(4), turns), alone)


def test_training_shows_each_image_mirrored_in_every_other_epoch(train):
    images, seen = np.zeros((40, 8, 8), np.uint8), {}
    images[:, :, 0] = 100 + np.arange(40)[:, None]

    def watch(module, inputs):
        for left, right in inputs[0][:, 0, 0, ::7].tolist() if module.training else ():
            seen.setdefault(max(left, right), []).append(right > left)

    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    network.register_forward_pre_hook(watch)
    train((images, np.arange(40) % 2), network, augment="flip", epochs=3, batch_size=4)
    assert len(seen) == 36
    assert {tuple(turns) for turns in seen.values()} == {(True, False, True), (False, True, False)}


@pytest.mark.parametrize("name", sorted(augment.AUGMENTATIONS))
def test_each_image_changes_in_its_own_way_and_only_flip_mirrors(name):
    ramp = torch.linspace(0, 255, 28)
    images = changed(ramp.expand(200, 1, 28, 28), name, chance(200))
    mirrored = (images[..., :14].sum((1, 2, 3)) > images[..., 14:].sum((1, 2, 3))).float().mean()
    assert mirrored == (pytest.approx(0.5, abs=0.1) if name == "flip" else 0)
    assert len(images.unique(dim=0)) > 1


@pytest.mark.parametrize("name", sorted(augment.AUGMENTATIONS))
def test_an_image_changes_alike_in_a_whole_batch_and_in_a_share(name):
    images, rows = 255 * torch.rand(7, 3, 24, 24, generator=seeded()), torch.tensor([2, 3, 6])
    share = changed(images[rows], name, augment.Chance(seeded(), 7, rows))
    whole = changed(images, name, chance(7))
    torch.testing.assert_close(share, whole[rows], rtol=0, atol=0.01)  # of 255: positions round differently


@pytest.mark.parametrize("name", sorted(augment.AUGMENTATIONS))
def test_the_work_stays_on_the_device_of_the_images(name):
    images = torch.empty(4, 3, 24, 24, device="meta")
    assert changed(images, name, augment.Chance(seeded(), 4, torch.arange(4))).is_meta
