"""A classifier's report: on the run that has just made it, or on any labelled data."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor

from striate.data.corrections import named_apart
from striate.data.samples import SampleSet
from striate.report import Review
from striate.tasks.classify.insight.review import Reviewer
from striate.tasks.classify.insight.suspects import find_suspects, save_suspects, worst
from striate.tasks.classify.insight.verdicts import Verdicts
from striate.tasks.classify.model import Classifier, Scorer
from striate.tasks.classify.task import Classify
from striate.tasks.job import Job
from striate.training.run import SUSPECTS

_LEAST_SECONDS, _SHARE = 10, 0.15  # that a report may add to a run
_SECONDS = 100  # for a report that is asked for on its own


def judge_held_out[S: SampleSet](
    task: Classify[S], model: Classifier[S], scorer: Scorer[S], split: str
) -> Verdicts[S]:
    """With the losses that training uses, so that they compare with those of the training samples."""
    samples, device = getattr(task.dataset, split), task.backend.device

    def losses(scores: Tensor, targets: Tensor) -> Tensor:
        return task.objective.losses(scores.to(device), targets.to(device)).cpu()

    return Verdicts.of(model, samples, split, scorer.over(samples), losses)


def review_run[S: SampleSet](
    folder: Path, task: Classify[S], job: Job, model: Classifier[S], scorer: Scorer[S], held_out: Verdicts[S]
) -> None:
    """Write the suspects, and add the classifier's part to the job's report."""
    dataset, sets, validation = task.dataset, {"training": task.dataset.train}, None
    if dataset.validation is not dataset.train:
        sets["validation"] = dataset.validation
        validation = judge_held_out(task, model, scorer, "validation") if dataset.test else held_out
    if dataset.test:
        sets["test"] = dataset.test
    suspects = find_suspects(model, scorer, dataset.train, job.run.checkpoint.mean_losses(), validation)
    save_suspects(folder / SUSPECTS, model, suspects, dataset.corrections)
    if job.report:
        seconds = max(_LEAST_SECONDS, _SHARE * job.summary()["train_seconds"])
        on_backend = replace(model, engine="torch" if task.backend.engine == "torch" else None)
        reviewer = Reviewer(on_backend, held_out, sets, seconds, job.report.holds_samples)
        review = job.report.review = reviewer.review(model.results, suspects)
        review.suspects_by = (
            f"These were the hardest to learn, on average over the epochs; {SUSPECTS} lists more."
        )
        if job.report.holds_samples:
            review.corrections = [
                (name, *one.cells(model.separator)) for name, one in dataset.corrections.items()
            ]


def review_on[S: SampleSet](model: Classifier[S], samples: S, holds_samples: bool) -> Review:
    samples = named_apart({"train": samples})["train"]  # as a run would know them by, for corrections
    verdicts = Verdicts.of(model, samples, "", model.scorer(len(samples)).over(samples))
    results = model.classes.measure(verdicts.answers, verdicts.targets) | {"unreadable": samples.unreadable}
    suspects = worst(verdicts, int(verdicts.wrong.sum()))
    review = Reviewer(model, verdicts, {"": samples}, _SECONDS, holds_samples).review(results, suspects)
    review.suspects_by = "These are the labels that the model finds least likely."
    return review
