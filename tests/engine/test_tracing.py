"""Striate's own networks reach the engine by tracing, without Dynamo."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import striate.engine
from striate import models
from striate.engine import tracing
from striate.nn import AuxiliaryHead

LIKE_ANOTHER = {"airbench-wide", "vgg16", "vgg19", "highway32", "char-large"} | {
    f"resnet{n}" for n in (32, 34, 44, 56, 110)
}


def specimen(name):
    entry = models.CATALOGUE[name]
    if isinstance(entry, models.Architecture):
        size = max(entry.min_size, 32)
        return models.build(name, entry.channels, size, 3), [torch.randn(2, entry.channels, size, size)]
    return entry.build(), [part[torch.arange(2) % len(part)] for part in entry.example()]


def shuffled(tensor):
    return tensor.flatten()[torch.randperm(tensor.numel())].view(tensor.shape)


@pytest.mark.parametrize("name", sorted(models.CATALOGUE.keys() - LIKE_ANOTHER))
def test_a_trace_repeats_the_network_on_other_data_and_changes_nothing_by_itself(name, monkeypatch):
    monkeypatch.setattr(tracing, "rewrite", lambda module: None)
    network, inputs = specimen(name)
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.01)
    twin = copy.deepcopy(network)
    pair = [(network, tracing.traced(network)), (twin, twin)]
    for training in (True, False, True):
        inputs, results = [shuffled(part) for part in inputs], []
        for module, forward in pair:
            torch.manual_seed(1)
            module.train(training)
            with torch.no_grad():
                results.append([*tree_leaves(forward(*inputs)), *module.buffers()])
        torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


def test_the_engine_gives_float64s_gradients_also_for_results_that_a_layer_keeps():
    head = AuxiliaryHead(nn.Sequential(nn.Flatten(), nn.Linear(8 * 36, 3)))
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), head, nn.Conv2d(8, 4, 3)
    network = nn.Sequential(*layers)
    exact, forward = copy.deepcopy(network).double(), tracing.traced(network)
    for count in (4, 3, 4):
        images = torch.randn(count, 3, 8, 8)
        with striate.engine.profile() as stages:
            (forward(images).sin().sum() + head.take_scores().cos().sum()).backward()
        (exact(images.double()).sin().sum() + exact[3].take_scores().cos().sum()).backward()
        assert any(label.startswith("backward") for label in stages)
    ours, theirs = ([*(it.grad for it in net.parameters()), *net.buffers()] for net in (network, exact))
    torch.testing.assert_close(ours, theirs, check_dtype=False, rtol=1e-4, atol=1e-4)


def test_operators_keep_their_operands_in_order():
    class Arithmetic(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            y[:, 0] = 3
            return (1 - y) * 2 / (2 + y**2), 2 / (y.T.abs() + 1), 2 ** -y[:, 1:], 7 // (y * y + 1)

    network, x = Arithmetic(4, 5), torch.randn(3, 4)
    torch.testing.assert_close(tracing.traced(network)(x), network(x))


def test_counts_stay_integers():
    class MaskedMean(nn.Linear):
        def forward(self, x):
            present = x > 0
            return super().forward(x * present) / present.sum(1, keepdim=True), present * present + 1

    network, x = MaskedMean(4, 5), torch.rand(3, 4) - torch.eye(3, 4)
    torch.testing.assert_close(tracing.traced(network)(x), network(x))


def test_a_network_that_reads_values_is_refused():
    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x) if x.sum() > 0 else x

    with pytest.raises(TypeError, match="cannot be traced"):
        tracing.traced(Branching(2, 2))(torch.ones(1, 2))


def test_training_on_the_engine_does_not_import_dynamo_or_sympy():
    program = """
import sys, numpy as np, striate
images = np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)
striate.train((images, np.arange(20) % 2), "mlp", epochs=1, device="cpu", verbose=False)
assert "striate.engine.tracing" in sys.modules and not {"torch._dynamo", "sympy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
