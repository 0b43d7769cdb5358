"""Compilation, the cache, memory, threads, other CPUs, and telling the user what ran where."""

import dataclasses
import logging
import os
import shutil
import subprocess
import sys
import textwrap

import llvmlite.binding as llvm
import pytest
import torch
from harness import Compiled, assert_close, check, variable
from torch import nn

from striate import engine
from striate.engine.codegen import target
from striate.engine.codegen.stage import Stage
from striate.engine.runtime import assembly, cache, program, region
from striate.engine.runtime.pool import Pool


def network():
    return nn.Sequential(
        nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.MaxPool2d(2), nn.Dropout(0.0)
    )


def text_network():
    return nn.Sequential(
        nn.Conv1d(24, 16, 3), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(16, 2)
    )


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (network(), [(n, 16, 8, 8) for n in range(33, 65)]),
        (text_network(), [(n, 24, 2 * n) for n in range(34, 65)]),
    ],
    ids=["batch sizes", "lengths"],
)
def test_changing_sizes_compile_a_bounded_number_of_times(model, shapes):
    run = Compiled(model)
    for shape in shapes:
        x = torch.randn(shape)
        assert_close(run(x), model(x), 1e-4)
        assert run.native_calls == 1
    assert len(run.regions) == 2, "one for the first shape, and one for any"
    assert run.regions[-1]._compilations <= 3


def test_widths_that_keep_changing_end_up_in_pytorch(monkeypatch):
    monkeypatch.setattr(region, "MOST_COMPILATIONS", 2)
    model, native = nn.AvgPool2d(2), []
    run = Compiled(model, dynamic=True)
    for width in (4, 6, 8, 4):
        assert_close(run(x := torch.randn(2, 3, 5, width)), model(x), 1e-6)
        native.append(run.native_calls)
    assert native == [1, 1, 0, 1]


class Words(nn.Module):
    """Takes (batch, length, features), and works on that before any layer shows which is which."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(24, 16, 3)

    def forward(self, first, second, shift):
        x = torch.cat([first.tanh(), second.sum(2)], 2)
        return self.conv(x.transpose(1, 2) * 2) + (shift[:, 2:] - 1)[:, None]


def test_a_new_length_compiles_nothing_where_features_come_last():
    model = Words()
    run = Compiled(model, dynamic=True)
    for length in (21, 22, 27):
        inputs = variable(3, length, 16), variable(3, length, 4, 8), variable(3, length)
        assert_close(run(*inputs), model(*inputs), 1e-5)
    assert [region._compilations for region in run.regions] == [1]
    check(model, *inputs)


def test_more_models_than_dynamo_would_compile():
    for width in range(1, 12):
        run = torch.compile(nn.Sequential(*[nn.AvgPool1d(1)] * width), backend="striate")
        with engine.profile() as stages:
            run(torch.randn(2, 3, 4))
        assert stages


def test_the_pool_reuses_memory_and_stays_bounded():
    pool = Pool()
    address = pool.tensor((1 << 16,), (1,)).data_ptr()
    view = pool.tensor((1 << 16,), (1,))[5:]
    assert view.data_ptr() == address + 20
    assert pool.tensor((1 << 16,), (1,)).data_ptr() != address, "a view keeps its memory"
    for size in range(1 << 16, 1 << 22, 1 << 15):
        pool.tensor((size,), (1,))
    assert sum(it.size for it in (*pool._idle, *pool._returned)) <= 1.5 * 4 * (1 << 22)
    pool.release()
    assert not pool._idle


def test_denormals_are_flushed_inside_and_not_outside():
    torch.set_num_threads(2)
    tiny = torch.full((8, 16, 64, 64), 1e-30)
    run = Compiled(lambda x: nn.functional.avg_pool2d(x, 2) * 1e-10)
    assert not run(tiny).any()
    assert (tiny * 1e-10).all(), "on PyTorch's threads too"


@pytest.mark.parametrize("threads", [1, 3, 7, 64])
def test_any_number_of_threads(threads):
    torch.set_num_threads(threads)
    check(nn.Sequential(nn.Conv2d(32, 48, 3), nn.BatchNorm2d(48), nn.Tanh()), variable(5, 32, 22, 22))


def python(script, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def test_fewer_threads_than_asked_forked_workers_and_two_writers(tmp_path):
    script = """
        import multiprocessing, torch
        from striate import engine

        torch.set_num_threads(4)
        model, x = torch.nn.Conv2d(32, 32, 3), torch.randn(8, 32, 20, 20)
        run = torch.compile(model, backend="striate")

        def agrees(_=None):
            with engine.profile() as stages:
                return torch.allclose(run(x), model(x), atol=1e-4) and bool(stages)

        assert agrees()
        if "fork" in multiprocessing.get_all_start_methods():
            workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
            assert all(torch.utils.data.DataLoader([0, 1], collate_fn=agrees, **workers))
    """
    # No compiler is on the path, either.
    processes = [
        python(script, OMP_THREAD_LIMIT=limit, STRIATE_CACHE=str(tmp_path), PATH="") for limit in "13"
    ]
    for process in processes:
        assert not process.wait(300), process.communicate()[1]
        process.stderr.close()


class Cached:
    """Asks for one kernel as new processes would, and counts its compilations."""

    def __init__(self, monkeypatch):
        self.monkeypatch, self.compilations = monkeypatch, 0

    def load(self, cpu=None):
        def emit(name, cpu):
            self.compilations += 1
            return Nothing().module(name, cpu)

        self.monkeypatch.setattr(cache, "_addresses", {})
        assert cache.function_addresses({"nothing": emit}, cpu or target.host())["nothing"]
        return self.compilations


class Nothing(Stage):
    def emit(self, k, task):
        pass


@pytest.fixture
def cached(monkeypatch, tmp_path):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path))
    return Cached(monkeypatch)


@pytest.mark.parametrize(
    "damage", [lambda code: code[:-40], lambda code: b"", lambda code: code[:99] + b"x" + code[100:]]
)
def test_a_damaged_entry_is_compiled_again(cached, damage):
    assert [cached.load(), cached.load()] == [1, 1]
    (entry,) = cache.folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cached.load(), cached.load()] == [2, 2]


def test_another_cpu_or_version_has_entries_of_its_own(cached, monkeypatch):
    assert cached.load() == 1
    assert cached.load(dataclasses.replace(target.host(), cpu="generic")) == 2
    monkeypatch.setattr(cache, "engine_version", lambda: "next")
    assert cached.load() == 3


def test_a_cache_that_cannot_be_written(cached, tmp_path):
    (tmp_path / "kernels").write_text("a file, which stops even root")
    assert [cached.load(), cached.load()] == [1, 2]


@pytest.mark.parametrize(
    "cpu",
    [
        target.Target("neon", "aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
        target.Target("neon", "arm64-apple-macosx14.0.0", "apple-m1", "+neon"),
        target.Target("avx512", "x86_64-unknown-linux-gnu", "skylake-avx512", ""),
        target.Target("avx2", "x86_64-pc-windows-msvc", "haswell", ""),
    ],
    ids=lambda cpu: cpu.triple,
)
def test_kernels_compile_for_other_cpus(cpu, monkeypatch):
    """And call nothing: a multiply-add that LLVM could not select would become a call to the C library."""
    listings = []

    def compile_only(self, *_):
        for stage in self.stages:
            module = stage.module("kernel", cpu)
            module.triple = cpu.triple
            assert cpu.assemble(str(module))
            listings.append(cpu.machine().emit_assembly(llvm.parse_assembly(str(module))))

    monkeypatch.setenv("STRIATE_ISA", cpu.isa)
    monkeypatch.setattr(program, "function_addresses", lambda *_: None)
    monkeypatch.setattr(program.Pass, "link", compile_only)
    monkeypatch.setattr(program.Pass, "run", lambda *_: None)
    Compiled(nn.Sequential(network(), nn.Dropout(), nn.Flatten(), nn.Linear(144, 3)))(variable(2, 16, 8, 8))
    text = "".join(listings)
    assert {"neon": "fmla", "avx512": "zmm", "avx2": "ymm"}[cpu.isa] in text
    assert not any(call in text.replace("__chkstk", "") for call in ("fmaf", "memset", "memcpy", "sqrtf"))


@pytest.fixture
def notices(caplog):
    region.notice.cache_clear()
    with caplog.at_level(logging.WARNING, "striate.engine"):
        yield caplog


@pytest.mark.parametrize(("kind", "word"), [(torch.float64, "float64"), ("meta", "meta")])
def test_other_dtypes_and_devices_run_in_pytorch_with_one_line(notices, kind, word):
    model, x = network().to(kind), torch.randn(2, 16, 8, 8).to(kind)
    ours = torch.compile(model, backend="striate")(x)
    assert ours.is_meta or torch.equal(ours, model(x))
    assert len(notices.messages) == 1
    assert word in notices.messages[0]


def test_an_unknown_cpu_runs_in_pytorch_with_one_line(notices, monkeypatch):
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "riscv64-unknown-linux-gnu")
    monkeypatch.setattr(llvm, "get_host_cpu_features", llvm.FeatureMap)
    monkeypatch.setattr(target, "_host", target._host.__wrapped__)
    model, x = network(), torch.randn(2, 16, 8, 8)
    assert torch.equal(torch.compile(model, backend="striate")(x), model(x))
    assert notices.messages == [
        "Striate's engine leaves this to PyTorch: this CPU has none of AVX-512, AVX2 and NEON."
    ]


def test_a_misspelt_instruction_set_is_named(monkeypatch):
    monkeypatch.setenv("STRIATE_ISA", "avx3")
    with pytest.raises(ValueError, match="choose from avx512, avx2, neon"):
        target.host()


def test_placement_tells_what_ran_where_and_leaves_the_model_alone():
    model = nn.Sequential(nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.Softmax(1))
    calls = {call.name: call for call in engine.placement(model, torch.randn(16, 32, 26, 26))}
    assert calls["0 conv2d"].on_engine
    assert calls["0 conv2d"].detail.startswith("Winograd")
    assert calls["1 batch_norm"].on_engine
    assert calls["2 softmax"][1:] == (False, "an operation that the engine does not have")
    assert model[1].num_batches_tracked == 0


def test_frozen_weights_and_constant_inputs_cost_no_gradient():
    model = nn.Sequential(nn.Conv2d(4, 4, 3).requires_grad_(False), nn.ReLU(), nn.Conv2d(4, 4, 3))
    with engine.profile() as stages:
        torch.compile(model, backend="striate")(torch.randn(2, 4, 9, 9)).sum().backward()
    assert {label.split()[1] for label in stages if label.startswith("backward")} == {"2"}


@pytest.mark.parametrize("python", [sys.executable, shutil.which("false") or "none", "no such program"])
def test_other_processes_assemble_the_same_code_and_are_not_relied_on(python, monkeypatch):
    cpu = target.host()
    sources = [str(Nothing().module(f"kernel_{number}", cpu)) for number in range(9)]
    expected, here = [cpu.assemble(source) for source in sources], []
    assemble = target.Target.assemble
    monkeypatch.setattr(target.Target, "assemble", lambda *given: here.append(1) or assemble(*given))
    works = python == sys.executable
    monkeypatch.setattr(sys, "executable", python)
    torch.set_num_threads(2)
    assert assembly.assemble_all(iter(sources), len(sources), cpu) == expected
    assert len(here) == (0 if works else 9)


def test_a_full_cache_drops_its_oldest_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_FILES", 4)
    cache.folder().mkdir()
    for age, name in enumerate(
        ["striate_new", "striate_recent", *(f"striate_{n}" for n in range(3)), "other"]
    ):
        (file := cache.folder() / name).touch()
        os.utime(file, (100 - age, 100 - age))
    Cached(monkeypatch).load()
    left = {file.name for file in cache.folder().iterdir()}
    assert len(left) == 4 and left > {"striate_new", "striate_recent", "other"}
