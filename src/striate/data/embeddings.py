"""A tokeniser for the training texts, and the vectors that its tokens start from."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from striate.data.embedding_files import read_spec, read_token_table, read_word_vectors
from striate.data.pieces import fitted
from striate.data.tokenizer import UNKNOWN, Tokenizer, count_words
from striate.errors import StriateError, check_range
from striate.models import hub

log = logging.getLogger(__name__)

RANDOM = "random"
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SCALE = 0.25 / 3**0.5  # every table's root mean square: that of Kim's random vectors, and about word2vec's

_MOST_WORDS = 200_000  # of the training texts
_SAMPLE = 2000  # texts that the language is told from


@dataclass(frozen=True)
class Embeddings:
    name: str
    tokenizer: Tokenizer
    vectors: Tensor | None = None  # a row a token number, and zeros for padding

    def reduced(self, dimension: int | None) -> Self:
        """With only the vectors' first principal components."""
        if self.vectors is None or dimension in (None, self.vectors.shape[1]):
            return self
        check_range(f"--dimension for {self.name}", dimension, 1, self.vectors.shape[1])
        axes = torch.linalg.eigh(self.vectors.T @ self.vectors).eigenvectors.flip(1)
        vectors = self.vectors @ axes[:, :dimension]
        return replace(self, vectors=vectors * (SCALE / vectors.square().mean().sqrt()))

    def levelled(self) -> Self:
        """With all the vectors of one length, but for those that are zero."""
        if self.vectors is None:
            return self
        return replace(self, vectors=F.normalize(self.vectors) * (SCALE * self.vectors.shape[1] ** 0.5))


def choose_embeddings(source: str | None, texts: Sequence[str]) -> Embeddings:
    """`source` is "random", a file of word vectors, or a hub model's name or folder.

    None takes the hub model that suits the texts' language.
    """
    if source == RANDOM:
        return Embeddings(RANDOM, Tokenizer.of_words(_commonest(texts)))
    source = source or (ENGLISH if is_english(texts) else MULTILINGUAL)
    path = Path(source).expanduser()
    if path.is_file():
        return _from_word_vectors(path, texts)
    if path.is_dir() or (hub.REPOSITORY.fullmatch(source) and not path.parent.is_dir()):
        return _from_hub_model(source, texts)
    raise StriateError(
        f"There are no embeddings at '{source}'. Give a word2vec, GloVe or fastText text file, "
        "a Hugging Face repository or its folder, or random."
    )


def is_english(texts: Sequence[str]) -> bool:
    """Whether nearly all words are in plain Latin letters, and most are whole in the English vocabulary."""
    sample = [text[:1000] for text in texts[:: len(texts) // _SAMPLE + 1]]
    words = Counter({word: n for word, n in count_words(sample).items() if word[0].isalpha()})
    if sum(n for word, n in words.items() if not word.isascii()) > 0.02 * words.total():
        return False
    known = read_spec(ENGLISH)["model"]["vocab"]
    return sum(n for word, n in words.items() if word in known) >= 0.75 * words.total()


def _commonest(texts: Sequence[str]) -> list[str]:
    return [word for word, _ in count_words(texts).most_common(_MOST_WORDS)]


def _completed(tokenizer: Tokenizer, numbers: Sequence[int], known: Tensor) -> Tensor:
    """A table with the `known` vectors at their numbers, and random ones of the same size elsewhere."""
    if not known.isfinite().all():
        raise StriateError("The embeddings hold values that are not finite.")
    vectors = torch.randn(tokenizer.size, known.shape[1], generator=torch.Generator().manual_seed(0))
    vectors[numbers] = known / known.square().mean().sqrt().clamp(min=1e-12)
    vectors[0] = 0
    return vectors * SCALE


def _from_word_vectors(path: Path, texts: Sequence[str]) -> Embeddings:
    seen = dict.fromkeys(_commonest(texts))
    found = read_word_vectors(path, seen)
    if not (covered := len(seen.keys() & found.keys())):
        raise StriateError(f"{path} has none of the words in the training texts.")
    log.info("%s has vectors for %s of the %s words in training.", path, f"{covered:,}", f"{len(seen):,}")
    tokenizer = Tokenizer.of_words([*seen, *found])
    known = torch.from_numpy(np.stack(list(found.values())))
    vectors = _completed(tokenizer, [tokenizer.id_of(word) for word in found], known)
    vectors[tokenizer.id_of(UNKNOWN)] = 0
    return Embeddings(path.name, tokenizer, vectors)


def _from_hub_model(source: str, texts: Sequence[str]) -> Embeddings:
    whole = Tokenizer(read_spec(source))
    table = read_token_table(source)
    if len(table) < whole.size - 1:
        raise StriateError(f"The token table of {source} is smaller than its vocabulary.")
    tokenizer = fitted(whole, texts)
    shared = [token for token in tokenizer.vocabulary if token in whole.vocabulary]
    shared.sort(key=tokenizer.id_of)
    known = table[[whole.id_of(token) - 1 for token in shared]].float()
    vectors = _completed(tokenizer, [tokenizer.id_of(token) for token in shared], known - known.mean(0))
    return Embeddings(Path(source).name if Path(source).is_dir() else source, tokenizer, vectors)
