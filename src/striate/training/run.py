"""A run's folder, and the checkpoint from which it resumes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from striate.errors import StriateError
from striate.output import save_csv
from striate.training import model_file
from striate.training.task import Metrics
from striate.training.team import Team

CHECKPOINT = "resume.safetensors"
METRICS = "metrics.csv"
REPORT = "report.html"
SUSPECTS = "suspects.csv"
_RESULTS = (model_file.FILE_NAME, METRICS, SUSPECTS, REPORT)


@dataclass
class Checkpoint:
    """All that training has produced by the end of an epoch."""

    options: dict[str, Any]  # as the user gave them
    fingerprint: str = ""
    history: list[Metrics] = field(default_factory=list)
    best_epoch: int = 0
    launcher: str | None = None  # the torchrun that is training it, if any
    # Under "network", "optimizer", "best" and "samples" (each one's summed loss, and its visits).
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        header, flat = model_file.read_file(path)
        checkpoint = cls(header["options"], header["fingerprint"], header["history"], header["best_epoch"])
        checkpoint.launcher = header.get("launcher")
        for key, tensor in flat.items():
            part, name = key.split("/", 1)
            checkpoint.tensors.setdefault(part, {})[name] = tensor
        if checkpoint.history:
            checkpoint.tensors["best"] = checkpoint.tensors["network"] | checkpoint.tensors.get("best", {})
        return checkpoint

    def write(self, path: Path) -> None:
        header = {name: value for name, value in vars(self).items() if name != "tensors"}
        flat = {f"{part}/{name}": t for part, tensors in self.tensors.items() for name, t in tensors.items()}
        # The best weights equal the current ones where they are frozen, or if the last epoch is the best.
        for name, best in self.tensors.get("best", {}).items():
            if torch.equal(best, self.tensors["network"][name].cpu()):
                del flat[f"best/{name}"]
        model_file.write_file(path, header, flat)

    @property
    def best_metrics(self) -> Metrics:
        return self.history[self.best_epoch - 1]

    def keep_if_best(self, score: str) -> None:
        """Copy the last epoch's weights over the best, if better. A second call finishes a cut-off one.

        A tie goes to the later epoch, which has learned more than a small sample can show.
        """
        last, is_worse = len(self.history), self.history[-1][score] < self.best_metrics[score]
        if self.best_epoch == last or (self.best_epoch and is_worse):
            return
        best = self.tensors.setdefault("best", {})
        for name, tensor in self.tensors["network"].items():
            if name not in best:
                best[name] = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
            best[name].copy_(tensor)
        self.best_epoch = last

    def mean_losses(self) -> Tensor:
        return torch.div(self.tensors["samples"]["loss"], self.tensors["samples"]["visits"])


def _holds_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in _RESULTS)


def _was_cut_off(folder: Path | None, team: Team) -> bool:
    """Whether torchrun has restarted its workers, and the run in the folder is the one that they began."""
    if not (team.restarts and folder and (folder / CHECKPOINT).exists()):
        return False
    return Checkpoint.read(folder / CHECKPOINT).launcher == team.launcher


@dataclass(frozen=True)
class Run:
    folder: Path | None  # None keeps nothing
    checkpoint: Checkpoint
    may_replace: bool = False

    @classmethod
    def open(
        cls, folder: Path | None, options: dict[str, Any], resume: bool, overwrite: bool, team: Team
    ) -> Self:
        """Check that the folder may be used, and read its checkpoint to resume. Nothing is written yet.

        Only a team's first process touches the folder.
        """
        run = team.follow(lambda: cls._open(folder, options, resume or _was_cut_off(folder, team), overwrite))
        run.checkpoint.launcher = team.launcher
        return run if team.leads else cls(None, run.checkpoint)

    @classmethod
    def _open(cls, folder: Path | None, options: dict[str, Any], resume: bool, overwrite: bool) -> Self:
        if folder is None:
            if resume:
                raise StriateError("To resume, name the run's folder with `out`.")
            return cls(None, Checkpoint(options))
        if folder.is_file():
            raise StriateError(f"{folder} is a file. --out names a folder for the run.")
        if resume and (folder / CHECKPOINT).exists():
            checkpoint = Checkpoint.read(folder / CHECKPOINT)
            checkpoint.options = _resumed_options(checkpoint, options)
            return cls(folder, checkpoint, may_replace=True)
        if resume and not overwrite and _holds_results(folder):
            raise StriateError(f"{folder} has no {CHECKPOINT} to resume from.")
        run = cls(folder, Checkpoint(options), overwrite)
        run._check_vacant(folder)
        return run

    @contextmanager
    def claim(self, fingerprint: str) -> Iterator[None]:
        """Lock the folder: for a new run, or for one resumed on the data it began with."""
        if self.checkpoint.history and fingerprint != self.checkpoint.fingerprint:
            raise StriateError(
                f"The data has changed since the run in {self.folder} began, so it cannot resume. "
                "Restore the data, or start a new run."
            )
        self.checkpoint.fingerprint = fingerprint
        if self.folder is None:
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise StriateError(f"Another run is training in {self.folder}. Choose another --out.") from None
        with lock:
            if not self.checkpoint.history:
                self._check_vacant(self.folder)  # again, for reading the data took time
                self.checkpoint.write(self.folder / CHECKPOINT)
                for name in _RESULTS:
                    (self.folder / name).unlink(missing_ok=True)
            yield

    def check_spares(self, name: str | None) -> None:
        """Refuse to read a file that the run is going to replace."""
        if (
            self.folder
            and name
            and Path(name).expanduser().resolve() in [self.folder.resolve() / n for n in _RESULTS]
        ):
            raise StriateError(f"The run would replace {name}. Copy it elsewhere, or choose another --out.")

    def _check_vacant(self, folder: Path) -> None:
        if _holds_results(folder) and not self.may_replace:
            raise StriateError(
                f"{folder} already holds a run. Choose another --out, or add --resume or --overwrite."
            )

    def save(self, model_header: Mapping[str, Any]) -> None:
        """The checkpoint comes last: after a kill, resuming from the one before rewrites the rest."""
        self.save_model(model_header)
        if self.folder:
            self.checkpoint.write(self.folder / CHECKPOINT)

    def save_model(self, header: Mapping[str, Any]) -> None:
        """The best epoch's weights, and the figures of all."""
        if self.folder:
            history = self.checkpoint.history
            model_file.write_file(self.folder / model_file.FILE_NAME, header, self.checkpoint.tensors["best"])
            save_csv(self.folder / METRICS, [list(history[0]), *(list(row.values()) for row in history)])


def _resumed_options(checkpoint: Checkpoint, given: dict[str, Any]) -> dict[str, Any]:
    """Options left out are the run's own. Of those given, only the epochs may differ, once one is done."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        before = checkpoint.options.get(name)
        if checkpoint.history and value != before and name != "epochs":
            option = "--" + name.replace("_", "-")
            began = f"without {option}" if before is None else f"with {option} {before}"
            raise StriateError(f"The run began {began}, and cannot resume with {option} {value}.")
    return checkpoint.options | given
