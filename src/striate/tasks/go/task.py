"""Learning from games: to make their moves, and to foresee their results and territories."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from striate.data.batching import shuffled
from striate.errors import StriateError
from striate.go.positions import Indices, Positions
from striate.go.symmetries import SYMMETRIES, layouts
from striate.models.alphago import ARCHITECTURES
from striate.tasks.go.games import Games
from striate.tasks.go.judge import Judge, network_inputs
from striate.tasks.go.model import GoModel
from striate.tasks.go.rollout_task import RolloutTask
from striate.tasks.job import Job
from striate.tasks.plan import Plan
from striate.training.backend import Backend
from striate.training.loop import Loop
from striate.training.run import Run
from striate.training.task import Batch, Forward, Metrics, Settings, Task

log = logging.getLogger(__name__)

_VALUE_WEIGHT, _OWNERS_WEIGHT = 0.5, 2.0  # beside the moves' cross-entropy


class GoTask(Task):
    """What learning from records and from self-play share. Each sample is seen in a random symmetry."""

    def __init__(self, model: GoModel, settings: Settings, backend: Backend) -> None:
        self.model, self.network, self.settings, self.backend = model, model.network, settings, backend
        self.plan = Plan(settings, self.loss_name, label_smoothing=0.0, balanced=False)
        model.device = backend.device

    def study(self, positions: Positions, seed: int) -> None:
        """Take batches from these games from now on."""
        self.positions = positions
        self._results, self._owners = positions.endings(self.model.rollouts(seed))

    def batches_of(self, chosen: Indices, size: int, random: Generator) -> Iterator[Batch]:
        """A target is a row: the move's place, the result, and each point's owner, all for the mover."""
        positions, device = self.positions, self.backend.device
        for numbers in shuffled(len(chosen), size, random).split(size):
            indices = chosen[numbers.numpy()]
            games, colours = positions.games[indices], positions.colours[indices, None]
            views = layouts(positions.side)[torch.randint(SYMMETRIES, (size,), generator=random).numpy()]
            ending = np.column_stack([self._results[games], self._owners[games[:, None], views[:, :-1]]])
            targets = np.column_stack([positions.places(indices, views), ending * colours]).astype(np.float32)
            inputs = network_inputs(positions.boards(indices), views, positions.komi[games], device)
            weights = torch.full((size,), 1 / size, device=device)
            yield Batch(numbers, inputs, torch.from_numpy(targets).to(device), weights)

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        moves, values, owners = forward(*batch.inputs)
        played, results = batch.targets[:, 0].long(), batch.targets[:, 1]
        owned = batch.targets[:, 2 : 2 + owners.shape[1]]
        surprise = F.cross_entropy(moves, played, reduction="none")
        territory = F.binary_cross_entropy_with_logits(owners, (1 + owned) / 2, reduction="none").mean(1)
        foresight = _VALUE_WEIGHT * (values - results).square() + _OWNERS_WEIGHT * territory
        return self.policy_losses(surprise, batch) + foresight, []

    def policy_losses(self, surprise: Tensor, batch: Batch) -> Tensor:
        """Given the negative logarithm of each move's probability."""
        return surprise

    def describe(self, metrics: Metrics) -> dict[str, Any]:
        self.model.training = self.plan.record(metrics)
        return self.model.header()

    def fit(self, run: Run) -> Judge:
        """Train, and return the best epoch's network."""
        loop = Loop(self, self.settings, self.backend, run)
        loop.fit()
        self.describe(run.checkpoint.best_metrics)
        return Judge(loop.forward, self.backend.device)


class Imitation(GoTask):
    score_name = "val_accuracy"

    def __init__(self, model: GoModel, settings: Settings, backend: Backend, games: Games) -> None:
        super().__init__(model, settings, backend)
        self.games, self.sample_count = games, len(games.train)
        self.study(games.train, settings.seed)

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        return self.batches_of(np.arange(self.sample_count), size, random)

    def validate(self, forward: Forward) -> Metrics:
        figures = Judge(forward, self.backend.device).measure(self.games.validation)
        return {f"val_{name}": figures[name] for name in ("accuracy", "value_error") if name in figures}

    def fingerprint(self) -> str:
        return self.games.train.fingerprint() + self.games.validation.fingerprint()


def train(job: Job) -> GoModel:
    options, seed = job.options, job.options.seed or 0
    earlier = GoModel.open(options.weights) if options.weights not in (None, "none") else None
    if earlier and (options.maps or options.model not in (None, earlier.architecture)):
        raise StriateError(
            f"--weights brings its own network, {earlier.architecture}. Omit --model and --maps."
        )
    games = Games(job, earlier.network.side if earlier else None)
    side, komi = games.train.side, float(np.quantile(games.train.komi, 0.5, method="higher"))
    log.info("Games on %d x %d: %s.", side, side, games)

    log.info("Training the rollout policy.")
    scores, rollout_figures = RolloutTask(games.train, games.validation).fit(seed)
    torch.manual_seed(seed)
    model = earlier or GoModel.new(options.model or "go", side, options.maps)
    model.side, model.komi = side, komi
    model.network.rollout.copy_(scores)

    settings = options.settings(ARCHITECTURES[model.architecture].recipe(options.optimizer), len(games.train))
    log.info("Playing the games out, to see who owns each point.")
    task = Imitation(model, settings, job.backend, games)
    log.info("Training %s: %s.", model.architecture, task.plan)
    judge = task.fit(job.run)
    model.results = {
        **judge.measure(games.test or games.validation),
        "split": "test" if games.test else "validation",
        **rollout_figures,
        **model.summary(),
        **job.summary(),
        "skipped": games.skipped,
        "overlap": games.overlap,
    }
    return model
