"""The training loop, which every task shares."""

import logging
import math
import time
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from striate.errors import StriateError
from striate.training.backend import Backend
from striate.training.optimizers import OPTIMIZERS
from striate.training.progress import Progress
from striate.training.run import Run
from striate.training.schedules import SCHEDULES
from striate.training.step import make_step
from striate.training.task import Forward, Metrics, Settings, Task

log = logging.getLogger(__name__)

_SAVING_SHARE = 0.03  # of the time, at most: very short epochs are not all saved
_SAVING_PACE = 2e8  # bytes of state a second, as a guess until the first save
_TICK = 0.25  # seconds between looks at the losses; a step does nothing but train


class Loop:
    def __init__(self, task: Task, settings: Settings, backend: Backend, run: Run) -> None:
        self.task, self.settings, self.run, self.checkpoint = task, settings, run, run.checkpoint
        self.team, history = backend.team, self.checkpoint.history
        if settings.batch_size < self.team.size:
            raise StriateError(
                f"{self.team.size} processes need a --batch-size of at least {self.team.size}."
            )
        self._began = time.monotonic() - (history[-1]["seconds"] if history else 0)
        self.forward: Forward = backend.prepare(task.network)
        self.optimizer = OPTIMIZERS[settings.optimizer](task, settings.weight_decay)
        self._step = make_step(task, self.forward, self.optimizer, backend)
        self.steps_per_epoch = math.ceil(task.sample_count / settings.batch_size)
        self.samples = {
            name: torch.zeros(task.sample_count, dtype=torch.float64) for name in ("loss", "visits")
        }
        self._saved = len(history)  # epochs
        self.progress = Progress(settings.epochs, self.steps_per_epoch, len(history))

    def fit(self) -> None:
        """Train from the run's checkpoint on, and leave the best epoch's weights in the network."""
        checkpoint, fingerprint = self.checkpoint, self.task.fingerprint()
        if self.team.follow(lambda: fingerprint) != fingerprint:
            raise StriateError(f"Process {self.team.rank} has other data than the first. All need the same.")
        with self.run.claim(fingerprint), self.progress:
            self._restore()
            try:
                self._epochs()
            except BaseException:
                if len(checkpoint.history) > self._saved:  # the state has moved on, but the best is a copy
                    checkpoint.keep_if_best(self.task.score_name)
                    self.run.save_model(self.task.describe(checkpoint.best_metrics))
                raise
        if len(checkpoint.history) < self.settings.epochs:
            log.info("Stopped early: the score has not risen for %d epochs.", self.settings.patience)
        self.task.network.load_state_dict(checkpoint.tensors["best"])
        self.task.network.eval()

    def _epochs(self) -> None:
        checkpoint = self.checkpoint
        size = sum(tensor.nbytes for part in self._state().values() for tensor in part.values())
        next_save = time.monotonic() + size / _SAVING_PACE / _SAVING_SHARE
        while not self._finished():
            metrics = self._epoch(len(checkpoint.history) + 1)
            checkpoint.tensors |= self._state()
            checkpoint.history.append(metrics)
            checkpoint.keep_if_best(self.task.score_name)
            if (now := time.monotonic()) >= next_save or self._finished():
                self.run.save(self.task.describe(checkpoint.best_metrics))
                self._saved = len(checkpoint.history)
                next_save = now + (time.monotonic() - now) / _SAVING_SHARE
            self.progress.report(metrics)

    def _restore(self) -> None:
        if self.checkpoint.history:
            log.info("Resuming after epoch %d.", len(self.checkpoint.history))
            for part, tensors in self._state().items():
                for name, tensor in tensors.items():
                    tensor.copy_(self.checkpoint.tensors[part][name])

    def _state(self) -> dict[str, dict[str, Tensor]]:
        return {
            "network": self.task.network.state_dict(),
            "optimizer": self.optimizer.state,
            "samples": self.samples,
        }

    def _finished(self) -> bool:
        scores = [metrics[self.task.score_name] for metrics in self.checkpoint.history]
        since_rise = len(scores) - 1 - scores.index(max(scores)) if scores else 0
        return len(scores) >= self.settings.epochs or since_rise >= (self.settings.patience or math.inf)

    def _epoch(self, epoch: int) -> Metrics:
        # All chance in an epoch follows from its number, so a resumed run repeats an unbroken one.
        data_seed, dropout_seed = (
            np.random.SeedSequence([self.settings.seed, epoch]).generate_state(2).tolist()
        )
        random = torch.Generator().manual_seed(data_seed)
        torch.manual_seed(dropout_seed + self.team.rank)
        self.task.epoch = epoch
        self.task.start_epoch()
        self.optimizer.start_epoch(random)
        tally = torch.zeros(len(self.samples), self.task.sample_count, dtype=torch.float64)
        lr = self._steps(epoch, random, tally)
        self.team.add_up(tally)
        self.team.average(buffer for buffer in self.task.network.buffers() if buffer.is_floating_point())
        for totals, more in zip(self.samples.values(), tally, strict=True):
            totals += more
        loss, visits = tally.sum(1).tolist()
        return {
            "epoch": epoch,
            "lr": lr,
            "loss": loss / visits,
            **self.team.follow(lambda: self._validate(epoch)),
        }

    @torch.no_grad()
    def _validate(self, epoch: int) -> Metrics:
        self.task.network.eval()
        validation = self.task.validate(self.forward)
        self._check_finite(epoch, validation.values())
        return validation | {"seconds": time.monotonic() - self._began}

    def _steps(self, epoch: int, random: torch.Generator, tally: Tensor) -> float:
        """Take an epoch's steps, tally each sample's losses and visits, and return the last learning rate."""
        task, settings, schedule = self.task, self.settings, SCHEDULES[self.settings.schedule]
        first, last = (epoch - 1) * self.steps_per_epoch, epoch * self.steps_per_epoch - 1
        total = settings.epochs * self.steps_per_epoch
        recent, next_tick = [], 0.0
        for step, batch in enumerate(task.shares(settings.batch_size, random, self.team), first):
            lr = settings.lr * schedule(step / total)
            recent.append((batch.indices, self._step(batch, lr)))
            if time.monotonic() >= next_tick or step == last:
                self._record(epoch, tally, *map(torch.cat, zip(*recent, strict=True)))
                self.progress.update(step + 1)
                recent, next_tick = [], time.monotonic() + _TICK
        return lr

    def _record(self, epoch: int, tally: Tensor, indices: Tensor, losses: Tensor) -> None:
        losses = losses.to("cpu", torch.float64)
        self._check_finite(epoch, [losses.sum().item()])
        tally.index_add_(1, indices, torch.stack([losses, torch.ones_like(losses)]))

    def _check_finite(self, epoch: int, figures: Iterable[float]) -> None:
        if not all(map(math.isfinite, figures)):
            raise StriateError(
                f"The loss stopped being finite in epoch {epoch}, so training has ended. "
                f"Try a learning rate below {self.settings.lr:g} with --lr."
            )
