"""Training under torchrun, on this machine's loopback interface."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from striate.training.run import CHECKPOINT, Checkpoint

# Each job's options: no dropout or batch norm, and batches that two processes cannot share evenly.
JOBS = {
    "lenet5": {"model": "lenet5-learned", "augment": "distort,crop", "class_weights": "balanced"},
    "engine": {"model": "mlp", "engine": "striate", "optimizer": "sgd"},
    "texts": {"embeddings": "random", "dimension": 8, "maps": 4, "dropout": 0},
    "packed": {"embeddings": "random", "dimension": 8, "maps": 4, "dropout": 0, "engine": "striate"},
    "tags": {"model": "collobert-window", "embeddings": "random", "dimension": 8, "maps": 8, "dropout": 0},
}
COMMON = {"epochs": 2, "batch_size": 9, "engine": "torch", "device": "cpu", "report": "none"}
SCRIPT = """
import atexit, json, pathlib, sys, striate
threads = pathlib.Path("/proc/self/task")
atexit.register(lambda: print(*(name.read_text() for name in threads.glob("*/comm"))))
for job in json.loads(sys.argv[1]):
    striate.train(**job)
"""


def torchrun(*arguments, **options):
    command = [sys.executable, "-m", "torch.distributed.run", "--monitor-interval=0.05", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def on_loopback(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        return "--master-addr=127.0.0.1", f"--master-port={server.getsockname()[1]}", *arguments


def finish(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return output, errors


def history(run):
    with (run / "metrics.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_alike(run, reference):
    weights, expected = (load_file(folder / CHECKPOINT) for folder in (run, reference))
    kept = [name for name in expected if name.startswith(("network", "samples"))]
    torch.testing.assert_close(
        *({n: found[n] for n in kept} for found in (weights, expected)), rtol=1e-3, atol=2e-4
    )
    for name in history(reference)[0].keys() - {"seconds", "temperature"}:
        figures, expected = ([float(row[name]) for row in history(folder)] for folder in (run, reference))
        assert figures == pytest.approx(expected, rel=1e-3)


def test_two_processes_train_as_one_does(train, write_bars, tmp_path):
    lines = [(f"{word} film {n}" + " indeed" * (n % 3), word) for n in range(20) for word in ("good", "bad")]
    with (tmp_path / "texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *lines])
    sentences = ("".join(f"{word} B-{word[0]}\n" for word in text.split()) for text, _ in lines)
    (tmp_path / "tags.conll").write_text("\n".join(sentences))
    images = write_bars(tmp_path / "bars", (25, 10, 10))
    data = {
        "texts": tmp_path / "texts.csv",
        "packed": tmp_path / "texts.csv",
        "tags": tmp_path / "tags.conll",
    }
    jobs = {name: COMMON | job | {"data": str(data.get(name, images))} for name, job in JOBS.items()}
    (tmp_path / "script.py").write_text(SCRIPT)
    together = json.dumps([job | {"out": str(tmp_path / "two" / name)} for name, job in jobs.items()])
    threads, errors = finish(torchrun(*on_loopback("--nproc-per-node=2", tmp_path / "script.py", together)))
    assert "gloo" not in threads
    assert errors.count("Epoch 2/2") == len(jobs)
    for name, job in jobs.items():
        train(**job, out=tmp_path / "one" / name)
        assert_alike(tmp_path / "two" / name, tmp_path / "one" / name)


def command(data, *more):
    return "-m", "striate", "train", data, "--model=mlp", "--engine=torch", "--device=cpu", "--json", *more


def test_two_nodes_train_together_and_the_first_writes(train, bars_folder, tmp_path):
    meeting, folders = on_loopback("--nnodes=2"), [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        folder.mkdir()
    nodes = [
        torchrun(
            *meeting, f"--node-rank={rank}", *command(bars_folder, "--epochs=2", "--out=run"), cwd=folder
        )
        for rank, folder in enumerate(folders)
    ]
    first, second = (finish(node)[0] for node in nodes)
    alone = train(bars_folder, "mlp", tmp_path / "alone")
    assert (json.loads(first)["count"], second) == (alone.results["count"], "")
    assert (folders[0] / "run/report.html").exists() and not any(folders[1].iterdir())
    assert_alike(folders[0] / "run", tmp_path / "alone")


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_a_restart_after_a_killed_worker_resumes(train, bars_folder, tmp_path):
    run, launch = tmp_path / "run", on_loopback("--nproc-per-node=2", "--max-restarts=1")
    job = torchrun(*launch, *command(bars_folder, "--epochs=40", "--report=none", "--out", run))
    while job.poll() is None and not (
        (run / CHECKPOINT).exists() and Checkpoint.read(run / CHECKPOINT).history
    ):
        time.sleep(0.005)
    os.kill(int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()[-1]), signal.SIGKILL)
    assert "Resuming after epoch" in finish(job)[1]
    train(bars_folder, "mlp", tmp_path / "alone", epochs=40)
    assert_alike(run, tmp_path / "alone")
