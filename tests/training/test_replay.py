"""The replayed step, with a recorder on the CPU in the place of CUDA's."""

import pytest
import torch
from pretend_gpu import Graphs

from striate.training import loop, step
from striate.training.replay import Replayed


@pytest.fixture
def reviews():
    moods = {"good": "a fine warm film", "bad": "dull and slow and far too long for what little it says"}
    labels = [*moods] * 40
    return [f"{moods[label]} number {n}" + " really" * (n % 9) for n, label in enumerate(labels)], labels


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("images", {"model": "lenet5-learned"}),
        ("images", {"model": "small", "optimizer": "sgd"}),
        ("images", {"model": "resnet20", "optimizer": "muon", "class_weights": "balanced"}),
        ("texts", {"embeddings": "random", "dimension": 8, "maps": 4}),
    ],
)
def test_replayed_steps_give_the_weights_of_plain_ones(train, bars, reviews, monkeypatch, kind, options):
    recorder, data = Graphs(), bars() if kind == "images" else reviews

    def weights(wrap):
        def make_step(task, *rest):
            step.densify_tables(task.network)
            return wrap(step.make_step(task, *rest))

        monkeypatch.setattr(loop, "make_step", make_step)
        return train(data, batch_size=16, epochs=2 if kind == "images" else 4, **options).network.state_dict()

    replayed = weights(lambda plain: Replayed(plain, recorder))
    assert recorder.replays >= 2
    torch.testing.assert_close(replayed, weights(lambda plain: plain), rtol=1e-3, atol=1e-4)


def test_only_the_network_runs_in_bfloat16():
    layer, inputs = torch.nn.Linear(64, 8), torch.randn(4, 64)
    results = step.in_bfloat16(layer, "cpu")(inputs)
    assert results.dtype == torch.float32 and torch.equal(results, results.bfloat16().float())
    torch.testing.assert_close(results, layer(inputs), rtol=0, atol=0.03)
