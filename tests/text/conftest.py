"""Made-up reviews, and hub models small enough to write."""

import csv
import json
import string
from random import Random

import openpyxl
import pytest
import torch
from safetensors.torch import save_file

from striate.data import embeddings

WORDS = {
    "english": ("good fine great", "bad poor awful", "the film was a very plot and", " "),
    "chinese": ("好吃 新鲜 满意", "难吃 太慢 失望", "今天 的 外卖 米饭 很 送餐", ""),
    "japanese": ("おいしい すてき", "まずい ひどい", "この ラーメン は とても", ""),
    "thai": ("อร่อย ชอบ", "แย่ ช้า", "อาหาร วันนี้ มาก", ""),
    "hindi": ("दिल मिल", "दाल माल", "यह फ़िल्म बहुत है", " "),  # the classes differ only in vowel signs
    "emoji": ("😀 👍", "😡 👎", "the film was", " "),
}


@pytest.fixture(scope="session")
def reviews():
    """Makes texts with one word that tells their class, and their labels."""

    def make(count=80, language="english", seed=0):
        random, (*telling, idle, space) = Random(seed), WORDS[language]
        texts = []
        for number in range(count):
            words = random.choices(idle.split(), k=random.randrange(2, 7))
            words.insert(random.randrange(len(words)), random.choice(telling[number % 2].split()))
            texts.append(space.join(words))
        return texts, [("pos", "neg")[number % 2] for number in range(count)]

    return make


@pytest.fixture(scope="session")
def write_rows():
    def write(path, rows, encoding="utf-8", **dialect):
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return path

    return write


@pytest.fixture(scope="session")
def write_workbook():
    def write(path, **sheets):
        book = openpyxl.Workbook(write_only=True)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(path)
        return path

    return write


def write_hub_model(folder, model, size, **steps):
    spec = {"version": "1.0", "added_tokens": [], "decoder": None, "model": model, **steps}
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    table = torch.randn(size, 96, generator=torch.Generator().manual_seed(1))
    save_file({"embeddings.word_embeddings.weight": table}, folder / "model.safetensors")
    return str(folder)


@pytest.fixture(scope="session")
def english_model(tmp_path_factory):
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    words = [*" ".join(WORDS["english"]).split(), "unseen", "фильм"]
    tokens = dict.fromkeys(["[UNK]", "[unused0]", *letters, *words])
    model = {
        "type": "WordPiece",
        "vocab": {token: number for number, token in enumerate(tokens)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    steps = {"normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "BertPreTokenizer"}}
    return write_hub_model(tmp_path_factory.mktemp("english"), model, len(tokens), **steps)


@pytest.fixture(scope="session")
def multilingual_model(tmp_path_factory):
    words = " ".join(" ".join(kinds) for name, kinds in WORDS.items() if name != "emoji").split()
    tokens = dict.fromkeys(["<unk>", "▁", "猫", "я", *"".join(words), *words])
    model = {"type": "Unigram", "vocab": [[token, -1.0] for token in tokens], "unk_id": 0}
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    folder = tmp_path_factory.mktemp("multilingual")
    return write_hub_model(folder, model, len(tokens), normalizer=None, pre_tokenizer=spaces)


@pytest.fixture
def small_defaults(monkeypatch, english_model, multilingual_model):
    monkeypatch.setattr(embeddings, "ENGLISH", english_model)
    monkeypatch.setattr(embeddings, "MULTILINGUAL", multilingual_model)


@pytest.fixture(scope="session")
def reviews_run(train, reviews, english_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(reviews(), out=folder, embeddings=english_model, maps=16, epochs=8)
    return folder
