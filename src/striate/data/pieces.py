"""A hub model's vocabulary, cut down to suit the training texts."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

from striate.data.tokenizer import Tokenizer

_MOST_PIECES = 26_000  # with 384 values each, a model file stays under 50 MB
_MOST_NEW_CHARACTERS = 1000
_SPLIT_SYMBOLS = {
    "type": "Split",
    "pattern": {"Regex": r"[\p{So}\p{Sk}]"},
    "behavior": "Isolated",
    "invert": False,
}


def fitted(whole: Tokenizer, texts: Sequence[str]) -> Tokenizer:
    """Keep the pieces that these texts use, then the commonest others in their scripts.

    A piece left out is spelled with smaller ones. Characters that the model lacks, such as emoji, are added.
    """
    model = whole.spec["model"]
    if model.get("type") not in ("WordPiece", "Unigram"):
        return whole
    unigram, characters = model["type"] == "Unigram", Counter("".join(texts))
    unknown = model["vocab"][model["unk_id"]][0] if unigram else model["unk_token"]
    kept = _useful_pieces(whole, unknown, texts, characters)
    if unigram:
        scores = dict(model["vocab"])
        spec = {"model": model | {"vocab": [[token, scores[token]] for token in kept], "unk_id": 0}}
    else:  # WordPiece gives up on a whole word for one unknown character, so symbols are split off
        steps = filter(None, [whole.spec["pre_tokenizer"], _SPLIT_SYMBOLS])
        spec = {
            "model": model | {"vocab": {token: number for number, token in enumerate(kept)}},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": list(steps)},
        }
    listed = [character for character, _ in characters.most_common()]
    alone = whole.encode(listed)
    lacking = [
        character
        for index, character in enumerate(listed)
        if whole.id_of(unknown) in alone[index].tolist()
        and character not in whole.vocabulary
        and unicodedata.category(character) != "Cs"
    ]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    added = [
        {"id": n, "content": c, **flags} for n, c in enumerate(lacking[:_MOST_NEW_CHARACTERS], len(kept))
    ]
    return Tokenizer(whole.spec | spec | {"added_tokens": added})


def _useful_pieces(
    whole: Tokenizer, unknown: str, texts: Sequence[str], characters: Counter[str]
) -> list[str]:
    uses = whole.encode(texts).values.bincount(minlength=whole.size).tolist()
    letters = Counter[str]()
    for character, count in characters.items():
        letters[_script(character)] += count
    scripts = {"", *(script for script, count in letters.items() if count >= 0.01 * characters.total())}
    special = {token["content"] for token in whole.spec.get("added_tokens") or ()}

    def is_single(token: str) -> bool:
        return len(token.removeprefix("##")) == 1

    def is_useful(token: str) -> bool:
        if token in special or token.startswith("[unused"):
            return False
        spells = is_single(token) and token.isascii()
        return bool(uses[whole.id_of(token)]) or spells or scripts.issuperset(map(_script, token))

    def rank(token: str) -> tuple[bool, int, int]:  # a vocabulary lists its commonest pieces first
        return not is_single(token), -uses[whole.id_of(token)], whole.id_of(token)

    others = (token for token in whole.vocabulary if token != unknown and is_useful(token))
    return [unknown, *sorted(others, key=rank)[:_MOST_PIECES]]


@cache
def _script(character: str) -> str:
    """LATIN, CJK, THAI and so on, or nothing for what is no letter."""
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""
