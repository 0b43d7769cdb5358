import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from striate.training.optimizers import OPTIMIZERS
from striate.training.schedules import SCHEDULES
from striate.training.sdlm import SDLM


@pytest.mark.parametrize(
    "laid_out",
    [
        lambda weight: weight,
        lambda weight: weight.to(memory_format=torch.channels_last),
        lambda weight: weight.repeat(1, 2, 1, 1)[:, :3],
    ],
    ids=["contiguous", "channels-last", "sliced"],
)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("adam", torch.optim.AdamW),
        ("sgd", lambda groups: torch.optim.SGD(groups, momentum=0.9, nesterov=True)),
        ("sdlm", SDLM),
    ],
)
def test_steps_match_the_ordinary_optimiser(name, reference, laid_out):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(3, 5, 3), nn.Tanh(), nn.Flatten(), nn.Linear(20, 3))
    ours[0].weight.data = laid_out(ours[0].weight.data)
    theirs, inputs, labels = copy.deepcopy(ours), torch.randn(6, 3, 4, 4), torch.arange(6) % 3
    task = SimpleNamespace(
        network=ours,
        rate_scales={ours[0].weight: 0.5},
        sample_count=6,
        loss_name="cross-entropy",
        batches=lambda *_: iter([SimpleNamespace(inputs=[inputs])]),
    )
    decay = 0 if name == "sdlm" else 0.1
    optimizer = OPTIMIZERS[name](task, decay)
    optimizer.start_epoch(None)
    expected = reference(
        [
            {"params": [theirs[0].weight], "lr": 0.01, "weight_decay": decay},
            {"params": [theirs[3].weight], "lr": 0.02, "weight_decay": decay},
            {"params": [theirs[0].bias, theirs[3].bias], "lr": 0.02, "weight_decay": 0},
        ]
    )
    if name == "sdlm":
        expected.estimate_curvature(theirs, inputs)
    for _ in range(4):
        for network in (ours, theirs):
            nn.functional.cross_entropy(network(inputs), labels).backward()
        optimizer.step(0.02)
        expected.step()
        expected.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("inputs", "outputs"), [(8, 6), (1, 80)])
def test_muon_turns_kernels_along_the_polar_factor_and_keeps_their_norm(inputs, outputs, layout):
    torch.manual_seed(0)
    layer = nn.Conv2d(inputs, outputs, 3).to(memory_format=layout)
    before, gradient = copy.deepcopy(layer), torch.randn_like(layer.weight)
    gradient[0] *= 3
    layer.weight.grad, layer.bias.grad = gradient.clone(), torch.ones(outputs)
    OPTIMIZERS["muon"](SimpleNamespace(network=layer, rate_scales={}), 0.0).step(0.01)

    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    step, polar = (before.weight - layer.weight).flatten(), (left @ right).flatten()
    assert torch.cosine_similarity(step, polar, 0) > max(
        0.97, torch.cosine_similarity(step, gradient.flatten(), 0)
    )
    torch.testing.assert_close(layer.weight.norm(), before.weight.norm())
    torch.testing.assert_close(layer.bias, before.bias - 0.01 * 1.9)


def test_one_cycle_matches_pytorchs():
    optimizer = torch.optim.SGD([torch.zeros(1)])
    reference = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=1000)
    for step in range(999):
        assert SCHEDULES["one-cycle"](step / 1000) == pytest.approx(reference.get_last_lr()[0], abs=0.01)
        optimizer.step()
        reference.step()


def test_other_schedules():
    assert [SCHEDULES["linear"](done) for done in (0, 0.25, 1)] == pytest.approx([0.04, 0.75, 0])
    assert [SCHEDULES["steps"](done) for done in (0.1, 0.5, 0.8)] == pytest.approx([1, 0.1, 0.01])
    assert [SCHEDULES["cosine"](done) for done in (0, 0.5, 1)] == pytest.approx([0.04, 0.5, 0])
