"""Training and loading a model, whatever its task. These are the package's public functions."""

import os
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

import torch
from torch import Tensor, nn

from striate.data.folders import user_path
from striate.data.kinds import holds_games, holds_text
from striate.data.sources import Data, as_data
from striate.data.table_options import check_table_options
from striate.errors import StriateError, check_choice, listing
from striate.models import ARCHITECTURES, CATALOGUE
from striate.notices import showing_notices, without_notices
from striate.report import Report
from striate.tasks import reporting
from striate.tasks.classify.images.model import ImageClassifier
from striate.tasks.job import Job
from striate.tasks.keywords import as_options
from striate.tasks.model import Model
from striate.tasks.options import CUSTOM, Options
from striate.training import model_file
from striate.training.backend import Backend
from striate.training.run import REPORT, Run
from striate.training.team import Team

__all__ = ["ImageClassifier", "Model", "load", "train"]

# Each task's name, as model files and architectures give it, and its package.
TASKS = {
    "classify-images": "striate.tasks.classify.images",
    "classify-text": "striate.tasks.classify.text",
    "tag": "striate.tasks.tag",
    "match": "striate.tasks.match",
    "translate": "striate.tasks.translate",
    "go": "striate.tasks.go",
    "generate": "striate.tasks.generate",
}
_WHAT_A_MODEL_IS = "A model is a run's folder, its model.safetensors, or a pretrained name."


class TaskPackage(Protocol):
    OPTIONS: Collection[str]  # those of `Options` that it takes, besides the ones that every task does

    def train(self, job: Job) -> Model: ...

    def load(
        self, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Model: ...


def train(
    data: Data,
    model: str | nn.Module | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    test: Data | None = None,
    resume: bool = False,
    overwrite: bool = False,
    report: str = "full",
    engine: str = "striate",
    device: str = "auto",
    verbose: bool = True,
    **options: Any,
) -> Any:
    """Train a model, and return it with its figures in `results`.

        model = striate.train("photos", out="runs/photos", epochs=5)

    `data` and `test` are what the command line takes, or a pair (images, files or texts, labels).
    `model` is a network's name, or a module of your own, which is trained in place. The name, or else
    the kind of data, decides the task and so the kind of `Model` returned. Without `out` nothing is
    written. `report` is "full", "no-samples" or "none". `options` are those of `striate train`,
    spelled with underscores.
    """
    module, name = (model, CUSTOM) if isinstance(model, nn.Module) else (None, model)
    data, test = as_data(data), None if test is None else as_data(test)
    check_choice("kind of report", report, reporting.KINDS)
    folder, chosen, team = user_path(out) if out else None, as_options(model=name, **options), Team.find()
    backend = replace(Backend.choose(engine, device, foreign=module is not None), team=team)
    notices = showing_notices(verbose) if team.leads else without_notices()
    with team.gathered(backend.device), notices, torch.random.fork_rng([]), torch.enable_grad():
        run = Run.open(folder, asdict(chosen), resume, overwrite, team)
        contents = Report(holds_samples=report == "full") if run.folder and report != "none" else None
        job = Job(data, test, module, Options(**run.checkpoint.options), backend, run, contents)
        run.check_spares(job.options.corrections)
        task = _task_of(job)
        package = _package(task)
        job.options.check_apply(task, package.OPTIONS)
        check_table_options(chosen.columns, [data, test], task)
        trained = package.train(job)
        if run.folder and contents:
            reporting.report_run(run.folder / REPORT, contents, job, trained)
    trained.source = str(run.folder) if run.folder else None
    return trained


def load(
    model: str | os.PathLike[str],
    module: nn.Module | None = None,
    *,
    engine: str | None = None,
    device: str = "auto",
) -> Any:
    """Open a run's folder, a model file, or a pretrained network by name, as a `Model` of its task.

    A model trained from your own module needs a fresh `module` to put the weights in. By default the
    engine is used for jobs large enough to repay compiling.
    """
    Backend.choose(engine or "torch", device)
    file = model_file.locate(path := user_path(model))
    if file.is_file():
        loaded = _read(file, module)
    elif model in ARCHITECTURES:
        loaded = ImageClassifier.pretrained(str(model))
    else:
        beside = path if path.is_dir() else path.parent
        runs = sorted(inner.parent for inner in beside.glob(f"*/{model_file.FILE_NAME}"))
        hint = f" These are runs: {listing(runs)}." if runs else ""
        raise StriateError(f"{file} does not exist. {_WHAT_A_MODEL_IS}{hint}")
    loaded.engine, loaded.device, loaded.source = engine, device, os.fspath(model)
    return loaded


def _read(file: Path, module: nn.Module | None) -> Model:
    try:
        header, tensors = model_file.read_file(file)
    except StriateError as error:
        if file.suffix == ".safetensors":
            raise
        raise StriateError(f"{error} {_WHAT_A_MODEL_IS}") from None
    try:
        if "task" not in header and "history" in header:
            raise StriateError(f"it serves only to resume. The model is {model_file.FILE_NAME}, beside it.")
        if header["task"] not in TASKS:
            raise StriateError("it needs a newer version of Striate")
        return _package(header["task"]).load(header, tensors, module)
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        cause = error if isinstance(error, ValueError) else f"its header is not valid ({error})"
        raise StriateError(f"{file} cannot be loaded: {cause}") from None


def _task_of(job: Job) -> str:
    name = job.options.model
    if name in CATALOGUE and name not in ARCHITECTURES:
        return CATALOGUE[name].task
    if holds_games(job.data):
        task, kind = "go", "games"
    elif holds_text(job.data, job.options.columns):
        task, kind = "classify-text", "texts"
    else:
        return "classify-images"
    if name:
        names = ", ".join(name for name, entry in CATALOGUE.items() if entry.task == task)
        given = "Your own module" if job.module else name
        raise StriateError(f"{given} must be given images, not {kind}. For {kind}, choose: {names}.")
    return task


def _package(task: str) -> TaskPackage:
    return cast(TaskPackage, import_module(TASKS[task]))
