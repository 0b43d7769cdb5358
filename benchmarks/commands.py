#!/usr/bin/env python3
"""Every command and its Python twin as a whole process, on an input and on ten times as much. Needs Linux.

DATA has the folders of docs/data-sets.md. Each process starts with no compiled kernels, and trains one epoch.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

SCALES = (1, 10)
PRELUDE = """
from pathlib import Path
import striate
from striate import load, train

def pixels(file, side):
    from PIL import Image
    return striate.explain.pictures.pixels_of(Image.open(file).resize((side, side)))

def attack(count):
    import torch
    model = load("runs/resnet18").over_pixels()
    images = torch.stack([pixels(f"photos/ants/{number}.jpg", 224) for number in range(count)])
    striate.explain.smallest_perturbation(model, images), striate.explain.robustness(model, images)

def paint(function, side, *files):
    model, images = load("vgg16"), [pixels(file, side) for file in files]
    painting = function(model.over_pixels(), *images, example=model.blank())
    striate.explain.pictures.picture(painting).save("painting.png")

def play(moves):
    game, search = (model := load("runs/go")).game(), model.search(0)
    for _ in range(moves):
        game.play(search.analyse(game)[0].point)
"""


class Job(NamedTuple):
    size: str  # at the first scale
    command: str
    twin: str | None = None  # a Python expression
    typed: str = ""  # on standard input


def model_jobs(data: str, model: str, size: str, inputs: str | None, twin_inputs: str = "") -> Iterator[Job]:
    """Training makes the run that the others use. `inputs` are what to predict, if anything."""
    run = f"runs/{model}"
    yield Job(
        size,
        f"train {data} --model {model} --epochs 1 --out {run} --overwrite",
        f"train({data!r}, {model!r}, {run!r}, epochs=1, overwrite=True)",
    )
    yield Job(size, f"evaluate {run} {data}", f"load({run!r}).evaluate({data!r})")
    if inputs:
        yield Job(size, f"predict {run} {inputs}", twin_inputs and f"load({run!r}).predict({twin_inputs})")
    yield Job("", f"export {run} {model}.onnx", f"load({run!r}).export('{model}.onnx')")


def insight_jobs(data: str, model: str, size: str, sample: str) -> Iterator[Job]:
    run, loaded = f"runs/{model}", f"load('runs/{model}')"
    yield Job(size, f"report {run} {data} --out out/a.html", f"{loaded}.report({data!r}, 'out/a.html')")
    yield Job("", f"predict {run} {sample!r}", f"{loaded}.predict([{sample!r}])")
    yield Job("", f"explain {run} {sample!r} --out out", f"{loaded}.explain([{sample!r}]).save(Path('out'))")


def go_jobs(scale: int) -> Iterator[Job]:
    yield from model_jobs("games", "go", "100 games", None)
    each = "list(map(load('runs/go').predict, Path('games').iterdir()))"
    yield Job("100 games", "predict runs/go games", each)
    yield Job(
        "100 simulations",
        f"go review runs/go games/0.sgf --simulations {100 * scale}",
        f"list(load('runs/go').review('games/0.sgf', {100 * scale}))",
    )
    yield Job(
        "16 games",
        f"go improve runs/go --rounds 1 --games {16 * scale} --out out",
        f"load('runs/go').improve('out', rounds=1, games={16 * scale})",
    )
    moves, effort = 4 * scale, "--seed 0 --resign 0"
    yield Job(
        "4 moves", f"go gtp runs/go {effort}", f"play({moves})", "genmove b\ngenmove w\n" * (moves // 2)
    )
    yield Job("4 hints", f"go play runs/go {effort}", typed="hint\n" * moves)
    opponent = shlex.join([sys.executable, "-m", "striate", "go", "gtp", "runs/go", "--simulations", "32"])
    yield Job("1 game", f"go match runs/go --games {scale} --simulations 32 {shlex.quote(opponent)}")


def jobs(scale: int) -> Iterator[Job]:
    side, photo, other = round(160 * scale**0.5), "photos/ants/0.jpg", "photos/ants/1.jpg"
    yield Job("", "--help")
    yield Job("", "models resnet18", "striate.models.layer_table('resnet18')")
    yield from model_jobs("photos", "resnet18", "200 photos", "photos", "'photos'")
    yield from insight_jobs("photos", "resnet18", "200 photos", photo)
    yield Job(
        "2 photos", f"attack runs/resnet18 photos --count {2 * scale} --out out", f"attack({2 * scale})"
    )
    yield Job(
        "160 pixels a side",
        f"dream {photo} --model vgg16 --size {side} --out out/a.png",
        f"paint(striate.explain.dream, {side}, {photo!r})",
    )
    yield Job(
        "160 pixels a side",
        f"stylize {photo} {other} --model vgg16 --size {side} --out out/a.png",
        f"paint(striate.explain.stylize, {side}, {photo!r}, {other!r})",
    )
    yield from model_jobs("icons", "small", "2,000 of 32 pixels", "icons", "'icons'")
    yield from insight_jobs("icons", "small", "2,000 of 32 pixels", "icons/ants/0.jpg")
    yield from model_jobs("texts.csv", "phrases", "2,900 texts", "texts.csv", "Path('texts.csv')")
    yield from insight_jobs("texts.csv", "phrases", "2,900 texts", "A man rides a horse.")
    yield from model_jobs(
        "chunks.txt", "collobert-window", "890 sentences", "chunks.txt", "Path('chunks.txt')"
    )
    yield from model_jobs("pairs.txt", "arc-ii", "400 pairs", "pairs.txt", "Path('pairs.txt')")
    yield from model_jobs("captions.de", "convs2s", "400 sentences", "captions.de", "Path('captions.de')")
    yield from model_jobs("views", "generator", "2 objects", None)
    yield Job(
        "36 views",
        f"generate runs/generator obj1 --views {36 * scale} --out out/a.gif",
        f"load('runs/generator').views(['obj1'], azimuths={36 * scale}).save('out/a.gif')",
    )
    yield from go_jobs(scale)


def write_crops(source: Path, folder: Path, count: int, side: int) -> None:
    """Each is another part of one of the source's photos."""
    random = np.random.default_rng(0)
    for group in sorted(source.iterdir()):
        (folder / group.name).mkdir(parents=True)
        photos = [Image.open(file).convert("RGB") for file in sorted(group.iterdir())]
        for number, photo in enumerate(islice(cycle(photos), count // 2)):
            left, top = random.integers(40, size=2).tolist()
            crop = photo.resize((side, side), box=(left, top, photo.width, photo.height))
            crop.save(folder / group.name / f"{number}.jpg")


def lay_out(data: Path, folder: Path, scale: int) -> None:
    def head(source: str, count: int, separator: str = "\n") -> str:
        return separator.join((data / source).read_text("utf-8").split(separator)[:count]) + "\n"

    write_crops(data / "ants-bees/train", folder / "photos", 200 * scale, 320)
    write_crops(data / "ants-bees/train", folder / "icons", 2000 * scale, 32)
    captions = head("multi30k/train.en", 2900 * scale).replace('"', "").splitlines()
    texts = {
        "texts.csv": "text,label\n" + "".join(f'"{line}",{"man" in line}\n' for line in captions),
        "chunks.txt": head("conll2000/train.txt", 890 * scale, "\n\n"),
        "pairs.txt": head("msrp/msr_paraphrase_train.txt", 400 * scale + 1),
        **{f"captions.{side}": head(f"multi30k/train.{side}", 400 * scale) for side in ("de", "en")},
    }
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    for number in range(1, 2 * scale + 1):
        shutil.copytree(data / f"coil-20/obj{number}", folder / f"coil/obj{number}")
    script = Path(__file__).resolve().parents[1] / "examples/coil_views.py"
    subprocess.run([sys.executable, script, "coil", "views"], cwd=folder, check=True, capture_output=True)
    (folder / "games").mkdir()
    for number, game in enumerate(sorted((data / "go-9x9").glob("*.sgf"))[: 100 * scale]):
        shutil.copy(game, folder / f"games/{number}.sgf")


def timed(arguments: list[str], folder: Path, cache: Path, typed: str = "") -> str:
    """Seconds and peak memory."""
    for leftover in (cache / "kernels", folder / "out"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryFile("w+") as keys:
        keys.write(typed)
        keys.seek(0)
        start, environment = time.perf_counter(), os.environ | {"STRIATE_CACHE": str(cache)}
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdin=keys,
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{shlex.join(arguments)} failed:\n{log.read()}")
    return f"{seconds:.1f} s, {usage.ru_maxrss / 2**20:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the commands to time")
    parser.add_argument("--folder", type=Path, help="where to keep the inputs and runs for another time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.folder or Path(scratch)).resolve()
        folders, cache = [root / str(scale) for scale in SCALES], root / "cache"
        for scale, folder in zip(SCALES, folders, strict=True):
            if not folder.exists():
                lay_out(options.data, folder, scale)
        timed(["-c", "import striate.tasks.go"], root, cache)  # the rules of Go compile once
        print("Importing torch:", timed(["-c", "import torch"], root, cache))
        print("\n| `striate` | Input | Command | Ten times | Python | Ten times |\n" + "| --- " * 6 + "|")
        for sizes in zip(*map(jobs, SCALES), strict=True):
            if not re.search(options.only, (first := sizes[0]).command):
                continue
            cells = [f"`{re.sub(r' --.*|runs/', '', first.command)}`", first.size]
            for twin in (False, True):
                for job, folder in zip(sizes, folders, strict=True):
                    program = f"{PRELUDE}{job.twin}"
                    arguments = ["-c", program] if twin else ["-m", "striate", *shlex.split(job.command)]
                    wanted = (job.size or job is first) and (job.twin or not twin)
                    cells.append(timed(arguments, folder, cache, job.typed) if wanted else "")
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
