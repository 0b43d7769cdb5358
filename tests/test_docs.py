"""The manual's commands and Python examples, run briefly on made-up files and without a network.

`sh` and `python` blocks are run. Commands in `console` blocks are only parsed: they need long, or real data.
"""

import io
import json
import re
import runpy
import shlex
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest
import torch
import typer
from PIL import Image
from pretend_gpu import pretend_gpu
from safetensors.torch import save_file

import striate
from striate import models
from striate.cli import app
from striate.tasks.options import Options
from striate.training.backend import Backend

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if page.stem != "backpropagation"]  # whose example has a test of its own
SET_UP = {"make", "source", "pip", "torchrun", "git", "python3"}  # which other tests and checks cover
BRIEF = {"dream": ["--steps=1"], "stylize": ["--steps=1"]}


def blocks(page):
    return re.findall(r"^```(sh|python|console)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [words[: words.index(">")] if ">" in words else words for words in lines if words]


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Finds the files of any repository: untrained weights, or a table of a few tokens."""
    root = tmp_path_factory.mktemp("hub")
    pieces = {"type": "WordPiece", "vocab": {"[UNK]": 0, "film": 1}, "unk_token": "[UNK]"}
    pieces |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {"version": "1.0", "added_tokens": [], "decoder": None, "model": pieces}
    (root / "tokenizer.json").write_text(
        json.dumps(tokenizer | {"pre_tokenizer": {"type": "BertPreTokenizer"}})
    )
    save_file({"embeddings.word_embeddings.weight": torch.randn(2, 8)}, root / "model.safetensors")

    def find(repository, name):
        network = next(
            (key for key, entry in models.ARCHITECTURES.items() if entry.weights == repository), None
        )
        if network and not (root / network).exists():
            save_file(models.build(network).state_dict(), root / network)
        return str(root / (network or name))

    return find


@pytest.fixture(scope="module")
def brief(hub):
    settings, choose = Options.settings, Backend.choose
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub, "try_to_load_from_cache", hub)
        patch.setattr(Options, "settings", lambda *job, **more: replace(settings(*job, **more), epochs=1))
        patch.setattr(Backend, "choose", lambda _, device, foreign=False: choose("torch", device, foreign))
        yield


@pytest.fixture(scope="module")
def files(brief, hub, write_bars, tmp_path_factory):
    """A folder with everything that the manual calls by name."""
    root = tmp_path_factory.mktemp("manual")
    for folder in ("photos", "more-photos", "new"):
        write_bars(root / folder, (4, 4))
    for name in ("new", "extra", "cat", "dog", "photo", "painting"):
        Image.effect_noise((48, 48), 60).save(root / f"{name}.jpg")
    (root / "downloads").mkdir()
    (root / "games").mkdir()
    shutil.copy(hub("timm/resnet50.a1_in1k", "model.safetensors"), root / "downloads/model.safetensors")
    tables = {
        "reviews.csv": [
            "text,label",
            *(f"a {word} film {n},{word}" for n in range(6) for word in ("good", "bad")),
        ],
        "tags.csv": ["path,label", *(f"photos/across/{n}.png,{'a;b' if n % 2 else 'a'}" for n in range(4))],
        "corrections.csv": ["sample,correction", "photos/across/0.png,down"],
        "pairs.csv": ["first,second,label", *(f"it is {n},it was {n // 2},{n % 2}" for n in range(12))],
        "answers.csv": ["question,answer", *(f"what is {n},it is {n}" for n in range(12))],
        "chunks.txt": [f"Train B-NP\n{n} I-NP\nruns B-VP\n" for n in range(12)],
        "captions.de": [f"Hund {n}" for n in range(12)],
        "captions.en": [f"dog {n}" for n in range(12)],
        **{f"games/{x}.sgf": [f"(;SZ[9]KM[7]RE[B+R];B[e{x}];W[{x}a];B[gg];W[hc])"] for x in "bcdefgh"},
    }
    for name, lines in tables.items():
        (root / name).write_text("\n".join(lines) + "\n")
    with chdir(root):
        striate.train("photos", out="runs/photos", report="none")
        striate.train("reviews.csv", out="runs/reviews", report="none")
    return root


def run(words, cli, monkeypatch):
    if words[0] == "striate":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
        code, _, errors = cli(*words[1:], *BRIEF.get(words[1], []))
        assert not code, f"{shlex.join(words)}\n{errors}"
    elif words[0] not in SET_UP:
        monkeypatch.setattr(sys, "argv", [str(ROOT / words[1]), *words[2:]])
        runpy.run_path(sys.argv[0], run_name="__main__")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, files, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    names = {"torch": torch, "model": torch.nn.Identity()}
    for language, block in blocks(page):
        for folder in re.findall(r'(?:--out |out=")(runs/[\w-]+)', block):
            shutil.rmtree(folder, ignore_errors=True)
        if language == "python":
            exec(block, names)
        for words in commands(block) if language == "sh" else ():
            run(words, cli, monkeypatch)


@pytest.mark.parametrize("name", ["commands", "explanations", "generator", "go", "sequences", "text"])
def test_the_commands_run_on_a_stand_in_for_a_gpu(name, files, cli, monkeypatch, tmp_path):
    with pretend_gpu():
        test_the_examples_run(ROOT / f"docs/{name}.md", files, cli, monkeypatch, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_quoted_commands_have_real_options(page):
    text = page.read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings], anchor
    for line in re.findall(r"(?:`|^|-m )striate ([a-z][^`\n]*)", text, re.M):
        command, words = typer.main.get_command(app), re.sub(r'"[^"]*"|#.*', "", line).split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for parameter in command.params for flag in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_quoted_scripts_exist_and_know_their_options(page):
    for script, rest in re.findall(r"((?:benchmarks|examples)/\w+\.py)([^`|\n]*)", page.read_text("utf-8")):
        source = (ROOT / script).read_text("utf-8")
        assert all(f'"{option}"' in source for option in re.findall(r" (--[\w-]+)", rest)), script + rest
