#!/usr/bin/env python3
"""An epoch of `striate train` beside a hand-written PyTorch loop, eager and compiled; then the CIFAR recipe.

The epochs are timed on made-up data. Ours include augmentation, validation and saving, and the peers' do not.
"""

import argparse
import copy
import csv
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import striate

CLASSES = 10


def our_epoch(samples: object, labels: object, device: str, **options: object) -> tuple[float, striate.Model]:
    with tempfile.TemporaryDirectory() as run:
        model = striate.train(
            (samples, labels), out=run, epochs=3, device=device, report="none", verbose=False, **options
        )
        with Path(run, "metrics.csv").open(encoding="utf-8-sig") as file:
            *_, before, last = (float(row["seconds"]) for row in csv.DictReader(file))
    return last - before, model


def peer_epoch(
    network: nn.Module, inputs: Tensor, size: int, prepare: Callable[[nn.Module], Callable]
) -> float:
    """Data on the device, bfloat16, channels-last, a fused optimiser, and no waiting within the epoch."""
    device, network = inputs.device, copy.deepcopy(network).train()
    for layer in network.modules():
        if isinstance(layer, nn.Embedding):
            layer.sparse = False
    run, optimizer = prepare(network), torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    labels = torch.randint(CLASSES, (len(inputs),), device=device)
    for _ in range(2):
        start = time.perf_counter()
        for batch in torch.randperm(len(inputs) // size * size, device=device).split(size):
            with torch.autocast(device.type, torch.bfloat16):
                loss = F.cross_entropy(run(inputs[batch]), labels[batch])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--count", type=int, default=50_000, help="samples an epoch")
    parser.add_argument("--cifar", default="cifar10", help="the data for the recipe, or none")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    random, count = np.random.default_rng(0), options.count
    labels = random.integers(CLASSES, size=count)
    for name, shape in {"lenet5": (28, 28, 1), "resnet20": (32, 32, 3), "phrases": (24,)}.items():
        numbers = random.integers(1, 256, (count, *shape), np.uint8)
        if len(shape) == 1:
            texts = [" ".join(f"w{word}" for word in row) for row in numbers]
            ours, model = our_epoch(texts, labels, options.device, model=name, embeddings="random")
            inputs = model.encode(texts).padded(torch.arange(count))
        else:
            ours, model = our_epoch(numbers, labels, options.device, model=name)
            inputs = torch.from_numpy(numbers).permute(0, 3, 1, 2) / 255
        job = model.network, inputs.to(options.device), model.training["plan"]["settings"]["batch_size"]
        eager = peer_epoch(*job, lambda network: network)
        compiled = peer_epoch(*job, lambda network: torch.compile(network, mode="reduce-overhead"))
        print(
            f"{name:9} ours {ours:.3f} s  eager {eager:.3f} s  reduce-overhead {compiled:.3f} s", flush=True
        )
    if options.cifar != "none":
        results = striate.train(options.cifar, "airbench-wide", device=options.device, verbose=False).results
        print(f"airbench-wide  {results['accuracy']:.2%} in {results['train_seconds']:.1f} s")


if __name__ == "__main__":
    main()
