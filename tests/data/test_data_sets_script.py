import gzip
import hashlib
import runpy
import tarfile
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/data_sets.py"))
QUESTIONS = b"LOC:city Where is Orl\xe9ans, then ?\nNUM:date When ?\n"


def test_files_are_picked_by_content_and_laid_out_as_tables(tmp_path):
    (tmp_path / "questions.gz").write_bytes(gzip.compress(QUESTIONS))
    with tarfile.open(archive := tmp_path / "repository.tar.gz", "w:gz") as members:
        members.add(tmp_path / "questions.gz")
    wanted = {"train.csv": (len(QUESTIONS), hashlib.sha256(QUESTIONS).hexdigest())}
    source = SCRIPT["SOURCES"]["trec"]
    (table,) = source.layout(SCRIPT["pick"](source._replace(files=wanted), archive)).values()
    assert table.decode().splitlines() == ["text,label", '"Where is Orléans, then ?",LOC', "When ?,NUM"]
    with pytest.raises(SystemExit, match="lacks the files"):
        SCRIPT["pick"](source, archive)
