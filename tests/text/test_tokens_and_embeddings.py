import gzip
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.decomposition import TruncatedSVD

from striate import StriateError
from striate.data import pieces
from striate.data.embedding_files import read_spec
from striate.data.embeddings import SCALE, choose_embeddings, is_english
from striate.data.tokenizer import UNKNOWN, Tokenizer, count_words

VECTORS = "The 1 0 0\nthe 9 9 9\ngood 0 2 0\n. . . 1 1 1\nnew 0 0 -3\n"


def tokens_of(tokenizer, text):
    names = {number: token for token, number in tokenizer.vocabulary.items()}
    return [names[number] for number in tokenizer.encode([text])[0].tolist()]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't STOP", "don ' t stop"),
        ("很好吃ok", "很 好 吃 ok"),
        ("ラーメンです", "ラ ー メ ン で す"),
        ("อร่อย", "อ ร่ อ ย"),
        ("फ़िल्म अच्छी", "फ़िल्म अच्छी"),
        ("fine👍😀", "fine 👍 😀"),
    ],
)
def test_words_in_any_script(text, tokens):
    assert tokens_of(choose_embeddings("random", [text]).tokenizer, text) == tokens.split()


@given(st.text(st.characters(max_codepoint=0xFFF) | st.sampled_from("好ラ😀ﬁ\ud800"), max_size=30))
def test_no_word_of_a_training_text_is_unknown_and_each_has_a_place(text):
    tokenizer = Tokenizer.of_words(count_words([text]))
    tokens, spans = tokens_of(tokenizer, text), tokenizer.spans(text)
    assert UNKNOWN not in tokens
    assert len(spans) == len(tokens)
    assert all(0 <= start <= stop <= len(text) for start, stop in spans)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", VECTORS.encode()),
        ("fasttext.vec", ("5 3\n" + VECTORS).replace("\n", " \r\n").encode()),
        ("word2vec.txt.gz", gzip.compress(("5 3\n" + VECTORS).encode())),
    ],
    ids=["GloVe", "fastText", "gzipped"],
)
def test_files_of_word_vectors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = choose_embeddings(str(tmp_path / name), ["the good plot"])
    the, good, new, plot, unknown = found.vectors[found.tokenizer.encode(["the GOOD new plot other"])[0]]
    torch.testing.assert_close(torch.stack([the, good, new]) / the[0], torch.tensor([1.0, 2, -3]).diag())
    assert plot.all()
    assert not unknown.any()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"the 1 2 3\ngood 1 2\n", "v.txt, line 2"),
        ("v.txt", b"the 1 2 3\ngood 1 x 3\n", "v.txt, line 2"),
        ("v.txt", b"the 1 nan 3\n", "not finite"),
        ("v.txt", b"der 1 2 3\n", "none of the words"),
        ("v.bin", b"1 2\nthe \0\0\x80?\0\0\0@", "binary"),
        ("v.gz", gzip.compress(VECTORS.encode())[:-12], "damaged"),
    ],
    ids=["short", "no number", "NaN", "other language", "binary", "cut"],
)
def test_bad_word_vectors(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StriateError, match=message):
        choose_embeddings(str(tmp_path / name), ["the good plot"])


def test_a_hub_models_tokens_keep_their_vectors(english_model):
    found = choose_embeddings(english_model, ["the film was great"])
    (table,) = load_file(Path(english_model) / "model.safetensors").values()
    whole = Tokenizer(read_spec(english_model))
    ours, theirs = (
        vectors[tokenizer.encode(["film great unseen"])[0] - offset].diff(dim=0)
        for vectors, tokenizer, offset in ((found.vectors, found.tokenizer, 0), (table, whole, 1))
    )
    torch.testing.assert_close(ours / ours.norm(), theirs / theirs.norm())
    assert not {"[unused0]", "фильм"} & found.tokenizer.vocabulary.keys()


def test_vectors_are_reduced_to_their_principal_components(english_model):
    found = choose_embeddings(english_model, ["the film was great"])
    ours = found.reduced(5).vectors.abs()
    theirs = torch.from_numpy(TruncatedSVD(5, algorithm="arpack").fit_transform(found.vectors.numpy())).abs()
    torch.testing.assert_close(ours / ours.max(), theirs / theirs.max(), atol=1e-3, rtol=0)
    with pytest.raises(StriateError, match="from 1 to 96"):
        found.reduced(97)


def test_levelled_vectors_keep_their_directions(english_model):
    found = choose_embeddings(english_model, ["the film was great"])
    vectors = found.levelled().vectors
    assert not vectors[0].any()
    assert vectors[1:].square().mean(1).sqrt().tolist() == pytest.approx([SCALE] * (len(vectors) - 1))
    assert torch.cosine_similarity(vectors, found.vectors)[1:].min() > 0.9999


def test_emoji_are_learned_and_an_unseen_one_erases_no_word(english_model):
    tokenizer = choose_embeddings(english_model, ["a great film 😀"]).tokenizer
    assert tokens_of(tokenizer, "great😀 film🎬") == ["great", "😀", "film", "[UNK]"]


def test_unseen_characters_of_the_texts_script_are_kept(multilingual_model, reviews):
    vocabulary = choose_embeddings(multilingual_model, reviews(20, "chinese")[0]).tokenizer.vocabulary
    assert "猫" in vocabulary
    assert "я" not in vocabulary


def test_a_vocabulary_cut_to_size_still_spells_every_word(english_model, monkeypatch):
    monkeypatch.setattr(pieces, "_MOST_PIECES", 53)
    tokenizer = choose_embeddings(english_model, ["film film bad"]).tokenizer
    assert tokens_of(tokenizer, "film bad") == ["film", "b", "##a", "##d"]


def test_the_language_of_real_texts(real_data):
    def lines(path):
        return path.read_text(encoding="utf-8").splitlines()

    assert is_english(lines(real_data("ag-news") / "test.csv"))
    assert not is_english(lines(real_data("waimai-10k") / "test.csv"))
    german = lines(real_data("multi30k") / "train.de")
    assert not is_english(german)
    assert not is_english([line for line in german if line.isascii()])
