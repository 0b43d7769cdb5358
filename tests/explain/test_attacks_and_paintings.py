import pytest
import torch
from scipy.optimize import lsq_linear
from torch import nn

from striate import StriateError, explain, models
from striate.explain.lbfgs import minimise


def linear(side=16, classes=2, scale=1.0):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(side * side, classes, bias=False))
    nn.init.normal_(model[1].weight, 0, scale)
    model[1].weight.data -= model[1].weight.data.mean(1, keepdim=True)
    return model


def greys(count, side=16):
    return torch.randint(90, 166, (count, 1, side, side), generator=torch.Generator().manual_seed(1)) / 255


def margins(model, images):
    """How far ahead the answer of a model with two classes is, and the direction that changes it."""
    direction = model[1].weight.detach().diff(dim=0)[0]
    return (images.flatten(1) @ direction).abs(), direction


def is_8_bit(images):
    return images.equal((images * 255).round().clamp(0, 255) / 255)


def test_lbfgs_finds_scipys_minimum_of_each_problem_in_its_box():
    torch.manual_seed(0)
    matrices, wanted = torch.randn(6, 30, 10, dtype=torch.float64), 5 * torch.randn(6, 30, 1)

    def objective(points):
        errors = matrices @ points[..., None] - wanted
        return errors.square().sum((1, 2)) / 2, (matrices.mT @ errors)[..., 0]

    found = minimise(objective, matrices.new_zeros(6, 10), torch.tensor(-0.5), torch.tensor(1.0), 40)
    for point, matrix, values in zip(found, matrices.numpy(), wanted.numpy(), strict=True):
        assert point.tolist() == pytest.approx(lsq_linear(matrix, values[:, 0], (-0.5, 1)).x, abs=1e-3)
    assert found.eq(-0.5).any() and found.eq(1).any()


def test_the_smallest_perturbation_of_a_linear_model_is_the_distance_to_its_plane():
    model, images = linear(), greys(8)
    found = explain.smallest_perturbation(model, images)
    margin, direction = margins(model, images)
    least = margin / direction.norm() / 16
    assert found.fooled.all() and is_8_bit(found.images)
    assert (model(found.images).argmax(1) != model(images).argmax(1)).all()
    assert (least <= found.distortion).all() and (found.distortion < 1.1 * least + 0.3 / 255).all()


def test_the_smallest_perturbation_reaches_a_chosen_class_from_the_edge_of_the_box():
    model, images = linear(classes=6), greys(3).round()
    targets = model(images).argmin(1)
    found = explain.smallest_perturbation(model, images, targets)
    assert model(found.images).argmax(1).equal(targets) and is_8_bit(found.images)


@pytest.mark.parametrize("attack", [explain.smallest_perturbation, explain.fgsm, explain.pgd])
def test_a_model_that_cannot_be_fooled_is_not_said_to_be(attack):
    model, images = nn.Sequential(nn.Flatten(), nn.Linear(256, 2)), greys(2)
    nn.init.zeros_(model[1].weight)
    found = attack(model, images)
    assert not found.fooled.any() and found.images.equal(images) and not found.distortion.any()


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("scale", [1, 1000])  # at which the softmax has rounded to 1
def test_the_curve_of_a_linear_model_is_the_exact_one(steps, scale):
    model, images = linear(scale=scale), greys(50)
    curve, examples = explain.robustness(model, images, levels=(1, 2, 4), steps=steps)
    margin, direction = margins(model, images)
    exact = {
        n: (margin + 0.02 > n / 255 * direction.abs().sum()).double().mean().item() for n in (0, 1, 2, 4)
    }
    assert curve == exact and 0 < curve[2] < curve[1] < 1
    assert is_8_bit(examples.images) and (examples.images - images).abs().max() < 4.01 / 255


@pytest.mark.parametrize("method", ["ascent", "pixels", "patterns"])
def test_fooling_images_have_the_confidence_that_is_claimed(method):
    model = linear(8, 4, scale=2)
    found = explain.fooling_images(model, (1, 8, 8), method=method)
    torch.testing.assert_close(model(found.images).softmax(1).diag(), found.confidence)
    assert found.confidence.min() > 0.99 and is_8_bit(found.images)


def painter():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(True), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3), nn.ReLU(True)
    )


def test_a_dream_excites_its_channel_and_repeats():
    model, image = painter(), torch.rand(3, 70, 90) / 2 + 0.25
    dreams = torch.stack([explain.dream(model, image, "3", channel, steps=5) for channel in (0, 1, 1)])
    before, first, second, _ = explain.feature_maps(model, torch.cat([image[None], dreams]), "3").mean((2, 3))
    assert first[0] > max(before[0], second[0]) and second[1] > max(before[1], first[1])
    assert dreams[1].equal(dreams[2]) and dreams.min() >= 0 and dreams.max() <= 1


def test_stylizing_takes_one_pictures_texture_and_keeps_the_others_arrangement():
    content, style = torch.full((3, 48, 48), 0.3), torch.full((3, 40, 56), 0.3)
    content[:, :24], style[:, :, ::4] = 0.7, 0.9
    for stripes, across, along in ((style, 2, 1), (style.mT, 1, 2)):
        result = explain.stylize(painter(), content, stripes, steps=40)
        assert result.diff(dim=across).abs().mean() > 1.3 * result.diff(dim=along).abs().mean()
        assert result[:, :24].mean() > result[:, 24:].mean() + 0.02


def test_the_engine_dreams_as_pytorch_does():
    from striate.engine import profile

    model, image = painter(), torch.rand(3, 24, 24)
    with profile() as seconds:
        dreamt = explain.dream(model, image, "3", steps=2, engine="striate")
    assert seconds
    torch.testing.assert_close(dreamt, explain.dream(model, image, "3", steps=2), atol=1e-3, rtol=0)


def test_a_traced_network_is_attacked_and_paints_as_in_pytorch():
    from striate.engine import profile

    torch.manual_seed(0)
    model = explain.Normalised(models.build("small", 1, 12, 3), [0.5], [0.01], traceable=True)
    jobs = [
        lambda engine: explain.robustness(model, greys(3, 12), steps=2, engine=engine)[1].distortion,
        lambda engine: explain.stylize(model, *greys(2, 32), steps=2, example=greys(1, 12), engine=engine),
    ]
    for job in jobs:
        with profile() as seconds:
            result = job("striate")
        assert seconds and result.any()
        torch.testing.assert_close(result, job("torch"), atol=2e-3, rtol=0)


def test_pixels_that_are_already_scaled_are_refused():
    with pytest.raises(StriateError, match="Normalised"):
        explain.pgd(linear(), greys(1) - 0.5)


def test_a_network_of_one_size_paints_others_given_an_example():
    model, image = (
        nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(72, 2)),
        greys(1, 24)[0],
    )
    with pytest.raises(StriateError, match=r"fails on inputs of shape \(1, 24, 24\)"):
        explain.dream(model, image, "1", steps=1)
    assert explain.dream(model, image, "1", steps=1, example=greys(1, 8)).shape == image.shape
