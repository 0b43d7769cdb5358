import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from striate.cli import with_wildcards
from striate.output import save_table, write_csv
from striate.training.run import CHECKPOINT, Checkpoint

QUICK = ("--engine", "torch", "--epochs", 1, "--report", "none")


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "striate", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--resume" in result.stdout and "striate.cli" in imported
    assert not imported & {"torch", "numpy", "PIL", "sklearn", "llvmlite"}


def test_train_and_evaluate_print_one_object(cli, tmp_path):
    code, out, err = cli("train", "digits", "--model", "lenet5", "--out", tmp_path, "--json", *QUICK)
    results = json.loads(out)
    assert code == 0 and "Epoch 1/1" in err
    assert results["parameters"] == 60_000 and results["classes"] == list("0123456789")
    assert results["count"] == 179 and results["accuracy"] > 0.3 and results["train_seconds"] > 0
    assert json.loads(cli("evaluate", tmp_path / "model.safetensors", "digits", "--json")[1])["count"] == 1797


def test_runs_get_folders_of_their_own(cli, bars_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [
        json.loads(cli("train", bars_folder, "--json", *QUICK, *more)[1])["run"]
        for more in ([], [], ["--resume"])
    ]
    assert runs[1] == runs[2] == runs[0] + "-2"


def test_predict_gives_a_row_an_input_in_order(cli, bars_run, bars_folder, tmp_path):
    inputs = [bars_folder / "plain/40.png", tmp_path / "missing.png", bars_folder / "across/0.png"]
    code, out, err = cli("predict", bars_run, *inputs)
    header, *rows = table(out)
    assert header == ["input", "label", "confidence"]
    assert [row[:2] for row in rows] == [
        [str(inputs[0]), "plain"],
        [str(inputs[1]), ""],
        [str(inputs[2]), "across"],
    ]
    assert code == 1 and "missing.png: No such file" in err


def test_predict_takes_a_table_of_files_and_any_name(cli, bars_run, bars_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(bars_folder / "down/20.png", "~nobody.png")
    (tmp_path / "list.csv").write_text(f"id,photo\n7,{bars_folder / 'across/0.png'}\n8,~nobody.png\n")
    rows = table(cli("predict", bars_run, "list.csv", "~nobody.png")[1])[1:]
    assert [row[1] for row in rows] == ["across", "down", "down"]


@pytest.mark.parametrize("name", ["labels.csv", "labels.xlsx"])
def test_predict_replaces_only_earlier_answers_unasked(cli, bars_run, bars_folder, tmp_path, name):
    save_table(out := tmp_path / name, [("input", "label"), ("0.png", "across")])
    before, command = out.read_bytes(), ("predict", bars_run, bars_folder / "across/0.png", "--out", out)
    assert "--overwrite" in cli(*command)[2] and out.read_bytes() == before
    assert cli(*command, "--overwrite")[0] == 0 and out.read_bytes() != before
    assert cli(*command)[0] == 0


def test_a_locked_file_is_called_by_its_own_name(cli, bars_run, bars_folder, tmp_path, monkeypatch):
    def locked(source, target):
        raise PermissionError(13, "Access is denied", str(source))

    monkeypatch.setattr(os, "replace", locked)
    code, _, err = cli("predict", bars_run, bars_folder / "across/0.png", "--out", tmp_path / "a.csv")
    assert code == 1 and f"{tmp_path / 'a.csv'}: Access is denied" in err and not any(tmp_path.iterdir())


def test_what_commands_leave_in_the_datas_folder_is_no_class(cli, write_bars, tmp_path, monkeypatch):
    monkeypatch.chdir(write_bars(tmp_path, (4, 4)))
    run = json.loads(cli("train", ".", "--json", *QUICK)[1])["run"]
    assert cli("explain", run, "across/0.png", "--methods", "grad-cam")[0] == 0
    results = json.loads(cli("train", ".", "--json", *QUICK)[1])
    assert results["classes"] == ["across", "down"] and results["unreadable"] == 0


def test_wildcards_are_expanded_and_texts_left_as_typed(bars_folder, monkeypatch):
    monkeypatch.chdir(bars_folder / "down")
    texts = ["Worth the $$?", "%PATH%", "$HOME", "~"]
    assert with_wildcards(["?0.png", *texts]) == ["20.png", "30.png", *texts]


def test_predict_top(cli, bars_run, bars_folder):
    code, out, _ = cli("predict", bars_run, bars_folder / "down", "--top", 9)
    header, *rows = table(out)
    assert (
        code == 0 and header[3:] == ["label_2", "confidence_2", "label_3", "confidence_3"] and len(rows) == 20
    )
    confidences = list(map(float, rows[0][2::2]))
    assert confidences == sorted(confidences, reverse=True) and sum(confidences) == pytest.approx(1, abs=1e-4)


def test_users_text_stays_text(cli, write_bars, tmp_path):
    data = write_bars(tmp_path / "data", (5, 5))
    (data / "across").rename(data / "=1+1")
    (data / "down").rename(data / "[red]猫\x1b[2J")
    code, out, err = cli("train", data, "--out", tmp_path / "run", *QUICK)
    assert code == 0 and "[red]猫\\x1b[2J" in out and "\x1b" not in out + err
    predicted = table(cli("predict", tmp_path / "run", data / "=1+1/0.png", "--top", 2)[1])[1]
    assert set(predicted[1::2]) == {"'=1+1", "[red]猫\\x1b[2J"}
    assert ",'=1+1," in (tmp_path / "run/suspects.csv").read_text("utf-8-sig")


@given(st.text('=+-@\t\r\n 1.A(,"', max_size=6))
def test_no_cell_is_a_formula(text):
    write_csv(stream := io.StringIO(), [[text, "next"]])
    ((cell, _),) = table(stream.getvalue())
    assert cell.lstrip()[:1] not in tuple("=+-@") or set(cell.lstrip()[1:]) <= set("1.")


def test_models(cli):
    assert "lenet5-learned" in cli("models")[1]
    assert cli("models", "lenet5")[1].split()[-3:] == ["Total", "60,000", "340,908"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere", "nowhere does not exist"),
        ("train data/down", "no class folders"),
        ("train data/down/20.png", "not labelled data"),
        ("train data/down/20.png", "with --model"),
        ("train data --model ResNet-18", "Did you mean resnet18?"),
        ("train data --optimizer lion", "adam, adam-adagrad"),
        ("train data --optimizer sdlm --engine torch", "BatchNorm2d"),
        ("train data --augment spin", "distort"),
        ("train data --engine jax", "striate, torch"),
        ("train data --epochs 0", "--epochs must be at least 1"),
        ("train data --lr nan", "--lr"),
        ("train data --image-size 5000", "1,024"),
        ("train data --weights missing.safetensors", "no weights at"),
        ("train data --out run", "already holds a run"),
        ("train data --out data/down/20.png", "is a file"),
        ("evaluate nowhere data", "does not exist"),
        ("evaluate run digits", "not in the training data"),
        ("predict lenet5 data", "no pretrained weights"),
        ("predict run/resume.safetensors data", "only to resume"),
        ("predict rnu data", "These are runs: run."),
        ("predict data/down/20.png run", "A model is a run's folder"),
        ("predict run run/metrics.csv", "holds the image files"),
        ("train run/data.zip", "Unpack it"),
        ("export run run/model.safetensors", ".onnx"),
        ("models lenet6", "lenet5"),
    ],
)
def test_a_mistake_gets_one_message(cli, bars_folder, bars_run, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bars_folder, "data")
    shutil.copytree(bars_run, "run")
    (tmp_path / "run/data.zip").touch()
    code, out, err = cli(*command.split())
    assert (code, out, err.count("Error: ")) == (1, "", 1)
    assert message in err.splitlines()[-1]


def test_an_export_ends_with_nothing_but_its_own_line(bars_run, tmp_path):
    command = [sys.executable, "-m", "striate", "export", bars_run, tmp_path / "m.onnx"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len((done.stdout + done.stderr).splitlines()) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_then_resume(cli, bars_folder, tmp_path):
    arguments = ["train", str(bars_folder), "--model", "mlp", "--engine", "torch", "--out", str(tmp_path)]
    with subprocess.Popen(
        [sys.executable, "-m", "striate", *arguments, "--epochs", "100000"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as process:
        epochs = (line for line in process.stderr if line.startswith("Epoch"))
        next(line for line in epochs if Checkpoint.read(tmp_path / CHECKPOINT).history)
        process.send_signal(signal.SIGINT)
        err = process.stderr.read()
    assert process.returncode == 130 and "--resume" in err and "Traceback" not in err
    count = len(table((tmp_path / "metrics.csv").read_text()))
    code, out, err = cli(*arguments, "--resume", "--epochs", count, "--json")
    assert code == 0 and "Resuming after epoch" in err and json.loads(out)["epochs"] == count


@pytest.mark.parametrize(("quota", "threads"), [("100000 100000", 1), ("max 100000", 2)])
def test_a_containers_cpu_quota_limits_the_threads(cli, bars_run, bars_folder, monkeypatch, quota, threads):
    cgroup, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os.path, "exists", lambda path: path == cgroup or exists(path))
    monkeypatch.setattr(
        "builtins.open", lambda path, *a, **k: io.StringIO(quota) if path == cgroup else opened(path, *a, **k)
    )
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert cli("evaluate", bars_run, bars_folder)[0] == 0
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
