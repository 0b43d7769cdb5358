"""The parts of the report that every task has: headline figures, curves, layers, and how to repeat it."""

import contextlib
import csv
import math
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from striate import __version__
from striate.data.folders import user_path
from striate.data.sources import Data
from striate.errors import StriateError
from striate.explain.probe import borrowed
from striate.models import Layer, layers_of
from striate.notices import showing_notices
from striate.report import Report, training_curves, write_report
from striate.tasks.classify.insight.reports import review_on
from striate.tasks.classify.model import Classifier
from striate.tasks.job import Job
from striate.tasks.model import Model
from striate.tasks.repeating import command
from striate.training import model_file
from striate.training.progress import duration
from striate.training.run import METRICS

KINDS = ("full", "no-samples", "none")
_HEADLINES = {
    "accuracy": ("Accuracy", "{:.1%}"),
    "balanced_accuracy": ("Balanced accuracy", "{:.1%}"),
    "f1": ("F1", "{:.1%}"),
    "bleu": ("BLEU", "{:.1f}"),
    "perplexity": ("Perplexity", "{:.2f}"),
    "psnr": ("Signal to noise", "{:.1f} dB"),
    "win_rate": ("Games won", "{:.1%}"),
}


def report_run(path: Path, report: Report, job: Job, model: Model) -> None:
    checkpoint, seed = job.run.checkpoint, job.options.seed or 0
    options = vars(job.options) | {"test": job.test, "seed": seed, "engine": job.backend.engine}
    report.curves = training_curves(checkpoint.history, checkpoint.best_epoch)
    report.command = command("train", [job.data], options)
    report.facts = {"Seed": str(seed), "Device": job.backend.device, "Threads": str(torch.get_num_threads())}
    _finish(path, report, model, job.data, model.results)


def report_on(
    model: Model, data: Data, out: str | os.PathLike[str], samples: bool = True, **columns: Any
) -> dict[str, Any]:
    """Write the report on what `evaluate` would score, and return the same figures."""
    if (path := user_path(out)).suffix.lower() not in (".html", ".htm"):
        raise StriateError(f"The name of the file to write must end in .html, and {path} does not.")
    options = {**columns, "no_samples": not samples or None}
    report = Report(samples, command=command("report", [model.source or "MODEL", data], options))
    if isinstance(data, tuple):
        report.command = "model.report((samples, labels), path)"
    with showing_notices():
        if isinstance(model, Classifier):
            report.review = review_on(model, model.open(data, **columns), samples)
        results = dict(report.review.results) if report.review else model.evaluate(data, **columns)
    if model.source:
        _add_history(report, model_file.locate(user_path(model.source)).parent, model)
    _finish(path, report, model, data, results)
    return results


def _finish(path: Path, report: Report, model: Model, data: object, results: Mapping[str, Any]) -> None:
    source = Path(data).resolve().name if isinstance(data, str | os.PathLike) else "your data"
    report.title, report.verdict = f"{model.architecture} on {source}", model.verdict(results)
    names = [name for name in _HEADLINES if name in results]
    if {"bleu", "psnr"} & {*names}:  # beside these, the accuracy is of single tokens or pixels
        names = [name for name in names if name != "accuracy"]
    report.figures = {_HEADLINES[name][0]: _HEADLINES[name][1].format(results[name]) for name in names}
    if report.review:
        report.figures["Mistakes"] = f"{round((1 - results['accuracy']) * results['count']):,}"
    if "train_seconds" in results:
        report.figures["Training time"] = duration(results["train_seconds"])
    report.figures["Parameters"] = f"{model.summary()['parameters']:,}"
    report.layers = _layers(model)
    report.facts |= {
        "Striate": __version__,
        "PyTorch": str(torch.__version__),
        "Python": platform.python_version(),
        "System": f"{platform.system()} {platform.machine()}",
    }
    write_report(path, report)


def _layers(model: Model) -> list[Layer]:
    """With shapes and connections, if the network can be run and watched."""
    network = model.network
    if example := model.example():
        device = next(network.parameters()).device
        # Not if a layer takes or gives no tensor.
        with contextlib.suppress(AttributeError, IndexError, RuntimeError), borrowed(network):
            return layers_of(network, *(batch.to(device) for batch in example))
    sizes = {
        name: sum(own.numel() for own in layer.parameters(recurse=False))
        for name, layer in network.named_modules()
    }
    return [
        Layer(name, type(network.get_submodule(name)).__name__, (), size, 0)
        for name, size in sizes.items()
        if size
    ]


def _add_history(report: Report, folder: Path, model: Model) -> None:
    """The curves of the run that made the model, if the folder still has them in a form that can be read."""
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, OverflowError, csv.Error):
        report.facts["Seed"] = str(model.training["plan"]["settings"]["seed"])
        with (folder / METRICS).open(encoding="utf-8-sig", newline="") as file:
            history = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
        kept = model.training["metrics"]
        epoch = int(kept["epoch"])
        if math.isclose(history[epoch - 1]["loss"], kept["loss"], rel_tol=1e-4):  # and not another run's
            report.curves = training_curves(history, epoch)
