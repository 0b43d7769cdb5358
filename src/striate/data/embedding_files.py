"""Pretrained vectors as they are published: text files of words, and hub models' tokenisers and tables."""

import gzip
import json
import re
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from striate.data.tokenizer import lower_case
from striate.errors import StriateError
from striate.models import hub

_MOST_UNSEEN_WORDS = 50_000  # the first of a file's, which lists the commonest first
_TABLE = re.compile(r"(word_embeddings|embed_tokens|wte|shared|embedding)\.weight$|^embeddings$")
_ADVICE = (
    "copy that repository's tokenizer.json and model.safetensors to a folder and give it as --embeddings, "
    "or train without: --embeddings random."
)


def read_word_vectors(path: Path, wanted: Container[str]) -> dict[str, NDArray[np.float32]]:
    """The `wanted` words and the commonest others, in lower case. Of a word's spellings, the first counts."""
    found = {}
    try:
        for rank, (line, word, values) in enumerate(_vector_lines(path)):
            if (word := lower_case(word)) not in found and (word in wanted or rank < _MOST_UNSEEN_WORDS):
                try:
                    found[word] = np.array(values.split(" "), np.float32)
                except ValueError:
                    raise StriateError(f"{path}, line {line}: not a word and its vector.") from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise StriateError(f"{path} is damaged, or is not a gzip file.") from None
    return found


def _vector_lines(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each line's number, word and values. A first line of two numbers is word2vec's header."""
    dimension = 0
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8-sig", errors="replace"
    ) as file:
        for line, text in enumerate(file, 1):
            text = text.rstrip().replace("\t", " ")
            if not text or (line == 1 and re.fullmatch(r"\d+ \d+", text)):
                continue
            spaces = text.count(" ")
            dimension = dimension or spaces
            if not 0 < dimension <= spaces or "\0" in text:
                raise StriateError(
                    f"{path}, line {line}: not a word and its vector. Embeddings are read from the text "
                    "formats of word2vec, GloVe and fastText, and not from the binary ones."
                )
            *words, values = text.split(" ", spaces - dimension + 1)  # a few of GloVe's words hold spaces
            yield line, " ".join(words), values


def read_spec(source: str) -> dict[str, Any]:
    path = _locate(source, "tokenizer.json")
    try:
        spec = json.loads(path.read_bytes())
        if "continuing_subword_prefix" in spec["model"] and "merges" not in spec["model"]:
            spec["model"].setdefault("type", "WordPiece")  # older files leave it out
    except ValueError, KeyError, TypeError:
        raise StriateError(f"{path} is not a tokeniser.") from None
    return spec


def read_token_table(source: str) -> Tensor:
    path = _locate(source, "model.safetensors")
    try:
        with safe_open(path, "pt") as file:
            return file.get_tensor(next(filter(_TABLE.search, file.keys())))
    except SafetensorError, StopIteration:
        raise StriateError(f"{path} has no table of token vectors.") from None


def _locate(source: str, name: str) -> Path:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        return hub.download(source, name, _ADVICE)
    if not (folder / name).is_file():
        raise StriateError(
            f"{folder} has no {name}. A model's folder needs tokenizer.json and model.safetensors."
        )
    return folder / name
