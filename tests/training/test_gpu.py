"""Training on a CUDA device where there is one, and on a stand-in everywhere."""

import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from pretend_gpu import pretend_gpu

import striate
from striate import models
from striate.training import step

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=[pytest.param(nullcontext, id="cuda", marks=needs_cuda), pretend_gpu])
def graphs(request, monkeypatch):
    """Counts the graphs that training has captured."""
    steps, replayed = [], step.Replayed
    monkeypatch.setattr(step, "Replayed", lambda *given: steps.append(replayed(*given)) or steps[-1])
    with request.param():
        yield lambda: sum(len(it._captured) for it in steps)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: there.sum(0, keepdim=True).numpy(),
        lambda there: torch.ones(3)[there.long()],
        lambda there: torch.nn.Linear(3, 3)(there),
        lambda there: torch.zeros_like(there).normal_(generator=torch.Generator()),
    ],
)
def test_the_stand_in_objects_where_a_gpu_would(mistake):
    with pretend_gpu(), pytest.raises(AssertionError):
        mistake(torch.ones(3).to("cuda"))


@pytest.mark.parametrize("work", [lambda there: there.sum().item(), lambda there: torch.ones(3).to(there)])
def test_the_stand_in_objects_to_what_a_graph_cannot_hold(work):
    with pretend_gpu() as graphs, pytest.raises(AssertionError):
        graphs.capture(lambda: work(torch.ones(3, device="cuda")))


@needs_cuda
@pytest.mark.parametrize("model", ["lenet5", "small", "resnet20", "airbench"])
def test_images_are_learned(train, bars, model):
    trained = train(bars((200, 200, 200)), model, epochs=10, augment="crop,distort,colour")
    assert next(trained.network.parameters()).is_cuda
    assert trained.evaluate(bars(seed=1))["accuracy"] > 0.9


def test_texts_are_learned_from_a_graph_for_each_length(train, graphs):
    labels = ["good", "bad"] * 100
    texts = [f"a {label} film {n}" + " indeed" * (n % 9) for n, label in enumerate(labels)]
    options = {"embeddings": "random", "dimension": 16, "maps": 8, "epochs": 4, "lr": 0.02, "batch_size": 16}
    assert train((texts, labels), **options).results["accuracy"] > 0.9
    assert graphs() > 1


def data_for(task, bars, folder, monkeypatch):
    words = [[f"w{n}", "and", f"w{n // 3}"] for n in range(12)]
    texts, labels = [" ".join(it) for it in words], ["yes", "no"] * 6
    if task == "generate":
        monkeypatch.setattr(sys, "argv", ["", str(folder), "--chairs=2", "--size=16"])
        runpy.run_path(str(Path(__file__).parents[2] / "examples/render_chairs.py"), run_name="__main__")
    elif task == "go":
        folder.mkdir()
        for x in "bcd":
            (folder / f"{x}.sgf").write_text(f"(;SZ[9]KM[7]RE[B+R];B[e{x}];W[{x}a];B[gg];W[hc])")
    return {
        "classify-images": bars((6, 6)),
        "classify-text": (texts, labels),
        "tag": (words, [["B-NP", "O", "B-NP"]] * 12),
        "match": (list(zip(texts, texts[::-1], strict=True)), labels),
        "translate": (texts, texts[::-1]),
    }.get(task, folder)


SMALL = {"embeddings": "random", "dimension": 8}
OPTIONS = {
    "small": {"augment": "crop,distort,colour,erase", "class_weights": "balanced"},
    "kim-multichannel": SMALL,
    "dcnn": SMALL,
    "char-small": {"maps": 8},
    "collobert-window": SMALL,
    "collobert-sentence": SMALL | {"loss": "word"},
    "arc-i": SMALL | {"loss": "ranking"},
    "arc-ii": SMALL,
    "rctm": {"dimension": 8},
    "convs2s": {"dimension": 8},
    "generator": {"maps": 8, "batch_size": 16},
    "go": {"maps": 8},
}


@pytest.mark.parametrize("model", OPTIONS)
def test_every_task_replays_its_steps(train, bars, graphs, model, tmp_path, monkeypatch):
    data = data_for(models.CATALOGUE[model].task, bars, tmp_path / "data", monkeypatch)
    trained = train(data, model, tmp_path / "run", **{"batch_size": 2, "report": "full"} | OPTIONS[model])
    assert graphs() and next(trained.network.parameters()).is_cuda
    stored = striate.load(tmp_path / "run", device="cpu").network.state_dict()
    assert all(torch.equal(stored[name], it.cpu()) for name, it in trained.network.state_dict().items())


def test_replayed_steps_follow_plain_ones(train, bars, graphs, monkeypatch):
    replayed = train(bars(), "mlp", epochs=4, optimizer="sgd")
    assert graphs()
    monkeypatch.setattr(step, "Replayed", lambda plain, graphs: plain)
    plain = train(bars(), "mlp", epochs=4, optimizer="sgd")
    torch.testing.assert_close(replayed.network.state_dict(), plain.network.state_dict(), rtol=0, atol=2e-3)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_devices(train, bars, bars_folder, graphs, tmp_path, first, second):
    images = bars(seed=1)[0]
    trained = train(bars_folder, "mlp", out=tmp_path, device=first)
    moved = striate.load(tmp_path, device=second)
    np.testing.assert_allclose(moved.probabilities(images), trained.probabilities(images), atol=5e-3)
    assert train(bars_folder, out=tmp_path, device=second, epochs=3, resume=True).results["epochs"] == 3
