#!/usr/bin/env python3
"""Download the sets of text that the docs' figures were measured on, and lay them out in DATA.

docs/data-sets.md has each one's makers and terms.
"""

import argparse
import csv
import gzip
import hashlib
import io
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pooch

from striate.cache import cache_folder

Files = dict[str, bytes]
Rows = list[tuple[str, str]]  # each a text and its label
TOPICS = ("World", "Sports", "Business", "Sci/Tech")


class Source(NamedTuple):
    repository: str
    commit: str
    files: dict[str, tuple[int, str]]  # by the name that it gets here: its size, and how its SHA-256 starts
    layout: Callable[[Files], Files] = dict


def lines(content: bytes, encoding: str) -> list[str]:
    return [text for line in content.splitlines() if (text := line.decode(encoding).strip())]


def records(content: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(content.decode(), newline=None)))


def as_table(rows: Rows) -> bytes:
    csv.writer(stream := io.StringIO()).writerows([("text", "label"), *rows])
    return stream.getvalue().encode()


def with_a_tenth_for_test(rows: Rows) -> Files:
    train = [row for number, row in enumerate(rows) if number % 10]
    return {"train.csv": as_table(train), "test.csv": as_table(rows[::10])}


def a_file_a_class(files: Files) -> Files:
    return with_a_tenth_for_test([(text, label) for label in files for text in lines(files[label], "cp1252")])


def labelled_lines(encoding: str) -> Callable[[Files], Files]:
    """Each line starts with its label. TREC's has a finer one after a colon."""

    def rows(content: bytes) -> Rows:
        split = (line.split(" ", 1) for line in lines(content, encoding))
        return [(text, label.split(":")[0]) for label, text in split]

    return lambda files: {name: as_table(rows(content)) for name, content in files.items()}


def reviews(files: Files) -> Files:
    return with_a_tenth_for_test([(text, label) for label, text in records(files["all"])[1:]])


def news(files: Files) -> Files:
    rows = [(f"{title}. {lead}", TOPICS[int(topic) - 1]) for topic, title, lead in records(files["all"])]
    return with_a_tenth_for_test(rows)


HARVARD = "harvardnlp/sent-conv-torch", "d61ded09c9"
SOURCES = {
    "trec": Source(
        *HARVARD,
        {"train.csv": (335858, "9e4c8bdcaffb96ed"), "test.csv": (23354, "033f22c028c2bbba")},
        labelled_lines("latin-1"),
    ),
    "mr": Source(
        "yoonkim/CNN_sentence",
        "23e0e1f735",
        {"positive": (626139, "2da124ec187a9d5a"), "negative": (612256, "4ace77d558c37147")},
        a_file_a_class,
    ),
    "subj": Source(
        *HARVARD,
        {"subjective": (630790, "73a2dcf8dc3cbcc7"), "objective": (669456, "5ddc9b44dc60d64d")},
        a_file_a_class,
    ),
    "sst1": Source(
        *HARVARD,
        {"train.csv": (902818, "9b52b5f686ed438d"), "test.csv": (233634, "0e2ebb450c231f7b")},
        labelled_lines("utf-8"),
    ),
    "sst2": Source(
        *HARVARD,
        {"train.csv": (738844, "71c04bcc41291fa4"), "test.csv": (193562, "6a80dc9b9a0db2d3")},
        labelled_lines("utf-8"),
    ),
    "sst-trees": Source(
        "munikarmanish/RNTN",
        "12bb731ba9",
        {
            "train.txt": (2160058, "e2f3f41b0b1e6d4d"),  # the source's goes on with a copy of dev.txt
            "dev.txt": (280825, "0e9336aed6e4730e"),
            "test.txt": (559614, "6e54806dee95cf80"),
        },
    ),
    "ag-news": Source("mhjabreel/CharCnn_Keras", "555590db42", {"all": (1857427, "521465c2428ed7f0")}, news),
    "waimai-10k": Source(
        "SophonPlus/ChineseNlpCorpus", "a0b781d721", {"all": (919380, "b8b5c11c00b51578")}, reviews
    ),
    "conll2000": Source(
        "teropa/nlp",
        "f89bc5a15b",
        {"train.txt": (2842164, "82033cd7a72b2099"), "test.txt": (639396, "73b7b1e565fa75a1")},
    ),
    "msrp": Source(
        "wasiahmad/paraphrase_identification",
        "88b208d0d0",
        {
            "msr_paraphrase_train.txt": (1022669, "61a88818ec384d84"),
            "msr_paraphrase_test.txt": (431156, "0360d0d3427a0ae1"),
        },
    ),
    "multi30k": Source(
        "multi30k/dataset",
        "a3d2e0d26b",
        {
            "train.de": (2110398, "2c2b73fd2b548fbc"),
            "train.en": (1801238, "460a15fbd157e34a"),
            "val.de": (75981, "660e09eb7e1da2f8"),
            "val.en": (63297, "1f2a23d992769b5b"),
            "test_2016_flickr.de": (70649, "4be6b5b3236b79c2"),
            "test_2016_flickr.en": (62076, "399a4382932c1aad"),
        },
    ),
}


def download(source: Source) -> Path:
    url = f"https://github.com/{source.repository}/archive/{source.commit}.tar.gz"
    return Path(pooch.retrieve(url, None, f"{source.commit}.tar.gz", cache_folder() / "data"))


def pick(source: Source, archive: Path) -> Files:
    """Find the files by their content, so that a figure is never measured on other data."""
    found, longest = {}, max(size for size, _ in source.files.values())
    with tarfile.open(archive) as members:
        for member in filter(tarfile.TarInfo.isfile, members):
            file = members.extractfile(member)
            try:
                start = (gzip.GzipFile(fileobj=file) if member.name.endswith(".gz") else file).read(longest)
            except gzip.BadGzipFile, EOFError:
                continue
            for name, (size, digest) in source.files.items():
                if hashlib.sha256(start[:size]).hexdigest().startswith(digest):
                    found[name] = start[:size]
    if missing := source.files.keys() - found.keys():
        raise SystemExit(f"{archive} lacks the files that were measured on: {', '.join(sorted(missing))}.")
    return {name: found[name] for name in source.files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SOURCES, default=list(SOURCES))
    options = parser.parse_args()
    for name in options.sets:
        source, folder = SOURCES[name], options.data / name
        if folder.exists():
            print(f"{folder} exists, and is left as it is.")
            continue
        files = source.layout(pick(source, download(source)))
        folder.mkdir(parents=True)
        for file, content in files.items():
            (folder / file).write_bytes(content)
        print(f"Wrote {folder}.")


if __name__ == "__main__":
    main()
