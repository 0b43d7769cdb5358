"""The train command."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

import striate
from striate.cli import display
from striate.cli.destinations import numbered
from striate.cli.options import Data, Device, Engine, Json, Tables, panel, share_cores, with_group

log = logging.getLogger(__name__)
_tuning, _text, _table = (partial(panel, name) for name in ("Tuning", "Networks for text", "Tables"))


class Choices(Tables, total=False):
    """The options that Striate chooses for itself, unless they are given."""

    epochs: Annotated[int | None, _tuning("Passes over the training data.")]
    seed: Annotated[int | None, _tuning("Decides the split, the first weights and the order. Default 0.")]
    lr: Annotated[float | None, _tuning("The peak learning rate.")]
    batch_size: Annotated[int | None, _tuning("Samples a step.")]
    image_size: Annotated[int | None, _tuning("The side, in pixels, to which images are resized.")]
    optimizer: Annotated[str | None, _tuning("adam, adam-adagrad, adadelta, sgd, muon or sdlm.")]
    weight_decay: Annotated[float | None, _tuning("Applied to kernels and matrices, not to biases.")]
    schedule: Annotated[str | None, _tuning("one-cycle, cosine, linear, steps or constant.")]
    augment: Annotated[str | None, _tuning("none, or any of crop,flip,zoom,distort,colour,erase.")]
    patience: Annotated[int | None, _tuning("Stop after so many epochs without a better score.")]
    class_weights: Annotated[str | None, _tuning("none, or balanced to make rare classes count.")]
    loss: Annotated[str | None, _tuning("Tagging: word or sentence. Matching: classification or ranking.")]
    embeddings: Annotated[str | None, _text("random, a file of word vectors, or a Hugging Face model.")]
    dimension: Annotated[int | None, _text("The size of random embeddings.")]
    widths: Annotated[str | None, _text("The filters' widths, such as 3,4,5.")]
    maps: Annotated[int | None, _tuning("For texts, filters of each width. For Go and the generator, maps.")]
    activation: Annotated[str | None, _text("relu, tanh, sigmoid, softplus or identity.")]
    dropout: Annotated[float | None, _text("The share of features dropped in training.")]
    max_norm: Annotated[float | None, _text("The cap on each class's weights; 0 for none.")]
    adversarial: Annotated[float | None, _text("How far phrases moves its vectors; 0 halves the time.")]
    max_length: Annotated[int | None, _text("The tokens read of each text.")]
    label_separator: Annotated[str | None, _table("What stands between a sample's several labels.")]


@with_group
def train(
    data: Data,
    model: Annotated[
        str | None, Option(help="A name from `striate models`. By default, chosen by the data.")
    ] = None,
    out: Annotated[Path | None, Option(help="The run's folder. By default, a new one in runs/.")] = None,
    test: Annotated[str | None, Option(help="Data to score once, at the end.")] = None,
    weights: Annotated[
        str | None, Option(help="What to fine-tune: a pretrained name, a file, or none.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    corrections: Annotated[
        str | None, Option(help="An edited copy of a run's suspects.csv, whose labels replace the data's.")
    ] = None,
    report: Annotated[str, Option(help="full, no-samples or none.")] = "full",
    engine: Engine = None,
    device: Device = "auto",
    as_json: Json = False,
    **options: Unpack[Choices],
) -> None:
    """Train a model on images, texts or games."""
    from striate.training.team import Team

    share_cores()
    team = Team.find()
    out = out or _default_run(data, resume or team.restarts > 0)
    try:
        trained = striate.train(
            data, model, out, test=test, weights=weights, resume=resume, overwrite=overwrite,
            corrections=corrections, report=report, engine=engine or "striate", device=device, **options,
        )  # fmt: skip
    except KeyboardInterrupt:
        log.info("Interrupted. To go on from the last saved epoch, repeat the command with --resume.")
        raise typer.Exit(130) from None
    if not team.leads:
        return
    display.show_results(trained.results | {"run": str(out)}, trained.verdict(trained.results), as_json)
    advice = "" if report == "none" else f" Open {out / 'report.html'} to see how it does."
    log.info("The model is in %s.%s", out, advice)


def _default_run(data: str, resume: bool) -> Path:
    """The first free folder of runs/NAME, runs/NAME-2, ...; to resume, the last one in use."""
    name = Path(data).resolve().stem or "run"
    folders = numbered(Path("runs"), name)
    last = None
    while (folder := next(folders)).exists():
        last = folder
    return last if resume and last else folder
