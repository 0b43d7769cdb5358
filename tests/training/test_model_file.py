import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import striate
from striate import StriateError
from striate.training import model_file

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_format_1_opens_and_answers_as_when_it_was_written():
    """The fixture is never regenerated: users have files like it."""
    model = striate.load(FIXTURES / "format-1.safetensors")
    stored = json.loads((FIXTURES / "format-1.json").read_text())
    assert list(model.classes.names) == stored["classes"]
    np.testing.assert_allclose(
        model.probabilities(np.uint8(stored["images"])), stored["probabilities"], atol=1e-4
    )


def test_the_file_alone_is_enough_and_names_no_path(bars_run, bars_folder, tmp_path):
    model = striate.load(bars_run)
    model.save(tmp_path / "copy")
    assert striate.load(tmp_path / "copy").predict(bars_folder) == model.predict(bars_folder)
    assert bars_folder.name.encode() not in (bars_run / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer version"),
        ({"format": "one"}, "not a Striate model"),
        ({"task": "juggle"}, "newer version"),
        ({"architecture": {"name": "os.system"}}, "no model 'os.system'"),
        ({"architecture": None}, "header is not valid"),
        ({"architecture": {"name": "mlp"}, "size": 1024}, "does not fit"),
        ({"size": 10**6}, "image size"),
        ({"size": 12.5}, "not valid"),
        ({"channels": 10**9}, "not valid"),
        ({"std": [0]}, "not valid"),
        ({"classes": list(map(str, range(50_001)))}, "number of classes"),
        ({"classes": ["a", "a", 3]}, "distinct strings"),
        ({"temperature": 0}, "temperature"),
    ],
)
def test_a_doctored_header_is_refused_before_anything_is_built(
    bars_run, tmp_path, monkeypatch, change, message
):
    with safe_open(bars_run / "model.safetensors", "pt") as file:
        header = json.loads(file.metadata()["striate"])
    for key, value in change.items():
        (header if key in header else header["preprocessing"])[key] = value
    save_file(load_file(bars_run / "model.safetensors"), tmp_path / "model", {"striate": json.dumps(header)})
    build = striate.models.build

    def build_without_memory(*arguments):
        assert torch.empty(0).is_meta
        return build(*arguments)

    monkeypatch.setattr(striate.models, "build", build_without_memory)
    with pytest.raises(StriateError, match=message):
        striate.load(tmp_path / "model")


def test_other_files_are_refused(bars_run, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Toucher(), tmp_path / "pickled")
    (tmp_path / "cut").write_bytes((bars_run / "model.safetensors").read_bytes()[:-9])
    save_file({"weight": torch.ones(1)}, tmp_path / "bare")
    for name, message in (("pickled", "not a safetensors"), ("cut", "damaged"), ("bare", "--weights")):
        with pytest.raises(StriateError, match=message):
            striate.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_run_of_format_1_resumes(train, tmp_path):
    """Two epochs of this job wrote the fixture, which is never regenerated."""
    images = (np.arange(24 * 16) * 37 % 251).astype(np.uint8).reshape(24, 4, 4)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 2))
    shutil.copy(FIXTURES / "format-1-run.safetensors", tmp_path / "resume.safetensors")
    job = (images, np.arange(24) % 2), network, tmp_path
    kept = train(*job, resume=True).network.state_dict()
    assert torch.equal(kept["1.weight"], load_file(FIXTURES / "format-1-run.safetensors")["network/1.weight"])
    assert train(*job, resume=True, epochs=3).results["epochs"] == 3


def test_a_file_takes_tied_and_strided_tensors_and_gets_the_usual_permissions(tmp_path):
    weight = torch.arange(6.0).view(2, 3)
    tensors = {"a": weight, "tied": weight, "row": weight[1], "turned": weight.clone().T}
    model_file.write_file(path := tmp_path / "model.safetensors", {}, tensors)
    torch.testing.assert_close(model_file.read_file(path)[1], tensors)
    (other := tmp_path / "other").touch()
    assert path.stat().st_mode == other.stat().st_mode


def test_loading_does_not_import_dynamo(train, bars_folder, tmp_path):
    train(bars_folder, "lenet5", out=tmp_path, epochs=1)
    program = """
import sys, torch, striate
from striate.training.model_file import _Uninitialised
striate.load(sys.argv[1])
for name, entry in striate.models.CATALOGUE.items():
    with torch.device("meta"), _Uninitialised():  # the dry run of loading any other
        striate.models.build(name) if entry.task == "classify-images" else entry.build()
    assert "torch._dynamo" not in sys.modules, name
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_a_module_with_lazy_layers_loads(train, bars, tmp_path):
    def network():
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(3))

    images, labels = bars()
    trained = train((images, labels), network(), out=tmp_path)
    assert (striate.load(tmp_path, network()).probabilities(images) == trained.probabilities(images)).all()
