"""From a classification task to a trained, scored classifier."""

from striate.data.samples import SampleSet
from striate.tasks.classify.insight.reports import judge_held_out, review_run
from striate.tasks.classify.model import Classifier
from striate.tasks.classify.task import Classify
from striate.tasks.job import Job
from striate.training.loop import Loop


def fit[S: SampleSet](task: Classify[S], job: Job) -> Classifier[S]:
    run, dataset = job.run, task.dataset
    loop = Loop(task, task.plan.settings, job.backend, run)
    loop.fit()

    best = run.checkpoint.best_metrics
    model, scorer = task.best_model(best), task.scorer(loop.forward)
    held_out = judge_held_out(task, model, scorer, "test" if dataset.test else "validation")
    model.results = {
        **model.classes.measure(held_out.answers, held_out.targets),
        "split": held_out.split,
        **({"pruned": best["pruned"]} if "pruned" in best else {}),
        **model.summary(),
        **job.summary(),
        "classes": list(model.classes.names),
        "unreadable": dataset.unreadable,
        "overlap": dataset.overlap,
    }
    if run.folder:
        review_run(run.folder, task, job, model, scorer, held_out)
    return model
